//! nalgebra's shortcuts and conversions, against closed forms.

use std::f64::consts::E;

use dual::{Dual, Error, Function, Real, Var, VectorFunction, forward};
use nalgebra::{
    Complex, DMatrix, DVector, RealField, Rotation3, UnitQuaternion, Vector3, try_convert,
};
use num_traits::ToPrimitive;

use crate::decompositions::square;
use crate::special_points::assert_limits;
use crate::textbook_shortcuts::assert_same;
use crate::{Outcome, assert_close, assert_near};

/// From the lower triangle, row by row.
fn symmetric(x: &[Var]) -> DMatrix<Var> {
    let order = (2 * x.len()).isqrt();
    DMatrix::from_fn(order, order, |i, j| {
        x[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)]
    })
}

fn diagonal(entries: [f64; 4]) -> Vec<f64> {
    DMatrix::from_diagonal(&DVector::from_row_slice(&entries))
        .as_slice()
        .to_vec()
}

#[test]
fn matrices_with_zeros_in_them() {
    let rebuilt = |x: &[Var]| square(x).svd(true, true).recompose().unwrap();
    assert_limits(|x| square(x).determinant(), &[0.0; 16], &[0.0; 16], &[]);
    assert_limits(
        |x| symmetric(x).symmetric_eigenvalues().sum(),
        &[2.0, 0.0, 2.0],
        &[1.0, 0.0, 1.0],
        &[0.0; 9],
    );
    let larger = |x: &[Var]| symmetric(x).symmetric_eigenvalues().max();
    assert_limits(
        larger,
        &[1.0, 0.0, 2.0],
        &[0.0, 0.0, 1.0],
        &[0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 0.0, 0.0],
    );
    let top_vector = |x: &[Var]| {
        let eigen = symmetric(x).symmetric_eigen();
        let top = eigen.eigenvalues.imax();
        eigen.eigenvectors[(0, top)] * eigen.eigenvectors[(1, top)]
    };
    assert_limits(
        top_vector,
        &[0.3, 0.0, -0.1, 0.2, 0.0, -0.2],
        &[0.0, 1.89391181534, 0.0, 0.0, 0.664348392918, 0.0],
        &[],
    );
    assert_limits(
        |x| rebuilt(x).norm_squared(),
        &diagonal([1.0, 1.0, 2.0, 3.0]),
        &diagonal([2.0, 2.0, 4.0, 6.0]),
        &[],
    );
    assert_limits(
        |x| rebuilt(x)[(0, 1)],
        &[0.6, -0.8, 0.8, 0.6],
        &[0.0, 1.0, 0.0, 0.0],
        &[],
    );
}

#[test]
fn no_rotation() {
    let turned = |x: &[Var]| {
        (Rotation3::new(Vector3::from_row_slice(x))
            * Vector3::new(1.0, 2.0, 3.0).map(Var::constant))
        .x
    };
    assert_limits(
        turned,
        &[0.0; 3],
        &[0.0, 3.0, -2.0],
        &[0.0, 1.0, 1.5, 1.0, -1.0, 0.0, 1.5, 0.0, -1.0],
    );
    let logarithm = |x: &[Var]| {
        UnitQuaternion::from_euler_angles(x[0], x[1], x[2])
            .scaled_axis()
            .x
    };
    assert_limits(logarithm, &[0.0; 3], &[1.0, 0.0, 0.0], &[]);
}

#[test]
fn the_matrix_exponential_has_exact_derivatives() -> Outcome {
    let identity = [1.0, 0.0, 0.0, 1.0];
    assert_near(
        &Function::new(|x| square(x).exp().sum()).gradient(&identity)?,
        &[E; 4],
        1e-12,
    );
    assert_near(
        &forward::gradient(|x| square(x).exp().sum(), &identity),
        &[E; 4],
        1e-12,
    );
    let mut survival =
        Function::new(|x| square(&[-x[0], x[0], 0.0.into(), 0.0.into()]).exp()[(0, 0)]);
    for rate in [1e-3, 1.0, 30.0] {
        let found = [
            survival.gradient(&[rate])?[0],
            survival.hessian(&[rate])?[0],
        ];
        assert_close(&found, &[-(-rate).exp(), (-rate).exp()], 1e-10);
    }
    assert_eq!(survival.limits_taken(), 0);
    Ok(())
}

#[test]
fn a_conversion_that_drops_a_derivative_is_refused() -> Outcome {
    fn leak<T: Real + RealField>(x: T) -> T {
        T::constant(try_convert::<T, f64>(x).unwrap())
    }
    for (share, x) in [(1.0, 2.0), (1e-4, 2.0), (1.0, 0.0), (1.0, 1e-9)] {
        let mut f = Function::new(|x| x[0] + share * leak(x[0]));
        assert_eq!(f.value(&[x])?, x + share * x);
        for _ in 0..2 {
            assert!(matches!(f.gradient(&[x]), Err(Error::DroppedDerivative)));
        }
        assert!(forward::gradient(|x| x[0] + share * leak(x[0]), &[x])[0].is_nan());
    }
    let mut second = Function::new(|x| x[0] + leak(x[0]).powi(2));
    assert_eq!(second.gradient(&[0.0])?, [1.0]);
    assert!(matches!(
        second.hessian(&[0.0]),
        Err(Error::DroppedDerivative)
    ));
    let mut vector = VectorFunction::new(|x| vec![x[0], x[1], leak(x[2])]);
    assert!(matches!(
        vector.jacobian(&[1.0; 3]),
        Err(Error::DroppedDerivative)
    ));

    assert_eq!(try_convert::<_, f64>(Dual::<f64>::new(1.0, 1.0)), None);
    let mut cast = Function::try_new(|x| x[0].to_f64().map(Var::constant).ok_or("refused"));
    assert!(cast.value(&[1.0]).is_err());
    Ok(())
}

#[test]
fn a_complex_square_root_on_the_axis() -> Outcome {
    assert_same(
        |x| Complex::new(x[0], x[1]).sqrt().im,
        |x| x[1] / (2.0 * x[0].sqrt()),
        &[7e-9, 0.0],
    )
}

#[test]
fn a_complex_cube_root_on_the_axis() -> Outcome {
    assert_same(
        |x| Complex::new(x[0], x[1]).cbrt().im,
        |x| x[1] * x[0].powf(-2.0 / 3.0) / 3.0,
        &[7e9, 0.0],
    )
}

#[test]
fn a_zero_rotation() -> Outcome {
    assert_same(
        |x| {
            (Rotation3::new(Vector3::new(x[0], x[1], x[2]))
                * Vector3::new(1.0.into(), 2.0.into(), 3.0.into()))
            .y
        },
        |x| {
            2.0 + x[2] - 3.0 * x[0]
                + 0.5 * (x[1] * (x[0] + 3.0 * x[2]) - 2.0 * (x[0] * x[0] + x[2] * x[2]))
        },
        &[0.0; 3],
    )
}
