//! Limited-memory BFGS (Nocedal, 1980).

use std::collections::VecDeque;

use super::{
    ActiveSet, Direction, Evaluator, Halt, Point, Secant, Start, Stepper, descent,
    line_search_setting,
};
use crate::error::Range;
use crate::linalg::vector::{add_scaled, combine, dot, norm, scale};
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
            Secants {
                secants: VecDeque::new(),
                memory: self.memory,
            },
            self.search,
            variables,
        ))
    }
}

struct Secants {
    /// The newest first.
    secants: VecDeque<Secant>,
    memory: usize,
}

impl Direction for Secants {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        _: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        // Each secant also tells of the free variables alone, if f curved upward in them.
        let usable: Vec<(&Secant, f64)> = (self.secants.iter())
            .map(|secant| {
                let held = active_set
                    .held()
                    .iter()
                    .map(|&index| secant.step[index] * secant.change[index]);
                (secant, secant.curvature - held.sum::<f64>())
            })
            .filter(|(secant, curvature)| *curvature > 1e-8 * secant.curvature)
            .collect();
        let Some(&(newest, curvature)) = usable.first() else {
            return Ok(false);
        };
        step.copy_from_slice(&newest.change);
        active_set.clear(step);
        let change = norm(step);
        // The inverse curvature that fits the newest step best, s·y / y·y.
        let rate = curvature / change / change;

        combine(step, &point.gradient, &point.gradient, |g, _| -g);
        let mut shares = Vec::with_capacity(usable.len());
        for (secant, curvature) in &usable {
            let share = dot(&secant.step, step) / curvature;
            add_scaled(step, -share, &secant.change);
            active_set.clear(step);
            shares.push(share);
        }
        scale(step, rate);
        for ((secant, curvature), share) in usable.iter().zip(shares).rev() {
            add_scaled(
                step,
                share - dot(&secant.change, step) / curvature,
                &secant.step,
            );
            active_set.clear(step);
        }
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point, _: &ActiveSet) {
        match Secant::between(from, to, &ActiveSet::default()) {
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
