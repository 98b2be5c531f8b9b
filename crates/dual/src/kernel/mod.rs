//! Loops over slices of memory. They know nothing of programs or of derivatives.

pub(crate) mod custom;
pub(crate) mod formulas;
pub(crate) mod gemm;
#[cfg(feature = "linalg")]
pub(crate) mod linalg;
pub(crate) mod loops;
#[cfg(feature = "linalg")]
pub(crate) mod newton;
pub(crate) mod simd;
pub(crate) mod softmax;
pub(crate) mod threads;

use std::cell::Cell;

pub use gemm::Element;

/// Cells let one step read and write the same memory safely.
pub(crate) type Cells<'a, T> = &'a [Cell<T>];
