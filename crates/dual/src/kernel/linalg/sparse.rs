//! The factors of a square matrix with a fixed pattern: dense if it is small or full, Cholesky's if
//! some units make it symmetric and definite, and otherwise a sparse LU.

use std::sync::{Arc, OnceLock};

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::sparse::linalg::LuError;
use faer::sparse::linalg::cholesky::{LltRef, SymbolicCholesky, factorize_symbolic_cholesky};
use faer::sparse::linalg::lu::{LuRef, NumericLu, SymbolicLu, factorize_symbolic_lu};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Conj, Mat, MatMut, Par, Side};

use super::lu::Lu;
use super::scaling::{balanced, power_of_two};
use crate::ir::{Allowance, Sparsity};
use crate::list::CollectVec;
use crate::math::Error;

/// Up to this size a dense factorization is the quickest, whatever the pattern.
const LARGEST_SMALL: usize = 24;

/// A pattern by columns, and what follows from it alone. Each part is found when it is first needed.
pub(crate) struct Orderings {
    pub pattern: Arc<Sparsity>,
    /// If the pattern is symmetric, the entry across the diagonal from each.
    mirrors: OnceLock<Option<Vec<usize>>>,
    cholesky: OnceLock<Option<Arc<SymbolicCholesky<usize>>>>,
    lu: OnceLock<Option<Arc<SymbolicLu<usize>>>>,
}

enum Triangles {
    Dense(Lu),
    Cholesky(Arc<SymbolicCholesky<usize>>, Vec<f64>),
    Lu(Arc<SymbolicLu<usize>>, Box<NumericLu<usize, f64>>),
    /// The matrix is not finite, or its pattern is singular.
    Missing,
}

pub(crate) struct Factors {
    triangles: Triangles,
    /// What the rows and the columns were multiplied by.
    pub(super) scales: [Vec<f64>; 2],
}

impl Orderings {
    pub fn new(pattern: Arc<Sparsity>) -> Self {
        Self {
            pattern,
            mirrors: OnceLock::new(),
            cholesky: OnceLock::new(),
            lu: OnceLock::new(),
        }
    }

