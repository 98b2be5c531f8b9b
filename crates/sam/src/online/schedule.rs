//! Settings that change with the step.

use std::f64::consts::PI;
use std::fmt;
use std::sync::Arc;

use crate::Error;
use crate::error::Range;

/// A setting as a function of the number of steps already taken. An `f64` converts to a constant.
///
/// ```
/// use sam::{Sam, Schedule};
///
/// let annealed = Schedule::logistic(0.9, 5000.0, 1000.0);
/// assert_eq!(annealed.at(5000), 0.45);
/// let optimizer: Sam = Sam::new(0.01).forgetting(annealed);
/// ```
#[derive(Clone)]
pub struct Schedule(Shape);

#[derive(Clone)]
enum Shape {
    Constant(f64),
    Logistic {
        level: f64,
        midpoint: f64,
        width: f64,
    },
    Cosine {
        level: f64,
        steps: u64,
    },
    Custom(Arc<dyn Fn(u64) -> f64 + Send + Sync>),
}

impl Schedule {
    /// The SAM paper's annealing: `level / (1 + exp((t - midpoint) / width))`.
    #[must_use]
    pub fn logistic(level: f64, midpoint: f64, width: f64) -> Self {
        Self(Shape::Logistic {
            level,
            midpoint,
            width,
        })
    }

    /// Half a cosine, from `level` down to zero at step `steps`, and zero from there on.
    #[must_use]
    pub fn cosine(level: f64, steps: u64) -> Self {
        Self(Shape::Cosine { level, steps })
    }

    /// Any function of the step.
    pub fn from_fn(value: impl Fn(u64) -> f64 + Send + Sync + 'static) -> Self {
        Self(Shape::Custom(Arc::new(value)))
    }

    /// The value after `steps` steps.
    #[inline]
    #[must_use]
    pub fn at(&self, steps: u64) -> f64 {
        match self.0 {
            Shape::Constant(value) => value,
            Shape::Logistic {
                level,
                midpoint,
                width,
            } => level / (1.0 + ((steps as f64 - midpoint) / width).exp()),
            Shape::Cosine { level, steps: end } => {
                let fraction = if steps < end {
                    steps as f64 / end as f64
                } else {
                    1.0
                };
                0.5 * level * (1.0 + (PI * fraction).cos())
            }
            Shape::Custom(ref curve) => curve(steps),
        }
    }

    /// The schedule as text. These words are part of the checkpoint format.
    pub(super) fn stated(&self) -> String {
        match self.0 {
            Shape::Constant(value) => value.to_string(),
            Shape::Logistic {
                level,
                midpoint,
                width,
            } => format!("logistic({level}, {midpoint}, {width})"),
            Shape::Cosine { level, steps } => format!("cosine({level}, {steps})"),
            Shape::Custom(_) => "from a closure".into(),
        }
    }

    /// The value, if it is in range. A decay may have run down to zero.
    #[inline]
    pub(super) fn checked(
        &self,
        steps: u64,
        name: &'static str,
        range: Range,
    ) -> Result<f64, Error> {
        match (&self.0, self.at(steps)) {
            (&(Shape::Logistic { level, .. } | Shape::Cosine { level, .. }), 0.0) => {
                range.check(name, level).map(|_| 0.0)
            }
            (_, value) => range.check(name, value),
        }
    }
}

impl From<f64> for Schedule {
    fn from(value: f64) -> Self {
        Self(Shape::Constant(value))
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Shape::Constant(value) => write!(f, "Schedule({value})"),
            _ => write!(f, "Schedule({}, ..)", self.at(0)),
        }
    }
}
