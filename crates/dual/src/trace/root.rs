//! Equations that are solved inside an objective.

use super::var::variables;
use std::panic::Location;
use std::sync::Arc;

use super::body::{captures, expect_pure, expect_width, trace};
use super::current::{fail, is_single_precision, with_recorder};
use super::{Array, Var};
use crate::derive::draft::root::search;
use crate::interpret::routine::Routine;
use crate::interpret::{Backend, Executable, Extent, Halt};
use crate::ir::extract::Extracted;
use crate::ir::loops::Root;
use crate::ir::{Grid, Kind, Program, Step, View};
use crate::kernel::simd::require_factorizations;
use crate::list::CollectVec;

/// Where `equations` are all zero, found from `guess` by a safeguarded Newton method.
///
/// The solution is differentiated implicitly, to any order, by whatever the closure captures. The
/// guess only chooses among solutions. The closure may branch, and its Jacobian is as sparse as it makes it.
///
/// ```
/// use dual::{Function, Var, root};
///
/// let mut f = Function::new(|p| root(|u| vec![u[0] * u[0] - p[0]], &[1.0])[0]);
/// assert!((f.gradient(&[4.0])?[0] - 0.25).abs() < 1e-15);
/// assert!(f.value(&[-4.0]).is_err());
/// # Ok::<(), dual::Error>(())
/// ```
///
/// A search that fails gives [`Error::NoRoot`](crate::Error::NoRoot), and a number of equations that
/// is not the number of unknowns gives [`Error::Shape`](crate::Error::Shape).
///
/// # Panics
/// Outside the closure of a function.
#[must_use]
#[track_caller]
pub fn root<E: Into<Var> + Copy>(equations: impl Fn(&[Var]) -> Vec<Var>, guess: &[E]) -> Vec<Var> {
    solve(&equations, &variables(guess))
}

type EquationsClosure<'a> = dyn Fn(&[Var]) -> Vec<Var> + 'a;

#[track_caller]
fn solve(equations: &EquationsClosure, guess: &[Var]) -> Vec<Var> {
    require_factorizations().unwrap_or_else(|error| fail(error));
    let (paths, root) = if is_single_precision() {
        survey::<f32>(equations, guess)
    } else {
        survey::<f64>(equations, guess)
    };
    let [active, passive] = captures(paths.iter());
    let inputs = [Array::row(guess).placed().passive(), active, passive];
    Array::whole(Kind::Root(root), &inputs, &[(1, guess.len())], |_, _| {})[0].to_vec()
}

/// Searches, and starts again with one more path whenever it gets to a point that none fits.
#[track_caller]
fn survey<T: Backend>(equations: &EquationsClosure, guess: &[Var]) -> (Vec<Extracted>, Arc<Root>) {
    let guess: Vec<T> = guess.iter().map(|it| T::narrowed(it.value)).collect_vec();
    let (mut paths, caller) = (Vec::new(), Location::caller());
    let mut points = vec![guess.clone()];
    loop {
        let point = points[points.len() - 1].iter().map(|&it| T::widened(it));
        let point = point.collect_vec();
        let trace_path = || {
            trace(&[(&point, true)], |unknowns| {
                let residuals = equations(&unknowns[0]);
                let unknowns = guess.len();
                expect_width([residuals.len(), unknowns], caller, || {
                    format!(
                        "`root` has {} equations for {unknowns} unknowns",
                        residuals.len()
                    )
                });
                vec![residuals]
            })
        };
        paths.push(trace_path());
        if let [first] = &paths[..] {
            expect_pure(first, trace_path);
        }
        let programs = paths.iter().map(|path| path.program.clone()).collect_vec();
        let root = Arc::new(with_recorder(|recorder| search(programs, recorder.left()?)));
        let mut routine = routine_for::<T>(&root, &paths);
        routine.set(0, guess.iter().copied());
        // Rounding in a plan can turn a guard against the very point that it was traced at.
        let unknown =
            [Extent::Guarded, Extent::Trusted]
                .into_iter()
                .find_map(|extent| match routine.run(extent) {
                    Err(Halt::Error(error)) => fail(*error),
                    Ok(()) if extent == Extent::Guarded => Some(None),
                    _ => Some(routine.result(0).collect_vec())
                        .filter(|it| !points.contains(it))
                        .map(Some),
                });
        match unknown.flatten() {
            Some(point) => points.push(point),
            None => return (paths, root),
        }
    }
}

/// The search alone, with what its paths capture.
fn routine_for<T: Backend>(root: &Arc<Root>, paths: &[Extracted]) -> Routine<T> {
    let lengths = root.residuals.programs[0]
        .arguments
        .iter()
        .map(|it| it.len());
    let mut program = Program::taking(&lengths.collect_vec());
    let solution = program.allocate(program.inputs().len());
    let inputs = (program.arguments.iter()).map(|span| (Grid::of_span(span.clone()), false));
    let outputs = [Grid::of_span(solution.clone())];
    program.steps = vec![Step::whole(Kind::Root(root.clone()), inputs, outputs)];
    program.results = vec![View::dense(solution)];
    let mut routine = Routine::new(Executable::new(program));
    with_recorder(|recorder| {
        for kind in 0..2 {
            let values = paths
                .iter()
                .flat_map(|it| recorder.values(&it.captures[kind]));
            routine.set(1 + kind, values.map(T::narrowed));
        }
        Ok(routine)
    })
}
