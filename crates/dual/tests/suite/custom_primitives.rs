//! User-defined primitives in every mode.

use dual::{Dual, Error, Function, Real, ScalarPrimitive, VectorPrimitive, forward};

use crate::modes::Truth;
use crate::{Outcome, assert_close};

fn polar() -> VectorPrimitive {
    let jacobian = |x: &[f64]| {
        [
            [x[1].cos(), -x[0] * x[1].sin()],
            [x[1].sin(), x[0] * x[1].cos()],
        ]
    };
    VectorPrimitive::new(
        "polar",
        2,
        2,
        |x, y| y.copy_from_slice(&[x[0] * x[1].cos(), x[0] * x[1].sin()]),
        move |x, v, out| out.copy_from_slice(&jacobian(x).map(|row| crate::dot(&row, v))),
        move |x, u, out| {
            out.copy_from_slice(
                &[0, 1].map(|column| crate::dot(&jacobian(x).map(|row| row[column]), u)),
            )
        },
    )
}

#[test]
fn a_vector_primitive_matches_its_spelling() {
    let polar = polar().with_second_order(|x, u, v, out| {
        let (sin, cos) = x[1].sin_cos();
        let (mixed, angular) = (u[1] * cos - u[0] * sin, -x[0] * (u[0] * cos + u[1] * sin));
        out.copy_from_slice(&[mixed * v[1], mixed * v[0] + angular * v[1]]);
    });
    fn finish<T: Real>(y: &[T]) -> T {
        y[0] * y[1].exp()
    }
    fn spelled<T: Real>(x: &[T]) -> T {
        finish(&[x[0] * x[1].cos(), x[0] * x[1].sin()])
    }
    let point = &[1.5, 0.4];
    let (gradient, hessian) = (
        &forward::gradient(spelled, point),
        &forward::hessian(spelled, point),
    );
    let truth = Truth {
        name: "polar",
        point,
        value: spelled(point),
        gradient,
        hessian,
        allows_nan: false,
    };
    truth.assert_on_tapes(|x| finish(&polar.apply(x)));
    truth.assert_in_forward_mode(|x| finish(&polar.apply(x)));
}

#[test]
fn a_missing_second_derivative_is_an_error_and_not_a_zero() -> Outcome {
    let cube = ScalarPrimitive::new("cube", |x| x * x * x, |x| 3.0 * x * x);
    let mut f = Function::least_squares(|x| vec![cube.apply(x[0]), x[1] * x[2]]);
    let (x, v) = ([2.0, 0.0, 0.0], [1.0, 0.0, 0.0]);
    assert_eq!(f.gradient(&x)?[0], 96.0);
    assert!(
        matches!(f.hessian_product(&x, &v), Err(Error::MissingDerivative { name, .. }) if name == "cube")
    );
    assert!(matches!(
        f.hessian(&x),
        Err(Error::MissingDerivative { .. })
    ));
    // G has no second derivative of the model.
    assert_eq!(f.gauss_newton_product(&x, &v)?[0], 144.0);
    assert_eq!(f.gradient(&x)?[0], 96.0);
    assert_eq!(
        f.with_precision::<f32>().gradient(&[2.0, 0.0, 0.0])?[0],
        96.0
    );

    assert_close(&[cube.apply(Dual::new(2.0, 1.0)).tangent()], &[12.0], 0.0);
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| forward::second_derivative(
            |x| cube.apply(x),
            2.0
        )))
        .is_err()
    );
    Ok(())
}

#[test]
fn a_wrong_number_of_arguments_is_named() {
    let error = Function::new(|x| polar().apply(x)[0])
        .value(&[1.0])
        .unwrap_err();
    let expected = format!(
        "the primitive `polar` takes 2 inputs but was given 1, at {}:",
        file!()
    );
    assert!(error.to_string().starts_with(&expected), "{error}");
}
