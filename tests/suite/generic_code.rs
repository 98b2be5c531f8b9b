//! Plain numbers in generic code, and results that are easy to use.

use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails};

#[test]
fn literals_in_generic_code() -> Outcome {
    fn decay<T: Real>(x: &[T]) -> T {
        let mut y = (x[0] * -0.5).exp() * 2.0 + x[1] / 4.0 - 1.0;
        y *= 2.0;
        if y > 0.0 { y } else { -y }
    }
    assert_eq!(decay(&[0.0, 4.0]), 4.0);
    assert_eq!(Function::new(decay).gradient(&[0.0, 4.0])?, [-2.0, 0.5]);
    assert_eq!(dual::forward::gradient(decay, &[0.0, 4.0]), [-2.0, 0.5]);

    let mut ramp = Function::new(|x| select(x[0].above(0.0), x[0], 0.0));
    assert_eq!(ramp.gradient(&[2.0])?, [1.0]);
    let mut cube = Function::new(|x| dual::iterate(3, &[1.0], |s| vec![s[0] * x[0]])[0]);
    assert_eq!(cube.gradient(&[2.0])?, [12.0]);
    Ok(())
}

#[test]
fn a_matrix_knows_its_shape() -> Outcome {
    let mut f = VectorFunction::new(|x| vec![x[0] * x[1], x[0], 3.0 * x[1]]);
    let jacobian = f.jacobian(&[2.0, 5.0])?;
    assert_eq!((jacobian.rows(), jacobian.columns()), (3, 2));
    assert_eq!((jacobian[(2, 1)], jacobian[1]), (3.0, 2.0));
    assert_eq!(jacobian, [5.0, 2.0, 1.0, 0.0, 0.0, 3.0]);
    assert_close(&jacobian, &[5.0, 2.0, 1.0, 0.0, 0.0, 3.0], 0.0);
    Ok(())
}

#[test]
fn every_operator_takes_a_literal_in_every_mode() -> Outcome {
    fn mixed<T: Real>(x: &[T]) -> T {
        let mut y = x[0] % 2.0 + 1.0;
        y += 0.5;
        y -= 0.25;
        y /= 0.5;
        y %= 100.0;
        y * select(x[0].at_least(2.0) & x[0].below(9.0), x[0], 1.0)
    }
    // Near 3 it is 2 x (x - 0.75).
    assert_eq!(mixed(&[3.0]), 13.5);
    assert_eq!(forward::gradient(mixed, &[3.0]), [10.5]);
    assert_eq!(forward::hessian(mixed, &[3.0]), [4.0]);
    let mut single = Function::new(mixed).with_precision::<f32>();
    assert_eq!(single.gradient(&[3.0])?, [10.5]);
    assert_eq!(single.gradient(&[1.0])?, [2.0]);
    Ok(())
}

#[test]
fn loops_and_roots_start_from_plain_numbers() -> Outcome {
    let mut f = VectorFunction::new(|x| {
        let rows = Array::column(&[1.0, 2.0]);
        let step = |sum: &[Var], row: &[Var]| vec![sum[0] + row[0] * x[0]];
        vec![
            rows.fold_rows(&[1.0], step)[0],
            rows.scan_rows(&[1.0], step).sum(),
            root(|u| vec![u[0] * u[0] - x[0]], &[1.0])[0],
            select(x[0] > 0.0, 2.0, x[0]),
        ]
    });
    assert_close(&f.value(&[4.0])?, &[13.0, 18.0, 2.0, 2.0], 1e-14);
    assert_close(&f.jacobian(&[4.0])?, &[3.0, 4.0, 0.25, 0.0], 1e-14);
    Ok(())
}

#[test]
fn sorting_and_wrapping_are_those_of_floats() -> Outcome {
    let mut f = VectorFunction::new(|x| {
        let mut sorted = x.to_vec();
        sorted.sort_by(Var::total_cmp);
        sorted.extend([x[0].rem_euclid(x[1]), x[0].div_euclid(x[1])]);
        sorted
    });
    let pairs: [[f64; 2]; 7] = [
        [7.5, 2.0],
        [-7.5, 2.0],
        [7.5, -2.0],
        [-7.5, -2.0],
        [0.0, 3.0],
        [1.0, 3.0],
        [-6.0, 3.0],
    ];
    for [a, b] in pairs {
        let expected = [a.min(b), a.max(b), a.rem_euclid(b), a.div_euclid(b)];
        assert_eq!(f.value(&[a, b])?, expected);
    }
    assert_eq!(f.jacobian(&[-7.5, 2.0])?.row(2), [1.0, 4.0]);
    Ok(())
}

