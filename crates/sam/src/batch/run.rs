//! The loop that every batch method runs in.

use std::convert::Infallible;

use super::methods::Stepper;
use crate::linalg::vector::largest;
use crate::problem::evaluator::{Evaluator, Metered, Point};
use crate::scalar::Convert;
use crate::settings::Observer;
use crate::status::Halt;
use crate::stop::{Examination, Finding, History};
use crate::{Error, Iterate, Objective, Status};

pub(super) struct Run<'a, 'o, P: Objective + ?Sized> {
    pub evaluator: Metered<'a, P>,
    pub stepper: Box<dyn Stepper>,
    pub observer: Option<Observer<'o, P::Scalar>>,
    pub point: Point,
    pub iterations: u64,
    pub max_iterations: u64,
}

impl<P: Objective + ?Sized> Run<'_, '_, P> {
    /// Steps until something halts the run.
    pub fn descend(&mut self, tolerance: f64) -> Result<Infallible, Halt> {
        self.start()?;
        let (bounds, epsilon) = (self.evaluator.bounds(), self.evaluator.epsilon());
        let mut history = History::new(&self.point, bounds, epsilon, tolerance);
        let mut next = self.point.clone();
        loop {
            self.report()?;
            self.check_horizon(&history)?;
            self.advance(&mut history, &mut next)?;
            let bounds = self.evaluator.bounds();
            let active_set = bounds.active_set_between(&self.point.x, &next.x);
            self.stepper.learn(&self.point, &next, &active_set);
            history.note_step(bounds, &self.point, &next);
            std::mem::swap(&mut self.point, &mut next);
            self.iterations += 1;
        }
    }

    /// Moves the start within the bounds, and evaluates it.
    fn start(&mut self) -> Result<(), Halt> {
        let given = self.point.x.clone();
        self.evaluator.bounds().clamp(&mut self.point.x);
        self.confirm()?;
        self.evaluator.evaluate(&mut self.point)?;
        if !self.point.is_finite() && self.point.x != given {
            // The bound may be the edge of the domain, as 0 is for a logarithm.
            let edge = &self.point.x;
            let mut inward = vec![0.0; given.len()];
            for (index, low, high) in self.evaluator.bounds().limits() {
                inward[index] = (edge[index] - given[index]).clamp(low - high, high - low);
            }
            let mut inside = self.point.clone();
            self.evaluator.place(&mut inside.x, edge, 0.01, &inward);
            if self.evaluator.venture(&mut inside)? {
                self.point = inside;
            }
        }
        if !self.point.is_finite() {
            return Err(Halt::Finished(Status::NonFiniteStart));
        }
        self.evaluator.ceiling = self.point.value;
        Ok(())
    }

    pub fn confirm(&mut self) -> Result<(), Error> {
        let x = Convert::view(&self.point.x, &mut self.evaluator.buffers[0]);
        self.evaluator.problem.confirm(x)
    }

    /// Shows the point to the observer.
    fn report(&mut self) -> Result<(), Halt> {
        let wants_to_stop = self.observer.as_mut().is_some_and(|observer| {
            let [x, gradient, _] = &mut self.evaluator.buffers;
            let iterate = Iterate {
                iteration: self.iterations,
                evaluations: self.evaluator.evaluations,
                x: Convert::view(&self.point.x, x),
                value: Convert::narrowed(self.point.value),
                gradient: Convert::view(&self.point.gradient, gradient),
                violation: Convert::narrowed(0.0),
            };
            observer(iterate).is_break()
        });
        if self.evaluator.problem.any_process(wants_to_stop)? {
            return Err(Halt::Finished(Status::Stopped));
        }
        Ok(())
    }

    fn check_horizon(&self, history: &History) -> Result<(), Halt> {
        let horizon = self.evaluator.horizon();
        let has_run_off = self.point.value < -horizon || largest(&self.point.x) > horizon;
        if has_run_off && history.fall() > 0.0 {
            return Err(Halt::Finished(Status::Unbounded));
        }
        Ok(())
    }

    /// Puts the next point in `next`. It comes from an examination if one is due and finds it, else
    /// from the method, and else from an examination after all.
    fn advance(&mut self, history: &mut History, next: &mut Point) -> Result<(), Halt> {
        let is_due = history.is_examination_due();
        let is_thorough = is_due && !history.is_striding();
        let has_moved = is_due && self.examine(history, next, false)?;
        if self.iterations >= self.max_iterations {
            return Err(Halt::Finished(Status::OutOfBudget));
        }
        let has_moved = has_moved
            || (!history.is_idle() && self.stepper.step(&mut self.evaluator, &self.point, next)?)
            || (!is_thorough && self.examine(history, next, true)?);
        if has_moved {
            Ok(())
        } else {
            Err(Halt::Finished(Status::Stalled))
        }
    }

    /// Ends the run if it has converged. Otherwise says whether `next` is a better point.
    fn examine(
        &mut self,
        history: &mut History,
        next: &mut Point,
        is_last_resort: bool,
    ) -> Result<bool, Halt> {
        let examination = Examination {
            evaluator: &mut self.evaluator,
            method: &mut *self.stepper,
            history,
            point: &self.point,
            is_last_resort,
            next,
        };
        match examination.run()? {
            Finding::Converged(criterion) => Err(Halt::Converged(criterion)),
            finding => Ok(finding == Finding::BetterPoint),
        }
    }
}
