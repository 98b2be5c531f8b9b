//! Derivatives by forward mode alone, with no tape. For a handful of inputs this is the fastest
//! way, since the compiler sees the whole computation.
//!
//! They see through a shortcut such as `if x == 0.0 { limit } else { formula }`, as a
//! [`Function`](crate::Function) does, by calling the closure at points nearby.
//!
//! To differentiate a derivative, nest the types: inside a closure over `Dual<T>`, call these
//! with `Dual<T>` points. A nested call at the same type would mistake a captured tangent for its
//! own, so it panics.

pub(crate) mod dual;
mod signs;
mod special;

use std::any::TypeId;
use std::cell::RefCell;

use smallvec::SmallVec;

use self::dual::Dual;
use self::special::Query;
use crate::math::matrix::Matrix;
use crate::trace::Real;

thread_local! {
    /// The number types that calls in progress are differentiating in.
    static IN_USE: RefCell<SmallVec<[TypeId; 4]>> = const { RefCell::new(SmallVec::new_const()) };
}

/// The sole right to the tangents of `Dual<T>` on this thread, until it is dropped.
struct Claim;

impl Claim {
    /// A rayon thread that waits within one call runs other jobs, whose calls are not nested in it. So
    /// there, a second call is refused only if `captures_a_tangent`, when all its inputs stay still.
    #[inline]
    fn on<T: Real>(captures_a_tangent: &mut dyn FnMut() -> bool) -> Self {
        let id = TypeId::of::<T>();
        assert!(
            !IN_USE.with_borrow(|in_use| in_use.contains(&id))
                || (rayon_core::current_thread_index().is_some() && !captures_a_tangent()),
            "forward-mode calls were nested at one number type, which would mix up their \
             tangents: give the inner call `Dual` points"
        );
        IN_USE.with_borrow_mut(|in_use| in_use.push(id));
        Self
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        IN_USE.with_borrow_mut(SmallVec::pop);
    }
}

/// The slope of a function of one number.
///
/// ```
/// assert_eq!(dual::forward::derivative(|x| x * x, 3.0), 6.0);
/// ```
pub fn derivative<T: Real>(mut f: impl FnMut(Dual<T>) -> Dual<T>, x: T) -> T {
    let _claim = Claim::on::<T>(&mut || f(Dual::new(x, T::zero())).moves());
    let (y, signs) = signs::watch::<T, _>(|| f(Dual::new(x, T::one())));
    if !signs.call_for_care(1) {
        return y.tangent();
    }
    let jet = |y: Dual<T>| (y.value(), [vec![y.tangent()], Vec::new()]);
    special::mend(&[x], 1, jet(y), signs, &mut |x, _| {
        jet(f(Dual::new(x[0], T::one())))
    })[0]
}

/// The second derivative of a function of one number.
///
/// ```
/// assert_eq!(dual::forward::second_derivative(|x| x.powi(3), 2.0), 12.0);
/// ```
pub fn second_derivative<T: Real>(mut f: impl FnMut(Dual<Dual<T>>) -> Dual<Dual<T>>, x: T) -> T {
    derivative(|x| derivative(&mut f, x), x)
}

/// The gradient, from one evaluation for each input.
///
/// ```
/// assert_eq!(dual::forward::gradient(|x| x[0] * x[1], &[2.0, 3.0]), [3.0, 2.0]);
/// ```
pub fn gradient<T: Real>(mut f: impl FnMut(&[Dual<T>]) -> Dual<T>, x: &[T]) -> Vec<T> {
    let _claim = Claim::on::<T>(&mut || f(&moving_along(x, None)).moves());
    special::derivative(x, 1, |x, wanted| {
        if let Query::Along(axis) = wanted {
            return (f(&moving_along(x, axis)).value(), Default::default());
        }
        let mut value = T::zero();
        let slope = |axis| {
            let result = f(&moving_along(x, Some(axis)));
            value = result.value();
            result.tangent()
        };
        let gradient = (0..x.len()).map(slope).collect();
        (value, [gradient, Vec::new()])
    })
}

/// The Hessian, row by row, from one evaluation for each entry of its upper triangle.
///
/// ```
/// assert_eq!(dual::forward::hessian(|x| x[0] * x[1], &[2.0, 3.0]), [0.0, 1.0, 1.0, 0.0]);
/// ```
pub fn hessian<T: Real>(
    mut f: impl FnMut(&[Dual<Dual<T>>]) -> Dual<Dual<T>>,
    x: &[T],
) -> Matrix<T> {
    let mut captures_a_tangent = || {
        let still = f(&moving_along(&moving_along(x, None), None));
        still.moves() || still.value().moves()
    };
    let _claims = (
        Claim::on::<T>(&mut captures_a_tangent),
        Claim::on::<Dual<T>>(&mut captures_a_tangent),
    );
    let n = x.len();
    let entries = special::derivative(x, 2, |x, wanted| {
        let order = match wanted {
            Query::Order(order) => order,
            Query::Along(axis) => {
                let y = f(&moving_along(&moving_along(x, None), axis));
                return (y.value().value(), Default::default());
            }
        };
        let mut value = T::zero();
        let mut gradient = vec![T::zero(); n];
        let mut matrix = vec![T::zero(); n * n];
        for row in 0..n {
            let inner = moving_along(x, Some(row));
            for column in row..if order == 1 { row + 1 } else { n } {
                let result = f(&moving_along(&inner, Some(column)));
                (value, gradient[row]) = (result.value().value(), result.value().tangent());
                let entry = result.tangent().tangent();
                (matrix[row * n + column], matrix[column * n + row]) = (entry, entry);
            }
        }
        (value, [gradient, matrix])
    });
    Matrix::new(n, n, entries)
}

fn moving_along<T: Real>(x: &[T], axis: Option<usize>) -> Vec<Dual<T>> {
    let rate = |index| {
        if Some(index) == axis {
            T::one()
        } else {
            T::zero()
        }
    };
    x.iter()
        .enumerate()
        .map(|(index, &x)| Dual::new(x, rate(index)))
        .collect()
}
