//! L D L' in a fixed order, by faer.

use std::sync::Arc;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::SparseColMatRef;
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::supernodal::SupernodalLdltRef;
use faer::sparse::linalg::cholesky::{LdltRef, SymbolicCholesky, SymbolicCholeskyRaw};
use faer::{ColMut, Conj, Par, Side};

use super::Columns;
use super::order::{analyse, pattern, too_large};
use crate::Error;

/// What the factors of all matrices with one pattern share.
#[derive(Debug)]
pub(crate) struct Order {
    /// The matrix's pattern, with no values.
    pattern: Columns,
    symbolic: SymbolicCholesky<usize>,
}

#[derive(Debug)]
pub(crate) struct Ldl {
    order: Arc<Order>,
    values: Vec<f64>,
}

impl Order {
    /// `known` again, unless the pattern has changed.
    pub fn of(lower: &Columns, known: Option<Arc<Self>>) -> Result<Arc<Self>, Error> {
        if let Some(known) = known.filter(|it| it.pattern.has_pattern_of(lower)) {
            return Ok(known);
        }
        Ok(Arc::new(Self {
            symbolic: analyse(lower, SupernodalThreshold::AUTO)?,
            pattern: Columns {
                values: Vec::new(),
                ..lower.clone()
            },
        }))
    }

    /// The factors of the matrix with these entries, or `None` if a pivot is zero.
    pub fn factor(self: &Arc<Self>, entries: &[f64]) -> Result<Option<Ldl>, Error> {
        let symbolic = &self.symbolic;
        let len = self.symbolic.len_val();
        let mut values = Vec::new();
        values.try_reserve_exact(len).map_err(|_| too_large(len))?;
        values.resize(len, 0.0);
        let need = symbolic.factorize_numeric_ldlt_scratch::<f64>(Par::Seq, Default::default());
        let mut scratch = MemBuffer::try_new(need).map_err(|_| too_large(len))?;
        let outcome = symbolic.factorize_numeric_ldlt(
            &mut values,
            SparseColMatRef::new(pattern(&self.pattern), entries),
            Side::Lower,
            Default::default(),
            Par::Seq,
            MemStack::new(&mut scratch),
            Default::default(),
        );
        let order = self.clone();
        Ok(outcome.is_ok().then_some(Ldl { order, values }))
    }
}

impl Ldl {
    /// D, with each entry in the place of its variable.
    pub fn pivots(&self) -> Vec<f64> {
        let symbolic = &self.order.symbolic;
        let in_order: Vec<f64> = match symbolic.raw() {
            SymbolicCholeskyRaw::Simplicial(it) => {
                let starts = it.col_ptr()[..it.ncols()].iter();
                starts.map(|&start| self.values[start]).collect()
            }
            SymbolicCholeskyRaw::Supernodal(it) => {
                let factor = SupernodalLdltRef::new(it, &self.values);
                let blocks = (0..it.n_supernodes()).map(|index| factor.supernode(index).val());
                (blocks.flat_map(|block| (0..block.ncols()).map(move |at| block[(at, at)])))
                    .collect()
            }
        };
        let (_, places) = symbolic.perm().expect("it was given an order").arrays();
        places.iter().map(|&place| in_order[place]).collect()
    }

    /// v ← A⁻¹ v.
    pub fn solve(&self, v: &mut [f64]) {
        let symbolic = &self.order.symbolic;
        let mut scratch = MemBuffer::new(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq));
        LdltRef::new(symbolic, &self.values).solve_in_place_with_conj(
            Conj::No,
            ColMut::from_slice_mut(v).as_mat_mut(),
            Par::Seq,
            MemStack::new(&mut scratch),
        );
    }
}
