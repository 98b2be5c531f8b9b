//! The SIMD vectors of each format.

use pulp::Simd;

use crate::math::Format;

/// A format, with its SIMD vectors.
pub trait Element: Format {
    type Vector<S: Simd>: Copy;
    type Mask<S: Simd>: Copy;

    fn splat<S: Simd>(simd: S, value: Self) -> Self::Vector<S>;
    fn multiply_add<S: Simd>(
        simd: S,
        factors: [Self::Vector<S>; 2],
        addend: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn add_vectors<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
    fn first_lanes<S: Simd>(simd: S, count: usize) -> Self::Mask<S>;
    /// # Safety
    /// The lanes in the mask must be readable. The others come back as zeros.
    unsafe fn load<S: Simd>(
        simd: S,
        mask: Option<Self::Mask<S>>,
        from: *const Self,
    ) -> Self::Vector<S>;
    /// # Safety
    /// The lanes in the mask must be writable.
    unsafe fn store<S: Simd>(
        simd: S,
        mask: Option<Self::Mask<S>>,
        to: *mut Self,
        vector: Self::Vector<S>,
    );
}

macro_rules! vectors {
    (
        $float:ty, $vector:ident, $mask:ident:
        $splat:ident $add:ident $mul_add:ident $sum:ident $between:ident $load:ident $store:ident
    ) => {
        impl Element for $float {
            type Vector<S: Simd> = S::$vector;
            type Mask<S: Simd> = S::$mask;

            #[inline(always)]
            fn splat<S: Simd>(simd: S, value: Self) -> S::$vector {
                simd.$splat(value)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(
                simd: S,
                [a, b]: [S::$vector; 2],
                addend: S::$vector,
            ) -> S::$vector {
                simd.$mul_add(a, b, addend)
            }

            #[inline(always)]
            fn add_vectors<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, vector: S::$vector) -> Self {
                simd.$sum(vector)
            }

            #[inline(always)]
            fn first_lanes<S: Simd>(simd: S, count: usize) -> S::$mask {
                simd.$between(0, count as _).mask()
            }

            #[inline(always)]
            unsafe fn load<S: Simd>(
                simd: S,
                mask: Option<S::$mask>,
                from: *const Self,
            ) -> S::$vector {
                // SAFETY: the caller's promise.
                unsafe {
                    match mask {
                        Some(mask) => simd.$load(mask.into(), from),
                        None => from.cast::<S::$vector>().read_unaligned(),
                    }
                }
            }

            #[inline(always)]
            unsafe fn store<S: Simd>(
                simd: S,
                mask: Option<S::$mask>,
                to: *mut Self,
                vector: S::$vector,
            ) {
                // SAFETY: the caller's promise.
                unsafe {
                    match mask {
                        Some(mask) => simd.$store(mask.into(), to, vector),
                        None => to.cast::<S::$vector>().write_unaligned(vector),
                    }
                }
            }
        }
    };
}

vectors!(f64, f64s, m64s: splat_f64s add_f64s mul_add_e_f64s reduce_sum_f64s
    mask_between_m64s mask_load_ptr_f64s mask_store_ptr_f64s);
vectors!(f32, f32s, m32s: splat_f32s add_f32s mul_add_e_f32s reduce_sum_f32s
    mask_between_m32s mask_load_ptr_f32s mask_store_ptr_f32s);

pub(super) const fn lanes<T: Element, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}
