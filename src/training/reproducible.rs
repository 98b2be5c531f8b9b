//! A function of weights and data that is planned, and yet gives a resumed run the same bits.
//!
//! A plan rounds in its own way. Left alone, a function is planned after so many calls, which a resumed run
//! would count from zero. Here that choice follows from a few numbers, and a checkpoint stores them.

use dual::{Function, Precision};
use sam::{Curvature, Objective, Scalar, State};

use crate::Error;

/// After this many gradients on one path, a plan has cost no more than they have.
const REPEATS_TO_PLAN: f64 = 64.0;

#[derive(Debug)]
pub(super) struct Reproducible<'a, T: Precision> {
    plain: Function<'a, T>,
    planned: Option<Function<'a, T>>,
    /// The greatest length of the data so far, the last path at that length, and its gradients in a row.
    streak: [f64; 3],
    /// Whether the present data has that length, and whether the plan serves it.
    is_full: bool,
    is_planned: bool,
}

const NAMES: [&str; 3] = ["length", "path", "repeats"];

impl<'a, T: Precision + Scalar> Reproducible<'a, T> {
    pub fn new(function: Function<'a, T>) -> Self {
        let (plain, planned) = function.reproducible();
        Self {
            plain,
            planned,
            streak: [0.0; 3],
            is_full: false,
            is_planned: false,
        }
    }

    fn current(&mut self) -> &mut Function<'a, T> {
        (self.planned.as_mut().filter(|_| self.is_planned)).unwrap_or(&mut self.plain)
    }

    /// Sets data of this length, which `append` adds to a list.
    pub fn write_data(
        &mut self,
        len: usize,
        append: &mut dyn FnMut(&mut Vec<T>),
    ) -> Result<(), Error> {
        let len = len as f64;
        if len > self.streak[0] {
            self.streak = [len, 0.0, 0.0];
        }
        self.is_full = len == self.streak[0];
        self.is_planned = self.is_full && self.streak[2] >= REPEATS_TO_PLAN;
        Ok(self.current().write_data(append)?)
    }

    /// The value for other data, which leaves the choice as it was.
    pub fn value_for(
        &mut self,
        weights: &[T],
        append: &mut dyn FnMut(&mut Vec<T>),
    ) -> Result<T, Error> {
        self.plain.write_data(append)?;
        Ok(self.plain.value(weights)?)
    }

    pub fn confirm_both(&mut self, weights: &[T]) -> Result<(), Error> {
        let mut both = self.planned.iter_mut().chain([&mut self.plain]);
        Ok(both.try_for_each(|function| function.confirm(weights))?)
    }

    pub fn state(&self, kind: &str) -> State<T> {
        let mut state = State::new(kind, 0);
        let numbers = NAMES.map(String::from).into_iter().zip(self.streak);
        state.numbers.extend(numbers.filter(|it| it.1 != 0.0));
        state
    }

    pub fn restore(&mut self, state: &State<T>) {
        self.streak = NAMES.map(|name| state.numbers.get(name).copied().unwrap_or(0.0));
    }
}

impl<T: Precision + Scalar> Objective for Reproducible<'_, T> {
    type Scalar = T;

    fn gradient_into(&mut self, weights: &[T], gradient: &mut [T]) -> Result<T, sam::Error> {
        let value = Objective::gradient_into(self.current(), weights, gradient)?;
        if self.is_full {
            // As many of its bits as a number holds exactly.
            let path = (self.current().path() >> 11) as f64;
            let repeats = if path == self.streak[1] {
                self.streak[2]
            } else {
                0.0
            };
            self.streak = [self.streak[0], path, repeats + 1.0];
        }
        Ok(value)
    }

    fn value(&mut self, weights: &[T]) -> Result<T, sam::Error> {
        Objective::value(self.current(), weights)
    }

    fn expect_products(&mut self, will_follow: bool) {
        self.current().expect_products(will_follow);
    }

    fn as_curvature(&mut self) -> Option<&mut dyn Curvature<Scalar = T>> {
        Some(self)
    }
}

/// Gauss-Newton products if the function has them, and otherwise the Hessian's.
impl<T: Precision + Scalar> Curvature for Reproducible<'_, T> {
    fn curvature_product_into(
        &mut self,
        weights: &[T],
        v: &[T],
        product: &mut [T],
    ) -> Result<(), sam::Error> {
        let function = self.current();
        match function.gauss_newton() {
            Ok(mut problem) => problem.curvature_product_into(weights, v, product),
            Err(_) => function.curvature_product_into(weights, v, product),
        }
    }
}
