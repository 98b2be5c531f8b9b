//! A problem as the batch methods see it: in `f64`, counted, and cut off by the budget.

use std::ops::ControlFlow;
use std::time::Instant;

use num_traits::Float;

use super::bounds::Bounds;
#[cfg(feature = "dense")]
use super::entries::expect_within;
#[cfg(feature = "dense")]
use crate::linalg::sparse::Columns;
use crate::linalg::vector::{all_finite, combine, sum_over};
use crate::scalar::Convert;
use crate::status::Halt;
use crate::{Curvature, Entries, Error, Objective, Status, TakeRows};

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

/// Takes a row, and the run's clock for any long work on it.
pub type TakeRow<'a> =
    dyn FnMut(&[f64], &mut dyn FnMut() -> Result<(), Halt>) -> Result<(), Halt> + 'a;

/// A sparse Jacobian with its residuals, or else the lower triangle of C.
#[cfg(feature = "dense")]
#[derive(Debug)]
pub struct Given {
    pub matrix: Columns,
    pub residuals: Option<Vec<f64>>,
    pub kept: Option<crate::KeptOrder>,
}

pub trait Evaluator {
    /// The relative spacing of the problem's numbers.
    fn epsilon(&self) -> f64;
    /// A size beyond which a point or a value counts as having run off to infinity.
    fn horizon(&self) -> f64;
    /// The value at the start, which no accepted point may exceed.
    fn ceiling(&self) -> f64;
    fn bounds(&self) -> &Bounds;
    /// The values and products computed so far.
    fn calls(&self) -> u64;
    /// Ends the run if its time is up.
    fn check_clock(&mut self) -> Result<(), Halt>;
    /// Sets `x` to `from + length * direction`, within the bounds and in the problem's format, and
    /// says whether it moved. Every point that is evaluated comes from here.
    fn place(&self, x: &mut [f64], from: &[f64], length: f64, direction: &[f64]) -> bool;
    /// f(x), or NaN if x is not finite.
    fn value(&mut self, x: &[f64]) -> Result<f64, Halt>;
    /// Fills in the value and gradient. The value is NaN if x is not finite.
    fn evaluate(&mut self, point: &mut Point) -> Result<(), Halt>;
    /// Some of the variables that f does not read at x.
    fn unused_variables(&mut self, x: &[f64]) -> Vec<usize>;
    fn has_products(&mut self) -> bool;
    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<(), Halt>;
    /// Passes each row of the Jacobian, followed by its residual, to `take`. False if there is none.
    fn jacobian(&mut self, x: &[f64], take: &mut TakeRow) -> Result<bool, Halt>;
    /// The problem's sparse Jacobian, or failing that its sparse C if `or_curvature`.
    #[cfg(feature = "dense")]
    fn entries(&mut self, x: &[f64], or_curvature: bool) -> Result<Option<Given>, Halt>;

    /// Evaluates a point that no method asked for, and says whether it is usable. The problem may
    /// refuse it without ending the run.
    fn venture(&mut self, point: &mut Point) -> Result<bool, Halt> {
        match self.evaluate(point) {
            Err(Halt::Failed(_)) => Ok(false),
            outcome => outcome.map(|()| point.is_finite()),
        }
    }

    /// How much f rises from one point to another, or NaN if `to` is unusable. A difference that
    /// rounding may have swamped is replaced by the integral of the gradient, which stays accurate.
    fn rise(&self, from: &Point, to: &Point) -> f64 {
        if !to.is_finite() {
            return f64::NAN;
        }
        let difference = to.value - from.value;
        let blur = self.epsilon().powf(0.8) * from.value.abs();
        if difference.abs() > blur || to.value > self.ceiling() {
            return difference;
        }
        let along_step =
            |gradient| sum_over([&to.x, &from.x, gradient], |to, from, g| (to - from) * g);
        0.5 * (along_step(&from.gradient) + along_step(&to.gradient))
    }
}

/// The calls of [`Curvature`], for a method that requires them of its problem.
#[allow(missing_debug_implementations, reason = "it cannot be named outside")]
#[cfg_attr(not(feature = "dense"), allow(dead_code))]
pub struct Calls<P: ?Sized, T> {
    product: ProductCall<P, T>,
    rows: RowsCall<P, T>,
    jacobian: JacobianCall<P, T>,
    curvature: CurvatureCall<P, T>,
}

type ProductCall<P, T> = fn(&mut P, &[T], &[T], &mut [T]) -> Result<(), Error>;
type RowsCall<P, T> = fn(&mut P, &[T], &mut TakeRows<T>) -> Result<bool, Error>;
type JacobianCall<P, T> = fn(&mut P, &[T], &mut Vec<T>, &mut Entries<T>) -> Result<bool, Error>;
type CurvatureCall<P, T> = fn(&mut P, &[T], &mut Entries<T>) -> Result<bool, Error>;

impl<P: Curvature + ?Sized> Calls<P, P::Scalar> {
    pub const OF_CURVATURE: Option<Self> = Some(Self {
        product: P::curvature_product_into,
        rows: P::jacobian_rows,
        jacobian: P::jacobian_entries,
        curvature: P::curvature_entries,
    });
}

pub(crate) struct Metered<'a, P: Objective + ?Sized> {
    pub problem: &'a mut P,
    calls: Option<Calls<P, P::Scalar>>,
    bounds: Bounds,
    pub ceiling: f64,
    pub evaluations: u64,
    pub products: u64,
    pub most_evaluations: u64,
    pub deadline: Option<Instant>,
    pub buffers: [Vec<P::Scalar>; 3],
}

