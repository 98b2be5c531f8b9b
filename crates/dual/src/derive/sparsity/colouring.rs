//! Sharing products among columns that have no row in common.
//!
//! One long row would give each of its columns a product of its own. So the longest rows are taken
//! from the other side: by reverse products for a Jacobian, and as columns for a Hessian.

use std::sync::Arc;

use crate::derive::Direction;
use crate::ir::Sparsity;
use crate::list::{CollectVec, MapEach, sort_by_key};

/// A pattern, and the products that give its entries.
#[derive(Debug)]
pub(crate) struct Colouring {
    /// The pattern of nonzeros, stored by columns.
    pub pattern: Arc<Sparsity>,
    pub products: Vec<ColourProduct>,
}

/// A product with a vector that is 1 at the seeds, and 0 elsewhere.
#[derive(Debug)]
pub(crate) struct ColourProduct {
    pub direction: Direction,
    pub seeds: Vec<u32>,
    pub picks: Vec<Pick>,
}

/// An entry of the pattern, and the entry of the product that it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    pub entry: u32,
    pub from: u32,
}

const NO_COLOUR: u32 = u32::MAX;

impl Colouring {
    pub fn of_jacobian(rows: &Sparsity) -> Self {
        Self::with_long_rows(rows, &long_rows(rows))
    }

    /// With reverse products alone.
    pub fn of_rows(rows: &Sparsity) -> Self {
        Self::with_long_rows(rows, &vec![true; rows.lines()])
    }

    fn with_long_rows(rows: &Sparsity, is_long: &[bool]) -> Self {
        let pattern = rows.transposed();
        let forward = colours(&pattern, |_| true, |row| !is_long[row]);
        let reverse = colours(rows, |row| is_long[row], |_| true);
        let sides = [(Direction::Forward, forward), (Direction::Reverse, reverse)];
        Self::new(pattern, sides, |row, column| {
            if is_long[row] {
                (1, row, column)
            } else {
                (0, column, row)
            }
        })
    }

    /// The pattern must be symmetric, and then the result is so exactly.
    pub fn of_hessian(pattern: Sparsity) -> Self {
        let is_long = long_rows(&pattern);
        let short = colours(&pattern, |column| !is_long[column], |row| !is_long[row]);
        let long = colours(&pattern, |column| is_long[column], |_| true);
        let sides = [short, long].map_each(|colours| (Direction::Forward, colours));
        Self::new(pattern, sides, |row, column| {
            let [other, seed] = if (is_long[row], row) < (is_long[column], column) {
                [row, column]
            } else {
                [column, row]
            };
            (usize::from(is_long[seed]), seed, other)
        })
    }

    /// `source` gives the side, the seed and the place in its product for a row and a column.
    fn new(
        pattern: Sparsity,
        sides: [(Direction, Vec<u32>); 2],
        source: impl Fn(usize, usize) -> (usize, usize, usize),
    ) -> Self {
        let mut products = sides.each_ref().map_each(|(direction, colours)| {
            let mut products: Vec<ColourProduct> = Vec::new();
            for (line, &colour) in (0..).zip(colours).filter(|it| *it.1 != NO_COLOUR) {
                let new = || ColourProduct {
                    direction: *direction,
                    seeds: Vec::new(),
                    picks: Vec::new(),
                };
                products.resize_with(products.len().max(colour as usize + 1), new);
                products[colour as usize].seeds.push(line);
            }
            products
        });
        for (entry, (column, row)) in (0..).zip(pattern.entries()) {
            let (side, seed, from) = source(row, column);
            let colour = sides[side].1[seed] as usize;
            let from = from as u32;
            products[side][colour].picks.push(Pick { entry, from });
        }
        let products = products.into_iter().flatten();
        Self {
            products: products.filter(|it| !it.picks.is_empty()).collect_vec(),
            pattern: Arc::new(pattern),
        }
    }

    pub fn bytes(&self) -> usize {
        let of_product = |it: &ColourProduct| {
            it.seeds.capacity() * size_of::<u32>() + it.picks.capacity() * size_of::<Pick>()
        };
        self.pattern.bytes() + self.products.iter().map(of_product).sum::<usize>()
    }
}

/// The rows to take from the other side. The rest need as many products as the longest of them has
/// entries, and these as many as share a column, so this makes that sum least.
fn long_rows(rows: &Sparsity) -> Vec<bool> {
    let mut order: Vec<usize> = (0..rows.lines()).collect_vec();
    sort_by_key(&mut order, |&row| u64::MAX - rows.line(row).len() as u64);
    let len = |rank: usize| order.get(rank).map_or(0, |&row| rows.line(row).len());
    let mut sharing = vec![0; rows.width];
    let mut most_sharing = 0;
    let mut best = (len(0), 0);
    for (rank, &row) in order.iter().enumerate() {
        for &column in rows.line(row) {
            sharing[column] += 1;
            most_sharing = most_sharing.max(sharing[column]);
        }
        if most_sharing >= best.0 {
            break;
        }
        best = best.min((most_sharing + len(rank + 1), rank + 1));
    }
    let mut is_long = vec![false; rows.lines()];
    for &row in order[..best.1].iter() {
        is_long[row] = true;
    }
    is_long
}

/// The lowest colour for each line that `is_coloured`, so that no two of one colour share an index
/// that `counts`. A line with no such index has none.
fn colours(
    pattern: &Sparsity,
    is_coloured: impl Fn(usize) -> bool,
    counts: impl Fn(usize) -> bool,
) -> Vec<u32> {
    let indices = |line: usize| pattern.line(line).iter().filter(|&&index| counts(index));
    let mut colours = vec![NO_COLOUR; pattern.lines()];
    let mut waiting: Vec<usize> = (0..pattern.lines())
        .filter(|&line| is_coloured(line) && indices(line).next().is_some())
        .collect_vec();
    // Each round hands out 64 colours, with a bit for each that an index has met.
    let mut first = 0;
    while !waiting.is_empty() {
        let mut taken = vec![0_u64; pattern.width];
        waiting.retain(|&line| {
            let free = indices(line).fold(0, |all, &index| all | taken[index]);
            let free = free.trailing_ones();
            if free < u64::BITS {
                for &index in indices(line) {
                    taken[index] |= 1 << free;
                }
                colours[line] = first + free;
            }
            free == u64::BITS
        });
        first += u64::BITS;
    }
    colours
}