#[test]
fn a_matrix_prints_in_columns() -> Outcome {
    let jacobian = VectorFunction::new(|x| vec![x[0] * 100.0, x[1] - x[0]]).jacobian(&[0.0; 2])?;
    let text = format!("{jacobian:.1}");
    let lines: Vec<&str> = text.lines().collect();
    assert!(
        lines.len() == 2 && lines[0].len() == lines[1].len(),
        "{text}"
    );
    assert!(
        lines[0].contains("100.0") && lines[1].contains("-1.0"),
        "{text}"
    );
    Ok(())
}

#[test]
#[should_panic(expected = "2 x 2")]
fn an_index_past_the_last_column_does_not_wrap() {
    let _ = forward::hessian(|x| x[0] * x[1], &[0.0; 2])[(0, 2)];
}

#[test]
fn a_shape_error_has_the_callers_line() {
    let row = |x: &[Var]| Array::row(x);
    type Case<'a> = (u32, &'a (dyn Fn(&[Var]) -> Var + Sync));
    let cases: [Case; 6] = [
        (line!(), &|x| row(x).matmul(row(x)).sum()),
        (line!(), &|x| (row(x) + row(&x[1..])).sum()),
        (line!(), &|x| row(x).get(1, 0)),
        (line!(), &|x| row(x).reshape(2, 2).sum()),
        (line!(), &|x| iterate(2, x, |s| vec![s[0]])[0]),
        (line!(), &|x| root(|u| vec![u[0]], x)[0]),
    ];
    for (line, closure) in cases {
        let error = Function::new(closure).value(&[1.0; 3]);
        assert_fails(error, &format!("{}:{line}:", file!()));
    }
}

#[test]
fn each_error_passes_as_any_other_and_prints_its_message() {
    macro_rules! through {
        ($source:expr => $($kind:ty),*) => {$({
            let pass = || -> Result<(), $kind> {
                let _ = $source?;
                Ok(())
            };
            let message = $source.err().unwrap().to_string();
            assert_eq!(format!("{:?}", pass().unwrap_err()), message);
        })*};
    }
    macro_rules! through_all {
        ($($source:expr),*) => {$(through!($source => curvet::Error, dual::Error, nn::Error);)*};
    }
    let product = || Function::new(|x| x[0]).hessian_product(&[1.0], &[]);
    let network = || Mlp::new(&[1], Activation::Tanh);
    let fit = || Fitter::default().fixed(&[3]).fit(|b| b.to_vec(), &[1.0]);
    let run = || {
        Minimizer::default().tolerance(-1.0).minimize(
            &mut Function::new(|x| x[0]),
            &[1.0],
            Lbfgs::default(),
        )
    };
    through_all!(product(), network(), fit(), run());
    through!(product() => sam::Error);
    through!(network() => sam::Error);
    through!(fit() => sam::Error);
}

#[cfg(feature = "serde")]
#[test]
fn results_serialize() -> Outcome {
    use serde_json::{json, to_value};

    let mean = Fitter::default().names(&["a \"mean\""]);
    let mean = mean.fit(|b| vec![b[0] - 1.0, b[0] - 3.0], &[0.0])?;
    let found = to_value(&mean)?;
    assert_eq!(found["names"], json!(["a \"mean\""]));
    assert_eq!(found["parameters"], json!(mean.parameters()));
    assert_eq!(found["covariance"], json!([[mean.covariance()?[0]]]));

    let least = Constrained::new(|x| x[0] * x[0])
        .subject_to(|x| x.to_vec(), &[1.0], &[2.0])
        .minimize(&[3.0])?;
    let (whole, shared) = (to_value(&least)?, to_value(&*least)?);
    assert_eq!(
        (&whole["x"], &shared["x"]),
        (&json!(least.x()), &json!(least.x()))
    );
    assert_eq!(whole["multipliers"], json!(least.multipliers()));
    assert_eq!(shared["status"], "Converged");
    Ok(())
}
