//! What a check found.

use std::fmt;

use super::difference::{MARGIN, Slope};
use crate::function::Precision;

/// How a derivative compares with finite differences.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The derivative matches finite differences, within their error.
    Agrees,
    /// The function has a kink or a jump here. The claim is not outside the slopes on its sides.
    Kink,
    /// The differences are too rough to tell, the function moves in steps, or it is not finite on both sides.
    Inconclusive,
    /// The derivative is wrong.
    Mismatch,
}

/// The outcome of a check, at the coordinate where it was worst. It prints as one sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use = "a check that finds a mismatch still returns `Ok`: look at the report"]
pub struct Report {
    verdict: Verdict,
    coordinate: usize,
    claimed: f64,
    estimated: f64,
    tolerance: f64,
}

impl Report {
    /// `x` has the variable of each claim, or is empty if they belong to none.
    pub(super) fn comparing<T: Precision>(claims: &[T], estimates: &[Slope], x: &[T]) -> Self {
        let size = |index: usize| x.get(index).map_or(1.0, |it| it.widen().abs().max(1.0));
        let known = || {
            (0..)
                .zip(estimates)
                .filter(|it| it.1.error < it.1.value.abs())
        };
        let largest = known().fold(0.0, |most, it| it.1.value.abs().max(most));
        let effect = known().fold(0.0, |most, it| (it.1.value.abs() * size(it.0)).max(most));
        let reports =
            claims
                .iter()
                .zip(estimates)
                .enumerate()
                .map(|(coordinate, (claimed, slope))| {
                    // The claim has rounding errors of its own, on the scale of the whole vector. A
                    // large variable has as much effect by a smaller slope.
                    let largest = largest.min(effect / size(coordinate));
                    let tolerance = MARGIN * slope.error + 64.0 * T::epsilon().widen() * largest;
                    let claimed = claimed.widen();
                    let estimated = slope.value;
                    Self {
                        verdict: judge(claimed, slope, tolerance, largest),
                        coordinate,
                        claimed,
                        estimated,
                        tolerance,
                    }
                });
        let badness = |report: &Self| {
            (report.claimed - report.estimated).abs() / report.tolerance.max(f64::MIN_POSITIVE)
        };
        let worst = reports.max_by(|a, b| {
            (a.verdict as u8)
                .cmp(&(b.verdict as u8))
                .then(badness(a).total_cmp(&badness(b)))
        });
        worst.unwrap_or(Self {
            verdict: Verdict::Agrees,
            coordinate: 0,
            claimed: 0.0,
            estimated: 0.0,
            tolerance: 0.0,
        })
    }

    /// The worst verdict of any coordinate.
    #[must_use]
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// Whether the verdict is [`Verdict::Agrees`].
    #[must_use]
    pub fn agrees(&self) -> bool {
        self.verdict == Verdict::Agrees
    }

    /// The index of the worst entry of the gradient or product.
    #[must_use]
    pub fn coordinate(&self) -> usize {
        self.coordinate
    }

    /// The worst entry, as it was computed.
    #[must_use]
    pub fn claimed(&self) -> f64 {
        self.claimed
    }

    /// The worst entry, by finite differences.
    #[must_use]
    pub fn estimated(&self) -> f64 {
        self.estimated
    }

    /// How far apart the two could be and still agree.
    #[must_use]
    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }
}

fn judge(claimed: f64, slope: &Slope, tolerance: f64, largest: f64) -> Verdict {
    let gap = (claimed - slope.value).abs();
    let is_rough = !slope.error.le(&(0.01 * largest.max(slope.nearby)));
    if slope.kink == f64::INFINITY || (slope.kink > 0.0 && gap <= 1.01 * slope.kink + tolerance) {
        Verdict::Kink
    } else if gap <= tolerance {
        if is_rough && gap > 0.0 {
            Verdict::Inconclusive
        } else {
            Verdict::Agrees
        }
    } else if !tolerance.is_finite()
        || slope.is_disputed
        || (is_rough && !claimed.is_finite())
        || (slope.value.abs() <= tolerance && gap <= slope.negligible)
    {
        Verdict::Inconclusive
    } else {
        Verdict::Mismatch
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            verdict,
            coordinate,
            claimed,
            estimated,
            tolerance,
        } = self;
        let finding = match verdict {
            Verdict::Agrees => "agrees; the worst is",
            Verdict::Kink => "a kink or jump at",
            Verdict::Inconclusive => "inconclusive at",
            Verdict::Mismatch => "mismatch at",
        };
        write!(
            f,
            "{finding} coordinate {coordinate}: claimed {claimed:?}, finite differences give {estimated:?} ± {tolerance:.1e}"
        )
    }
}
