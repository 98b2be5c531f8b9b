//! Derivatives inside an objective. They are recorded like any other work, so they nest.

use std::sync::Arc;

use num_traits::Float;

use super::body::tentatively;
use super::current::{is_single_precision, try_with_recorder, with_recorder};
use super::real::Primitives;
use super::recorder::Mark;
use super::{Array, Var};
use crate::derive::draft::{Care, Jacobian};
use crate::interpret::{Backend, Executable};
use crate::ir::Recording;
use crate::list::{CollectVec, MapEach};
use crate::special::ties::{Place, Scout};
use crate::special::{direction, sizes_of};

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
    let path = InnerPath::of(f, at);
    let has_ties = path.marks[0].tally != path.marks[1].tally;
    let sizes = match is_single_precision() {
        _ if !has_ties => None,
        true => path.thin_sizes::<f32>(at),
        false => path.thin_sizes::<f64>(at),
    };
    let own = path.jacobian();
    try_with_recorder(|recorder| recorder.trace.has_inner_ties |= has_ties);
    if has_ties && sizes.is_none() {
        // The guards of the neighbours end this recording where the ties start to matter.
        let x: Vec<f64> = at.iter().map(|it| it.value).collect_vec();
        let line = direction(&sizes_of(&x, Var::epsilon().value), 0);
        for step in [steps()[1], -steps()[1]] {
            tentatively(|| f(&beside(at, step, &line)));
        }
    }
    let limit = sizes.and_then(|sizes| limit(f, at, &direction(&sizes, 0), own.len()));
    (path.outputs.len(), limit.unwrap_or(own))
}

/// Shares of each input's size, for functions whose features are ever finer.
fn steps() -> [f64; 3] {
    let first = if is_single_precision() { 8.0 } else { 128.0 };
    [1.0, 64.0, 4096.0].map_each(|finer| 1.0 / (first * finer))
}

fn beside(at: &[Var], step: f64, line: &[f64]) -> Vec<Var> {
    at.iter()
        .zip(line)
        .map(|(&x, d)| x + step * d)
        .collect_vec()
}

/// What a closure has recorded from its own copies of some inputs.
struct InnerPath {
    marks: [Mark; 2],
    inputs: usize,
    outputs: Vec<Var>,
    slots: Vec<usize>,
}

impl InnerPath {
    fn of(f: &InnerClosure, at: &[Var]) -> Self {
        let (first, inputs) = with_recorder(|recorder| recorder.variables(at));
        let outputs = f(&inputs);
        with_recorder(|recorder| {
            let slots = recorder.operands(&outputs)?.into_iter();
            Ok(Self {
                slots: slots.map(|(slot, _)| slot as usize).collect_vec(),
                marks: [first, recorder.mark()?],
                inputs: at.len(),
                outputs,
            })
        })
    }

    fn inputs(&self) -> std::ops::Range<usize> {
        self.marks[0].slots..self.marks[0].slots + self.inputs
    }

    /// Records the Jacobian: in plain arithmetic under a guard that it is finite, and otherwise
    /// with masks.
    fn jacobian(&self) -> Vec<Var> {
        let record = |care| {
            with_recorder(|recorder| {
                let segment = recorder.segment(self.marks);
                let draft = recorder.draft(care)?;
                let plan = Jacobian::new(segment, self.inputs(), &self.slots, recorder.left()?)?;
                let entries = plan.entries(&draft)?;
                recorder.adopt(draft)?;
                let var = |(slot, active)| recorder.var_at(slot as usize, active);
                Ok(entries
                    .into_iter()
                    .map(|it| it.map_or(Var::constant(0.0), var))
                    .collect_vec())
            })
        };
        let plain: Vec<Var> = record(Care::Plain);
        let recorded = plain
            .iter()
            .filter(|entry| Var::as_literal(**entry).is_none());
        if recorded.sum::<Var>().is_finite() {
            return plain;
        }
        with_recorder(|recorder| {
            recorder.rewind(self.marks[1]);
            Ok(())
        });
        record(Care::Masked)
    }

    /// If the path holds only on a thin set of inputs, how far each moves in a unit step off it.
    fn thin_sizes<T: Backend>(&self, at: &[Var]) -> Option<Vec<f64>> {
        let program = with_recorder(|recorder| {
            let path = recorder.extract(self.marks[0], vec![self.inputs()], &[&self.outputs])?;
            let mut program = path.program.into_program();
            for (span, slots) in program.arguments.split_off(1).iter().zip(&path.captures) {
                let values = Arc::new(recorder.values(slots).collect_vec());
                program.array_constants.push((span.start, values));
            }
            program.arguments.push(0..0);
            Ok(Recording::new(program, "thin_sizes"))
        });
        let x: Vec<T> = at.iter().map(|it| T::narrowed(it.value)).collect_vec();
        let path = &Executable::new(program);
        let data = &[];
        Some(Scout::default().site(Place { path, x: &x, data })?.sizes)
    }
}

/// The limit of the Jacobian from both sides along a line, unless it has none.
fn limit(f: &InnerClosure, at: &[Var], line: &[f64], len: usize) -> Option<Vec<Var>> {
    const AGREEMENT: f64 = 1e-3;
    let jacobian = |step: f64| {
        tentatively(|| InnerPath::of(f, &beside(at, step, line)).jacobian())
            .filter(|it| it.len() == len)
    };
    steps().into_iter().find_map(|step| {
        let [a, b, c, d] = [1.0, -1.0, 2.0, -2.0].map_each(|times| jacobian(times * step));
        let a = a?;
        let b = b?;
        let c = c?;
        let d = d?;
        let (mut size, mut doubt) = (Var::constant(0.0), Var::constant(0.0));
        let extrapolated = |index: usize| {
            let [a, b, c, d] = [&a, &b, &c, &d].map_each(|entries| entries[index]);
            let drift = (a + b) - (c + d);
            let jump = 2.0 * (a - b) - (c - d);
            size += c.detach().abs() + d.detach().abs();
            doubt += drift.detach().abs() + jump.detach().abs();
            0.5 * (a + b) + drift / 6.0
        };
        let entries = (0..len).map(extrapolated).collect_vec();
        (doubt <= AGREEMENT * size).then_some(entries)
    })
}
