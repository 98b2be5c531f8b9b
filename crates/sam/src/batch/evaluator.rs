//! A problem as the batch methods see it: in `f64`, counted, and cut off by the budget.

use std::time::Instant;

use num_traits::Float;

use crate::scalar::Convert;
use crate::vector::{all_finite, combine, sum_over};
use crate::{Error, Objective, Status};

/// Why the methods must return at once.
#[derive(Debug)]
pub enum Halt {
    Finished(Status),
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A point with its value and gradient.
#[derive(Clone, Debug)]
pub struct Point {
    pub x: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

impl Point {
    pub fn is_finite(&self) -> bool {
        self.value.is_finite() && all_finite(&self.gradient)
    }
}

pub trait Evaluator {
    /// The relative spacing of the problem's numbers.
    fn epsilon(&self) -> f64;
    /// A size beyond which a point or a value counts as having run off to infinity.
    fn horizon(&self) -> f64;
    /// The value at the start, which no accepted point may exceed.
    fn ceiling(&self) -> f64;
    /// Sets `x` to `from + length * direction` in the problem's format, and says whether it moved.
    fn place(&self, x: &mut [f64], from: &[f64], length: f64, direction: &[f64]) -> bool;
    /// f(x), or NaN if x is not finite.
    fn value(&mut self, x: &[f64]) -> Result<f64, Halt>;
    /// Fills in the value and gradient. The value is NaN if x is not finite.
    fn evaluate(&mut self, point: &mut Point) -> Result<(), Halt>;
    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<(), Halt>;

    /// How much f rises from one point to another, or NaN if `to` is unusable. A difference that
    /// rounding may have swamped is replaced by the integral of the gradient, which stays accurate.
    fn rise(&self, from: &Point, to: &Point) -> f64 {
        if !to.is_finite() {
            return f64::NAN;
        }
        let (difference, blur) = (
            to.value - from.value,
            self.epsilon().powf(0.8) * from.value.abs(),
        );
        if difference.abs() > blur || to.value > self.ceiling() {
            return difference;
        }
        let along_step =
            |gradient| sum_over([&to.x, &from.x, gradient], |to, from, g| (to - from) * g);
        0.5 * (along_step(&from.gradient) + along_step(&to.gradient))
    }
}

/// C v for problems of type `P`.
pub type Product<P> = fn(
    &mut P,
    &[<P as Objective>::Scalar],
    &[<P as Objective>::Scalar],
    &mut [<P as Objective>::Scalar],
) -> Result<(), Error>;

pub(super) struct Metered<'a, P: Objective + ?Sized> {
    pub problem: &'a mut P,
    pub product: Option<Product<P>>,
    pub ceiling: f64,
    pub evaluations: u64,
    pub products: u64,
    pub most_evaluations: u64,
    pub deadline: Option<Instant>,
    pub buffers: [Vec<P::Scalar>; 3],
}

impl<P: Objective + ?Sized> Metered<'_, P> {
    fn check_clock(&mut self) -> Result<(), Halt> {
        match self.deadline {
            Some(deadline) if self.problem.any_process(Instant::now() >= deadline)? => {
                Err(Halt::Finished(Status::OutOfBudget))
            }
            _ => Ok(()),
        }
    }

    /// The start is always evaluated, or there would be nothing to return.
    fn pay_for_evaluation(&mut self) -> Result<(), Halt> {
        if self.evaluations > 0 {
            if self.evaluations >= self.most_evaluations {
                return Err(Halt::Finished(Status::OutOfBudget));
            }
            self.check_clock()?;
        }
        self.evaluations += 1;
        Ok(())
    }
}

impl<P: Objective + ?Sized> Evaluator for Metered<'_, P> {
    fn epsilon(&self) -> f64 {
        P::Scalar::epsilon().widened()
    }

    fn horizon(&self) -> f64 {
        P::Scalar::max_value().widened().powf(0.9)
    }

    fn ceiling(&self) -> f64 {
        self.ceiling
    }

    fn place(&self, x: &mut [f64], from: &[f64], length: f64, direction: &[f64]) -> bool {
        combine(x, from, direction, |from, d| {
            P::Scalar::narrowed(from + length * d).widened()
        });
        x != from
    }

    fn value(&mut self, x: &[f64]) -> Result<f64, Halt> {
        if !all_finite(x) {
            return Ok(f64::NAN);
        }
        self.pay_for_evaluation()?;
        Ok(self
            .problem
            .value(Convert::view(x, &mut self.buffers[0]))?
            .widened())
    }

    fn evaluate(&mut self, point: &mut Point) -> Result<(), Halt> {
        point.value = f64::NAN;
        if all_finite(&point.x) {
            self.pay_for_evaluation()?;
            let [x, gradient, _] = &mut self.buffers;
            let x = Convert::view(&point.x, x);
            point.value = Convert::fill(&mut point.gradient, gradient, |gradient| {
                self.problem.gradient_into(x, gradient)
            })?
            .widened();
        }
        Ok(())
    }

    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<(), Halt> {
        self.check_clock()?;
        self.products += 1;
        let product = self
            .product
            .expect("only methods that were given a product ask for one");
        let [x_buffer, v_buffer, out_buffer] = &mut self.buffers;
        let (x, v) = (Convert::view(x, x_buffer), Convert::view(v, v_buffer));
        Ok(Convert::fill(out, out_buffer, |out| {
            product(self.problem, x, v, out)
        })?)
    }
}