    fn symbolic(&self) -> SymbolicSparseColMatRef<'_, usize> {
        let (pattern, n) = (&self.pattern, self.pattern.lines());
        SymbolicSparseColMatRef::new_checked(n, n, &pattern.starts, None, &pattern.indices)
    }

    fn place(&self, row: usize, column: usize) -> Option<usize> {
        let index = self.pattern.line(column).binary_search(&row).ok()?;
        Some(self.pattern.starts[column] + index)
    }

    fn scaled(&self, entries: &[f64], [rows, columns]: &[Vec<f64>; 2]) -> Vec<f64> {
        let entry =
            |((column, row), entry): ((usize, usize), _)| entry * rows[row] * columns[column];
        self.pattern.entries().zip(entries).map(entry).collect_vec()
    }

    /// Scales that make the matrix symmetric to rounding, with a diagonal near 1, if there are any.
    fn symmetric_scales(&self, entries: &[f64]) -> Option<[Vec<f64>; 2]> {
        let (pattern, n) = (&self.pattern, self.pattern.lines());
        let mirror = |(column, row)| self.place(column, row);
        let mirrors = (self.mirrors).get_or_init(|| pattern.entries().map(mirror).collect());
        let (mirrors, mut weights, mut pending) = (mirrors.as_ref()?, vec![0.0; n], Vec::new());
        // The weight of a row follows from that of any neighbour, and must agree with all the others.
        for first in 0..n {
            if weights[first] == 0.0 {
                weights[first] = entries[self.place(first, first)?].signum();
                pending.push(first);
            }
            while let Some(column) = pending.pop() {
                for (&row, place) in pattern.line(column).iter().zip(pattern.starts[column]..) {
                    let (own, wanted) = (entries[place], weights[column] * entries[mirrors[place]]);
                    if weights[row] == 0.0 && own != 0.0 {
                        weights[row] =
                            Some(wanted / own).filter(|it| (1e-100..1e100).contains(&it.abs()))?;
                        pending.push(row);
                    }
                    ((weights[row] * own - wanted).abs() <= 1e-13 * wanted.abs()).then_some(())?;
                }
            }
        }
        let scale = |index: usize| {
            let pivot = weights[index] * entries[self.place(index, index)?];
            (pivot > 0.0).then(|| power_of_two(pivot.sqrt().recip()))
        };
        let columns: Vec<f64> = (0..n).map(scale).collect::<Option<_>>()?;
        Some([
            columns
                .iter()
                .zip(weights)
                .map(|(it, weight)| weight * it)
                .collect_vec(),
            columns,
        ])
    }

    /// The error for factors that the system has no memory for. faer does not say how much they needed.
    fn shortage(&self) -> Error {
        Error::Allocation {
            bytes: self.pattern.bytes(),
        }
    }

    fn scratch(&self, need: StackReq) -> Result<MemBuffer, Error> {
        MemBuffer::try_new(need).map_err(|_| self.shortage())
    }

    /// `None` unless the matrix is positive definite.
    fn cholesky(&self, entries: &[f64]) -> Result<Option<Triangles>, Error> {
        let symbolic = self.cholesky.get_or_init(|| {
            let (order, params) = Default::default();
            let found = factorize_symbolic_cholesky(self.symbolic(), Side::Lower, order, params);
            found.ok().map(Arc::new)
        });
        let symbolic = symbolic.clone().ok_or_else(|| self.shortage())?;
        Allowance::ask_system(symbolic.len_val().saturating_mul(size_of::<f64>()))?;
        let mut values = vec![0.0; symbolic.len_val()];
        let need = symbolic.factorize_numeric_llt_scratch::<f64>(Par::Seq, Default::default());
        let is_definite = (symbolic.factorize_numeric_llt(
            &mut values,
            SparseColMatRef::new(self.symbolic(), entries),
            Side::Lower,
            Default::default(),
            Par::Seq,
            MemStack::new(&mut self.scratch(need)?),
            Default::default(),
        ))
        .is_ok();
        Ok(is_definite.then_some(Triangles::Cholesky(symbolic, values)))
    }

    fn lu(&self, entries: &[f64]) -> Result<Triangles, Error> {
        let n = self.pattern.lines();
        if n <= LARGEST_SMALL || entries.len() >= n * (n / 4) {
            let mut dense = Mat::zeros(n, n);
            for ((column, row), &entry) in self.pattern.entries().zip(entries) {
                dense[(row, column)] = entry;
            }
            return Ok(Triangles::Dense(Lu::new(dense)));
        }
        let analyse = || {
            factorize_symbolic_lu(self.symbolic(), Default::default())
                .ok()
                .map(Arc::new)
        };
        let symbolic = self
            .lu
            .get_or_init(analyse)
            .clone()
            .ok_or_else(|| self.shortage())?;
        let need = symbolic.factorize_numeric_lu_scratch::<f64>(Par::Seq, Default::default());
        let mut numeric = Box::new(NumericLu::new());
        let outcome = symbolic.factorize_numeric_lu(
            &mut numeric,
            SparseColMatRef::new(self.symbolic(), entries),
            Par::Seq,
            MemStack::new(&mut self.scratch(need)?),
            Default::default(),
        );
        match outcome.map(drop) {
            Ok(()) => Ok(Triangles::Lu(symbolic, numeric)),
            Err(LuError::SymbolicSingular { .. }) => Ok(Triangles::Missing),
            Err(LuError::Generic(_)) => Err(self.shortage()),
        }
    }

    pub fn factor(&self, entries: &[f64]) -> Result<Factors, Error> {
        let (pattern, n) = (&self.pattern, self.pattern.lines());
        if !entries.iter().all(|it| it.is_finite()) || (0..n).any(|it| pattern.line(it).is_empty())
        {
            return Ok(Factors {
                triangles: Triangles::Missing,
                scales: [vec![1.0; n], vec![1.0; n]],
            });
        }
        if n > LARGEST_SMALL
            && let Some(scales) = self.symmetric_scales(entries)
            && let Some(triangles) = self.cholesky(&self.scaled(entries, &scales))?
        {
            return Ok(Factors { triangles, scales });
        }
        let scales = balanced(pattern, entries);
        let triangles = self.lu(&self.scaled(entries, &scales))?;
        Ok(Factors { triangles, scales })
    }
}

impl Factors {
    /// Replaces a right side by its solution, which is not finite if a pivot is zero.
    pub fn solve(&self, x: &mut [f64], is_transposed: bool) {
        let scale = |x: &mut [f64], side: bool| {
            let scales = &self.scales[usize::from(side)];
            x.iter_mut().zip(scales).for_each(|(x, scale)| *x *= scale);
        };
        scale(x, is_transposed);
        let mut column = MatMut::from_column_major_slice_mut(x, self.scales[0].len(), 1);
        match &self.triangles {
            Triangles::Dense(lu) if is_transposed => {
                column.copy_from(lu.solve_transposed(column.as_ref()))
            }
            Triangles::Dense(lu) => column.copy_from(lu.solve(column.as_ref())),
            Triangles::Cholesky(symbolic, values) => {
                let mut scratch =
                    MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
                let stack = MemStack::new(&mut scratch);
                LltRef::new(symbolic, values).solve_in_place_with_conj(
                    Conj::No,
                    column,
                    Par::Seq,
                    stack,
                );
            }
            Triangles::Lu(symbolic, numeric) => {
                let mut scratch =
                    MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
                let (lu, stack) = (
                    LuRef::new_unchecked(symbolic, numeric),
                    MemStack::new(&mut scratch),
                );
                match is_transposed {
                    false => lu.solve_in_place_with_conj(Conj::No, column, Par::Seq, stack),
                    true => {
                        lu.solve_transpose_in_place_with_conj(Conj::No, column, Par::Seq, stack)
                    }
                }
            }
            Triangles::Missing => column.fill(f64::NAN),
        }
        scale(x, !is_transposed);
    }
}
