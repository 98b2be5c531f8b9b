//! The second-order correction, which bends a step back onto curved constraints.
//!
//! Without it, a full Newton step near the solution can raise both θ and φ, and be refused.

use super::filter::{Origin, Verdict};
use super::phase::{NewtonStep, Phase, PhaseState, Tools};
use super::stage::PrimalPoint;
use crate::linalg::vector::{add_scaled, scale};
use crate::status::Halt;

const MOST_CORRECTIONS: u32 = 4;
/// Another is tried only if the last lowered θ by this factor.
const PROGRESS: f64 = 0.99;

impl Phase {
    /// The iterate after correcting the `refused` point, which was `length` along the step, if the
    /// filter accepts one. It reuses the step's factors.
    pub fn corrected(
        &self,
        tools: &mut Tools,
        origin: Origin,
        mut refused: PrimalPoint,
        length: f64,
    ) -> Result<Option<PhaseState>, Halt> {
        let mut residuals = self.stage.residuals(&self.state.point);
        let mut share = length;
        let gradient = self.lagrangian_gradient();
        let mut violation = self.stage.violation(&refused);
        for _ in 0..MOST_CORRECTIONS {
            if violation == 0.0 {
                break;
            }
            scale(&mut residuals, share);
            add_scaled(&mut residuals, 1.0, &self.stage.residuals(&refused));
            let Some([v, y]) = tools.kkt.solve(&gradient, &residuals) else {
                break;
            };
            share = self.room(&v);
            let Some(point) = self.trial(tools, &v, share)? else {
                break;
            };
            let standing = self.standing(&point);
            if self.filter.judge(origin, standing, length) == Verdict::Accepted {
                return self.arrival(tools, point, &NewtonStep { v, y }, share);
            } else if standing.violation > PROGRESS * violation {
                break;
            }
            (refused, violation) = (point, standing.violation);
        }
        Ok(None)
    }
}
