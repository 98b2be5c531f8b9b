//! The incomplete gamma and beta functions as primitives. The table has no room for their operands.

use std::sync::{Arc, LazyLock};

use super::Real;
use crate::math::incomplete::Incomplete;
use crate::op::custom::VectorPrimitive;

static PRIMITIVES: LazyLock<[VectorPrimitive; 3]> = LazyLock::new(|| {
    [
        ("gamma_p", 2, Incomplete::GammaP),
        ("gamma_q", 2, Incomplete::GammaQ),
        ("beta_inc", 3, Incomplete::Beta),
    ]
    .map(|(name, inputs, function)| {
        VectorPrimitive::smooth(
            name,
            inputs,
            Arc::new(move |point, vectors| function.along(point, vectors)),
        )
    })
});

pub(super) fn apply<T: Real>(function: Incomplete, arguments: &[T]) -> T {
    T::apply_custom(&PRIMITIVES[function as usize], arguments)[0]
}
