//! The strong Wolfe conditions (Nocedal and Wright, Numerical Optimization, section 3.5).

use super::{Halt, Line, MOST_TRIALS, Sample, stride};

/// Finds a point that falls enough and whose slope is within `flatness` of the first. Failing
/// that, it settles for the lowest point that falls enough.
pub(super) fn search(line: &mut Line, flatness: f64) -> Result<bool, Halt> {
    // `best` falls enough and slopes down towards `beyond`, so a minimum lies between them.
    let mut best = line.origin;
    let mut beyond = None::<Sample>;
    let mut length = 1.0;
    for trial in 0..MOST_TRIALS {
        let previous = best;
        let Some(sample) = line.sample(length)? else {
            if beyond.is_some() || length >= line.reach {
                break;
            }
            length *= stride(trial + 6);
            continue;
        };
        if !line.falls_enough(sample) || sample.rise > best.rise {
            beyond = Some(sample);
        } else if sample.slope.abs() <= -flatness * line.origin.slope
            || line.is_at_end(sample.length, sample.rise)
        {
            return Ok(true);
        } else {
            if sample.slope * (sample.length - best.length) > 0.0 {
                beyond = Some(best);
            }
            best = sample;
        }
        length = match beyond {
            None => {
                let reach = cubic_minimum(previous, best)
                    .filter(|&reach| reach > 1.0)
                    .unwrap_or(f64::INFINITY);
                previous.length
                    + (best.length - previous.length) * reach.clamp(1.5, 2.5 * stride(trial))
            }
            Some(beyond) if (beyond.length - best.length).abs() <= 1e-6 * best.length => break,
            Some(beyond) => {
                best.length + (beyond.length - best.length) * inner_fraction(best, beyond, trial)
            }
        };
    }
    Ok(best.length > 0.0
        && line
            .sample(best.length)?
            .is_some_and(|sample| sample.rise < 0.0))
}

/// Where to try next, as a fraction of the way from `best` to `beyond`.
fn inner_fraction(best: Sample, beyond: Sample, trial: u32) -> f64 {
    // Near the origin a step may be too long by any factor; elsewhere the bracket must shrink.
    let least = if best.length == 0.0 {
        0.1 / stride(trial)
    } else {
        0.1
    };
    if beyond.rise.is_nan() {
        return if best.length == 0.0 {
            stride(trial).recip()
        } else {
            0.5
        };
    }
    let predicted = -best.slope * (beyond.length - best.length);
    let parabola = 0.5 * predicted / (predicted + beyond.rise - best.rise);
    // Against a steep wall the cubic stays too far out (Moré and Thuente, 1994).
    let fraction = match cubic_minimum(best, beyond) {
        Some(cubic) if beyond.rise > best.rise && parabola < cubic => 0.5 * (cubic + parabola),
        Some(cubic) => cubic,
        None => parabola,
    };
    fraction.max(least).min(0.9)
}

/// The minimum of the cubic through two samples, as a fraction of the way from the first.
fn cubic_minimum(from: Sample, to: Sample) -> Option<f64> {
    let width = to.length - from.length;
    let terms = [from.slope * width, to.slope * width, to.rise - from.rise];
    let size = crate::linalg::vector::largest(&terms);
    let [first, last, rise] = terms.map(|term| term / size);
    let quadratic = 3.0 * rise - 2.0 * first - last;
    let cubic = first + last - 2.0 * rise;
    let fraction = -first / (quadratic + (quadratic * quadratic - 3.0 * cubic * first).sqrt());
    (fraction > 0.0 && fraction.is_finite()).then_some(fraction)
}
