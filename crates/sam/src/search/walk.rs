//! Looking for a lower value along a line on which derivatives promise nothing.

use crate::status::Halt;

/// Each step of a ladder is this many times the last.
const GROWTH: f64 = 4.0;
const MOST_BISECTIONS: u32 = 24;

/// f at one length along the line.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub rise: f64,
    /// No smaller rise or fall counts.
    pub noise: f64,
    /// 0 if it may be rounding. Far out on a tail it shows what no value does.
    pub slope: f64,
}

/// What a walk found, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Terrain {
    Level,
    Rises,
    /// It leads downhill, but too gently for any value to show it.
    Slopes,
    /// f is lowest at this length.
    Falls(f64),
}

impl Terrain {
    pub fn falls(self) -> bool {
        matches!(self, Self::Falls(_))
    }

    /// The more telling of the two.
    pub fn or(self, other: Self) -> Self {
        if self > other { self } else { other }
    }
}

/// Gives `None` where f cannot be evaluated, or the line has ended.
pub(crate) type Reader<'a> = dyn FnMut(f64) -> Result<Option<Reading>, Halt> + 'a;

/// Lengths that grow geometrically between these two.
pub(crate) fn ladder(first: f64, last: f64) -> impl Iterator<Item = f64> {
    std::iter::successors(Some(first), |it| Some(GROWTH * it)).take_while(move |&it| it <= last)
}

/// Walks where f has the `value`, and may not respond at all. The line moves each variable by its size.
///
/// One that has always been zero has no size, and may be in any unit. One that heads for zero passes
/// every order of magnitude on the way.
pub(crate) fn cross_plateau(
    has_sizes: bool,
    heads_for_zero: bool,
    value: f64,
    read: &mut Reader,
) -> Result<Terrain, Halt> {
    let mut first = if has_sizes { 1e-4 } else { 1e-6 };
    // Much shorter steps could meet a formula's own cancellation, so they are taken only if this is long.
    while !has_sizes && first > 1e-24 && read(first)?.is_none_or(|it| it.rise > 1e-4 * value.abs())
    {
        first *= 1e-4;
    }
    let closing_in =
        ladder(GROWTH, if heads_for_zero { 1e12 } else { 0.0 }).map(|it| 1.0 - it.recip());
    let beyond = ladder(1.5, if has_sizes { 1e12 } else { 1e22 });
    walk(ladder(first, 0.7).chain(closing_in).chain(beyond), read)
}

/// Takes each of the ascending `lengths` until f changes, and then for as long as it falls.
pub(crate) fn walk(lengths: impl Iterator<Item = f64>, read: &mut Reader) -> Result<Terrain, Halt> {
    let (mut terrain, mut last, mut lowest) = (Terrain::Level, (0.0, 0.0), 0.0);
    for length in lengths {
        let reading = read(length)?;
        if let Some(reading) = reading.filter(|it| it.rise + it.noise < lowest) {
            (terrain, lowest) = (Terrain::Falls(length), reading.rise);
            continue;
        } else if lowest < 0.0 {
            break;
        }
        let Some(reading) = reading else {
            break;
        };
        let has_risen = reading.rise > reading.noise;
        let has_turned = match last.1 < 0.0 {
            true => has_risen || reading.slope >= 0.0,
            false => last.1 == 0.0 && reading.slope > 0.0 && !has_risen,
        };
        if has_turned && let Some(length) = bisect(last, length, read)? {
            return Ok(Terrain::Falls(length));
        } else if has_risen {
            return Ok(Terrain::Rises);
        } else if reading.slope < 0.0 {
            terrain = Terrain::Slopes;
        }
        last = (length, reading.slope);
    }
    Ok(terrain)
}

/// A well may lie between a length with its slope, and one at which f has turned upward.
fn bisect(
    (mut near, mut slope): (f64, f64),
    mut far: f64,
    read: &mut Reader,
) -> Result<Option<f64>, Halt> {
    for _ in 0..MOST_BISECTIONS {
        let middle = near.midpoint(far);
        match read(middle)? {
            Some(it) if it.rise < -it.noise => return Ok(Some(middle)),
            Some(it) if it.rise <= it.noise && (it.slope < 0.0 || it.slope == slope) => {
                (near, slope) = (middle, it.slope);
            }
            _ => far = middle,
        }
    }
    Ok(None)
}
