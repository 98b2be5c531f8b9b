//! A loop with no state and arrays in its body, run a [batch](crate::optimize::batch) of trips at a time.

use super::compiled::{CompiledLoop, LoopBody};
use super::operands::LoopOperands;
use super::parallel::LoopParts;
use crate::interpret::frame::Halt;
use crate::interpret::threads::threads_for;
use crate::ir::loops::Role;
use crate::kernel::loops::{accumulate, every};
use crate::kernel::{Cells, Element};
use crate::optimize::batch::BATCH;

/// The number of the body that does a batch. It follows that of the one path.
const BATCHED: usize = 1;
/// Most terms of such a body are in products, which do this many for the price of a pass over a lane.
const TERMS_A_PASS: usize = 4;

impl<T: Element> LoopOperands<'_, T> {
    /// Runs the rows that fill batches, and returns how many they are.
    pub(super) fn run_batches<B: LoopBody>(
        &self,
        compiled: &CompiledLoop<B>,
    ) -> Result<usize, Halt> {
        let (it, count) = (self.it, self.it.trips / BATCH);
        let settle = |batch: usize, sums: Option<Cells<T>>| {
            let totals = self.own_totals();
            let add = |index: usize, term: T| accumulate(&totals[index], T::widened(term));
            let Some(sums) = sums else {
                return self.run_batch(compiled, batch, add);
            };
            sums.iter()
                .enumerate()
                .for_each(|(index, it)| add(index, it.get()));
            Ok(())
        };
        let threads = threads_for(
            count,
            it.trips.saturating_mul(it.bodies.terms / TERMS_A_PASS),
        );
        if threads <= 1 {
            (0..count).try_for_each(|batch| settle(batch, None))?;
        } else {
            let attempt = |own: &LoopOperands<T>, batch: usize, is_new: bool, sums: Cells<T>| {
                if is_new {
                    compiled.load(own.frame, own.step, own.it, BATCHED);
                }
                own.run_batch(compiled, batch, |index, term| sums[index].set(term))
                    .is_ok()
            };
            let (sums, needs) = (compiled.own_totals(), compiled.needs);
            self.share(
                LoopParts {
                    count,
                    sums,
                    threads,
                    needs,
                },
                &attempt,
                &settle,
            )?;
        }
        Ok(count * BATCH)
    }

    /// Writes a batch's rows, and gives `take` its term of each total.
    fn run_batch<B: LoopBody>(
        &self,
        compiled: &CompiledLoop<B>,
        batch: usize,
        take: impl Fn(usize, T),
    ) -> Result<(), Halt> {
        let (frame, it, first) = (self.frame, self.it, batch * BATCH);
        let (body, memory) = (&compiled.bodies[BATCHED], compiled.memory(frame, BATCHED));
        let arguments = body.code.program().arguments.iter().zip(&it.inputs);
        for (index, (span, role)) in arguments.enumerate() {
            let width = span.len() / BATCH;
            for (offset, lanes) in memory[span.clone()].chunks(BATCH).enumerate() {
                let start = role.start(first, width, 0) + offset;
                match role {
                    Role::Table(values, _) => every(lanes, &values[start..], width, |to, &it| {
                        to.set(T::narrowed(it))
                    }),
                    Role::Rows => every(lanes, &self.input(index)[start..], width, |to, it| {
                        to.set(it.get())
                    }),
                    _ => break,
                }
            }
        }
        compiled.run_body(frame, BATCHED, frame.is_guarded, it.trips / BATCH)?;
        for (index, (slots, role)) in body.results.iter().zip(&it.outputs).enumerate() {
            let values = slots.iter().map(|&slot| memory[slot as usize].get());
            if matches!(role, Role::Shared) {
                (self.first_totals[index]..)
                    .zip(values)
                    .for_each(|(total, it)| take(total, it));
            } else {
                let rows = &self.output(index)[batch * slots.len()..];
                rows.iter().zip(values).for_each(|(to, it)| to.set(it));
            }
        }
        Ok(())
    }
}
