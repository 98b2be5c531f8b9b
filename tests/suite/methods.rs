//! The batch methods as values, so that a test can loop over them.

use curvet::prelude::*;
use curvet::sam::Solution;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    SteepestDescent(LineSearch),
    ConjugateGradient(LineSearch),
    Bfgs(LineSearch),
    Lbfgs(LineSearch),
    Newton(LineSearch),
    NewtonCg(LineSearch),
    LevenbergMarquardt,
}

impl Method {
    pub fn all_with(search: LineSearch) -> [Self; 6] {
        [
            Self::Bfgs,
            Self::Lbfgs,
            Self::Newton,
            Self::NewtonCg,
            Self::ConjugateGradient,
            Self::SteepestDescent,
        ]
        .map(|method| method(search))
    }

    pub fn defaults() -> impl Iterator<Item = Self> {
        [Self::LevenbergMarquardt]
            .into_iter()
            .chain(Self::all_with(LineSearch::default()))
    }

    /// Every method with every line search.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::defaults().chain(
            [LineSearch::Parabolic, LineSearch::Backtracking]
                .into_iter()
                .flat_map(Self::all_with),
        )
    }

    pub fn run<T: sam::Scalar>(
        self,
        minimizer: Minimizer<T>,
        problem: &mut dyn Curvature<Scalar = T>,
        start: &[T],
    ) -> Result<Solution<T>, sam::Error> {
        match self {
            Self::SteepestDescent(search) => minimizer.minimize(
                problem,
                start,
                SteepestDescent::default().line_search(search),
            ),
            Self::ConjugateGradient(search) => minimizer.minimize(
                problem,
                start,
                ConjugateGradient::default().line_search(search),
            ),
            Self::Bfgs(search) => {
                minimizer.minimize(problem, start, Bfgs::default().line_search(search))
            }
            Self::Lbfgs(search) => {
                minimizer.minimize(problem, start, Lbfgs::default().line_search(search))
            }
            Self::Newton(search) => {
                minimizer.minimize(problem, start, Newton::default().line_search(search))
            }
            Self::NewtonCg(search) => {
                minimizer.minimize(problem, start, NewtonCg::default().line_search(search))
            }
            Self::LevenbergMarquardt => {
                minimizer.minimize(problem, start, LevenbergMarquardt::default())
            }
        }
    }

    /// The problem shows no more than this method needs: its gradient, and for some its products.
    pub fn run_bare(self, minimizer: Minimizer, f: &mut Function, start: &[f64]) -> Solution {
        let mut bare = Bare(self, f);
        self.run(minimizer, &mut bare, start).unwrap()
    }

    /// Levenberg-Marquardt gets the Gauss-Newton matrix if there is one, and the rest the Hessian.
    pub fn run_on(self, minimizer: Minimizer, f: &mut Function, start: &[f64]) -> Solution {
        match f.gauss_newton() {
            Ok(mut flat) if self == Self::LevenbergMarquardt => {
                self.run(minimizer, &mut flat, start)
            }
            _ => self.run(minimizer, f, start),
        }
        .unwrap()
    }
}

/// A function with no Jacobian, which does not offer its products for the stopping tests.
struct Bare<'a, 'f>(Method, &'a mut Function<'f>);

impl Objective for Bare<'_, '_> {
    type Scalar = f64;

    fn gradient_into(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, sam::Error> {
        Objective::gradient_into(self.1, x, gradient)
    }
}

impl Curvature for Bare<'_, '_> {
    fn curvature_product_into(
        &mut self,
        x: &[f64],
        v: &[f64],
        out: &mut [f64],
    ) -> Result<(), sam::Error> {
        match self.1.gauss_newton() {
            Ok(mut flat) if self.0 == Method::LevenbergMarquardt => {
                flat.curvature_product_into(x, v, out)
            }
            _ => self.1.curvature_product_into(x, v, out),
        }
    }
}
