//! Choosing an instruction set at run time.

use std::sync::LazyLock;

use pulp::{Arch, WithSimd};

use crate::math::Error;

/// The best level that the CPU has, or the lower one that `CURVET_SIMD` names.
static LEVEL: LazyLock<Arch> = LazyLock::new(|| match std::env::var("CURVET_SIMD").as_deref() {
    Ok("baseline") => Arch::Scalar,
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
    _ => Arch::new(),
});

/// Refuses a processor on which faer 0.24 would meet an illegal instruction: its small products take
/// AVX2 to imply FMA. It serves `nn` too, and is not public API.
#[doc(hidden)]
pub fn require_factorizations() -> Result<(), Error> {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    if is_x86_feature_detected!("avx2") && !is_x86_feature_detected!("fma") {
        return Err(Error::Processor);
    }
    Ok(())
}

/// How wide the level's vectors are, if it is one that native code can use.
#[cfg(native)]
pub(crate) fn vector_bytes() -> Option<usize> {
    match *LEVEL {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => Some(64),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => Some(32),
        _ => None,
    }
}

/// Runs `work`, compiled once for each level. It and the loops that it calls must be
/// `#[inline(always)]`, or they stay at the baseline.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    LEVEL.dispatch(work)
}

/// Like [`vectorized`], for work that is written in the level's own vectors.
#[inline(always)]
pub(crate) fn dispatch<W: WithSimd>(work: W) -> W::Output {
    LEVEL.dispatch(work)
}

/// Starts to bring these entries into the cache.
#[inline]
#[allow(unsafe_code)]
pub(crate) fn prefetch<E>(entries: &[E]) {
    for _entry in entries.iter().step_by(64 / size_of::<E>()) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has the instruction, and it is only a hint.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(_entry).cast());
        }
    }
}
