//! The two floating-point formats that functions run in.

use std::fmt::{Debug, Display};
use std::iter::{Product, Sum};

use num_traits::{Float, FloatConst, FromPrimitive, NumAssign};

use super::compiled::Goal;
use super::engine::Engine;
use super::purity::Question;
use super::sparse::{Order, SparseMatrix};
use crate::derive::Request;
use crate::math::Error;
use crate::trace::recorder::Recordable;

/// A format that a [`Function`](crate::Function) can compute in: `f64` or `f32`. Sealed.
pub trait Precision:
    Float
    + FloatConst
    + FromPrimitive
    + NumAssign
    + Sum
    + Product
    + Default
    + Debug
    + Display
    + Send
    + Sync
    + 'static
    + Recordable
    + Precompiled
{
    /// The same number as an `f64`, exactly.
    fn widen(self) -> f64;

    /// The nearest number to an `f64`.
    fn narrow(value: f64) -> Self;
}

impl Precision for f64 {
    #[inline(always)]
    fn widen(self) -> f64 {
        self
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value
    }
}

impl Precision for f32 {
    #[inline(always)]
    fn widen(self) -> f64 {
        f64::from(self)
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        value as f32
    }
}

/// The engine's calls, compiled in this crate for each format. Left generic, a user's crate would
/// compile the whole engine again after every edit.
pub trait Precompiled: Sized {
    const ENGINE_CALLS: EngineCalls<Self>;
}

#[allow(missing_debug_implementations, reason = "it cannot be named outside")]
pub struct EngineCalls<T> {
    pub(super) go_to: GoTo<T>,
    pub(super) derive: Derive<T>,
    pub(super) sparse: Sparse<T>,
}

type GoTo<T> = fn(&mut Engine<T>, &[T], Goal) -> Result<(), Error>;
type Derive<T> = fn(&mut Engine<T>, Request<T>, &[T], &mut [T]) -> Result<(), Error>;
type Sparse<T> = fn(&mut Engine<T>, Order, &[T]) -> Result<SparseMatrix<T>, Error>;

macro_rules! precompiled {
    ($float:ty) => {
        impl Precompiled for $float {
            const ENGINE_CALLS: EngineCalls<Self> = {
                #[inline(never)]
                fn go_to(
                    engine: &mut Engine<$float>,
                    x: &[$float],
                    goal: Goal,
                ) -> Result<(), Error> {
                    engine.compute_values(x, goal)
                }

                #[inline(never)]
                fn derive(
                    engine: &mut Engine<$float>,
                    request: Request<$float>,
                    x: &[$float],
                    out: &mut [$float],
                ) -> Result<(), Error> {
                    engine.compute_derivative(request, x, out)
                }

                #[inline(never)]
                fn sparse(
                    engine: &mut Engine<$float>,
                    order: Order,
                    x: &[$float],
                ) -> Result<SparseMatrix<$float>, Error> {
                    engine.compute_sparse(order, x)
                }

                EngineCalls {
                    go_to,
                    derive,
                    sparse,
                }
            };
        }
    };
}

precompiled!(f64);
precompiled!(f32);

impl<T: Precision> Engine<'_, T> {
    /// Goes to the point x, and computes the values there, or the slopes too.
    #[inline]
    pub fn go_to(&mut self, x: &[T], goal: Goal) -> Result<(), Error> {
        (T::ENGINE_CALLS.go_to)(self, x, goal)
    }

    /// Answers a call from outside for the outputs.
    #[inline]
    pub fn evaluate(&mut self, x: &[T]) -> Result<(), Error> {
        let goal = self.goal_for_values();
        self.begin(Question::Value).go_to(x, goal)
    }

    #[inline]
    pub fn derive(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        (T::ENGINE_CALLS.derive)(self, request, x, out)
    }

    #[inline]
    pub fn sparse(&mut self, order: Order, x: &[T]) -> Result<SparseMatrix<T>, Error> {
        (T::ENGINE_CALLS.sparse)(self, order, x)
    }
}
