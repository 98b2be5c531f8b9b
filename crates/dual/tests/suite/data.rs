//! `Data`, against the same closures with its numbers written in.

use dual::{
    Array, Data, Function, Planning, Var, VectorFunction, gradient_of, iterate, root, select,
};

use crate::{Outcome, assert_close, scattered};

type Model = fn(&[Var], &(dyn Fn() -> Vec<Var> + Sync)) -> Var;

/// Each reads its data only where it needs them.
const MODELS: [Model; 9] = [
    |x, d| d().iter().map(|&d| (x[0] * d + x[1]).sin()).sum(),
    |x, d| {
        if d()[0] > 0.0 {
            x[0] * x[1]
        } else {
            x[0].exp() * d()[1]
        }
    },
    |x, d| select(d()[0].above(0.0), (d()[0] * x[0].exp()).ln(), x[1].powi(3)),
    |x, d| iterate(40, x, |s| vec![(s[1] * d()[0]).sin(), s[0] + d()[1]])[0],
    |x, d| {
        Array::column(&d())
            .map_rows(|row| vec![(row[0] * x[0] + d()[1] * x[1]).tanh()])
            .sum()
    },
    |x, d| Array::column(&d()).matmul(Array::row(x)).tanh().sum(),
    |x, d| {
        root(
            |u| vec![u[0].powi(3) + u[0] * x[0].exp() - d()[0] * x[1]],
            &[0.0],
        )[0]
    },
    |x, d| gradient_of(|y| (y[0] * d()[0] + y[1]).sin() * d()[1], x)[0],
    |x, d| (0..3000).fold(x[0], |s, i| (s * 0.5 + d()[i % 2] * x[1]).sin()),
];

#[test]
fn every_change_is_seen_in_every_tier() -> Outcome {
    let x = [0.3, -0.7];
    for (index, model) in MODELS.into_iter().enumerate() {
        for planning in [Planning::Never, Planning::Eager, Planning::default()] {
            let data = Data::default();
            let mut f = Function::new(|x| model(x, &|| data.get())).with_planning(planning);
            let mut single = f.clone().with_precision::<f32>();
            for (round, len) in [3, 3, 3, 3, 5, 5, 2, 2].into_iter().enumerate() {
                let numbers = &scattered(40, index as u32)[4 * round..][..len];
                data.set(numbers);
                let constants = || numbers.iter().map(|&it| it.into()).collect();
                let mut fresh = Function::new(|x| model(x, &constants));
                assert_close(&[f.value(&x)?], &[fresh.value(&x)?], 1e-12);
                assert_close(&f.gradient(&x)?, &fresh.gradient(&x)?, 1e-12);
                assert_close(&f.hessian(&x)?, &fresh.hessian(&x)?, 1e-11);
                let rough = single.gradient(&x.map(|it| it as f32))?;
                crate::assert_near(
                    &[rough[0].into(), rough[1].into()],
                    &fresh.gradient(&x)?,
                    1e-3,
                );
            }
        }
    }
    Ok(())
}

#[test]
fn only_a_change_of_length_records_again() -> Outcome {
    let (first, second) = (Data::new(&[1.0]), Data::new(&[2.0]));
    let mut f =
        Function::new_with_data(|x, own| x[0] * first.array().sum() * second.at(0) * own[0]);
    f.set_data(&[10.0])?;
    for value in 0..100 {
        second.set(&[value.into()]);
        assert_eq!(f.gradient(&[1.0])?, [10.0 * f64::from(value)]);
    }
    assert_eq!(f.recordings(), 1);
    first.set(&[1.0, 2.0]);
    assert_eq!((f.gradient(&[1.0])?, f.recordings()), (vec![2970.0], 2));
    Ok(())
}

#[test]
fn products_and_sparse_matrices_follow_the_data() -> Outcome {
    let data = Data::new(&[0.0]);
    let residuals = |x: &[Var]| vec![data.at(0) * x[0] * x[1], x[1]];
    let (mut outputs, mut squares) = (
        VectorFunction::new(residuals),
        Function::least_squares(residuals),
    );
    for d in [0.0, 2.0, -3.0] {
        data.set(&[d]);
        let entries: Vec<f64> = outputs
            .sparse_jacobian(&[1.0; 2])?
            .entries()
            .map(|it| it.2)
            .collect();
        assert_eq!(entries, [d, d, 1.0]);
        let product = squares.gauss_newton_product(&[1.0; 2], &[1.0, 0.0])?;
        assert_eq!(product, [d * d; 2]);
    }
    Ok(())
}

#[test]
fn a_special_point_is_judged_with_the_data_of_the_call() -> Outcome {
    let rate = Data::default();
    let mut f = Function::new(|x| {
        if x[0] == 0.0 {
            rate.at(0)
        } else {
            (rate.at(0) * x[0]).exp_m1() / x[0]
        }
    });
    for value in [1.0, 3.0, -2.0] {
        rate.set(&[value]);
        assert_close(&f.gradient(&[0.0])?, &[value * value / 2.0], 1e-6);
    }
    Ok(())
}

#[test]
fn a_call_sees_all_of_a_change_from_another_thread_or_none() {
    let data = Data::new(&[0.0; 100]);
    let f = Function::new(|x| x[0] * data.at(0) + x[1] * data.array().sum());
    std::thread::scope(|scope| {
        for _ in 0..2 {
            let mut f = f.clone();
            scope.spawn(move || {
                for _ in 0..500 {
                    let gradient = f.gradient(&[1.0; 2]).unwrap();
                    assert_eq!(100.0 * gradient[0], gradient[1]);
                }
            });
        }
        (0..20_000).for_each(|value| data.set(&[value.into(); 100]));
    });
}

#[test]
fn misuse_is_named() -> Outcome {
    let assert_fails = |outcome: Result<f64, dual::Error>, phrase: &str| {
        let message = outcome.unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    };
    let data = Data::new(&[1.0]);
    let (line, mut f) = (line!(), Function::new(|x| x[0] * data.at(1)));
    assert_fails(f.value(&[1.0]), &format!("{}:{line}:", file!()));
    data.set(&[1.0, 5.0]);
    assert_eq!(f.value(&[1.0])?, 5.0);
    assert_fails(
        Function::new(|x| x[0] * data.to_vec()[0]).value(&[1.0]),
        "to_vec",
    );
    // One that is made in the closure is a constant.
    assert_eq!(
        Function::new(|x| x[0] * Data::new(&[2.0]).at(0)).gradient(&[1.0])?,
        [2.0]
    );
    Ok(())
}

#[test]
fn a_closure_may_read_any_number_of_them() -> Outcome {
    let all: Vec<Data> = (0..5000).map(|it| Data::new(&[it.into()])).collect();
    let mut f = Function::new(|x| all.iter().map(|it| it.at(0) * x[0]).sum());
    assert_eq!(f.gradient(&[1.0])?, [12_497_500.0]);
    all[0].set(&[500.0]);
    assert_eq!(
        (f.gradient(&[1.0])?, f.recordings()),
        (vec![12_498_000.0], 1)
    );
    Ok(())
}
