//! The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno.

use super::{
    ActiveSet, Direction, Evaluator, Halt, Point, Secant, Start, Stepper, admit_dense, descent,
    line_search_setting,
};
use crate::linalg::vector::{add_scaled, combine, dot, largest, norm, scale, sum_over};
use crate::linalg::zeros;
use crate::{Error, LineSearch, Method, Objective};

/// Builds a dense inverse Hessian from gradients. It is the first choice for a small problem that
/// is not a sum of squares, and takes up to 10,000 variables. Run it with
/// [`minimize`](crate::minimize).
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Bfgs {
    search: LineSearch,
}

line_search_setting!(Bfgs);

impl<P: Objective + ?Sized> Method<P> for Bfgs {}

impl Start for Bfgs {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error> {
        admit_dense(variables, "Lbfgs")?;
        // Exact searches end a quadratic in n steps under any scaling, but each uneven size costs digits.
        let slack = if self.search == LineSearch::Parabolic {
            100.0
        } else {
            1.0
        };
        Ok(descent(
            InverseHessian {
                matrix: zeros(variables, variables)?,
                is_scaled: false,
                sizes: Vec::new(),
                slack,
            },
            self.search,
            variables,
        ))
    }
}

struct InverseHessian {
    /// Row by row. It means nothing until a step has shown its scale.
    matrix: Vec<f64>,
    is_scaled: bool,
    /// The first matrix is a multiple of the diagonal of their squares.
    sizes: Vec<f64>,
    /// Sizes within this factor of the largest count as equal to it.
    slack: f64,
}

impl InverseHessian {
    fn times(&self, v: &[f64]) -> impl Iterator<Item = f64> {
        self.matrix.chunks(v.len()).map(|row| dot(row, v))
    }
}

impl Direction for InverseHessian {
    const FLATNESS: f64 = 0.9;

    fn propose(
        &mut self,
        _: &mut dyn Evaluator,
        point: &Point,
        _: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        if !self.is_scaled {
            self.sizes = natural_sizes(point, self.slack);
            // Steepest descent, with each variable measured in its own size.
            combine(step, &point.gradient, &self.sizes, |g, size| g * size);
            let steepness = norm(step);
            step.iter_mut()
                .zip(&self.sizes)
                .for_each(|(step, size)| *step = -0.1 * size * (*step / steepness));
            return Ok(true);
        }
        step.iter_mut()
            .zip(self.times(&point.gradient))
            .for_each(|(step, entry)| *step = -entry);
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point, active_set: &ActiveSet) {
        let Some(secant) = Secant::between(from, to, active_set) else {
            return self.forget();
        };
        let Secant {
            step,
            change,
            curvature,
        } = &secant;
        let n = step.len();
        if !self.is_scaled {
            // An examination can take the first step, before any proposal.
            if self.sizes.is_empty() {
                self.sizes = natural_sizes(from, self.slack);
            }
            self.is_scaled = true;
            self.matrix.fill(0.0);
            let factor =
                sum_over([step, &self.sizes, step], |s, size, _| (s / size).powi(2)) / curvature;
            self.matrix
                .iter_mut()
                .step_by(n + 1)
                .zip(&self.sizes)
                .for_each(|(entry, size)| *entry = factor * size * size);
        }
        // H += s u' + u s', with u = ((1 + y'Hy / s'y) s / 2 - H y) / s'y.
        let mut u: Vec<f64> = self.times(change).collect();
        let mut ratio = dot(change, &u) / curvature;
        // Updates soon shrink a matrix that is too large, but are slow to grow one.
        if 0.0 < ratio && ratio < 1.0 {
            let growth = ratio.recip().min(3.0);
            scale(&mut self.matrix, growth);
            scale(&mut u, growth);
            ratio *= growth;
        }
        u.iter_mut()
            .zip(step)
            .for_each(|(u, s)| *u = (0.5 * (1.0 + ratio) * s - *u) / curvature);
        for (row, (&s_entry, &u_entry)) in self.matrix.chunks_mut(n).zip(step.iter().zip(&u)) {
            add_scaled(row, s_entry, &u);
            add_scaled(row, u_entry, step);
        }
    }

    fn forget(&mut self) {
        self.is_scaled = false;
    }
}

/// Each variable's own size, which makes the method indifferent to its unit. One that is near zero
/// by chance would then hardly move, so it gets a size at which it would matter to f.
fn natural_sizes(point: &Point, slack: f64) -> Vec<f64> {
    let top = Some(largest(&point.x))
        .filter(|&top| top > 0.0)
        .unwrap_or(1.0);
    let pairs = || point.x.iter().zip(&point.gradient);
    let effect = 0.01 * pairs().map(|(x, g)| (x * g).abs()).fold(0.0, f64::max);
    pairs()
        .map(|(&x, g)| {
            if x == 0.0 {
                top
            } else {
                (slack * x.abs().max(effect / g.abs())).min(top)
            }
        })
        .collect()
}
