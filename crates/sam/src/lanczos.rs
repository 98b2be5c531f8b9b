//! The extreme eigenvalues of a curvature matrix, from products alone.

use num_traits::Float;

use crate::error::Range;
use crate::linalg::vector::{add_scaled, all_finite, dot, largest, norm, scale, scattered};
use crate::scalar::Convert;
use crate::{Curvature, Error};

/// Up to this size the basis is kept and reorthogonalised, so that n products are exact.
const LARGEST_KEPT_BASIS: usize = 1000;

/// The Lanczos iteration. Beyond 1000 variables it needs memory for only three vectors.
///
/// ```
/// let mut bowl = sam::from_closures(
///     |_: &[f64], _: &mut [f64]| 0.0,
///     |_, v, cv| cv.copy_from_slice(&[v[0], 4.0 * v[1]]),
/// );
/// let spectrum = sam::Lanczos::default().spectrum(&mut bowl, &[0.0, 0.0])?;
/// assert!((spectrum.condition_number() - 4.0).abs() < 1e-9);
/// let optimizer: sam::Sam = sam::Sam::new(1.0 / spectrum.largest());
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Lanczos {
    tolerance: f64,
    max_products: usize,
}

impl Default for Lanczos {
    fn default() -> Self {
        Self {
            tolerance: 1e-6,
            max_products: 1000,
        }
    }
}

/// The two ends of a spectrum. Until they have converged, both err towards the middle.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spectrum {
    smallest: f64,
    largest: f64,
    /// Eigenvalues closer to zero than this are rounding.
    blur: f64,
    converged: bool,
    products: usize,
}

impl Spectrum {
    /// The largest eigenvalue. Its inverse is the rate μ for [`Sam`](crate::Sam).
    #[must_use]
    pub fn largest(&self) -> f64 {
        self.largest
    }

    /// The smallest eigenvalue, which is negative at a saddle.
    #[must_use]
    pub fn smallest(&self) -> f64 {
        self.smallest
    }

    /// The ratio of the two, or infinity unless the matrix is positive definite beyond rounding.
    #[must_use]
    pub fn condition_number(&self) -> f64 {
        if self.smallest > self.blur {
            self.largest / self.smallest
        } else {
            f64::INFINITY
        }
    }

    /// Whether both ends met the tolerance within the budget.
    #[must_use]
    pub fn converged(&self) -> bool {
        self.converged
    }

    /// The number of curvature products used.
    #[must_use]
    pub fn products(&self) -> usize {
        self.products
    }
}

impl Lanczos {
    /// Stops when |C y − θ y| ≤ tolerance |θ|, up to rounding, for the estimate θ at each end and
    /// its unit vector y. The default is 1e-6.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Limits the products. The default is 1000, and a few dozen are enough for a rate.
    pub fn max_products(self, max_products: usize) -> Self {
        Self {
            max_products,
            ..self
        }
    }

    /// The ends of the spectrum of C at `x`.
    ///
    /// # Errors
    /// A setting out of range, an empty `x`, a product that is not finite, or the problem's own.
    pub fn spectrum<P: Curvature + ?Sized>(
        self,
        problem: &mut P,
        x: &[P::Scalar],
    ) -> Result<Spectrum, Error> {
        Range::NonNegative.check("tolerance", self.tolerance)?;
        Range::Positive.check("number of products", self.max_products as f64)?;
        Range::Positive.check("number of variables", x.len() as f64)?;
        let keeps_basis = x.len() <= LARGEST_KEPT_BASIS;
        let mut next: Vec<f64> = scattered(0).take(x.len()).collect();
        let mut length = norm(&next);
        let mut basis = Vec::<Vec<f64>>::new();
        let mut matrix = Tridiagonal::default();
        let mut v_buffer = Vec::new();
        let mut product_buffer = Vec::new();
        let mut next_check = 1;
        loop {
            scale(&mut next, length.recip());
            let recycled = if !keeps_basis && basis.len() == 2 {
                basis.remove(0)
            } else {
                vec![0.0; x.len()]
            };
            basis.push(std::mem::replace(&mut next, recycled));
            let newest = &basis[basis.len() - 1];
            let v = Convert::view(newest, &mut v_buffer);
            Convert::fill(&mut next, &mut product_buffer, |product| {
                problem.curvature_product_into(x, v, product)
            })?;
            if !all_finite(&next) {
                return Err(Error::NonFiniteCurvature);
            }
            matrix.diagonal.push(dot(newest, &next));
            // Twice, since one pass leaves the rounding of whatever it removed.
            for vector in basis.iter().rev().chain(&basis) {
                let overlap = dot(vector, &next);
                add_scaled(&mut next, -overlap, vector);
            }
            length = norm(&next);

            let products = matrix.diagonal.len();
            let blur = 4.0 * P::Scalar::epsilon().widened() * matrix.size();
            let is_exhausted = length <= blur || (keeps_basis && products == x.len());
            if is_exhausted || products >= next_check.min(self.max_products) {
                let ends = [1.0, -1.0].map(|side| matrix.end(side));
                let converged = is_exhausted
                    || ends.iter().all(|(value, last_entry)| {
                        length * last_entry <= self.tolerance * value.abs() + blur
                    });
                if converged || products == self.max_products {
                    return Ok(Spectrum {
                        smallest: ends[0].0,
                        largest: ends[1].0,
                        blur,
                        converged,
                        products,
                    });
                }
                next_check += 1 + products / 8;
            }
            matrix.beside.push(length);
        }
    }
}

/// C in the Lanczos basis.
#[derive(Default)]
struct Tridiagonal {
    diagonal: Vec<f64>,
    beside: Vec<f64>,
}

impl Tridiagonal {
    /// A bound on the eigenvalues.
    fn size(&self) -> f64 {
        largest(&self.diagonal) + 2.0 * largest(&self.beside)
    }

    /// The lowest eigenvalue for `side` 1 or the highest for -1, and the size of the last entry of
    /// its unit eigenvector.
    fn end(&self, side: f64) -> (f64, f64) {
        let size = self.size();
        if size == 0.0 {
            return (0.0, 0.0);
        }
        // The pivots of side T / size - shift, which are all positive below its spectrum.
        let pivots = |shift: f64| {
            let couplings = [0.0].iter().chain(&self.beside);
            self.diagonal.iter().zip(couplings).scan(
                1.0,
                move |pivot: &mut f64, (entry, coupling)| {
                    *pivot = side * entry / size - shift - (coupling / size).powi(2) / *pivot;
                    Some(*pivot)
                },
            )
        };
        let mut below = -1.5;
        let mut above = 1.5;
        for _ in 0..64 {
            let middle = 0.5 * (below + above);
            *(if pivots(middle).all(|pivot| pivot > 0.0) {
                &mut below
            } else {
                &mut above
            }) = middle;
        }
        // Inverse iteration. Negative couplings give the same sizes with nothing to cancel.
        let pivots: Vec<f64> = pivots(below - 1e-14).collect();
        let mut vector = vec![1.0; pivots.len()];
        for _ in 0..3 {
            for (index, coupling) in self.beside.iter().enumerate() {
                vector[index + 1] += coupling / size * vector[index] / pivots[index];
            }
            for index in (0..pivots.len()).rev() {
                let from_next = self
                    .beside
                    .get(index)
                    .map_or(0.0, |coupling| coupling / size * vector[index + 1]);
                vector[index] = (vector[index] + from_next) / pivots[index];
            }
            let length = norm(&vector);
            scale(&mut vector, length.recip());
        }
        (side * above * size, vector[vector.len() - 1])
    }
}
