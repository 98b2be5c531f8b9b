//! Limited-memory BFGS (Nocedal, 1980).

use std::collections::VecDeque;

use super::{
    Direction, Evaluator, Halt, Point, Secant, Start, Stepper, descent, line_search_setting,
};
use crate::error::Range;
use crate::vector::{add_scaled, combine, dot, scale};
use crate::{Error, LineSearch, Method, Objective};

/// BFGS from the last few steps alone, in memory linear in the number of variables.
///
/// It is the first choice for a large smooth problem. [`from_gradient`](crate::from_gradient) has
/// an example.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Lbfgs {
    search: LineSearch,
    memory: usize,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self {
            search: LineSearch::default(),
            memory: 10,
        }
    }
}

impl Lbfgs {
    /// Sets how many steps are remembered, at two vectors each. The default is 10.
    pub fn memory(self, steps: usize) -> Self {
        Self {
            memory: steps,
            ..self
        }
    }
}

line_search_setting!(Lbfgs);

impl<P: Objective + ?Sized> Method<P> for Lbfgs {}

impl Start for Lbfgs {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        Range::Positive.check("memory", self.memory as f64)?;
        Ok(descent(
            History {
                secants: VecDeque::new(),
                memory: self.memory,
            },
            self.search,
            variables,
        ))
    }
}

struct History {
    /// The newest first.
    secants: VecDeque<Secant>,
    memory: usize,
}

impl Direction for History {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        _: &mut dyn Evaluator,
        point: &Point,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let Some(newest) = self.secants.front() else {
            return Ok(false);
        };
        combine(step, &point.gradient, &point.gradient, |g, _| -g);
        let mut shares = Vec::with_capacity(self.secants.len());
        for secant in &self.secants {
            let share = dot(&secant.step, step) / secant.curvature;
            add_scaled(step, -share, &secant.change);
            shares.push(share);
        }
        scale(step, newest.inverse_curvature());
        for (secant, share) in self.secants.iter().zip(shares).rev() {
            add_scaled(
                step,
                share - dot(&secant.change, step) / secant.curvature,
                &secant.step,
            );
        }
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point) {
        match Secant::between(from, to) {
            Some(secant) => {
                self.secants.truncate(self.memory - 1);
                self.secants.push_front(secant);
            }
            // Only backtracking stops on a downward curve, where the old steps would stay too short.
            None => self.forget(),
        }
    }

    fn forget(&mut self) {
        self.secants.clear();
    }
}
