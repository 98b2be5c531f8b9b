//! Running the search for a root.

use std::cell::Cell;

use super::frame::{Frame, Halt};
use super::loops::{CompiledLoop, LoopBody};
use crate::ir::Step;
use crate::ir::linalg::LinearSystem;
use crate::kernel::Element;
use crate::kernel::newton::{self, Wanted};
use crate::list::{CollectVec, MapEach};
use crate::op::Tally;

/// Solves the equations of a root step. If they take a path that is not known, the output holds the
/// point where they do.
#[inline(never)]
pub(super) fn run<T: Element, B: LoopBody>(
    frame: &Frame<T>,
    step: &Step,
    system: &LinearSystem,
    [residuals, jacobian]: [&CompiledLoop<B>; 2],
) -> Result<(), Halt> {
    let [guess, active, passive] =
        [0, 1, 2].map_each(|it| &frame.memory[step.inputs[it].view.span()]);
    let unknowns = &frame.memory[step.outputs[0].view.span()];
    let evaluate = |frame: &Frame<T>, compiled: &CompiledLoop<B>, u: &[f64], out: &mut [f64]| {
        for (slot, &entry) in unknowns.iter().zip(u) {
            slot.set(T::narrowed(entry));
        }
        compiled.call(frame, &[unknowns, active, passive], out)
    };
    // Only the ties at the solution bear on its derivatives.
    let unheard = Cell::new(Tally::default());
    let [searching, trusting] = [frame.is_guarded, false].map_each(|is_guarded| Frame {
        tally: &unheard,
        log: None,
        is_guarded,
        ..*frame
    });
    let guess = guess.iter().map(|it| T::widened(it.get())).collect_vec();
    let solution = newton::solve::<T, Halt>(guess, system, &mut |wanted, u, out| match wanted {
        Wanted::Residuals => evaluate(&searching, residuals, u, out),
        Wanted::Jacobian => evaluate(&trusting, jacobian, u, out),
    })?;
    evaluate(frame, residuals, &solution, &mut [])
}
