//! The special functions, against mpmath and against their identities.

use dual::{Array, Data, Dual, Function, Planning, Real, Var, forward, gradient_of, hessian_of};

use crate::{Outcome, assert_close};

macro_rules! by_name {
    ($name:expr, $x:ident) => {
        match $name {
            "ln_normal_cdf" => $x[0].ln_normal_cdf(),
            "digamma" => $x[0].digamma(),
            "exprel" => $x[0].exprel(),
            "sinc" => $x[0].sinc(),
            "bessel_i0e" => $x[0].bessel_i0e(),
            "x_ln_y" => $x[0].x_ln_y($x[1]),
            "gamma_p" => $x[0].gamma_p($x[1]),
            "gamma_q" => $x[0].gamma_q($x[1]),
            "beta_inc" => $x[0].beta_inc($x[1], $x[2]),
            name => panic!("{name} is unknown"),
        }
    };
}

fn generic<T: Real>(name: &str, x: &[T]) -> T {
    by_name!(name, x)
}

/// Enough copies for a kernel with a ragged end.
const LANES: usize = 11;

/// Another table may be named by `CURVET_SPECIAL_FUNCTIONS`, for a longer search.
#[test]
fn values_and_derivatives_agree_with_mpmath_in_every_mode() -> Outcome {
    let other = std::env::var_os("CURVET_SPECIAL_FUNCTIONS").map(std::fs::read_to_string);
    let table = other
        .transpose()?
        .unwrap_or(include_str!("../data/special_functions.tsv").into());
    let mut faults = Vec::new();
    for line in table.lines() {
        let (name, numbers) = line.split_once('\t').unwrap();
        let list = |list: &str| list.split(',').map(|it| it.parse().unwrap()).collect();
        let lists: Vec<Vec<f64>> = numbers.split('\t').map(list).collect();
        let (x, n) = (&lists[0], lists[0].len());
        let mut compare = |mode: &str, order: usize, found: &[f64]| {
            let size = lists[order + 1]
                .iter()
                .fold(1e-280, |size, it| it.abs().max(size));
            let agrees = |(a, b): (&f64, &f64)| (a - b).abs() <= [1e-11, 1e-9, 1e-7][order] * size;
            if !found.iter().zip(&lists[order + 1]).all(agrees) {
                faults.push(format!(
                    "{name}{x:?}, {mode}: {found:?} for {:?}",
                    lists[order + 1]
                ));
            }
        };
        compare("plain", 0, &[generic(name, x)]);
        compare("forward", 1, &forward::gradient(|x| generic(name, x), x));
        compare("forward", 2, &forward::hessian(|x| generic(name, x), x));
        let of_arrays = |x: &[Var]| {
            let columns = Vec::from_iter(x.iter().map(|&it| Array::column(&[it; LANES])));
            by_name!(name, columns).mean()
        };
        let of_copies = |x: &[Var]| (0..LANES).map(|_| by_name!(name, x) / LANES as f64).sum();
        for (mode, mut f) in [
            (
                "streamed",
                Function::new(|x| generic(name, x)).with_planning(Planning::Never),
            ),
            (
                "planned",
                Function::new(of_copies).with_planning(Planning::Eager),
            ),
            ("arrays", Function::new(of_arrays)),
        ] {
            f.value(&vec![0.75; n])?;
            compare(mode, 0, &[f.value(x)?]);
            compare(mode, 1, &f.gradient(x)?);
            compare(mode, 2, &f.hessian(x)?);
            assert_eq!(f.recordings(), 1, "{name}, {mode}");
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[test]
fn higher_orders_are_the_slopes_of_lower_ones() -> Outcome {
    let cases: [(&str, &[f64]); 13] = [
        ("ln_normal_cdf", &[-1.0]),
        ("ln_normal_cdf", &[-300.0]),
        ("digamma", &[0.7]),
        ("exprel", &[-2.5]),
        ("exprel", &[5.0]),
        ("sinc", &[2.5]),
        ("sinc", &[5.0]),
        ("bessel_i0e", &[-3.0]),
        ("bessel_i0e", &[50.0]),
        ("x_ln_y", &[0.5, 0.7]),
        ("gamma_p", &[0.9, 2.0]),
        ("gamma_q", &[14.0, 11.0]),
        ("beta_inc", &[0.6, 3.0, 2.0]),
    ];
    for (name, x) in cases {
        let curvature = |x: &[Var]| hessian_of(|x| generic(name, x), x).sum();
        let mut f = Function::new(curvature);
        let moved = |by: f64| Vec::from_iter(x.iter().map(|it| it + by * x[0]));
        let [above, below] = [moved(1e-4), moved(-1e-4)];
        let rise = |a: f64, b: f64| (a - b) / (2e-4 * x[0]);
        let third: f64 = f.gradient(x)?.iter().sum();
        assert_close(&[third], &[rise(f.value(&above)?, f.value(&below)?)], 1e-5);
        let fourth = rise(
            f.gradient(&above)?.iter().sum(),
            f.gradient(&below)?.iter().sum(),
        );
        assert_close(&[f.hessian(x)?.iter().sum()], &[fourth], 1e-5);

        let along =
            |t: Dual<Dual<Dual>>| generic(name, &Vec::from_iter(x.iter().map(|&it| t + it)));
        let nested = forward::derivative(|t| forward::second_derivative(along, t), 0.0);
        assert_close(&[nested], &[third], 1e-10);
    }
    Ok(())
}

#[test]
fn data_at_the_ends_of_a_domain_leave_the_slopes_finite() -> Outcome {
    let (zero, one) = (Data::new(&[0.0]), Data::new(&[1.0]));
    let terms = |p: &[Var]| {
        let (zero, one) = (zero.at(0), one.at(0));
        zero.gamma_p(p[0])
            + zero.gamma_q(p[0])
            + Var::constant(f64::INFINITY).gamma_p(p[0])
            + zero.beta_inc(p[0], p[1])
            + one.beta_inc(p[0], p[1])
            + zero.x_ln_y(p[1] - 0.5)
    };
    for planning in [Planning::Never, Planning::Eager] {
        let mut f = Function::new(terms).with_planning(planning);
        assert_eq!(f.value(&[0.5; 2])?, 3.0);
        assert_eq!(f.gradient(&[0.5; 2])?, [0.0; 2]);
        assert_eq!(f.hessian(&[0.5; 2])?, [0.0; 4]);
    }
    let slope = |shape: f64| forward::derivative(|x| x.gamma_p(shape), 0.0);
    assert_eq!([0.5, 1.0, 2.0].map(slope), [f64::INFINITY, 1.0, 0.0]);
    assert_eq!(forward::derivative(|x| x.beta_inc(3.0, 1.0), 1.0), 3.0);
    Ok(())
}

#[test]
fn limits_and_arguments_out_of_range() {
    let inf = f64::INFINITY;
    for (name, limits) in [
        ("ln_normal_cdf", [-inf, 0.0]),
        ("exprel", [0.0, inf]),
        ("sinc", [0.0, 0.0]),
        ("bessel_i0e", [0.0, 0.0]),
    ] {
        assert_eq!([-inf, inf].map(|x| generic(name, &[x])), limits, "{name}");
        assert!(generic(name, &[f64::NAN]).is_nan(), "{name}");
    }
    for x in [
        [-1.0, 1.0, 1.0],
        [0.5, 0.0, 1.0],
        [0.5, 1e11, 1.0],
        [f64::NAN, 1.0, 1.0],
    ] {
        for name in ["gamma_p", "gamma_q", "beta_inc"] {
            assert!(generic(name, &x).is_nan());
            assert!(forward::gradient(|x| generic(name, x), &x)[0].is_nan());
        }
    }
    assert!(Real::beta_inc(1.5, 1.0, 1.0).is_nan() && Real::x_ln_y(0.0, f64::NAN).is_nan());
    // The median of a huge shape is a third below it.
    assert_close(&[Real::gamma_p(1e10 - 1.0 / 3.0, 1e10)], &[0.5], 1e-10);
}

#[test]
fn the_bessel_function_itself_is_smooth_at_zero() -> Outcome {
    let mut f = Function::new(|x| x[0].bessel_i0e().ln() + x[0].abs());
    assert_eq!(f.gradient(&[0.0])?, [0.0]);
    assert_close(&f.hessian(&[0.0])?, &[0.5], 1e-4);
    Ok(())
}

#[test]
fn arrays_broadcast_and_single_precision_agrees() -> Outcome {
    let table = |x: &[Var]| {
        Array::column(&[0.2, 0.7])
            .beta_inc(Array::row(x), x[0])
            .ln()
            .sum()
    };
    let loops = |x: &[Var]| {
        let row = |at: f64| {
            x.iter()
                .map(move |&a| Var::constant(at).beta_inc(a, x[0]).ln())
        };
        row(0.2).chain(row(0.7)).sum()
    };
    let x = [0.5, 2.0, 3.5];
    let expected = Function::new(loops).gradient(&x)?;
    assert_close(&Function::new(table).gradient(&x)?, &expected, 1e-13);
    let mut single = Function::new(|x| gradient_of(table, x)[1]).with_precision::<f32>();
    assert_close(
        &[single.value(&x.map(|it| it as f32))?.into()],
        &expected[1..2],
        1e-5,
    );
    Ok(())
}
