//! Evaluations that check what a quadratic model cannot know.

use super::Examination;
use super::criteria::largest_ratio;
use super::forecast::{Forecast, full_size, sizes};
use crate::linalg::vector::{add_scaled, norm, scale, scattered, times};
use crate::status::Halt;

/// How many flat directions get a look of their own.
const MOST_FLATS: usize = 8;
/// No slope that is this many times its rounding is taken for none.
const CLEAR_SLOPE: f64 = 8.0;

/// What f does along the flat directions.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Terrain {
    Level,
    Rises,
    /// The examination has a better point.
    Falls,
}

impl Examination<'_> {
    /// A variable that is heading for zero never has a step that is small next to it. Nor can it be
    /// taken to have arrived, since its minimum may be at 1e-30. So it is tried at exactly zero.
    pub(super) fn try_zeros(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (mut step, mut has_zeros) = (forecast.step.clone(), false);
        let (faded, tolerance) = (4.0 * self.history.epsilon.sqrt(), self.history.tolerance);
        for ((step, x), extent) in step
            .iter_mut()
            .zip(&self.point.x)
            .zip(self.history.extents())
        {
            if *x != 0.0 && (x + *step).abs() <= faded * extent && step.abs() > tolerance * x.abs()
            {
                (*step, has_zeros) = (-x, true);
            }
        }
        Ok(has_zeros
            && self.visit(1.0, &step)?
            && self.evaluator.rise(self.point, self.next) <= 0.0
            && self.is_progress(forecast))
    }

    /// The scatter of f about a cubic along the step, from fourth differences (Moré and Wild, 2011).
    pub(super) fn scatter(&mut self, forecast: &Forecast, is_short: bool) -> Result<f64, Halt> {
        let (x, step) = (&self.point.x, &forecast.step);
        // Over a long step, f's own shape would pass for noise.
        let spacing = match is_short {
            true => 0.5,
            false => 1e-3 / (1e3 * largest_ratio(step, self.history.extents())).clamp(1.0, 1e6),
        };
        let (bounds, mut back) = (self.evaluator.bounds(), step.clone());
        scale(&mut back, -1.0);
        let spacing = spacing.min(bounds.reach(x, step) / 6.0);
        let first = if bounds.reach(x, &back) >= 3.0 * spacing {
            -3
        } else {
            0
        };
        let mut rises = [0.0; 7];
        for (rise, place) in rises.iter_mut().zip(first..) {
            let length = f64::from(place) * spacing;
            if self.evaluator.place(&mut self.next.x, x, length, step) {
                if !self.evaluator.venture(self.next)? {
                    return Ok(0.0);
                }
                *rise = self.next.value - self.point.value;
            }
        }
        if is_short && rises == [0.0; 7] {
            // f is too coarse to show the promised fall at all.
            return Ok(forecast.fall);
        }
        let fourth = |f: &[f64]| (f[0] + f[4] - 4.0 * (f[1] + f[3]) + 6.0 * f[2]).abs() / 6.0;
        Ok(rises.windows(5).map(fourth).fold(0.0, f64::max))
    }

    /// Goes far enough along a downward curve for the fall to show above rounding.
    pub(super) fn leave_a_saddle(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let Some(mut step) = forecast.dip.clone() else {
            return Ok(false);
        };
        let (point, epsilon) = (self.point, self.history.epsilon);
        let fall =
            (point.value.abs() + forecast.rounding(&point.x, epsilon) / epsilon) * epsilon.sqrt();
        scale(&mut step, (2.0 * fall).sqrt());
        Ok(self.visit(1.0, &step)? && self.next.value < point.value - 0.25 * fall)
    }

    /// A slope that is barely above rounding may be real, and lead a long way. It counts if f falls
    /// by more than the rounding at the far end.
    pub(super) fn follow_faint_slopes(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, epsilon) = (self.point, self.history.epsilon);
        let residual = point.residual();
        let blur = |v: &[f64]| epsilon * norm(&times(v, &forecast.scales));
        let sloping = (forecast.flats.iter())
            .filter(|flat| flat.slope.abs() > blur(&flat.direction) * residual);
        for flat in sloping.take(MOST_FLATS) {
            let mut step = flat.direction.clone();
            if flat.curvature > 0.0 {
                scale(&mut step, -flat.slope / flat.curvature);
            } else {
                step = full_size(&step, &sizes(&point.x, self.history.extents()));
                scale(&mut step, -flat.slope.signum());
            }
            let is_lower = match self.search_along(&step) {
                Err(Halt::Failed(_)) => false,
                outcome => outcome?,
            };
            let rounding = blur(&self.next.x) * (0.5 * residual + blur(&self.next.x));
            if is_lower && self.history.is_clearly_lower(self.next.value + rounding) {
                self.history.recall_limit = 0.0;
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn has_a_clear_slope(&self, forecast: &Forecast) -> bool {
        let noise = self.history.epsilon * self.point.residual();
        (forecast.flats.iter()).any(|flat| {
            flat.slope.abs() > CLEAR_SLOPE * noise * norm(&times(&flat.direction, &forecast.scales))
        })
    }

    /// Far out along a flat direction, huge terms cancel and f is all rounding. Going back costs
    /// nothing that can be measured, and lets the run see the rest.
    pub(super) fn shed_cancelling_parts(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, epsilon) = (self.point, self.history.epsilon);
        let rounding = forecast.rounding(&point.x, epsilon);
        let noise = 8.0 * (rounding + (2.0 * rounding * point.value.abs()).sqrt());
        if rounding >= self.history.recall_limit || noise <= epsilon.sqrt() * point.value.abs() {
            return Ok(false);
        }
        let mut step = vec![0.0; point.x.len()];
        for flat in &forecast.flats {
            let share = -point.x[flat.variable] / flat.direction[flat.variable];
            add_scaled(&mut step, share, &flat.direction);
        }
        self.evaluator.place(&mut self.next.x, &point.x, 1.0, &step);
        if rounding > point.value.abs()
            && 100.0 * forecast.rounding(&self.next.x, epsilon) >= rounding
        {
            // Rounding can hide some of the flat directions too. Nothing cancels at the origin.
            self.evaluator
                .place(&mut self.next.x, &point.x, -1.0, &point.x);
        }
        let is_better = 100.0 * forecast.rounding(&self.next.x, epsilon) < rounding
            && self.evaluator.venture(self.next)?
            && self.next.value
                <= (point.value + noise + rounding / epsilon).min(self.evaluator.ceiling());
        if is_better {
            self.history.note_recall(rounding, self.next.value);
        }
        Ok(is_better)
    }

    /// Where a column of J is zero, or two are alike, f may still curve downward: a width that
    /// starts at 0, or two terms that start out equal. Some flats act only together, as in a b.
    pub(super) fn look_for_bends(&mut self, forecast: &Forecast) -> Result<Terrain, Halt> {
        let sizes = sizes(&self.point.x, self.history.extents());
        let stretched = |flat: &super::forecast::Flat| full_size(&flat.direction, &sizes);
        let mut directions: Vec<_> = forecast
            .flats
            .iter()
            .take(MOST_FLATS)
            .map(stretched)
            .collect();
        if forecast.flats.len() > 1 {
            for seed in 0..MOST_FLATS as u64 {
                let mut mixture = vec![0.0; sizes.len()];
                for (flat, share) in forecast.flats.iter().zip(scattered(seed)) {
                    // The first has no negative share, for variables that all start on a bound.
                    add_scaled(
                        &mut mixture,
                        if seed == 0 { share.abs() } else { share },
                        &stretched(flat),
                    );
                }
                directions.push(mixture);
            }
        }
        let mut terrain = Terrain::Level;
        for direction in &directions {
            for sign in [1.0, -1.0] {
                match self.walk(forecast, sign, direction)? {
                    Terrain::Falls => return Ok(Terrain::Falls),
                    Terrain::Rises => terrain = Terrain::Rises,
                    Terrain::Level => {}
                }
            }
        }
        Ok(terrain)
    }

    /// Takes ever longer steps until f changes. A variable at zero has no size to go by.
    fn walk(&mut self, forecast: &Forecast, sign: f64, direction: &[f64]) -> Result<Terrain, Halt> {
        let (point, epsilon) = (self.point, self.history.epsilon);
        let is_sizeless = largest_ratio(direction, self.history.extents()) == f64::INFINITY;
        let lengths: &[f64] = match is_sizeless {
            true => &[1e-12, 1e-9, 1e-6, 1e-3, 0.03, 0.9, 30.0, 1e3, 1e6, 1e9],
            false => &[1e-3, 0.03, 0.5, 0.9, 0.99, 3.0, 30.0],
        };
        for length in lengths {
            if !self.visit(sign * length, direction)? {
                break;
            }
            let rounding = forecast.rounding(&self.next.x, epsilon);
            let noise = epsilon.sqrt() * point.value + 8.0 * (rounding * point.value).sqrt();
            if self.history.is_clearly_lower(self.next.value + noise) {
                return Ok(Terrain::Falls);
            }
            if self.next.value > point.value + noise {
                return Ok(Terrain::Rises);
            }
        }
        Ok(Terrain::Level)
    }
}
