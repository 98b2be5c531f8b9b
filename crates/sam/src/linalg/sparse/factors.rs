//! L D L' by fronts, and what can be worked out from it.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use super::front::Pivot;
use crate::Error;
use crate::linalg::dense::matrix;
use crate::linalg::vector::{add_scaled, dot};

/// The columns of the inverse that share one matrix product.
const PANEL: usize = 32;

/// The factors of S A S, for a diagonal scaling S.
#[derive(Debug)]
pub(crate) struct Factors {
    pub(super) scales: Vec<f64>,
    fronts: Vec<Extent>,
    variables: Vec<usize>,
    /// Each column of L, from below its diagonal.
    pub(super) lower: Vec<f64>,
    /// D⁻¹. It is 0 for a column that was dropped, since it depends on those before it.
    pub(super) pivots: Vec<Pivot>,
}

/// How many variables a front has, how many it eliminated, and the front that took the rest.
#[derive(Clone, Copy, Debug)]
struct Extent {
    size: usize,
    done: usize,
    parent: Option<usize>,
}

fn gather(v: &[f64], variables: &[usize], local: &mut Vec<f64>) {
    local.clear();
    local.extend(variables.iter().map(|&variable| v[variable]));
}

impl Factors {
    pub(super) fn new(scales: Vec<f64>) -> Self {
        Self {
            scales,
            fronts: Vec::new(),
            variables: Vec::new(),
            lower: Vec::new(),
            pivots: Vec::new(),
        }
    }

    /// Adds a front, with the columns of L that it made.
    pub(super) fn keep<'a>(
        &mut self,
        variables: &[usize],
        parent: Option<usize>,
        columns: impl ExactSizeIterator<Item = &'a [f64]>,
    ) {
        self.fronts.push(Extent {
            size: variables.len(),
            done: columns.len(),
            parent,
        });
        self.variables.extend_from_slice(variables);
        columns.for_each(|column| self.lower.extend_from_slice(column));
    }

    /// Makes these the factors of the A for which S is `scales`.
    pub fn rescale_as(&mut self, scales: Vec<f64>) {
        self.scales = scales;
    }

    pub fn len(&self) -> usize {
        self.scales.len()
    }

    fn rescale(&self, v: &mut [f64]) {
        v.iter_mut().zip(&self.scales).for_each(|(v, it)| *v *= it);
    }

    /// Each variable's pivot in A, if all have order 1. It is infinite for one that was dropped.
    pub fn diagonal(&self) -> Vec<f64> {
        let (mut diagonal, mut pivots, mut first) =
            (vec![0.0; self.scales.len()], self.pivots.iter(), 0);
        for front in &self.fronts {
            for (&at, pivot) in self.variables[first..][..front.done]
                .iter()
                .zip(&mut pivots)
            {
                diagonal[at] = (pivot.own * self.scales[at] * self.scales[at]).recip();
            }
            first += front.size;
        }
        diagonal
    }

    /// The vector in the null space of A whose dropped variables have these values, one after another.
    pub fn null_vector(&self, mut values: impl Iterator<Item = f64>) -> Vec<f64> {
        let of_pivot = |pivot: f64| {
            if pivot.is_finite() {
                0.0
            } else {
                values.next().unwrap_or(0.0)
            }
        };
        let mut v: Vec<f64> = self.diagonal().into_iter().map(of_pivot).collect();
        self.back_substitute(&mut v);
        v
    }

    /// v ← A⁻¹ v.
    pub fn solve(&self, v: &mut [f64]) {
        self.rescale(v);
        let mut variables = 0;
        let mut entries = 0;
        let mut pivots = 0;
        let mut local = Vec::new();
        for &Extent { size, done, .. } in &self.fronts {
            let own = &self.variables[variables..][..size];
            gather(v, own, &mut local);
            for column in 0..done {
                let (known, below) = local.split_at_mut(column + 1);
                add_scaled(below, -known[column], &self.lower[entries..]);
                entries += below.len();
            }
            let mut carried = 0.0;
            for (column, pivot) in self.pivots[pivots..][..done].iter().enumerate() {
                let here = local[column];
                let next = local.get(column + 1).unwrap_or(&0.0);
                local[column] = carried + pivot.own * here + pivot.next * next;
                carried = pivot.next * here;
            }
            own.iter()
                .zip(&local)
                .for_each(|(&it, &entry)| v[it] = entry);
            (variables, pivots) = (variables + size, pivots + done);
        }
        self.back_substitute(v);
    }

    /// v ← S L'⁻¹ v, where S is the scaling.
    fn back_substitute(&self, v: &mut [f64]) {
        let (mut variables, mut entries, mut local) =
            (self.variables.len(), self.lower.len(), Vec::new());
        for &Extent { size, done, .. } in self.fronts.iter().rev() {
            variables -= size;
            let own = &self.variables[variables..][..size];
            gather(v, own, &mut local);
            for column in (0..done).rev() {
                let below = &local[column + 1..];
                entries -= below.len();
                local[column] -= dot(below, &self.lower[entries..][..below.len()]);
                v[own[column]] = local[column];
            }
        }
        self.rescale(v);
    }

    /// The diagonal of A⁻¹, if all pivots have order 1. An entry whose digits cancelled is NaN.
    ///
    /// The entries of the inverse within each front follow from those within its parent (Takahashi, Fagan
    /// and Chin, 1973), so this costs about as much as the factorization.
    pub fn inverse_diagonal(&self) -> Result<Vec<f64>, Error> {
        let (mut diagonal, mut places) = (vec![0.0; self.scales.len()], vec![0; self.scales.len()]);
        let mut children = vec![0_usize; self.fronts.len()];
        self.fronts
            .iter()
            .filter_map(|it| it.parent)
            .for_each(|parent| children[parent] += 1);
        let mut inverses: Vec<Option<(&[usize], Mat<f64>)>> =
            self.fronts.iter().map(|_| None).collect();
        let (mut variables, mut lower, mut pivots) =
            (&self.variables[..], &self.lower[..], &self.pivots[..]);
        let mut placed = None;
        for (index, &Extent { size, done, parent }) in self.fronts.iter().enumerate().rev() {
            let own = take_last(&mut variables, size);
            let mut inverse = matrix(size, size, |_, _| 0.0)?;
            if let Some(parent) = parent {
                let (above, known) = inverses[parent].as_ref().expect("a parent comes first");
                if placed.replace(parent) != Some(parent) {
                    above
                        .iter()
                        .enumerate()
                        .for_each(|(place, &at)| places[at] = place);
                }
                for (row, column) in
                    (done..size).flat_map(|column| (done..size).map(move |row| (row, column)))
                {
                    inverse[(row, column)] = known[(places[own[row]], places[own[column]])];
                }
                children[parent] -= 1;
                inverses[parent].take_if(|_| children[parent] == 0);
            }
            let mut columns: Vec<&[f64]> = (0..done)
                .rev()
                .map(|it| take_last(&mut lower, size - it - 1))
                .collect();
            columns.reverse();
            extend_inverse(&mut inverse, &columns, take_last(&mut pivots, done))?;
            for (place, column) in columns.iter().enumerate() {
                let terms = (place + 1..)
                    .zip(*column)
                    .map(|(row, it)| it.abs() * inverse[(row, row)].abs().sqrt());
                let (entry, at) = (inverse[(place, place)], own[place]);
                let is_sound = terms.sum::<f64>().powi(2) <= 1e9 * entry.abs();
                diagonal[at] = if is_sound {
                    entry * self.scales[at].powi(2)
                } else {
                    f64::NAN
                };
            }
            inverses[index] = (children[index] > 0).then_some((own, inverse));
        }
        Ok(diagonal)
    }
}

