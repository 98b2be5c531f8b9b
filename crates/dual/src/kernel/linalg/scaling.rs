//! Units for the rows and columns of a sparse matrix, in which pivots can be chosen by size.

use crate::ir::Sparsity;

const MOST_SWEEPS: usize = 300;

/// The nearest power of two, by which a product is exact.
pub(super) fn power_of_two(factor: f64) -> f64 {
    let exponent_only = f64::INFINITY.to_bits();
    f64::from_bits((factor * std::f64::consts::SQRT_2).to_bits() & exponent_only)
}

/// A factor for each row and each column, after which the sizes in each add up to about 1.
///
/// This is Sinkhorn and Knopp's iteration. Its limit does not depend on the units that the matrix came
/// in. Making each largest entry 1 would: one row in small units could then hold those of many columns.
pub(super) fn balanced(pattern: &Sparsity, entries: &[f64]) -> [Vec<f64>; 2] {
    let n = pattern.lines();
    let inverse = |sum: f64| {
        if sum > 0.0 {
            sum.recip().clamp(1e-300, 1e300)
        } else {
            1.0
        }
    };
    let (mut rows, mut columns) = (vec![0.0; n], vec![1.0; n]);
    let column_of = |column: usize| {
        let entries = &entries[pattern.starts[column]..];
        pattern.line(column).iter().zip(entries)
    };
    for _ in 0..MOST_SWEEPS {
        rows.fill(0.0);
        for (column, factor) in columns.iter().enumerate() {
            column_of(column).for_each(|(&row, entry)| rows[row] += entry.abs() * factor);
        }
        rows.iter_mut().for_each(|sum| *sum = inverse(*sum));
        let mut has_settled = true;
        for (column, factor) in columns.iter_mut().enumerate() {
            let new = inverse(
                column_of(column)
                    .map(|(&row, it)| it.abs() * rows[row])
                    .sum(),
            );
            has_settled &= (0.9..1.1).contains(&(new / *factor));
            *factor = new;
        }
        if has_settled {
            break;
        }
    }
    for factor in rows.iter_mut().chain(&mut columns) {
        *factor = power_of_two(*factor);
    }
    [rows, columns]
}