impl<'a, P: Objective + ?Sized> Metered<'a, P> {
    /// The problem with no budget.
    pub fn new(problem: &'a mut P, calls: Option<Calls<P, P::Scalar>>, bounds: Bounds) -> Self {
        Self {
            problem,
            calls,
            bounds,
            ceiling: f64::INFINITY,
            evaluations: 0,
            products: 0,
            most_evaluations: u64::MAX,
            deadline: None,
            buffers: Default::default(),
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

    fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    fn calls(&self) -> u64 {
        self.evaluations + self.products
    }

    fn check_clock(&mut self) -> Result<(), Halt> {
        match self.deadline {
            Some(deadline) if self.problem.any_process(Instant::now() >= deadline)? => {
                Err(Halt::Finished(Status::OutOfBudget))
            }
            _ => Ok(()),
        }
    }

    fn place(&self, x: &mut [f64], from: &[f64], length: f64, direction: &[f64]) -> bool {
        combine(x, from, direction, |from, d| {
            P::Scalar::narrowed(from + length * d).widened()
        });
        self.bounds.clamp(x);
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
            // A fixed variable needs no slope, so it may lack one.
            for index in self.bounds.fixed() {
                if !point.gradient[index].is_finite() {
                    point.gradient[index] = 0.0;
                }
            }
        }
        Ok(())
    }

    fn unused_variables(&mut self, x: &[f64]) -> Vec<usize> {
        self.problem
            .unused_variables(Convert::view(x, &mut self.buffers[0]))
    }

    fn has_products(&mut self) -> bool {
        self.calls.is_some() || self.problem.as_curvature().is_some()
    }

    fn product(&mut self, x: &[f64], v: &[f64], out: &mut [f64]) -> Result<(), Halt> {
        self.check_clock()?;
        self.products += 1;
        let [x_buffer, v_buffer, out_buffer] = &mut self.buffers;
        let (x, v) = (Convert::view(x, x_buffer), Convert::view(v, v_buffer));
        Convert::fill(out, out_buffer, |out| match &self.calls {
            Some(calls) => (calls.product)(self.problem, x, v, out),
            None => (self.problem.as_curvature())
                .expect("only a problem that has products is asked for one")
                .curvature_product_into(x, v, out),
        })?;
        self.bounds.fixed().for_each(|index| out[index] = 0.0);
        Ok(())
    }

    fn jacobian(&mut self, x: &[f64], take: &mut TakeRow) -> Result<bool, Halt> {
        let Some(calls) = &self.calls else {
            return Ok(false);
        };
        // The problem is busy, so there is no vote. One that is shared among processes has no rows.
        let mut clock = || match self.deadline {
            Some(deadline) if Instant::now() >= deadline => {
                Err(Halt::Finished(Status::OutOfBudget))
            }
            _ => Ok(()),
        };
        let (columns, fixed): (_, Vec<usize>) = (x.len(), self.bounds.fixed().collect());
        let mut row = Vec::with_capacity(columns + 1);
        let mut take_block = |residuals: &[P::Scalar], rows: &[P::Scalar]| {
            if rows.len() != residuals.len() * columns {
                return Err(Halt::from(Error::problem(format!(
                    "`jacobian_rows` gave {} entries for {} residuals of {columns} variables",
                    rows.len(),
                    residuals.len()
                ))));
            }
            for (index, residual) in residuals.iter().enumerate() {
                row.clear();
                let entries = rows[index * columns..][..columns].iter().chain([residual]);
                row.extend(entries.map(|entry| entry.widened()));
                fixed.iter().for_each(|&index| row[index] = 0.0);
                take(&row, &mut clock)?;
            }
            clock()
        };
        let x = Convert::view(x, &mut self.buffers[0]);
        let mut halt = None;
        let has_rows = (calls.rows)(self.problem, x, &mut |residuals, rows| {
            halt = halt.take().or_else(|| take_block(residuals, rows).err());
            match halt {
                Some(_) => ControlFlow::Break(()),
                None => ControlFlow::Continue(()),
            }
        })?;
        halt.map_or(Ok(has_rows), Err)
    }

    #[cfg(feature = "dense")]
    fn entries(&mut self, x: &[f64], or_curvature: bool) -> Result<Option<Given>, Halt> {
        self.check_clock()?;
        let Some(calls) = &self.calls else {
            return Ok(None);
        };
        let x = Convert::view(x, &mut self.buffers[0]);
        let mut residuals = Vec::new();
        let mut entries = Vec::new();
        let is_jacobian = (calls.jacobian)(self.problem, x, &mut residuals, &mut entries)?;
        if !(is_jacobian || (or_curvature && (calls.curvature)(self.problem, x, &mut entries)?)) {
            return Ok(None);
        }
        let (name, shape) = if is_jacobian {
            ("Jacobian", [residuals.len(), x.len()])
        } else {
            ("curvature matrix", [x.len(); 2])
        };
        expect_within(name, &entries, shape)?;
        // A fixed variable needs no slope, so it may lack one.
        let mut is_fixed = vec![false; x.len()];
        self.bounds.fixed().for_each(|index| is_fixed[index] = true);
        entries.retain(|&(row, column, _)| {
            !is_fixed[column] && (is_jacobian || (row >= column && !is_fixed[row]))
        });
        let widened = entries
            .iter()
            .map(|&(row, column, it)| (row, column, it.widened()));
        Ok(Some(Given {
            matrix: Columns::of_entries(shape, widened),
            kept: self.problem.kept_order(),
            residuals: is_jacobian.then(|| residuals.iter().map(|it| it.widened()).collect()),
        }))
    }
}
