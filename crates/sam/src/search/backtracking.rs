//! Armijo's backtracking.

use super::{Halt, Line, MOST_TRIALS, stride};

pub(super) fn search(line: &mut Line) -> Result<bool, Halt> {
    let mut length = 1.0;
    for trial in 0..MOST_TRIALS {
        let Some(sample) = line.sample(length)? else {
            break;
        };
        if line.falls_enough(sample) {
            return Ok(true);
        }
        // The minimum of the parabola through the origin's slope and this value; NaN gives the least.
        let predicted = -line.origin.slope * sample.length;
        length = sample.length
            * (0.5 * predicted / (predicted + sample.rise))
                .max(0.4 / stride(trial))
                .min(0.5);
    }
    Ok(false)
}
