//! What the processor can run.

use std::sync::LazyLock;

use pulp::Arch;

use crate::error::Error;

/// The best SIMD level that the processor has, or the lower one that `CURVET_SIMD` names.
pub(crate) static SIMD_LEVEL: LazyLock<Arch> =
    LazyLock::new(|| match std::env::var("CURVET_SIMD").as_deref() {
        Ok("baseline") => Arch::Scalar,
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
        _ => Arch::new(),
    });

/// faer 0.24 takes AVX2 to imply FMA in its small products, which are illegal instructions where it
/// does not. Every method that factorizes asks this first.
pub(crate) fn require_factorizations() -> Result<(), Error> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("fma") {
        return Err(Error::Processor);
    }
    Ok(())
}
