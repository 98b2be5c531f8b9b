//! How low the barrier must go, and when a run has converged.

use super::optimality::Conditions;
use super::phase::Phase;
use super::run::ConstrainedRun;
use super::scaling::SMALL;
use crate::Status;
use crate::status::Halt;

/// After this many steps that leave f as it is, a feasible point is taken to have settled.
const STILL_STEPS: u32 = 4;
/// A run aims at this share of its tolerance, and settles for the whole after so many more steps.
const AIM: f64 = 1e-3;
const EXTRA_STEPS: u32 = 3;
/// The barrier stops at this share of the tolerance, until a closer look shows that to be too high.
const FIRST_STOP: f64 = 1e-5;
/// How often a run may come back to a point from which it has found a way down.
const MOST_RETURNS: u32 = 3;

/// What a run has seen of its end so far. Values of f are in the caller's units.
#[derive(Default)]
pub(super) struct Endgame {
    pub first_value: f64,
    last_value: Option<f64>,
    still_steps: u32,
    /// How many points have been within the tolerance.
    tolerable_steps: u32,
    /// f at the last point that was left by a way down. A run that ends no lower has come back to it.
    left_value: Option<f64>,
    returns: u32,
}

/// Which of the rough conditions a point meets.
#[derive(Clone, Copy)]
pub(super) struct Headway {
    pub is_feasible: bool,
    /// f has stopped changing. Noise in the slopes, or the barrier's own pull, can keep such a point from
    /// looking stationary.
    is_stagnant: bool,
    is_settled: bool,
    /// It is worth a closer look.
    pub is_ripe: bool,
}

impl Endgame {
    pub fn from(main: &Phase) -> Self {
        Self {
            first_value: main.state.point.values.given.0,
            ..Self::default()
        }
    }

    pub fn note(&mut self, rough: &Conditions) -> Headway {
        let (is_feasible, value) = (
            rough.is_roughly_feasible(),
            rough.phase.state.point.values.given.0,
        );
        let is_still =
            |last: f64| (value - last).abs() * rough.problem.weight <= rough.negligible_fall();
        self.still_steps = match self.last_value.replace(value) {
            Some(last) if is_feasible && is_still(last) => self.still_steps + 1,
            _ => 0,
        };
        let is_stagnant = self.still_steps >= STILL_STEPS;
        let is_settled = is_stagnant || (is_feasible && rough.is_roughly_stationary());
        Headway {
            is_feasible,
            is_stagnant,
            is_settled,
            is_ripe: is_settled && rough.is_roughly_complementary(),
        }
    }
}

impl ConstrainedRun<'_, '_> {
    /// Lowers the barrier as far as is due, or scales f up if it has shrunk since the start.
    pub fn adapt_barrier(&mut self, main: &mut Phase, headway: Headway) {
        let aim = self.conditions(main, AIM * self.tolerance);
        let variation = aim.variation();
        let can_grow = variation > 1e-250 && self.tools.problem.weight < 1e200 * variation;
        if headway.is_settled && variation < SMALL && can_grow {
            return main.reweigh(&mut self.tools, variation.recip());
        }
        let weight = main.stage.barrier_weight(&main.state.point.v).max(1.0);
        let enough = (0.1 * aim.negligible_fall() / weight).min(self.tolerance / 11.0);
        let first_stop = FIRST_STOP * self.tolerance;
        let least = match headway.is_ripe || headway.is_stagnant {
            // The relaxation falls with the barrier.
            true if !aim.is_feasible() => enough.min(first_stop).max(1e-4 * main.barrier),
            true => enough.max(1e-4 * main.barrier),
            false => enough.max(first_stop),
        };
        main.lower_barrier(least, headway.is_settled || main.idle_steps > 0);
    }

    /// Ends the run if the point is a minimum. Otherwise says whether it has moved to a lower one.
    pub fn examine(
        &mut self,
        main: &mut Phase,
        ending: &mut Endgame,
        is_last_resort: bool,
    ) -> Result<bool, Halt> {
        let conditions = self.conditions(main, self.tolerance);
        let is_candidate = conditions.is_feasible() && conditions.is_roughly_complementary();
        let Some(model) = is_candidate
            .then(|| main.model(&mut self.tools))
            .transpose()?
            .flatten()
        else {
            return Ok(false);
        };
        let value = main.state.point.values.given.0;
        let is_spent = is_last_resort && value.abs() <= 1e-14 * ending.first_value.abs();
        let [conditions, aim] =
            [1.0, AIM].map(|share| self.conditions(main, share * self.tolerance));
        let passes = |it: &Conditions| {
            it.is_feasible() && it.leaves_nothing(&model.step, model.fall, is_spent)
        };
        if !passes(&conditions) {
            return Ok(false);
        }
        ending.tolerable_steps += 1;
        if !(is_last_resort || ending.tolerable_steps > EXTRA_STEPS || passes(&aim)) {
            return Ok(false);
        }
        let noise = conditions.noise() + conditions.negligible_fall();
        let is_back = (ending.left_value)
            .is_some_and(|left| (left - value) * self.tools.problem.weight <= noise);
        ending.returns += u32::from(is_back);
        if (is_back && model.is_convex())
            || !main.find_a_way_down(&mut self.tools, &model, noise)?
        {
            return Err(Halt::Finished(Status::Converged));
        } else if ending.returns > MOST_RETURNS {
            return Err(Halt::Finished(Status::Stalled));
        }
        (
            ending.tolerable_steps,
            ending.still_steps,
            ending.left_value,
        ) = (0, 0, Some(value));
        self.check_iterations()?;
        self.count_step(main).map(|()| true)
    }
}
