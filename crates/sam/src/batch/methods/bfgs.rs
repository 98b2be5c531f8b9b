//! The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno.

use super::{
    Direction, Evaluator, Halt, Point, Secant, Start, Stepper, admit_dense, descent,
    line_search_setting,
};
use crate::online::auto_sam::knob;
use crate::vector::{add_scaled, dot};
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
        Ok(descent(
            InverseHessian {
                matrix: Vec::new(),
                weights: Vec::new(),
            },
            self.search,
            variables,
        ))
    }
}

struct InverseHessian {
    /// Row by row, and empty until a step has shown its scale.
    matrix: Vec<f64>,
    /// The first matrix is a multiple of this diagonal.
    weights: Vec<f64>,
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
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        if self.matrix.is_empty() {
            let top = crate::vector::largest(&point.x);
            let top = if top > 0.0 { top } else { 1.0 };
            let pull = knob(23, 0.01)
                * point
                    .x
                    .iter()
                    .zip(&point.gradient)
                    .map(|(x, g)| (x * g).abs())
                    .fold(0.0, f64::max);
            self.weights = point
                .x
                .iter()
                .zip(&point.gradient)
                .map(|(x, g)| {
                    if *x == 0.0 {
                        top
                    } else {
                        x.abs().max((pull / g.abs()).min(top * knob(36, 1.0)))
                    }
                    .powi(2)
                })
                .collect();
            let size = crate::vector::largest(&point.gradient);
            crate::vector::combine(step, &point.gradient, &self.weights, |g, w| -g / size * w);
            let length = (-dot(step, &point.gradient) / size).sqrt();
            crate::vector::scale(step, knob(24, 0.1) / length);
            return Ok(true);
        }
        step.iter_mut()
            .zip(self.times(&point.gradient))
            .for_each(|(step, entry)| *step = -entry);
        Ok(true)
    }

    fn learn(&mut self, from: &Point, to: &Point) {
        let Some(secant) = Secant::between(from, to) else {
            return self.forget();
        };
        let Secant {
            step,
            change,
            curvature,
        } = &secant;
        let n = step.len();
        if self.matrix.is_empty() {
            self.matrix = vec![0.0; n * n];
            let scale = crate::vector::sum_over([step, &self.weights, step], |s, w, _| s * s / w)
                / curvature
                * knob(25, 1.0);
            for i in 0..n {
                self.matrix[i * n + i] = scale * self.weights[i];
            }
        }
        // H += s u' + u s', with u = ((1 + y'Hy / s'y) s / 2 - H y) / s'y.
        let mut u: Vec<f64> = self.times(change).collect();
        let mut ratio = dot(change, &u) / curvature;
        if ratio < knob(26, 0.0) && ratio > 0.0 {
            let grow = ratio.recip().min(knob(27, 1e9));
            crate::vector::scale(&mut self.matrix, grow);
            crate::vector::scale(&mut u, grow);
            ratio *= grow;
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
        self.matrix.clear();
    }
}
