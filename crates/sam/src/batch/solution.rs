//! What a run reports.

use std::fmt;
use std::time::Duration;

use crate::clock::write_elapsed;
use crate::{Criterion, Scalar, Status};

/// The last point of a run, why the run stopped there, and what it cost.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[must_use = "a run can end without converging: check `converged`"]
pub struct Solution<T = f64> {
    pub(crate) x: Vec<T>,
    pub(crate) value: T,
    pub(crate) gradient: Vec<T>,
    pub(crate) status: Status,
    pub(crate) criterion: Option<Criterion>,
    /// What the problem knows of why its start is not finite.
    pub(crate) cause: Option<String>,
    /// What the caller of the run knows of why it failed.
    pub(crate) diagnosis: Option<String>,
    pub(crate) iterations: u64,
    pub(crate) evaluations: u64,
    pub(crate) products: u64,
    pub(crate) elapsed: Duration,
}

impl<T: Scalar> Solution<T> {
    /// The point. Without constraints its value is never above the start's.
    #[must_use]
    pub fn x(&self) -> &[T] {
        &self.x
    }

    /// f(x).
    #[must_use]
    pub fn value(&self) -> T {
        self.value
    }

    /// The gradient at x.
    #[must_use]
    pub fn gradient(&self) -> &[T] {
        &self.gradient
    }

    /// Why the run stopped.
    #[must_use]
    pub fn status(&self) -> Status {
        self.status
    }

    /// The test that ended the run, if it converged and had no constraints.
    #[must_use]
    pub fn criterion(&self) -> Option<Criterion> {
        self.criterion
    }

    /// Whether the status is [`Status::Converged`].
    #[must_use]
    pub fn converged(&self) -> bool {
        self.status == Status::Converged
    }

    /// The number of steps taken.
    #[must_use]
    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    /// The number of values computed, with or without their gradients.
    #[must_use]
    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// The number of curvature products.
    #[must_use]
    pub fn products(&self) -> u64 {
        self.products
    }

    /// How long the run took, or zero on a platform with no clock.
    #[must_use]
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Says why the run failed, in place of the status in the printed text. One that had converged has then stalled.
    #[doc(hidden)]
    pub fn with_diagnosis(self, diagnosis: String) -> Self {
        Self {
            status: if self.converged() {
                Status::Stalled
            } else {
                self.status
            },
            criterion: None,
            diagnosis: Some(diagnosis),
            ..self
        }
    }

    /// The first number that made the start unusable.
    fn non_finite_part(&self) -> String {
        let first = |entries: &[T]| entries.iter().position(|entry| !entry.is_finite());
        match (first(&self.x), first(&self.gradient)) {
            (Some(index), _) => format!("x[{index}] is {}", self.x[index]),
            (_, Some(index)) if self.value.is_finite() => {
                format!("entry {index} of the gradient is {}", self.gradient[index])
            }
            _ => format!("f is {}", self.value),
        }
    }
}

impl<T: Scalar> fmt::Display for Solution<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.diagnosis, self.criterion, self.status) {
            (Some(diagnosis), ..) => write!(f, "{diagnosis}. It ended with")?,
            (_, Some(criterion), status) => write!(f, "{status} ({criterion}):")?,
            (.., status @ Status::NonFiniteStart) => {
                let cause = self
                    .cause
                    .as_ref()
                    .map_or(String::new(), |it| format!(": {it}"));
                write!(f, "{status} ({}{cause}):", self.non_finite_part())?
            }
            (.., status) => write!(f, "{status}:")?,
        }
        write_point(f, self.value, &self.x)?;
        write!(
            f,
            " after {} iterations, {} evaluations and {} products",
            self.iterations, self.evaluations, self.products
        )?;
        write_elapsed(f, self.elapsed)
    }
}

pub(crate) fn write_point<T: Scalar>(f: &mut fmt::Formatter<'_>, value: T, x: &[T]) -> fmt::Result {
    const SHOWN: usize = 6;
    write!(f, " f = {value:?} at [")?;
    for (index, entry) in x.iter().take(SHOWN).enumerate() {
        write!(f, "{}{entry:?}", if index == 0 { "" } else { ", " })?;
    }
    if x.len() > SHOWN {
        write!(f, ", and {} more", x.len() - SHOWN)?;
    }
    write!(f, "]")
}
