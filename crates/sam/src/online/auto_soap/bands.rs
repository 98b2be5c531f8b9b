//! Cutting the weights' matrices into tiles, so that the cost of a step grows as the weights do.

use std::ops::Range;

use rayon::prelude::*;

use super::side::{Bench, Side};
use super::tile::Tile;
use crate::Scalar;
use crate::processor::SIMD_LEVEL;

/// A side up to the first length has one basis. A longer one has blocks of up to the second.
const LONGEST_WHOLE: usize = 128;
const LONGEST_BLOCK: usize = 64;
/// Unless the other side is at least this long, the blocks' bases would take far more memory than
/// the weights.
const SHORTEST_PARTNER: usize = 8;
/// From this many weights on, the bands are shared among the caller's threads.
const FEWEST_FOR_THREADS: usize = 1 << 15;

/// Some whole rows of one matrix.
#[derive(Clone, Debug)]
pub(super) struct Band<T> {
    /// The number of its weights, and of those in a row.
    pub len: usize,
    pub stride: usize,
    pub tiles: Vec<Tile<T>>,
    pub bench: Bench<T>,
}

/// The blocks of a side, and whether they have bases. This is part of the checkpoint format.
fn blocks(len: usize, other: usize) -> (impl Iterator<Item = Range<usize>>, bool) {
    let is_split = len > LONGEST_WHOLE && other >= SHORTEST_PARTNER;
    let count = if is_split {
        len.div_ceil(LONGEST_BLOCK)
    } else {
        1
    };
    let block = move |index: usize| index * len / count..(index + 1) * len / count;
    (
        (0..count).map(block),
        is_split || (2..=LONGEST_WHOLE).contains(&len),
    )
}

pub(super) fn of_shapes<T: Scalar>(shapes: &[(usize, usize)]) -> Vec<Band<T>> {
    let mut bands = Vec::new();
    for &(rows, columns) in shapes
        .iter()
        .filter(|(rows, columns)| *rows > 0 && *columns > 0)
    {
        let (own, has_basis) = blocks(rows, columns);
        for height in own.map(|block| block.len()) {
            let (across, has_other) = blocks(columns, rows);
            let sides = |width| [Side::new(height, has_basis), Side::new(width, has_other)];
            let tiles: Vec<Tile<T>> = across
                .map(|it| Tile::new(it.start, sides(it.len())))
                .collect();
            bands.push(Band {
                len: height * columns,
                stride: columns,
                bench: Bench::new(tiles.iter().map(Tile::room).max().unwrap_or(0)),
                tiles,
            });
        }
    }
    bands
}

pub(super) fn tiles<T>(bands: &[Band<T>]) -> impl Iterator<Item = &Tile<T>> {
    bands.iter().flat_map(|band| &band.tiles)
}

/// Gives each band its part of some vectors. No result depends on the number of threads.
#[inline(always)]
pub(super) fn for_each<T: Scalar, const N: usize>(
    bands: &mut [Band<T>],
    mut vectors: [&mut [T]; N],
    work: impl Fn(&mut Band<T>, [&mut [T]; N]) + Sync,
) {
    let is_shared = vectors[0].len() >= FEWEST_FOR_THREADS && bands.len() > 1;
    let jobs = bands.iter_mut().map(|band| {
        let parts = vectors
            .each_mut()
            .map(|it| it.split_off_mut(..band.len).expect("the bands fit"));
        (band, parts)
    });
    let level = *SIMD_LEVEL;
    let run = |(band, parts)| {
        level.dispatch(
            #[inline(always)]
            || work(band, parts),
        )
    };
    if is_shared {
        Vec::from_iter(jobs).into_par_iter().for_each(run)
    } else {
        jobs.for_each(run)
    }
}
