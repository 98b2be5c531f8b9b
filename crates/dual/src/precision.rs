//! The two floating-point formats that sweeps run in.

use crate::Real;
use crate::kernel::gemm::direct::Vectors;
use crate::primitive::polynomial::Format;
use crate::sweep::Compiled;
use crate::tape::recording::Recordable;

/// A format that a [`Function`](crate::Function) can compute in: `f64` or `f32`. Sealed.
pub trait Precision: Real + Format + Vectors + Recordable + Compiled {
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
