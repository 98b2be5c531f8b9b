//! Machine code for the body of a loop. It knows nothing of programs, and has no rule of calculus.
//!
//! The interpreter describes a body in a [`Graph`], in the very operations that it would run itself.
//! So a [`Kernel`] gives the same bits, and when one is compiled changes no result.
#![cfg_attr(not(native), allow(dead_code, reason = "nothing reads the graphs"))]

#[cfg(not(native))]
mod absent;
mod formulas;
mod graph;
#[cfg(all(test, native))]
mod tests;
mod value;
#[cfg(native)]
mod x86;

use std::sync::LazyLock;

#[cfg(not(native))]
pub(crate) use self::absent::{Kernel, Room};
pub(crate) use self::formulas::{evaluate, is_inline};
pub(crate) use self::graph::{Access, Address, Form, Graph};
pub(crate) use self::value::Value;
#[cfg(native)]
pub(crate) use self::x86::{Kernel, Room};
use crate::kernel::Cells;

/// Whether kernels can run: `CURVET_NATIVE` allows them, and the processor and the system take one.
pub(crate) fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| {
        let is_allowed = match std::env::var("CURVET_NATIVE").as_deref() {
            Ok("off") => false,
            Ok("on") => true,
            // Apple's hardened runtime grants executable memory, and then kills the process that runs
            // it. So no probe can tell whether a kernel is safe there.
            _ => !cfg!(target_vendor = "apple"),
        };
        is_allowed && Kernel::is_supported()
    });
    *IS_AVAILABLE
}

/// The memory behind an area of a graph, for one run.
pub(crate) enum Span<'a, T> {
    Own(Cells<'a, T>),
    Wide(Cells<'a, f64>),
    /// Wide, and only to be read.
    Table(&'a [f64]),
}
