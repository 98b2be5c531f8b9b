//! Answers in single precision from the second engine, for a path that needs all the digits of `f64`.

use super::Precision;
use super::engine::Engine;
use super::special::widened;
use crate::derive::Request;
use crate::list::CollectVec;
use crate::math::Error;

impl<T: Precision> Engine<'_, T> {
    /// Replaces the outputs at the current point, which is x.
    #[cold]
    pub fn values_in_double(&mut self, x: &[T]) -> Result<(), Error> {
        let goal = self.goal_for_values();
        self.in_double(|double| double.go_to(&widened(x), goal))
    }

    /// Replaces `out`, and the outputs too.
    #[cold]
    pub fn derivative_in_double(
        &mut self,
        request: Request<T>,
        x: &[T],
        out: &mut [T],
    ) -> Result<(), Error> {
        let (vector, mut answer) = (widened(request.vector()), vec![0.0; out.len()]);
        self.in_double(|double| {
            double.derive(request.with_vector(&vector), &widened(x), &mut answer)
        })?;
        for (out, it) in out.iter_mut().zip(answer) {
            *out = T::narrow(it);
        }
        Ok(())
    }

    /// Makes a call of the second engine, and takes over its outputs.
    fn in_double(
        &mut self,
        call: impl FnOnce(&mut Engine<f64>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let double = self.neighbour();
        call(double)?;
        let outputs = double.tapes.outputs().collect_vec();
        let slots = self.tapes.tapes[0].primal().outputs().slots();
        for (slot, it) in slots.zip(outputs) {
            self.tapes.machine.memory[slot] = T::narrow(it);
        }
        Ok(())
    }
}
