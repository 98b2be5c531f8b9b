//! The two floating-point formats that functions run in.

use super::Real;
use super::recording::Recordable;

/// A format that a [`Function`](crate::Function) can compute in: `f64` or `f32`. Sealed.
pub trait Precision: Real + Recordable {
    /// The same number as an `f64`, exactly.
    fn widen(self) -> f64;
}

impl Precision for f64 {
    #[inline(always)]
    fn widen(self) -> f64 {
        self
    }
}

impl Precision for f32 {
    #[inline(always)]
    fn widen(self) -> f64 {
        f64::from(self)
    }
}
