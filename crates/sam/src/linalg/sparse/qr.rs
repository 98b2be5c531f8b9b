//! The triangle R of a sparse QR factorization, by the multifrontal method (George and Heath, 1980).
//!
//! R'R is J'J, so the fronts are those of that matrix, but no entry is ever squared. A column that
//! depends on those before it is dropped (Heath, 1982).

use faer::Mat;

use super::Columns;
use super::factors::Factors;
use super::front::Pivot;
use super::frontal::Tree;
use crate::linalg::dense::Clock;
use crate::linalg::triangle::Triangle;
use crate::linalg::vector::{largest, scattered};
use crate::status::Halt;

/// About a second's worth of products, and how many times those of L D L' are worth taking beyond that.
const ALWAYS_AFFORDABLE: f64 = 1e10;
const MOST_SLOWER: f64 = 30.0;

/// What a front leaves for its parent: rows over these variables.
struct LeftoverRows<'a> {
    variables: &'a [usize],
    rows: Vec<Vec<f64>>,
}

impl Tree {
    /// Whether it is quick, or not far slower than L D L', given how many rows start in each front.
    fn is_affordable(&self, mut rows: Vec<usize>) -> bool {
        let (mut own, mut symmetric) = (0.0, 0.0);
        for (index, node) in self.0.iter().enumerate() {
            let (size, count) = (node.variables.len(), rows[index]);
            own += count as f64 * (size as f64).powi(2);
            symmetric += node.own as f64 * (size as f64).powi(2);
            (node.parent.into_iter())
                .for_each(|it| rows[it] += count.min(size).saturating_sub(node.own));
        }
        own <= ALWAYS_AFFORDABLE.max(MOST_SLOWER * symmetric)
    }

    /// The factors of J'J, for the J whose rows are the columns of `rows`, and whose own columns have
    /// unit length or none. A column is dependent if all but the share `flatness` of it cancels.
    /// `None` if that would take too long.
    pub fn factor_rows(
        &self,
        rows: &Columns,
        flatness: f64,
        clock: &mut Clock,
    ) -> Result<Option<Factors>, Halt> {
        let (count, mut owners) = (rows.height, vec![0; rows.height]);
        for (index, node) in self.0.iter().enumerate() {
            node.variables[..node.own]
                .iter()
                .for_each(|&at| owners[at] = index);
        }
        let mut arriving = vec![Vec::new(); self.0.len()];
        for row in 0..rows.width() {
            let first = rows.column(row).map(|(at, _)| owners[at]).min();
            first.into_iter().for_each(|node| arriving[node].push(row));
        }
        if !self.is_affordable(arriving.iter().map(Vec::len).collect()) {
            return Ok(None);
        }
        // Two right sides of R'w. Where a column is reached, they hold about the length of the
        // combination of columns that leaves only its pivot.
        let mut probes = [0, 1].map(|seed| scattered(seed).take(count).collect::<Vec<f64>>());
        let (mut factors, mut places) = (Factors::new(vec![1.0; count]), vec![0; count]);
        let mut waiting: Vec<Vec<LeftoverRows>> = self.0.iter().map(|_| Vec::new()).collect();
        for (index, node) in self.0.iter().enumerate() {
            let (variables, size) = (&node.variables, node.variables.len());
            super::admit(factors.lower.len() + size * size)?;
            variables
                .iter()
                .enumerate()
                .for_each(|(place, &at)| places[at] = place);
            let mut triangle = Triangle::new(size)?;
            let mut push = |entries: &mut dyn Iterator<Item = (usize, f64)>| {
                let mut row = vec![0.0; size + 1];
                entries.for_each(|(at, entry)| row[places[at]] = entry);
                triangle.push(row.into_iter(), clock)
            };
            for &row in &arriving[index] {
                push(&mut rows.column(row))?;
            }
            for child in std::mem::take(&mut waiting[index]) {
                for row in child.rows {
                    push(&mut child.variables.iter().copied().zip(row))?;
                }
            }
            let (mut upper, mut columns) = (triangle.finish(clock)?, Vec::new());
            for (place, &at) in variables[..node.own].iter().enumerate() {
                let pivot = upper[(place, place)];
                let mut column: Vec<f64> = (place + 1..size).map(|it| upper[(place, it)]).collect();
                let is_dependent =
                    pivot.abs() <= flatness * probes[0][at].hypot(probes[1][at]).max(1.0);
                if is_dependent {
                    upper = fold_back(
                        upper,
                        place,
                        &std::mem::replace(&mut column, vec![0.0; size - place - 1]),
                        clock,
                    )?;
                } else {
                    column.iter_mut().for_each(|entry| *entry /= pivot);
                    for probe in &mut probes {
                        (variables[place + 1..].iter().zip(&column))
                            .for_each(|(&later, it)| probe[later] -= it * probe[at]);
                    }
                }
                let own = if is_dependent { 0.0 } else { pivot.powi(-2) };
                factors.pivots.push(Pivot { own, next: 0.0 });
                columns.push(column);
            }
            factors.keep(variables, node.parent, columns.iter().map(Vec::as_slice));
            if let Some(parent) = node.parent {
                let row = |row: usize| {
                    (node.own..size)
                        .map(|it| upper[(row, it)])
                        .collect::<Vec<f64>>()
                };
                // A front with few rows leaves rounding in the rest of its triangle.
                let rows = (node.own..size)
                    .map(row)
                    .filter(|it| largest(it) > 0.1 * f64::EPSILON)
                    .collect();
                waiting[parent].push(LeftoverRows {
                    variables: &variables[node.own..],
                    rows,
                });
            }
        }
        Ok(Some(factors))
    }
}

/// The row of a dropped column still says something of the later ones.
fn fold_back(
    upper: Mat<f64>,
    place: usize,
    rest: &[f64],
    clock: &mut Clock,
) -> Result<Mat<f64>, Halt> {
    if largest(rest) == 0.0 {
        return Ok(upper);
    }
    let mut triangle = Triangle::starting_from(upper)?;
    triangle.push(
        std::iter::repeat_n(0.0, place + 1)
            .chain(rest.iter().copied())
            .chain([0.0]),
        clock,
    )?;
    triangle.finish(clock)
}
