//! J'J for a sparse J.

use crate::Error;
use crate::linalg::sparse::{Columns, admit};
use crate::linalg::vector::or_one;

/// The lower triangle of J'J, with the columns of J divided by their `lengths`, so that no square
/// overflows. Each column starts with its diagonal entry.
///
/// One long row would fill it. So if it `may_border`, such rows B are left out, and the result is
/// `[J'J B'; B -I]`, which has the same solutions.
pub(super) fn of(jacobian: &Columns, lengths: &[f64], may_border: bool) -> Result<Columns, Error> {
    let (count, mut rows) = (jacobian.width(), jacobian.transposed());
    rows.update(|column, _, entry| entry / or_one(lengths[column]));
    let longest = if may_border {
        64.max(4 * count.isqrt())
    } else {
        count
    };
    let long: Vec<usize> = (0..rows.width())
        .filter(|&it| rows.span(it).len() > longest)
        .collect();
    let mut lower = Columns::new(count + long.len());
    let mut sums = vec![0.0; lower.height];
    let mut seen = vec![usize::MAX; lower.height];
    // By row, its first entry that is not in an earlier column.
    let mut firsts = rows.starts.clone();
    let mut met = Vec::new();
    for column in 0..count {
        let mut add = |row: usize, term: f64| {
            if std::mem::replace(&mut seen[row], column) != column {
                met.push(row);
            }
            sums[row] += term;
        };
        add(column, 0.0);
        for &row in &jacobian.rows[jacobian.span(column)] {
            let rest = firsts[row]..rows.starts[row + 1];
            let own = rows.values[firsts[row]];
            firsts[row] += 1;
            if rows.span(row).len() > longest {
                add(count + long.partition_point(|&it| it < row), own);
            } else {
                let entries = rows.rows[rest.clone()].iter().zip(&rows.values[rest]);
                entries.for_each(|(&other, entry)| add(other, own * entry));
            }
        }
        met.sort_unstable();
        (met.drain(..)).for_each(|row| lower.push(row, std::mem::take(&mut sums[row])));
        lower.end_column();
        // It is held with its pattern, and again while it is factored.
        admit(4 * lower.rows.len())?;
    }
    for row in count..lower.height {
        lower.push(row, -1.0);
        lower.end_column();
    }
    Ok(lower)
}
