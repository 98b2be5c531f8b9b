//! The independent columns of a triangular factor, found one by one (Heath, 1982).

use faer::{Mat, MatRef};

use super::dense::{Clock, matrix, solve};
use super::triangle::{entries, reflect, reflector};
use super::vector::{norm, or_one};
use crate::status::Halt;

/// Above this, the new part of a unit column is not worth comparing with its rounding.
const PLAINLY_NEW: f64 = 1e-3;

/// The problem of making |R d + z| small over some of the variables. The columns are scaled to unit
/// length, and ordered so that the independent ones come first and form a triangle.
pub(crate) struct Echelon {
    /// The columns, and then z.
    factor: Mat<f64>,
    pub rank: usize,
    /// The variable of each column, and the length that it had.
    pub variables: Vec<usize>,
    pub lengths: Vec<f64>,
    variable_count: usize,
}

impl Echelon {
    /// A column is dependent if some combination of it with earlier ones cancels to `flatness`.
    pub fn new(
        root: MatRef<f64>,
        z: &[f64],
        variables: &[usize],
        flatness: f64,
        clock: &mut Clock,
    ) -> Result<Self, Halt> {
        let lengths: Vec<f64> = variables
            .iter()
            .map(|&variable| root.col(variable).norm_l2())
            .collect();
        let factor = matrix(z.len(), variables.len() + 1, |row, column| {
            variables.get(column).map_or(z[row], |&variable| {
                root[(row, variable)] / or_one(lengths[column])
            })
        })?;
        let mut echelon = Self {
            factor,
            rank: 0,
            variables: variables.to_vec(),
            lengths,
            variable_count: z.len(),
        };
        for (column, &variable) in variables.iter().enumerate() {
            if column % 32 == 31 {
                clock()?;
            }
            let new = norm(&echelon.factor.col_as_slice(column)[echelon.rank..=variable]);
            if new > PLAINLY_NEW || new > flatness * norm(&echelon.combination(column)).hypot(1.0) {
                echelon.admit(column, variable);
            }
        }
        Ok(echelon)
    }

    /// Makes a column, which has entries down to `last_row`, the next of the triangle.
    fn admit(&mut self, column: usize, last_row: usize) {
        let rank = self.rank;
        self.rank += 1;
        if column > rank {
            let (dependent, admitted) = self.factor.two_cols_mut(rank, column);
            entries(dependent).swap_with_slice(entries(admitted));
            self.variables.swap(rank, column);
            self.lengths.swap(rank, column);
        }
        if last_row == rank {
            return;
        }
        let (done, rest) = self.factor.as_mut().split_at_col_mut(rank + 1);
        let (head, tail) = entries(done.col_mut(rank))[rank..=last_row].split_at_mut(1);
        let weight = reflector(&mut head[0], tail);
        for target in rest.col_iter_mut() {
            let (head, below) = entries(target)[rank..=last_row].split_at_mut(1);
            reflect(weight, tail, &mut head[0], below);
        }
        tail.fill(0.0);
    }

    /// The independent columns.
    pub fn triangle(&self) -> MatRef<'_, f64> {
        self.factor.get(..self.rank, ..self.rank)
    }

    /// An entry of the columns or of z, with what is left below the triangle taken as rounding.
    pub fn entry(&self, row: usize, column: usize) -> f64 {
        if row < self.rank {
            self.factor[(row, column)]
        } else {
            0.0
        }
    }

    /// The combination of independent columns that is nearest to this column.
    fn combination(&self, column: usize) -> Vec<f64> {
        let mut shares = self.factor.col_as_slice(column)[..self.rank].to_vec();
        solve(self.triangle(), &mut shares);
        shares
    }

    /// A step in all the variables, from one in the leading unit columns.
    pub fn unscaled(&self, shares: &[f64]) -> Vec<f64> {
        let mut step = vec![0.0; self.variable_count];
        for ((&variable, &length), share) in self.variables.iter().zip(&self.lengths).zip(shares) {
            step[variable] = share / or_one(length);
        }
        step
    }

    /// The best step that moves only independent variables, and the decrease in |R d + z|² / 2.
    pub fn best_step(&self) -> (Vec<f64>, f64) {
        let z = self.variables.len();
        let shares: Vec<f64> = self.combination(z).iter().map(|share| -share).collect();
        let gain = norm(&self.factor.col_as_slice(z)[..self.rank]);
        (self.unscaled(&shares), 0.5 * gain * gain)
    }

    /// A null vector for a dependent column: the shares of the unit columns in a step that R takes
    /// to about zero.
    pub fn null_shares(&self, column: usize) -> Vec<f64> {
        let mut shares: Vec<f64> = self
            .combination(column)
            .iter()
            .map(|share| -share)
            .collect();
        shares.resize(column, 0.0);
        shares.push(1.0);
        shares
    }

    /// What that step leaves, and the part of z that the triangle cannot reach.
    pub fn remainders(&self, column: usize) -> [&[f64]; 2] {
        [column, self.variables.len()].map(|column| &self.factor.col_as_slice(column)[self.rank..])
    }
}
