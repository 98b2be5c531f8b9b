//! Running a network on samples, with the tapes that earlier calls recorded.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use dual::{Array, Planning, Precision, VectorFunction};

use crate::Error;
use crate::architecture::Architecture;

/// Predictions are made for this many samples at a time, which bounds their memory.
const ROWS_AT_ONCE: usize = 512;

/// What a pass gives for each sample.
#[derive(Clone, Copy)]
pub(crate) enum Pass {
    Outputs,
    Probabilities,
    #[cfg(feature = "elm")]
    LastHidden,
}

/// A function for each pass, once it has been used. A call takes it out while it runs, so that other
/// threads never wait. A clone starts with none.
pub(crate) struct Passes<T>(Mutex<[Option<Box<VectorFunction<'static, T>>>; 3]>);

impl<T> Default for Passes<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Clone for Passes<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> fmt::Debug for Passes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Passes").finish_non_exhaustive()
    }
}

impl<T: Precision> Passes<T> {
    /// The architecture must be the same at every call, and the inputs whole rows.
    pub fn run(
        &self,
        pass: Pass,
        architecture: &Architecture,
        weights: &[T],
        inputs: &[T],
    ) -> Result<Vec<T>, Error> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = kept()[pass as usize].take();
        let mut function = known.unwrap_or_else(|| Box::new(function(pass, architecture.clone())));
        let mut outputs = Vec::new();
        for rows in inputs.chunks(ROWS_AT_ONCE.saturating_mul(architecture.inputs())) {
            function.set_data(rows)?;
            outputs.extend(function.value(weights)?);
        }
        kept()[pass as usize] = Some(function);
        Ok(outputs)
    }
}

fn function<T: Precision>(pass: Pass, architecture: Architecture) -> VectorFunction<'static, T> {
    let closure = move |weights, data: Array| {
        let width = architecture.inputs();
        let inputs = data.reshape(data.len() / width, width);
        match pass {
            Pass::Outputs => architecture.forward(weights, inputs),
            Pass::Probabilities => architecture.forward(weights, inputs).softmax(),
            #[cfg(feature = "elm")]
            Pass::LastHidden => architecture.last_hidden(weights, inputs),
        }
    };
    (VectorFunction::over_arrays(closure).with_precision())
        .with_planning(Planning::Never)
        .assume_pure()
        .with_recording_limit(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Activation;

    #[test]
    fn a_second_call_records_nothing_and_sees_new_weights() {
        let architecture = Architecture::new(&[2, 1], Activation::Tanh).unwrap();
        let passes = Passes::default();
        let run =
            |weights: [f64; 3]| passes.run(Pass::Outputs, &architecture, &weights, &[1.0, 2.0]);
        assert_eq!(run([1.0, 1.0, 0.5]).unwrap(), [3.5]);
        assert_eq!(run([2.0, 1.0, 0.0]).unwrap(), [4.0]);
        assert_eq!(
            passes.0.lock().unwrap()[0].as_ref().unwrap().recordings(),
            1
        );
    }
}