fn take_last<'a, T>(all: &mut &'a [T], count: usize) -> &'a [T] {
    all.split_off(all.len() - count..)
        .expect("the fronts account for every entry")
}

/// Fills in the rows and columns of a front's own variables, given the inverse among the rest.
fn extend_inverse(
    inverse: &mut Mat<f64>,
    columns: &[&[f64]],
    pivots: &[Pivot],
) -> Result<(), Error> {
    let size = inverse.nrows();
    for first in (0..columns.len()).step_by(PANEL).rev() {
        let end = columns.len().min(first + PANEL);
        let below = matrix(size - end, end - first, |row, it| {
            columns[first + it][end + row - first - it - 1]
        })?;
        let (_, _, panel, rest) = inverse
            .get_mut(first.., first..)
            .split_at_mut(end - first, end - first);
        let rest: MatRef<f64> = faer::reborrow::IntoConst::into_const(rest);
        matmul(panel, Accum::Replace, rest, &below, -1.0, Par::Seq);
        for column in (first..end).rev() {
            let (lower, mut own) = (columns[column], inverse.col_as_slice(column).to_vec());
            for later in column + 1..end {
                let known = inverse.col_as_slice(later);
                add_scaled(&mut own[end..], -lower[later - column - 1], &known[end..]);
                own[later] = -dot(&known[column + 1..], lower);
            }
            own[column] = pivots[column].own - dot(&own[column + 1..], lower);
            for row in column..size {
                (inverse[(row, column)], inverse[(column, row)]) = (own[row], own[row]);
            }
        }
    }
    Ok(())
}
