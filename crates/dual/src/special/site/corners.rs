//! Tells a corner of the function, where slopes stand as written, from a shortcut across a smooth one.

use super::{NEGLIGIBLE, Sampler, Site};
use crate::list::{CollectVec, MapEach};
use crate::op::TieTrait;
use crate::special::ladder::{ACCURACY, FIRST_STEP, Sample};
use crate::special::{irregular, largest_of, size_of_variable};

/// A slope that is the same on this many more lines, which have cleared no other, has a limit.
pub(super) const PATIENCE: u32 = 8;

impl Site {
    /// At a corner, such as a limiter has, slopes have another limit along each line. The function is not
    /// smooth there, so they stand as the code is written. If there is one, this says which variables
    /// still have a slope that is wrong in the same way along every line.
    pub(super) fn sift_corners(
        &self,
        own: &Sample,
        may_be_kinks: bool,
        gradient: &mut Sampler,
    ) -> Option<Vec<bool>> {
        let n = self.x.len();
        // The mean of the two sides and half their difference, each for a unit step.
        let mut halves = |line: u32, step: f64| {
            let [ahead, behind] = self.sides(line, step, gradient);
            let (ahead, behind) = (ahead?.derivatives, behind?.derivatives);
            let half =
                |sign: f64, at: usize| 0.5 * (ahead[at] + sign * behind[at]) * self.sizes[at];
            Some([1.0, -1.0].map_each(|sign| (0..n).map(|at| half(sign, at)).collect_vec()))
        };
        let [first, _] = halves(0, FIRST_STEP)?;
        let blur =
            if may_be_kinks { 1e-11 } else { NEGLIGIBLE } * largest_of(first.iter().copied());
        let misses = (0..n)
            .map(|at| (first[at] - own.derivatives[at] * self.sizes[at]).abs())
            .collect_vec();
        let mut has_limit = misses.iter().map(|&miss| miss > blur).collect_vec();
        let (mut corner, mut first_nearer) = (0.0_f64, None);
        let (mut line, mut idle) = (0, 0);
        while idle < PATIENCE && (line == 0 || has_limit.contains(&true)) {
            (line, idle) = (line + 1, idle + 1);
            let Some([means, jumps]) = halves(line, FIRST_STEP) else {
                continue;
            };
            let spread = |at: usize| (means[at] - first[at]).abs();
            let parted = (0..n)
                .filter(|&at| spread(at) > blur.max(0.1 * misses[at]))
                .collect_vec();
            if !parted.is_empty() || (may_be_kinks && line == 1) {
                // Noise and curvature change with the step, and a corner does not.
                let [first_nearer, _] = first_nearer
                    .get_or_insert_with(|| halves(0, 0.25 * FIRST_STEP))
                    .as_ref()?;
                let [nearer, nearer_jumps] = halves(line, 0.25 * FIRST_STEP)?;
                let drift = |at: usize| {
                    (first_nearer[at] - first[at]).abs() + (nearer[at] - means[at]).abs()
                };
                let steady = parted.iter().filter(|&&at| drift(at) < 0.05 * spread(at));
                corner = corner.max(largest_of(steady.map(|&at| spread(at))));
                let is_kink = |&at: &usize| {
                    let drift = (nearer_jumps[at] - jumps[at]).abs();
                    may_be_kinks && misses[at] > blur && drift < 0.5 * jumps[at].abs()
                };
                corner = corner.max(largest_of((0..n).filter(is_kink).map(|at| jumps[at])));
            }
            for at in parted {
                idle = if std::mem::take(&mut has_limit[at]) {
                    0
                } else {
                    idle
                };
            }
            if may_be_kinks && corner > blur.max(0.1 * largest_of(misses.iter().copied())) {
                return Some(vec![false; n]);
            }
        }
        (corner > blur).then_some(has_limit)
    }
}

/// Whether a derivative at some kinks is that of one side, or lies between the two, as it does unless
/// the kinks cancel. That mostly takes one sample, so close that nothing else has changed.
pub(crate) fn is_a_side(x: &[f64], own: &Sample, epsilon: f64, sample: &mut Sampler) -> bool {
    const STEP: f64 = 1.0 / (1_u64 << 38) as f64;
    let mut of_zero = 1.0;
    let mut at = |step: f64, of_zero: f64| {
        let entry = |(at, &x): (usize, &f64)| {
            x + step * size_of_variable(x, 0.0, of_zero) * irregular(0, at)
        };
        sample(&x.iter().enumerate().map(entry).collect::<Vec<f64>>())
    };
    // Only in `f32` is the path's own much rougher than a neighbour's.
    let blur = if epsilon > f64::EPSILON {
        16.0 * epsilon * largest_of(own.derivatives.iter().copied())
    } else {
        0.0
    };
    let mut sides: Vec<Sample> = Vec::new();
    for step in [STEP, -STEP] {
        let mut side = at(step, of_zero);
        if sides.is_empty()
            && x.contains(&0.0)
            && !side.as_ref().is_some_and(|it| it.is_near(own, NEGLIGIBLE))
        {
            // The step may be long in the units of a variable at zero.
            of_zero = 1e-24;
            side = at(step, of_zero);
        }
        let Some(side) = side else {
            return false;
        };
        let is_lost = match own.tally.has(TieTrait::NearKink) {
            true => side.derivatives == own.derivatives,
            false => side.tally.kinks >= own.tally.kinks && x.contains(&0.0),
        };
        // Close eigenvalues make noise, which has no sides.
        if is_lost || (own.tally.has(TieTrait::NearKink) && !sides.is_empty()) {
            return false;
        }
        sides.push(side);
        let pairs = (sides[0].derivatives.iter()).zip(&sides[sides.len() - 1].derivatives);
        let is_between = |(&own, (&a, &b)): (&f64, (&f64, &f64))| {
            let slack = ACCURACY[0] * own.abs() + blur;
            ((a <= own + slack) | (b <= own + slack)) & ((a >= own - slack) | (b >= own - slack))
        };
        if own.derivatives.iter().zip(pairs).all(is_between) {
            return true;
        }
    }
    false
}
