//! Infinities that come from data, and the explanation of those that reach a result.

use dual::{Array, Function, ScalarPrimitive, Var, VectorFunction};

use crate::{Outcome, assert_close};

#[test]
fn a_datum_of_zero_is_absorbed_on_a_tape_recorded_for_another() -> Outcome {
    let mut f = VectorFunction::new_with_data(|b, doses| {
        doses
            .iter()
            .map(|dose| b[0] + b[1] / (1.0 + (b[2] / dose).powf(b[3])))
            .collect()
    });
    let b = [1.0, 4.0, 2.0, 1.5];
    f.set_data(&[5.0, 2.0])?;
    f.value(&b)?;
    f.set_data(&[0.0, 2.0])?;
    assert_close(
        &f.jacobian(&b)?,
        &[1.0, 0.0, 0.0, 0.0, 1.0, 0.5, -0.75, 0.0],
        1e-15,
    );
    assert_close(
        &f.transposed_product(&b, &[1.0, 1.0])?,
        &[2.0, 0.5, -0.75, 0.0],
        1e-15,
    );
    assert_eq!(f.recordings(), 1);
    Ok(())
}

/// Just short of overflow, the exponential is finite but its tangent is not.
#[test]
fn a_logistic_has_a_slope_all_along_its_tail() -> Outcome {
    let mut f = VectorFunction::new(|b| vec![b[0] / (1.0 + (b[1] * 1000.0).exp())]);
    let mut single = f.clone().with_precision::<f32>();
    for step in 600..1500 {
        let slope = f.jacobian_product(&[2.0, f64::from(step) / 1000.0], &[1.0, 1.0])?[0];
        assert!(slope.abs() < 1e-200, "{slope} at {step}");
        let slope = single.jacobian_product(&[2.0, step as f32 / 1e4], &[1.0, 1.0])?[0];
        assert!(slope.abs() < 1e-20, "{slope} at {step}");
    }
    Ok(())
}

/// The cause, without its location, and whether that is on this line of this file.
#[track_caller]
fn assert_explains(f: &Function, x: &[f64], text: &str, line: Option<u32>) {
    let cause = f
        .explain_non_finite(x)
        .unwrap()
        .expect("something is not finite");
    assert!(cause.to_string().starts_with(text), "{cause}");
    assert_eq!(
        cause.location.map(|at| (at.file(), at.line())),
        line.map(|line| (file!(), line))
    );
}

#[test]
fn the_first_operation_to_go_wrong_is_named_with_its_line() -> Outcome {
    let line = line!();
    let f = Function::new(|x| {
        let unused = (x[0] - 100.0).ln();
        let absorbed = x[0] / (1.0 + x[0] / 0.0);
        let root = (x[0] - 1.0).sqrt();
        let ratio = x[1] / x[2];
        let power = x[1].powf(1.5);
        let inverse = x[3].powi(-2);
        (2.0 * root + ratio + power + inverse + absorbed, unused).0
    });
    assert_eq!(f.explain_non_finite(&[2.0, 1.0, 1.0, 1.0])?, None);
    assert_explains(
        &f,
        &[0.0, 1.0, 1.0, 1.0],
        "the value of div(0.0, 0.0)",
        Some(line + 3),
    );
    assert_explains(
        &f,
        &[0.5, 1.0, 1.0, 1.0],
        "the value of sqrt(-0.5)",
        Some(line + 4),
    );
    assert_explains(
        &f,
        &[1.0, 1.0, 1.0, 1.0],
        "the first derivative of sqrt(0.0)",
        Some(line + 4),
    );
    assert_explains(
        &f,
        &[2.0, 3.0, 0.0, 1.0],
        "the value of div(3.0, 0.0)",
        Some(line + 5),
    );
    assert_explains(
        &f,
        &[2.0, 0.0, 1.0, 1.0],
        "the second derivative of powf(0.0, 1.5)",
        Some(line + 6),
    );
    assert_explains(
        &f,
        &[2.0, 1.0, 1.0, 0.0],
        "the value of recip(0.0)",
        Some(line + 7),
    );
    assert_explains(
        &f,
        &[2.0, f64::NAN, 1.0, 1.0],
        "the value of div(NaN, 1.0)",
        Some(line + 5),
    );
    Ok(())
}

#[test]
fn so_is_one_in_generic_code_an_array_or_a_primitive() {
    fn logarithm<T: num_traits::Float>(x: &[T]) -> T {
        x[0].ln()
    }
    let line = line!();
    assert_explains(
        &Function::new(logarithm),
        &[-2.0],
        "the value of ln(-2.0)",
        Some(line - 2),
    );
    let (arrays, line) = (Function::new(|x| Array::row(x).exp().sum()), line!());
    assert_explains(
        &arrays,
        &[1.0, 900.0],
        "the value of exp(900.0)",
        Some(line),
    );
    let steep = ScalarPrimitive::new("steep", |x| x, |_| f64::INFINITY);
    assert_explains(
        &Function::new(|x| steep.apply(x[0])),
        &[1.0],
        "the first derivative of steep(1.0)",
        None,
    );
    assert_explains(
        &Function::new(|x| x.iter().sum::<Var>()),
        &[1e308; 2],
        "the value of add(1e308, 1e308)",
        None,
    );
    assert_explains(
        &Function::new(|x| x[0]),
        &[f64::NAN],
        "the value of return(NaN)",
        None,
    );
}
