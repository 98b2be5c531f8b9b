//! Bracketing, then repeated parabolic interpolation.

use super::{Halt, Line, MOST_TRIALS, stride};

/// The search ends when a parabola moves the best length by less than this fraction.
const ACCURACY: f64 = 1e-4;
const GOLDEN_SECTION: f64 = 0.381_966_011_250_105;

/// A length and the rise of f there, which is infinite where f is unusable.
type Trial = (f64, f64);

pub(super) fn search(line: &mut Line) -> Result<bool, Halt> {
    let length = match bracket(line)? {
        Bracket::Around(points) => narrow(line, points)?,
        Bracket::Open(length) => length,
        // Values alone are too coarse here, but slopes may not be.
        Bracket::NothingLower => return super::wolfe::search(line, ACCURACY),
    };
    let mut sample = line.sample(length)?;
    // Values place a minimum to half the digits at best. On a parabola, slopes give the rest.
    let correction = sample.map_or(0.0, |sample| {
        sample.slope / (line.origin.slope - sample.slope)
    });
    if (1e-14..1e-7).contains(&correction.abs()) {
        sample = line.sample(length * (1.0 + correction))?;
    }
    Ok(sample.is_some_and(|sample| sample.rise < 0.0) || super::backtracking::search(line)?)
}

enum Bracket {
    /// Three points in order, of which the middle is lowest.
    Around([Trial; 3]),
    /// f was still falling at this length.
    Open(f64),
    NothingLower,
}

fn probe(line: &mut Line, length: f64) -> Result<Trial, Halt> {
    let length = length.min(line.reach);
    let rise = if line.place(length) {
        line.evaluator.value(&line.trial.x)? - line.from.value
    } else {
        0.0
    };
    Ok((
        length,
        if rise.is_finite() {
            rise
        } else {
            f64::INFINITY
        },
    ))
}

fn bracket(line: &mut Line) -> Result<Bracket, Halt> {
    let mut near = (0.0, 0.0);
    let mut middle = probe(line, 1.0)?;
    if middle.1 >= 0.0 {
        for trial in 0..MOST_TRIALS {
            if middle.1 == 0.0 && trial > 0 {
                break;
            }
            let far = middle;
            middle = probe(line, far.0 / stride(trial))?;
            if middle.1 < 0.0 {
                return Ok(Bracket::Around([near, middle, far]));
            }
        }
        return Ok(Bracket::NothingLower);
    }
    for trial in 0..MOST_TRIALS {
        if line.is_at_end(middle.0, middle.1) {
            break;
        }
        let far = probe(line, middle.0 * stride(trial))?;
        if far.1 >= middle.1 {
            return Ok(Bracket::Around([near, middle, far]));
        }
        (near, middle) = (middle, far);
    }
    Ok(Bracket::Open(middle.0))
}

/// Shrinks a bracket around its minimum. The lowest point always stays in the middle.
fn narrow(line: &mut Line, [mut near, mut middle, mut far]: [Trial; 3]) -> Result<f64, Halt> {
    let mut earlier_widths = [f64::INFINITY; 2];
    for _ in 0..MOST_TRIALS {
        let left = middle.0 - near.0;
        let right = far.0 - middle.0;
        let width = far.0 - near.0;
        let (descent, ascent) = ((near.1 - middle.1) / left, (far.1 - middle.1) / right);
        let shift = 0.5 * (width * (descent / (descent + ascent)) - left);
        if shift.abs() <= ACCURACY * middle.0 || width <= ACCURACY * middle.0 {
            return Ok(middle.0 + if shift.is_finite() { shift } else { 0.0 });
        }
        // Parabolas can creep up on a minimum from one side, and leave the far end standing.
        let is_shrinking = width <= 0.7 * earlier_widths[0];
        earlier_widths = [earlier_widths[1], width];
        let golden = GOLDEN_SECTION * if right > left { right } else { -left };
        let next = probe(
            line,
            middle.0
                + if is_shrinking && shift.is_finite() {
                    shift
                } else {
                    golden
                },
        )?;
        match (next.1 < middle.1, next.0 > middle.0) {
            (true, true) => (near, middle) = (middle, next),
            (true, false) => (middle, far) = (next, middle),
            (false, true) => far = next,
            (false, false) => near = next,
        }
    }
    Ok(middle.0)
}
