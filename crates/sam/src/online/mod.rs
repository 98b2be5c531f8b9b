//! Methods that take one step at a time, on a problem that may change between steps.
//!
//! Each works out its next state in spare buffers and commits only if all of it is finite.

pub(crate) mod adam;
pub(crate) mod auto_sam;
#[cfg(feature = "dense")]
pub(crate) mod auto_soap;
pub(crate) mod momentum;
pub(crate) mod sam;
pub(crate) mod schedule;
pub(crate) mod state;

use crate::linalg::vector::all_finite;
use crate::{Curvature, Error, Objective, Scalar, State};

/// Any online method, for code such as a training loop that takes whichever it is given.
///
/// Each method also has a `step` of its own, which asks for curvature only if it needs it.
pub trait Optimizer {
    /// The format of the weights.
    type Scalar: Scalar;

    /// Moves `w` one step, and returns the value where the gradient was taken. After an error,
    /// `w` and the optimizer are as they were.
    fn step(
        &mut self,
        problem: &mut dyn Curvature<Scalar = Self::Scalar>,
        w: &mut [Self::Scalar],
    ) -> Result<Self::Scalar, Error>;

    /// The weights to use, given the current ones: `w` itself, unless the method averages.
    fn estimate<'a>(&'a self, w: &'a [Self::Scalar]) -> &'a [Self::Scalar] {
        w
    }

    /// Whether the method has a stopping rule, and it holds.
    fn has_converged(&self) -> bool {
        false
    }

    /// The settings that decide its steps, in words. A checkpoint stores them, to refuse a run under
    /// others. The default states none.
    fn stated_settings(&self) -> String {
        String::new()
    }

    /// What the method has learned so far. Its settings are not part of this.
    fn state(&self) -> State<Self::Scalar>;

    /// Continues from a [`state`](Self::state) of the same method, bit for bit.
    fn restore(&mut self, state: &State<Self::Scalar>) -> Result<(), Error>;
}

/// The [`Optimizer::step`] that calls a method's own.
macro_rules! inherent_step {
    () => {
        type Scalar = T;

        fn step(
            &mut self,
            problem: &mut dyn $crate::Curvature<Scalar = T>,
            w: &mut [T],
        ) -> Result<T, Error> {
            Self::step(self, problem, w)
        }
    };
}
use inherent_step;

/// Zeroes the vectors of a method that has taken no step, and checks their length otherwise.
fn fit_memory<T: Scalar, const N: usize>(
    steps: u64,
    memory: [&mut Vec<T>; N],
    len: usize,
) -> Result<(), Error> {
    for vector in memory {
        if steps == 0 {
            vector.clear();
            zero_extend(vector, len)?;
        } else if vector.len() != len {
            return Err(Error::Length {
                found: len,
                expected: vector.len(),
            });
        }
    }
    Ok(())
}

/// Gives a vector this length, unless the system has no memory for it.
#[inline]
fn zero_extend<T: Scalar>(vector: &mut Vec<T>, len: usize) -> Result<(), Error> {
    let refusal = |_| Error::TooManyWeights { weights: len };
    (vector.try_reserve_exact(len.saturating_sub(vector.len()))).map_err(refusal)?;
    vector.resize(len, T::zero());
    Ok(())
}

/// Buffers whose contents matter only within a step.
#[derive(Clone, Debug)]
struct Spare<T, const N: usize>([Vec<T>; N]);

impl<T, const N: usize> Default for Spare<T, N> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Vec::new()))
    }
}

impl<T: Scalar, const N: usize> Spare<T, N> {
    #[inline]
    fn sized(&mut self, len: usize) -> Result<&mut [Vec<T>; N], Error> {
        (self.0.iter_mut()).try_for_each(|buffer| zero_extend(buffer, len))?;
        Ok(&mut self.0)
    }
}

/// Fails the step after `steps` unless all of `entries` are finite.
#[inline]
fn require_finite<T: Scalar>(
    steps: u64,
    quantity: &'static str,
    entries: &[T],
) -> Result<(), Error> {
    if all_finite(entries) {
        Ok(())
    } else {
        Err(Error::Diverged {
            step: steps + 1,
            quantity,
        })
    }
}

/// The value and gradient at `w`, both finite.
fn finite_gradient<T: Scalar>(
    steps: u64,
    problem: &mut (impl Objective<Scalar = T> + ?Sized),
    w: &[T],
    gradient: &mut [T],
    precedes_product: bool,
) -> Result<T, Error> {
    problem.expect_products(precedes_product);
    let value = problem.gradient_into(w, gradient)?;
    require_finite(steps, "value", &[value])?;
    require_finite(steps, "gradient", gradient)?;
    Ok(value)
}

impl<O: Optimizer + ?Sized> Optimizer for Box<O> {
    type Scalar = O::Scalar;

    fn step(
        &mut self,
        problem: &mut dyn Curvature<Scalar = O::Scalar>,
        w: &mut [O::Scalar],
    ) -> Result<O::Scalar, Error> {
        (**self).step(problem, w)
    }

    fn estimate<'a>(&'a self, w: &'a [O::Scalar]) -> &'a [O::Scalar] {
        (**self).estimate(w)
    }

    fn has_converged(&self) -> bool {
        (**self).has_converged()
    }

    fn stated_settings(&self) -> String {
        (**self).stated_settings()
    }

    fn state(&self) -> State<O::Scalar> {
        (**self).state()
    }

    fn restore(&mut self, state: &State<O::Scalar>) -> Result<(), Error> {
        (**self).restore(state)
    }
}
