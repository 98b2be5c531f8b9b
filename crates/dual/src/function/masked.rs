//! Taking a derivative again with masks, where plain arithmetic has given no finite answer.

use super::Precision;
use super::runner::Arguments;
use super::tapes::Tapes;
use crate::derive::Request;
use crate::interpret::{Executable, Extent, Halt, Machine, Stream};
use crate::ir::Recording;
use crate::math::Error;
use crate::optimize::reroll::as_loops;

impl<T: Precision> Tapes<'_, T> {
    /// Writes a derivative from only the terms that are structurally present.
    #[cold]
    pub(super) fn answer_masked(
        &mut self,
        request: Request<T>,
        at: Arguments<T>,
        out: &mut [T],
    ) -> Result<(), Error> {
        // Where the value is not finite either, the answer is what an optimizer needs to back off.
        let is_defined = self.outputs().all(T::is_finite);
        let mut loops = None;
        if self.can_unroll(at) {
            self.unroll(at)?;
        } else if is_defined {
            let rerolled = self.tapes[0].rerolled.as_ref();
            let rerolled = rerolled.ok_or_else(|| self.left(at).exceeded())?;
            loops = Some(Executable::new(as_loops(rerolled)));
        } else {
            return Ok(());
        }
        let has_values = self.tapes[0].compiled.is_none();
        let recording = loops
            .as_ref()
            .map_or_else(|| self.recorded(), |it| &it.program);
        let bytes = Stream::masked_bytes(recording, request)
            + usize::from(!has_values) * recording.slots * size_of::<T>();
        if !self.make_room(bytes, at) {
            return if is_defined {
                Err(self.shortage(bytes, at))
            } else {
                Ok(())
            };
        }
        let code = loops.as_ref().unwrap_or(&self.tapes[0].trace.executable);
        if has_values {
            T::stream_masked(&code.program, &self.machine.memory, request, out)?;
        } else {
            T::stream_masked(&code.program, &run_apart(code, at)?.memory, request, out)?;
        }
        if out.iter().all(|entry| entry.is_finite()) {
            self.masked_answers += 1;
            self.tapes[0].masked_in_a_row += 1;
        }
        Ok(())
    }
}

fn run_apart<T: Precision>(
    code: &Executable<Recording>,
    at: Arguments<T>,
) -> Result<Machine<T>, Error> {
    let mut machine = Machine::default();
    machine.start(&code.program, at.x, at.data);
    (machine.run(code, Extent::Trusted)).map_err(Halt::into_error)?;
    Ok(machine)
}
