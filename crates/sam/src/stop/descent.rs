//! The look for a way down, at a point that has passed a criterion.
//!
//! The criteria say nothing of directions that curve downward or are flat, nor of a slope that holds only
//! on a bound. Along each of those, plain values are taken on a ladder of steps.

use super::{Examination, Finding};
use crate::forecast::noise::{MARGIN, SLIGHT_FALL};
use crate::forecast::{Flat, Forecast, Source, full_size, sizes};
use crate::linalg::vector::{add_scaled, dot, largest, largest_ratio, scale, scattered};
use crate::search::walk::{Reading, Terrain, cross_plateau, ladder, walk};
use crate::status::Halt;
use crate::{Criterion, Status};

/// How many flat directions get a look of their own, and how many mixtures of them.
const MOST_FLATS: usize = 8;
/// The steps along a direction in which the effects of the variables cancel, as shares of their sizes.
const ALONG_A_FLAT: [f64; 7] = [1e-3, 0.03, 0.5, 0.9, 0.99, 3.0, 30.0];

/// Which steps to take along a line.
#[derive(Clone, Copy)]
enum Ladder<'a> {
    Of(&'a [f64]),
    /// Those for variables that have no effect here.
    Plateau,
}

impl Examination<'_> {
    pub(super) fn look_for_a_way_down(
        &mut self,
        forecast: &Forecast,
        criterion: Criterion,
    ) -> Result<Finding, Halt> {
        let noise = forecast.noise(self.point, self.history.epsilon);
        let is_zero = self.point.value.abs() <= 100.0 * noise.of_minimum(&self.point.x);
        if self.shed_cancelling_parts(forecast)?
            || self.trust_the_model(forecast)?
            || self.follow_faint_slopes(forecast)?
        {
            return Ok(Finding::BetterPoint);
        } else if is_zero && forecast.source == Source::Jacobian {
            // A sum of squares can be no lower.
            return Ok(Finding::Converged(criterion));
        }
        let is_lower = self.follow_a_plunge(forecast)?
            || self.leave_the_bounds(forecast)?
            || self.leave_a_saddle(forecast, is_zero)?
            || self.follow_flats(forecast)?
            || self.cross_plateaus(forecast)?;
        let is_clear = |flat: &Flat| flat.slope.abs() > MARGIN * noise.of_slope(&flat.direction);
        Ok(if is_lower {
            Finding::BetterPoint
        } else if !is_zero
            && forecast.source == Source::Differences
            && forecast.flats.iter().any(is_clear)
        {
            // Differences may be too rough to follow a valley that is there.
            Finding::Nothing
        } else {
            Finding::Converged(criterion)
        })
    }

    /// Walks one way along a line. If f falls, `next` is the lowest point.
    fn walk(&mut self, forecast: &Forecast, line: &[f64], steps: Ladder) -> Result<Terrain, Halt> {
        let (point, epsilon) = (self.point, self.history.epsilon);
        let has_sizes = largest_ratio(line, self.history.extents()).is_finite();
        let heads_for_zero = line.iter().zip(&point.x).any(|(d, x)| d * x < 0.0);
        let reach = self.evaluator.bounds().furthest_reach(&point.x, line);
        let mut is_at_end = false;
        let read = &mut |length: f64| {
            if (length > reach && std::mem::replace(&mut is_at_end, true))
                || !self.visit(length, line)?
            {
                let is_lost = self.next.x == point.x && reach > 0.0;
                return Ok(is_lost.then_some(Reading {
                    rise: 0.0,
                    noise: 0.0,
                    slope: 0.0,
                }));
            }
            let cancelled = forecast.noise(point, epsilon).of_value(&self.next.x);
            Ok(Some(Reading {
                rise: self.next.value - point.value,
                noise: epsilon.powf(0.75) * point.value.abs()
                    + MARGIN * cancelled
                    + self.history.excess(point.value),
                slope: match steps {
                    Ladder::Plateau => dot(&self.next.gradient, line),
                    Ladder::Of(_) => 0.0,
                },
            }))
        };
        let terrain = match steps {
            Ladder::Of(lengths) => walk(lengths.iter().copied(), read)?,
            Ladder::Plateau => cross_plateau(has_sizes, heads_for_zero, point.value, read)?,
        };
        if let Terrain::Falls(length) = terrain {
            self.visit(length, line)?;
        }
        Ok(terrain)
    }

    /// The more telling of the two ways along a line.
    fn walk_both_ways(
        &mut self,
        forecast: &Forecast,
        mut line: Vec<f64>,
        steps: Ladder,
    ) -> Result<Terrain, Halt> {
        let ahead = self.walk(forecast, &line, steps)?;
        if ahead.falls() {
            return Ok(ahead);
        }
        scale(&mut line, -1.0);
        Ok(self.walk(forecast, &line, steps)?.or(ahead))
    }

    /// Walks along a mixture of `count` directions. If f responds, it takes each alone and in other
    /// mixtures, since some act only together, as a and b do in a b.
    fn explore(
        &mut self,
        forecast: &Forecast,
        count: usize,
        mixture: &dyn Fn(&[f64]) -> Vec<f64>,
        steps: Ladder,
    ) -> Result<Terrain, Halt> {
        let others = if count > 1 {
            count.min(MOST_FLATS) + MOST_FLATS
        } else {
            0
        };
        let mut terrain = Terrain::Level;
        for turn in (0..=others).take_while(|_| count > 0) {
            let shares: Vec<f64> = match turn {
                0 => scattered(0)
                    .take(count)
                    .map(|it| 1.0 - 0.5 * it.abs() * f64::from(count > 1))
                    .collect(),
                _ if turn + MOST_FLATS <= others => {
                    (1..=count).map(|at| f64::from(at == turn)).collect()
                }
                _ => scattered(turn as u64).take(count).collect(),
            };
            terrain = self
                .walk_both_ways(forecast, mixture(&shares), steps)?
                .or(terrain);
            if terrain.falls() || terrain == Terrain::Level {
                break;
            }
        }
        Ok(terrain)
    }

    /// Far out on an endless fall, rounding x can scramble a model, but f still falls with the distance.
    fn follow_a_plunge(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, epsilon) = (self.point, self.history.epsilon);
        let is_scrambled =
            forecast.noise(point, epsilon).of_minimum(&point.x) > epsilon * point.value.abs();
        let lengths: Vec<f64> = ladder(1.0, 1e30).collect();
        let unknown = Forecast::empty(forecast.source, point.x.len());
        Ok(is_scrambled
            && self.history.has_plunged(point.value)
            && self.walk(&unknown, &point.x, Ladder::Of(&lengths))?.falls())
    }

    /// A guard or an `abs` at a bound can give it a slope that holds nowhere inside.
    fn leave_the_bounds(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, first) = (self.point, self.history.epsilon.sqrt());
        let held = self
            .evaluator
            .bounds()
            .active_set(&point.x, &point.gradient);
        if held.is_empty() {
            return Ok(false);
        }
        let (sizes, mut line) = (
            sizes(&point.x, self.history.extents()),
            vec![0.0; point.x.len()],
        );
        for &at in held.held() {
            let room = self
                .evaluator
                .bounds()
                .room(at, point.x[at], point.gradient[at]);
            line[at] = room.clamp(-sizes[at], sizes[at]);
        }
        if !self.visit(first, &line)? {
            return Ok(false);
        }
        (line.iter_mut().zip(&self.next.gradient))
            .for_each(|(d, slope)| *d *= f64::from(*d * slope < 0.0));
        let lengths: Vec<f64> = ladder(first, 1.0).collect();
        Ok(largest(&line) > 0.0 && self.walk(forecast, &line, Ladder::Of(&lengths))?.falls())
    }

    /// Follows a downward curve. A Gauss-Newton matrix shows none, but only a symmetry can hold a run on a
    /// saddle, so only then are differences spent on it.
    fn leave_a_saddle(&mut self, forecast: &Forecast, is_zero: bool) -> Result<bool, Halt> {
        let (point, mut dip) = (self.point, forecast.dip.clone());
        let mut search = |source: Source| {
            forecast.search_for_a_dip(
                self.evaluator,
                source,
                point,
                self.history.extents(),
                self.next,
            )
        };
        if dip.is_none() && forecast.source != Source::Jacobian && !forecast.is_complete() {
            dip = search(forecast.source)?;
        }
        let is_misfit = !is_zero && forecast.fall < 0.1 * point.value.abs();
        if dip.is_none()
            && is_misfit
            && forecast.source != Source::Differences
            && is_symmetric(forecast, &point.x, &self.history.unmoved)
        {
            dip = search(Source::Differences)?;
        }
        let Some(dip) = dip else {
            return Ok(false);
        };
        let mut line = full_size(&dip, &sizes(&point.x, self.history.extents()));
        let downhill = -dot(&point.gradient, &line).signum();
        scale(&mut line, downhill);
        Ok(self
            .walk_both_ways(forecast, line, Ladder::Plateau)?
            .falls())
    }

    /// Where two effects cancel, as those of two terms that start out equal do, f may still fall further on.
    fn follow_flats(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let flats: Vec<_> = (forecast.flats.iter())
            .filter(|it| forecast.scales[it.variable] > 0.0)
            .collect();
        if flats.is_empty() {
            return Ok(false);
        }
        let sizes = sizes(&self.point.x, self.history.extents());
        let mixture = |shares: &[f64]| {
            let mut line = vec![0.0; sizes.len()];
            (flats.iter().zip(shares)).for_each(|(flat, &share)| {
                add_scaled(&mut line, share, &full_size(&flat.direction, &sizes))
            });
            line
        };
        // Redundant variables that enter linearly leave f level as far as one goes.
        let all = mixture(
            &scattered(1)
                .take(flats.len())
                .map(|it| 2.0 + it)
                .collect::<Vec<_>>(),
        );
        if self.walk_both_ways(forecast, all, Ladder::Of(&[1.0]))? == Terrain::Level {
            return Ok(false);
        }
        Ok(self
            .explore(forecast, flats.len(), &mixture, Ladder::Of(&ALONG_A_FLAT))?
            .falls())
    }

    /// Moves the variables that have no effect here. One that f never uses is no fault, but the run ends
    /// as flat if f responds to none, or uses one and nothing shows which way it should go.
    fn cross_plateaus(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, bounds) = (self.point, self.evaluator.bounds());
        let held = bounds.active_set(&point.x, &point.gradient);
        let mut inert = held.free(point.x.len());
        // A difference may have reached past the plateau.
        inert.retain(|&at| {
            point.gradient[at] == 0.0
                && (forecast.scales[at] == 0.0 || forecast.source == Source::Differences)
        });
        let is_featureless = inert.len() + bounds.fixed().count() == point.x.len();
        if !inert.is_empty() {
            let mut unused = self.evaluator.unused_variables(&point.x);
            unused.sort_unstable();
            inert.retain(|at| unused.binary_search(at).is_err());
        }
        if inert.is_empty() {
            return Ok(false);
        }
        let bounds = self.evaluator.bounds();
        let mut steps = sizes(&point.x, self.history.extents());
        for &at in &inert {
            let heading = if point.x[at] > 0.0 { -1.0 } else { 1.0 };
            steps[at] *= if bounds.room(at, point.x[at], heading) == 0.0 {
                -heading
            } else {
                heading
            };
        }
        let mixture = |shares: &[f64]| {
            let mut line = vec![0.0; steps.len()];
            (inert.iter().zip(shares)).for_each(|(&at, share)| line[at] = share * steps[at]);
            line
        };
        match self.explore(forecast, inert.len(), &mixture, Ladder::Plateau)? {
            Terrain::Falls(_) => Ok(true),
            Terrain::Level if !is_featureless => Ok(false),
            Terrain::Rises if forecast.source != Source::Jacobian => Ok(false),
            // The residuals may be at their least where they do not respond, as the square of a width is at 0.
            Terrain::Rises if inert.iter().all(|&at| point.x[at] == 0.0) => Ok(false),
            _ => Err(Halt::Finished(Status::Flat)),
        }
    }

    /// A slope that is barely above rounding may be real, and lead a long way. It counts if f falls
    /// by more than the rounding at the far end.
    fn follow_faint_slopes(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, noise) = (self.point, forecast.noise(self.point, self.history.epsilon));
        let sloping = (forecast.flats.iter())
            .filter(|flat| flat.slope.abs() > noise.of_slope(&flat.direction));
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
            let rounding = noise.of_value(&self.next.x);
            if is_lower && self.history.is_clearly_lower(self.next.value + rounding) {
                self.history.recall_limit = 0.0;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Where large terms cancel, a model from the residuals is sharper than f itself. So its step, with
    /// those along any clear slopes, is taken unless f rises by more than its noise.
    fn trust_the_model(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, noise) = (self.point, forecast.noise(self.point, self.history.epsilon));
        // An exact fit has nothing but rounding left.
        let is_exact = forecast.flats.is_empty() && point.value <= noise.of_minimum(&point.x);
        if forecast.source != Source::Jacobian || is_exact {
            return Ok(false);
        }
        let (mut step, mut promise) = (forecast.step.clone(), forecast.fall);
        for flat in (forecast.flats.iter())
            .filter(|it| it.slope.abs() > 2.0 * noise.of_slope(&it.direction))
        {
            add_scaled(&mut step, -flat.slope / flat.curvature, &flat.direction);
            promise += 0.5 * flat.slope * flat.slope / flat.curvature;
        }
        let is_worth_it =
            |x: &[f64]| promise > (SLIGHT_FALL * point.value).max(0.003 * noise.of_minimum(x));
        if !is_worth_it(&point.x) || !self.history.is_closing_in(promise) {
            return Ok(false);
        }
        let is_usable = self.visit(1.0, &step)?;
        let blur = noise.of_value(&self.next.x);
        let is_better = is_usable
            && is_worth_it(&self.next.x)
            && self.next.value <= (point.value - promise + blur).min(self.evaluator.ceiling());
        if is_better {
            self.history.note_promise(promise);
            self.history.recall_limit = 0.0;
        }
        Ok(is_better)
    }

    /// Far out along a flat direction, huge terms cancel and f is all rounding. Going back costs
    /// nothing that can be measured, and lets the run see the rest.
    fn shed_cancelling_parts(&mut self, forecast: &Forecast) -> Result<bool, Halt> {
        let (point, epsilon) = (self.point, self.history.epsilon);
        let noise = forecast.noise(point, epsilon);
        let (rounding, blur) = (
            noise.of_minimum(&point.x),
            2.0 * MARGIN * noise.of_value(&point.x),
        );
        if forecast.flats.is_empty()
            || rounding >= self.history.recall_limit
            || blur <= epsilon.sqrt() * point.value.abs()
        {
            return Ok(false);
        }
        let mut step = vec![0.0; point.x.len()];
        for flat in &forecast.flats {
            let share = -point.x[flat.variable] / flat.direction[flat.variable];
            add_scaled(&mut step, share, &flat.direction);
        }
        self.evaluator.place(&mut self.next.x, &point.x, 1.0, &step);
        if rounding > point.value.abs() && 100.0 * noise.of_minimum(&self.next.x) >= rounding {
            // Rounding can hide some of the flat directions too. Nothing cancels at the origin.
            self.evaluator
                .place(&mut self.next.x, &point.x, -1.0, &point.x);
        }
        let is_better = 100.0 * noise.of_minimum(&self.next.x) < rounding
            && self.evaluator.venture(self.next)?
            && self.next.value
                <= (point.value + blur + rounding / epsilon).min(self.evaluator.ceiling());
        if is_better {
            self.history.note_recall(rounding, self.next.value);
        }
        Ok(is_better)
    }
}

/// Whether a free variable has never moved, or two mirror each other.
fn is_symmetric(forecast: &Forecast, x: &[f64], unmoved: &[bool]) -> bool {
    let free = || (0..x.len()).filter(|&at| forecast.scales[at] > 0.0);
    let mut sizes: Vec<u64> = free().map(|at| x[at].abs().to_bits() >> 16).collect();
    sizes.sort_unstable();
    free().any(|at| unmoved[at]) || sizes.windows(2).any(|pair| pair[0] == pair[1])
}
