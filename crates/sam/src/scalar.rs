//! The floating-point formats that problems come in.

use std::fmt::{Debug, Display};
// With no method that multiplies matrices, a format need not provide anything for them.
#[cfg(not(feature = "dense"))]
use std::marker::Sized as Matmul;

use num_traits::{Float, NumAssign};

#[cfg(feature = "dense")]
use crate::matmul::Matmul;

/// `f64` or `f32`. Sealed.
pub trait Scalar:
    Float + NumAssign + Default + Debug + Display + Send + Sync + 'static + Convert
{
}

impl Scalar for f64 {}
impl Scalar for f32 {}

/// Conversions to and from `f64`. Unnameable outside, which seals [`Scalar`].
pub trait Convert: Copy + Matmul {
    fn narrowed(value: f64) -> Self;
    fn widened(self) -> f64;
    /// `x` in this format, by way of `buffer` if that takes a copy.
    fn view<'a>(x: &'a [f64], buffer: &'a mut Vec<Self>) -> &'a [Self];
    /// Has `fill` write `out` in this format, by way of `buffer` if that takes a copy.
    fn fill<R>(out: &mut [f64], buffer: &mut Vec<Self>, fill: impl FnOnce(&mut [Self]) -> R) -> R;
}

impl Convert for f64 {
    #[inline(always)]
    fn narrowed(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn widened(self) -> f64 {
        self
    }

    fn view<'a>(x: &'a [f64], _: &'a mut Vec<Self>) -> &'a [Self] {
        x
    }

    fn fill<R>(out: &mut [f64], _: &mut Vec<Self>, fill: impl FnOnce(&mut [Self]) -> R) -> R {
        fill(out)
    }
}

impl Convert for f32 {
    #[inline(always)]
    fn narrowed(value: f64) -> Self {
        value as f32
    }

    #[inline(always)]
    fn widened(self) -> f64 {
        self.into()
    }

    fn view<'a>(x: &'a [f64], buffer: &'a mut Vec<Self>) -> &'a [Self] {
        buffer.clear();
        buffer.extend(x.iter().map(|&x| x as f32));
        buffer
    }

    fn fill<R>(out: &mut [f64], buffer: &mut Vec<Self>, fill: impl FnOnce(&mut [Self]) -> R) -> R {
        buffer.resize(out.len(), 0.0);
        let result = fill(buffer);
        out.iter_mut()
            .zip(buffer)
            .for_each(|(out, entry)| *out = (*entry).into());
        result
    }
}
