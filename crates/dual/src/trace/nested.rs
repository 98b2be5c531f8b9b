//! Derivatives inside an objective. They are recorded like any other work, so they nest.

use std::sync::Arc;

use super::body::{tentatively, without_a_trace};
use super::current::{is_single_precision, with_recorder};
use super::inner::InnerPath;
use super::limits::{Expansion, beside, plain};
use super::watch::inner;
use super::{Array, Var};
use crate::interpret::{Backend, Executable};
use crate::ir::Recording;
use crate::list::CollectVec;
use crate::op::Tally;
use crate::special::rates::suspicion;
use crate::special::scout::Scout;
use crate::special::site::Suspicion;
use crate::special::{direction, size_of_variable};

/// The gradient of `f` at `at`, as variables that can be differentiated again.
///
/// What `f` captures counts as fixed here, even if it is also in `at`. It still carries its own
/// derivatives to the result.
///
/// ```
/// use dual::{Function, gradient_of};
///
/// let mut f = Function::new(|p| gradient_of(|u| p[0] * u[0].powi(3), &[p[1]])[0]);
/// assert_eq!(f.value(&[1.0, 2.0])?, 12.0);
/// assert_eq!(f.gradient(&[1.0, 2.0])?, [12.0, 12.0]);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// # Panics
/// Outside the closure of a function, as [`jacobian_of`] and [`hessian_of`] do.
#[must_use]
pub fn gradient_of(f: impl Fn(&[Var]) -> Var, at: &[Var]) -> Vec<Var> {
    derivatives(&|u| vec![f(u)], at).1
}

/// The Jacobian of `f` at `at`, with a row for each output. See [`gradient_of`].
///
/// The matrix is dense, but inputs that share no output are differentiated together.
pub fn jacobian_of(f: impl Fn(&[Var]) -> Vec<Var>, at: &[Var]) -> Array {
    let (rows, entries) = derivatives(&f, at);
    Array::new(rows, at.len(), &entries)
}

/// The Hessian of `f` at `at`, which is the [Jacobian](jacobian_of) of its [gradient](gradient_of).
pub fn hessian_of(f: impl Fn(&[Var]) -> Var, at: &[Var]) -> Array {
    jacobian_of(|u| gradient_of(&f, u), at)
}

type InnerClosure<'a> = dyn Fn(&[Var]) -> Vec<Var> + 'a;

/// The number of outputs, and the entries of the Jacobian row by row.
fn derivatives(f: &InnerClosure, at: &[Var]) -> (usize, Vec<Var>) {
    let (path, is_nested) = watched_path(f, at);
    let tally = path.tally();
    if tally.branches == 0 && !(tally.kinks > 0 && is_nested) {
        return (path.outputs.len(), path.dense_jacobian());
    }
    let suspicion = match is_single_precision() {
        true => path.suspicion::<f32>(f, at, is_nested),
        false => path.suspicion::<f64>(f, at, is_nested),
    };
    let mut own = path.expansion();
    if let Some(suspicion) = suspicion {
        own.take_limits((at, 1), suspicion, &mut |x, _| {
            watched_path(f, x).0.expansion()
        });
    }
    // The guards of a neighbour end this recording where harmless ties start to matter.
    let size = |x: f64| size_of_variable(x, 0.0, 1.0);
    let line = direction(&plain(at).into_iter().map(size).collect_vec(), 0);
    tentatively(true, || inner(|| f(&beside(at, 1.0 / 512.0, &line))));
    with_recorder(|recorder| {
        recorder.trace.has_inner_ties = true;
        Ok(())
    });
    (own.values.len(), std::mem::take(&mut own.orders[0]))
}

/// A path whose ties are guarded, and whether it takes an inner derivative of its own.
fn watched_path(f: &InnerClosure, at: &[Var]) -> (InnerPath, bool) {
    let count = || with_recorder(|recorder| Ok(recorder.trace.kinks.inner_derivatives));
    let before = count();
    let path = InnerPath::of(&mut |inputs| inner(|| f(inputs)), at);
    (path, count() - before > 1)
}

impl InnerPath {
    fn tally(&self) -> Tally {
        self.marks[1].tally.since(self.marks[0].tally)
    }

    fn expansion(self) -> Expansion<Var> {
        Expansion {
            orders: [self.dense_jacobian(), Vec::new()],
            tally: self.tally(),
            path: (self.marks[1].branches - self.marks[0].branches) as u64,
            values: self.outputs,
        }
    }

    /// Records the Jacobian, and gives all its entries row by row.
    fn dense_jacobian(&self) -> Vec<Var> {
        /// An entry is held four times: as an operand, as a variable, in a list and as a value.
        const BYTES_AN_ENTRY: usize = 40;
        let columns = self.inputs().len();
        let len = columns.saturating_mul(self.outputs.len());
        with_recorder(|recorder| recorder.require(len.saturating_mul(BYTES_AN_ENTRY)));
        let ((pattern, entries), mut all) = (self.jacobian(), vec![Var::constant(0.0); len]);
        for ((column, row), entry) in pattern.entries().zip(entries) {
            all[row * columns + column] = entry;
        }
        all
    }

    /// The path as a program of its inputs alone. Nothing may have been recorded since.
    fn executable(&self) -> Executable<Recording> {
        with_recorder(|recorder| {
            let path = recorder.extract(self.marks[0], vec![self.inputs()], &[&self.outputs])?;
            let mut program = path.program.into_program();
            for (span, slots) in program.arguments.split_off(1).iter().zip(&path.captures) {
                let values = Arc::new(recorder.values(slots).collect_vec());
                program.array_constants.push((span.start, values));
            }
            program.arguments.push(0..0);
            Ok(Executable::new(Recording::new(program, "inner")))
        })
    }

    fn suspicion<T: Backend>(
        &self,
        f: &InnerClosure,
        at: &[Var],
        is_nested: bool,
    ) -> Option<Suspicion> {
        let x: Vec<T> = at.iter().map(|it| T::narrowed(it.value)).collect_vec();
        let mut path_at = |x: &[f64]| {
            let x = x.iter().map(|&x| Var::constant(x)).collect_vec();
            without_a_trace(true, || watched_path(f, &x).0.executable())
        };
        let (scout, path) = (&mut Scout::default(), &self.executable());
        suspicion(scout, path, [&x, &[]], is_nested, &mut path_at)
    }
}
