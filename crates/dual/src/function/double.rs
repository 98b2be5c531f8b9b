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
        let double = self.neighbour();
        double.go_to(&widened(x), goal)?;
        let outputs = double.tapes.outputs().collect_vec();
        self.replace_outputs(&outputs);
        Ok(())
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
        let double = self.neighbour();
        double.derive(request.with_vector(&vector), &widened(x), &mut answer)?;
        let outputs = double.tapes.outputs().collect_vec();
        self.replace_outputs(&outputs);
        for (out, it) in out.iter_mut().zip(answer) {
            *out = T::narrow(it);
        }
        Ok(())
    }

    fn replace_outputs(&mut self, outputs: &[f64]) {
        let slots = self.tapes.tapes[0].primal().outputs().slots();
        for (slot, &it) in slots.zip(outputs) {
            self.tapes.machine.memory[slot] = T::narrow(it);
        }
    }
}
