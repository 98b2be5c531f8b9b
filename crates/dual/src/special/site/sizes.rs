//! How far each variable moves, in its own units. A variable at zero has no size to go by.

use super::{NEGLIGIBLE, Sampler, Site, Suspicion};
use crate::list::{CollectVec, MapEach};
use crate::op::{NOISE, TieTrait};
use crate::special::ladder::{FIRST_STEP, Sample};
use crate::special::{direction, largest_of, moved};

/// The size of a zero that has no effect grows by this factor, at most this often.
const GROWTH: (f64, usize) = (256.0, 14);

/// A rate up to this says only that there is a dependence.
pub(crate) const UNKNOWN: f64 = 1e-300;

/// What is known of one variable from the code.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lead {
    pub moves: bool,
    /// How fast it moves the ties, and the operands of transcendental functions. 0 if unknown.
    pub tie_rate: f64,
    pub pure_rate: f64,
}

impl Site {
    /// The first guess at the sizes, with no sample.
    pub fn guess(x: &[f64], leads: &[Lead], is_zero: &[bool]) -> Vec<f64> {
        let terms = largest_term(x, leads, |at| !is_zero[at]);
        let gap = if terms > UNKNOWN { terms } else { 1.0 };
        let size = |index: usize| match leads[index] {
            lead if !lead.moves || !x[index].is_finite() => 0.0,
            // One that happens to be small beside its fellows moves a little further.
            lead if !is_zero[index] => {
                let size = x[index].abs();
                if lead.tie_rate > UNKNOWN {
                    (terms / lead.tie_rate).clamp(size, 8.0 * size)
                } else {
                    size
                }
            }
            lead if lead.pure_rate > UNKNOWN => lead.pure_rate.recip(),
            lead if lead.tie_rate > UNKNOWN => gap / lead.tie_rate,
            _ => 1.0,
        };
        (0..x.len()).map(size).collect_vec()
    }

    /// Lengthens the steps of the variables at zero until they have some effect.
    pub(super) fn grow_zeros(&mut self, own: &Sample, gradient: &mut Sampler) {
        let line = direction(&self.sizes_where(|index| self.is_zero[index]), 0);
        if line.iter().all(|&entry| entry == 0.0) {
            return;
        }
        let mut factors = (0..GROWTH.1).map(|power| GROWTH.0.powi(power as i32));
        let has_effect = |factor: &f64| {
            let mut at = |times: f64| gradient(&moved(&self.x, times * FIRST_STEP * factor, &line));
            let Some(near) = at(1.0) else {
                return true;
            };
            let change = |[a, b]: [&[f64]; 2]| {
                largest_of((0..line.len()).map(|at| (a[at] - b[at]) * line[at]))
            };
            // Beside a large offset only the slopes show it. Unlike noise, they go as a power of the step.
            let mut bends = || {
                let [near, middle, far] = [
                    &near.derivatives,
                    &at(5.3)?.derivatives,
                    &at(5.3 * 5.3)?.derivatives,
                ];
                let (first, size) = (
                    change([middle, near]),
                    change([near, &vec![0.0; line.len()]]),
                );
                let is_power =
                    |power| (change([far, middle]) / first / 5.3_f64.powi(power) - 1.0).abs() < 0.2;
                Some(first > 1e-5 * size && (1..3).any(is_power))
            };
            !near.is_near(own, NEGLIGIBLE) || bends() != Some(false)
        };
        let factor = factors.find(has_effect).unwrap_or(1.0);
        for index in (0..self.x.len()).filter(|&index| self.is_zero[index]) {
            self.sizes[index] *= factor;
        }
    }
}

/// The largest term that these variables bring to the ties.
pub(super) fn largest_term(x: &[f64], leads: &[Lead], counts: impl Fn(usize) -> bool) -> f64 {
    let counted = (0..x.len()).filter(|&at| counts(at) && leads[at].tie_rate > UNKNOWN);
    largest_of(counted.map(|at| x[at] * leads[at].tie_rate))
}

/// Which variables are zero. Those that are tiny beside their units are, if they are like rounding noise.
pub(super) fn zeros(
    x: &[f64],
    suspicion: &Suspicion,
    own: &Sample,
    gradient: &mut Sampler,
) -> Vec<bool> {
    let (leads, largest) = (&suspicion.leads, largest_of(x.iter().copied()).max(1.0));
    let tiny = |(&x, lead): (&f64, &Lead)| {
        let rate = match lead.pure_rate > UNKNOWN {
            true => lead.pure_rate,
            false if lead.tie_rate > UNKNOWN => lead.tie_rate.max(largest.recip()),
            false => f64::INFINITY,
        };
        if lead.moves && x.abs() * rate <= NEGLIGIBLE {
            x
        } else {
            0.0
        }
    };
    let tiny = x.iter().zip(leads).map(tiny).collect_vec();
    let most = largest_of(tiny.iter().copied());
    let [small, others] =
        [true, false].map_each(|is| largest_term(x, leads, |at| (tiny[at] != 0.0) == is));
    // Noise has one order of magnitude. The tail of a pulse has many, and its zeros are underflow.
    let far_smaller = tiny
        .iter()
        .filter(|&&it| it != 0.0 && it.abs() < NEGLIGIBLE * most);
    if suspicion.may_be_kinks && far_smaller.count() > 1 {
        return vec![false; x.len()];
    }
    let bends = |there: Sample| {
        let mut slopes = there.derivatives.iter().zip(&own.derivatives);
        // Eigenvalues that stay together show that it is small beside the rest of its matrix.
        !there.tally.has(TieTrait::NearKink)
            && !there.is_near(own, NEGLIGIBLE)
            && slopes.any(|(a, b)| (a - b).abs() > 1e-3 * b.abs())
    };
    let is_noise = most > 0.0
        && !(suspicion.may_be_kinks && most > NOISE * largest)
        && (small < NOISE * others
            || !gradient(&moved(x, 0.125, &direction(&tiny, 0))).is_some_and(bends));
    (0..x.len())
        .map(|at| x[at] == 0.0 || (is_noise && tiny[at] != 0.0))
        .collect_vec()
}
