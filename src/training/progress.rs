//! What a training run tells its caller.

use std::fmt;

use nn::Score;

/// What an observer is told.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Steps taken.
    pub steps: u64,
    /// Epochs completed.
    pub epochs: u64,
    /// The mean of the batch losses since the last report. A standardized network has them in
    /// standard deviations of its targets.
    pub training_loss: f64,
    /// The score on the held-out samples, if there are any.
    pub held_out: Option<Score>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.epochs > 0 {
            write!(f, "epoch {}, ", self.epochs)?;
        }
        write!(
            f,
            "step {}: training loss {:.4}",
            self.steps, self.training_loss
        )?;
        if let Some(score) = self.held_out {
            write!(f, ", held-out loss {:.4}", score.loss)?;
        }
        match self.held_out.and_then(|score| score.accuracy) {
            Some(accuracy) => write!(f, ", accuracy {:.2}%", 100.0 * accuracy),
            None => Ok(()),
        }
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Ending {
    /// The epochs were completed, or the stream ran out.
    Finished,
    /// The held-out loss stopped improving: see [`patience`](crate::Trainer::patience).
    EarlyStop,
    /// The optimizer's own stopping rule holds.
    Converged,
    /// The observer asked to stop.
    Stopped,
}
