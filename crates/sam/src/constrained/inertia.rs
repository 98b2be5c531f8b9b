//! Shifting Newton's equations until their step leads downhill along the constraints.

use super::kkt::{Kkt, KktBlocks, Shifts};
use crate::linalg::dense::Clock;
use crate::linalg::sparse::frontal::Flaw;
use crate::status::Halt;

const FIRST_SHIFT: f64 = 1e-4;
const LEAST_SHIFT: f64 = 1e-30;
const LARGEST_SHIFT: f64 = 1e40;
/// The next search starts this far below the last shift, and rises by one of the factors: the larger
/// if there was no last.
const FALL: f64 = 3.0;
const RISES: [f64; 2] = [8.0, 100.0];

/// Inertia correction. It remembers the last shift of W that was needed, or 0.
#[derive(Default)]
pub(super) struct Inertia(f64);

impl Inertia {
    /// dv and dy under the least shifts that are found to do. `kkt` keeps their factors. A shift of
    /// the constraints is within `range`.
    pub fn solve(
        &mut self,
        kkt: &mut Kkt,
        system: KktBlocks,
        sides: [&[f64]; 2],
        range: [f64; 2],
        clock: &mut Clock,
    ) -> Result<Option<[Vec<f64>; 2]>, Halt> {
        let mut shifts = Shifts::default();
        while shifts.variables <= LARGEST_SHIFT {
            if let Some(step) = solve_at(kkt, system, &mut shifts, sides, range, clock)? {
                if shifts.variables > 0.0 {
                    self.0 = shifts.variables;
                }
                return Ok(Some(step));
            }
            if shifts.variables == 0.0 {
                // The constraints were not what was wrong, so they get another chance to do without.
                shifts.constraints = 0.0;
            }
            shifts.variables = match (shifts.variables, self.0) {
                (0.0, 0.0) => FIRST_SHIFT,
                (0.0, last) => (last / FALL).max(LEAST_SHIFT),
                (shift, last) => shift * RISES[usize::from(shift > 1e5 * last)],
            };
        }
        Ok(None)
    }
}

/// dv and dy under this shift of W, unless that is too small. It raises the shift of the constraints
/// if they seem redundant.
pub(super) fn solve_at(
    kkt: &mut Kkt,
    system: KktBlocks,
    shifts: &mut Shifts,
    [gradient, residuals]: [&[f64]; 2],
    [least, most]: [f64; 2],
    clock: &mut Clock,
) -> Result<Option<[Vec<f64>; 2]>, Halt> {
    loop {
        match kkt
            .factor(system, *shifts, clock)?
            .map(|()| kkt.solve(gradient, residuals))
        {
            Ok(Some(step)) => return Ok(Some(step)),
            Ok(None) if kkt.take_more_care() => {}
            Ok(None) | Err(Flaw::Singular) if shifts.constraints < most => {
                shifts.constraints = (RISES[1] * shifts.constraints).clamp(least, most);
            }
            _ => return Ok(None),
        }
    }
}
