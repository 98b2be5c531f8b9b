//! The look for a way down along the constraints, by plain values, at a point whose model promises none.

use super::model::LocalModel;
use super::phase::{FIRST_BARRIER, Phase, Tools};
use super::stage::PrimalPoint;
use crate::Status;
use crate::linalg::vector::{dot, largest, or_one, scale};
use crate::search::walk::{Reading, Terrain, cross_plateau, ladder, walk};
use crate::status::Halt;

/// How many variables without effect get a look of their own.
const MOST_ALONE: usize = 8;

impl Phase {
    /// Moves to a lower point if values show one, along the least curvature or across a plateau.
    /// `noise` is the least fall that counts.
    pub fn find_a_way_down(
        &mut self,
        tools: &mut Tools,
        model: &LocalModel,
        noise: f64,
    ) -> Result<bool, Halt> {
        let is_curved = largest(&tools.hessian.values) > 0.0;
        if is_curved && let Some(mut line) = self.least_curved(tools, model) {
            // One short step is enough to tell a minimum from an inflection.
            let [first, last] = if model.is_convex() {
                [1e-3; 2]
            } else {
                [1e-6, 0.3]
            };
            for _ in 0..2 {
                let read = &mut |length| self.read(tools, &line, length, false, noise);
                if let Terrain::Falls(length) = walk(ladder(first, last), read)? {
                    return self.leave(tools, &line, length);
                }
                scale(&mut line, -1.0);
            }
        }
        let (inert, mut seen) = (self.inert_variables(tools), Terrain::Level);
        let value = self.state.point.values.objective;
        // Together first, and if f responds then a few of them alone.
        let alone = inert
            .chunks(1)
            .take(if inert.len() > 1 { MOST_ALONE } else { 0 });
        for (group, sign) in [&inert[..]]
            .into_iter()
            .chain(alone)
            .flat_map(|it| [(it, 1.0), (it, -1.0)])
        {
            if group.is_empty() || (group.len() < inert.len() && seen == Terrain::Level) {
                break;
            }
            let mut line = vec![0.0; self.state.point.v.len()];
            group
                .iter()
                .for_each(|&at| line[at] = sign * or_one(self.x()[at]));
            let has_sizes = group.iter().all(|&at| self.x()[at] != 0.0);
            let read = &mut |length| self.read(tools, &line, length, true, noise);
            seen = cross_plateau(has_sizes, sign < 0.0, value, read)?.or(seen);
            if let Terrain::Falls(length) = seen {
                return self.leave(tools, &line, length);
            }
        }
        let free = self.stage.variables - self.stage.fixed.len();
        let is_featureless = free > 0 && inert.len() == free && self.state.y.is_empty();
        if seen == Terrain::Slopes || (seen == Terrain::Level && is_featureless) {
            return Err(Halt::Finished(Status::Flat));
        }
        Ok(false)
    }

    /// The free variables on which neither f nor a constraint that binds has any effect here.
    fn inert_variables(&self, tools: &Tools) -> Vec<usize> {
        let (state, n) = (&self.state, self.stage.variables);
        let mut binds = vec![true; state.y.len()];
        (self.stage.extras.iter())
            .for_each(|it| binds[it.row] = state.y[it.row].powi(2) > self.barrier);
        let bends = tools
            .hessian
            .symmetric_sums(&vec![1.0; n], |entry, _| entry.abs());
        let is_inert = |&at: &usize| {
            let mut column = state.slopes.jacobian.column(at);
            state.slopes.gradient[at] == 0.0
                && bends[at] == 0.0
                && !tools.problem.is_fixed(at)
                && column.all(|(row, slope)| slope == 0.0 || !binds[row])
        };
        (0..n).filter(is_inert).collect()
    }

    /// The Lagrangian so far along a line. Across a plateau it is f itself, while the constraints hold.
    fn read(
        &self,
        tools: &mut Tools,
        line: &[f64],
        length: f64,
        is_plateau: bool,
        noise: f64,
    ) -> Result<Option<Reading>, Halt> {
        let Some(point) = self.probe(tools, line, length)? else {
            return Ok(None);
        };
        let (here, there) = (&self.state.point.values, &point.values);
        let mut reading = Reading {
            rise: there.objective - here.objective,
            noise,
            slope: 0.0,
        };
        if !is_plateau {
            let lagrangian = |point| {
                self.stage.merit(point, self.barrier)
                    + dot(&self.state.y, &self.stage.residuals(point))
            };
            reading.rise = lagrangian(&point) - lagrangian(&self.state.point);
            return Ok(Some(reading));
        }
        let holds = |(row, [low, high]): (usize, &[f64; 2])| {
            let was = here.constraints[row];
            (low.min(was)..=high.max(was)).contains(&there.constraints[row])
        };
        if !tools.problem.limits.iter().enumerate().all(holds) {
            return Ok(None);
        } else if reading.rise.abs() <= noise {
            let n = self.stage.variables;
            reading.slope = dot(&tools.problem.slopes(&point.v[..n])?.gradient, &line[..n]);
        }
        Ok(Some(reading))
    }

    /// A point that no step asked for, so the problem may refuse it.
    fn probe(
        &self,
        tools: &mut Tools,
        line: &[f64],
        length: f64,
    ) -> Result<Option<PrimalPoint>, Halt> {
        if length >= self.clearance(line) {
            return Ok(None);
        }
        match self.trial(tools, line, length) {
            Err(Halt::Failed(_)) => Ok(None),
            outcome => outcome,
        }
    }

    /// Goes on from a lower point, under a barrier too weak to push it back.
    fn leave(&mut self, tools: &mut Tools, line: &[f64], length: f64) -> Result<bool, Halt> {
        let Some(point) = self.probe(tools, line, length)? else {
            return Ok(false);
        };
        let slopes = tools.problem.slopes(&point.v[..self.stage.variables])?;
        if !slopes.are_finite() {
            return Ok(false);
        }
        let lagrangian = |point: &PrimalPoint| {
            point.values.objective + dot(&self.state.y, &self.stage.residuals(point))
        };
        let fall = lagrangian(&self.state.point) - lagrangian(&point);
        self.barrier = (0.01 * fall / self.stage.walls.len().max(1) as f64)
            .max(self.barrier)
            .min(FIRST_BARRIER);
        (self.state.point, self.state.slopes) = (point, slopes);
        self.filter.clear();
        self.forget_steps();
        Ok(true)
    }
}
