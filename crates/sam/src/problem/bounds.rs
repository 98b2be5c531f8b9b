//! Limits on each variable, and which of them bind at a point.

use crate::Error;

/// Below this fraction of a step, a bound is in the way rather than on the way.
const IN_THE_WAY: f64 = 1e-9;

/// A lower and an upper limit for each variable. Both are empty if the run has no bounds.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    lower: Vec<f64>,
    upper: Vec<f64>,
}

impl Bounds {
    /// Checks the limits of `count` variables. An error calls a variable by its `name`.
    pub fn new(
        lower: Vec<f64>,
        upper: Vec<f64>,
        count: usize,
        name: impl Fn(usize) -> String,
    ) -> Result<Self, Error> {
        for (side, len) in [("lower", lower.len()), ("upper", upper.len())] {
            if len != count {
                return Err(Error::Bounds(format!(
                    "there are {len} {side} bounds, but the start has {count} entries"
                )));
            }
        }
        for (index, (&low, &high)) in lower.iter().zip(&upper).enumerate() {
            let fault = if low.is_nan() || high.is_nan() {
                "a bound may be infinite, but not NaN"
            } else if low > high {
                "the lower is above the upper"
            } else if low == f64::INFINITY || high == f64::NEG_INFINITY {
                "no finite value is within them"
            } else {
                continue;
            };
            let name = name(index);
            return Err(Error::Bounds(format!(
                "the bounds of {name} are {low} and {high}: {fault}"
            )));
        }
        Ok(Self { lower, upper })
    }

    /// Each variable with its limits.
    pub(crate) fn limits(&self) -> impl Iterator<Item = (usize, f64, f64)> {
        (0..self.lower.len()).map(|index| (index, self.lower[index], self.upper[index]))
    }

    /// The variables whose bounds are equal.
    pub(crate) fn fixed(&self) -> impl Iterator<Item = usize> {
        self.limits()
            .filter_map(|(index, low, high)| (low == high).then_some(index))
    }

    /// Moves `x` to the nearest point within the bounds. A NaN stays.
    pub(crate) fn clamp(&self, x: &mut [f64]) {
        for (index, low, high) in self.limits() {
            x[index] = x[index].clamp(low, high);
        }
    }

    /// How far a variable at `x` can move in the direction of `heading`, with that sign.
    pub(crate) fn room(&self, index: usize, x: f64, heading: f64) -> f64 {
        let limits = if heading < 0.0 {
            &self.lower
        } else {
            &self.upper
        };
        limits
            .get(index)
            .map_or(f64::INFINITY.copysign(heading), |limit| limit - x)
    }

    /// Each variable that `step` moves, with the multiple of it at which a bound is met.
    pub(crate) fn meetings(&self, x: &[f64], step: &[f64]) -> impl Iterator<Item = (usize, f64)> {
        (0..self.lower.len())
            .filter(|&index| step[index] != 0.0)
            .map(|index| (index, self.room(index, x[index], step[index]) / step[index]))
    }

    /// The multiple of `step` that takes the first variable onto its bound. It errs on the long side,
    /// so that clamping lands there exactly.
    pub(crate) fn reach(&self, x: &[f64], step: &[f64]) -> f64 {
        let lengths = self.meetings(x, step).map(|(_, length)| length);
        lengths.fold(f64::INFINITY, f64::min) * (1.0 + 4.0 * f64::EPSILON)
    }

    /// The multiple of `step` past which the bounds let no variable move.
    pub(crate) fn furthest_reach(&self, x: &[f64], step: &[f64]) -> f64 {
        let lengths = self.meetings(x, step).map(|(_, length)| length);
        lengths.reduce(f64::max).unwrap_or(f64::INFINITY)
    }

    /// The variables that are fixed, or on a bound that this gradient presses them against.
    pub(crate) fn active_set(&self, x: &[f64], gradient: &[f64]) -> ActiveSet {
        let is_held = |&(index, low, high): &(usize, f64, f64)| {
            let x = x[index];
            let slope = gradient[index];
            low == high || (x == low && slope > 0.0) || (x == high && slope < 0.0)
        };
        ActiveSet(
            self.limits()
                .filter(is_held)
                .map(|(index, ..)| index)
                .collect(),
        )
    }

    /// The variables that a step left on the same bound.
    pub(crate) fn active_set_between(&self, from: &[f64], to: &[f64]) -> ActiveSet {
        let stayed = |&(index, low, high): &(usize, f64, f64)| {
            from[index] == to[index] && [low, high].contains(&to[index])
        };
        ActiveSet(
            self.limits()
                .filter(stayed)
                .map(|(index, ..)| index)
                .collect(),
        )
    }

    /// The variables that a bound keeps from following `step` at all.
    pub(crate) fn in_the_way(&self, x: &[f64], step: &[f64]) -> Vec<usize> {
        self.meetings(x, step)
            .filter_map(|(index, length)| (length <= IN_THE_WAY).then_some(index))
            .collect()
    }

    /// Gives each of these variables the step onto the bound that its slope presses it towards, if
    /// that bound was in the way of `refused`. The others get none.
    pub(crate) fn land(
        &self,
        x: &[f64],
        gradient: &[f64],
        refused: &[(usize, f64)],
        step: &mut [f64],
    ) {
        for &(index, heading) in refused {
            let is_downhill = heading * gradient[index] < 0.0;
            step[index] = if is_downhill {
                self.room(index, x[index], heading)
            } else {
                0.0
            };
        }
    }
}

/// The variables that a step leaves where they are, in ascending order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ActiveSet(Vec<usize>);

impl ActiveSet {
    /// Whether every variable may move.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn held(&self) -> &[usize] {
        &self.0
    }

    /// The others, of `count` variables.
    pub fn free(&self, count: usize) -> Vec<usize> {
        (0..count)
            .filter(|index| self.0.binary_search(index).is_err())
            .collect()
    }

    /// Zeroes the entries of the held variables.
    pub fn clear(&self, v: &mut [f64]) {
        self.0.iter().for_each(|&index| v[index] = 0.0);
    }

    pub fn hold(&mut self, variables: &[usize]) {
        self.0.extend(variables);
        self.0.sort_unstable();
        self.0.dedup();
    }

    /// Frees the variables that `other` does not hold, and says whether there were any.
    pub fn narrow_to(&mut self, other: &Self) -> bool {
        let before = self.0.len();
        self.0.retain(|index| other.0.binary_search(index).is_ok());
        self.0.len() < before
    }
}
