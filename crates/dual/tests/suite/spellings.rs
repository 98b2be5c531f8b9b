//! Smooth functions that are spelled with shortcuts and kinks, in every mode and in any units. The
//! oracle is a spelling with neither, in bare dual numbers.

use dual::{Array, Dual, Function, Planning, Real, Var, forward, gradient_of, hessian_of, select};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::{Outcome, assert_near};

/// Each has its special point, and takes as many variables as that has entries.
const POINTS: [&[f64]; 20] = [
    &[0.0],
    &[0.0],
    &[0.0],
    &[0.0],
    &[2.0],
    &[4e6],
    &[0.0],
    &[0.0],
    &[0.0, 0.0],
    &[0.0],
    &[0.7, 0.7],
    &[0.0, 0.0, 0.0],
    &[0.0, 0.0],
    &[0.0, 1.5],
    &[0.0],
    &[1.0, 1.0],
    &[0.0],
    &[0.0, 0.0],
    &[1.0],
    &[0.0, 0.3],
];

fn exprel<T: Real>(x: T) -> T {
    if x.is_zero() {
        T::one()
    } else {
        x.exp_m1() / x
    }
}

fn exprel_series<T: Real>(x: T) -> T {
    let k = T::constant;
    k(1.0) + x * (k(0.5) + x / k(6.0))
}

fn spelled<T: Real>(case: usize, v: &[T]) -> T {
    let (k, x, y) = (T::constant, v[0], v[v.len() - 1]);
    let banded = |x: T, band| {
        if x.abs() < k(band) {
            k(1.0)
        } else {
            x.exp_m1() / x
        }
    };
    match case {
        0 => k(1e4) * banded(k(1e-4) * x, 1e-6),
        1 => k(1e20) * exprel(k(1e-20) * x),
        2 => Some(x.exp_m1() / x)
            .filter(|it| !it.is_nan())
            .unwrap_or(k(1.0)),
        3 => Some(x.sin() / x)
            .filter(|it| it.is_finite())
            .unwrap_or(k(1.0)),
        4 => {
            let at = |knot: T| k(knot.to_i64().map_or(f64::NAN, |it| it as f64 + 0.5));
            at(x.floor()) + (at(x.ceil()) - at(x.floor())) * x.fract()
        }
        5 => {
            let mut root = k(2000.0);
            while (root * root - x).abs() > k(1e-10) * x {
                root -= (root * root - x) / (k(2.0) * root);
            }
            root
        }
        6 => x.signum() * x.abs().ln_1p() + x * x.abs() / k(2.0),
        7 => {
            let inner = x.abs().min(k(1.0));
            k(0.5) * inner * inner + (x.abs() - inner)
        }
        8 => {
            let loss = |z: T| z.max(k(0.0)) - z + (-z.abs()).exp().ln_1p();
            loss(x + k(2.0) * y) + loss(y - k(0.5) * x)
        }
        9 => k(if x < k(0.0) { -1.0 } else { 1.0 }) * (k(0.7) * x).abs().tanh(),
        10 if x == y => (-x).exp(),
        10 => ((-x).exp() - (-y).exp()) / (y - x),
        11 => {
            let angle = (x * x + v[1] * v[1] + y * y).sqrt();
            match angle > k(1e-8) {
                true => (x + k(2.0) * v[1]) * angle.sin() / angle + angle.cos(),
                false => k(1.0),
            }
        }
        12 => exprel(x) * exprel(k(3.0) * y),
        13 => y * y * select(x.equals(k(0.0)), k(1.0), (x * y).exp_m1() / (x * y)),
        14 if x > k(0.0) => x.exp_m1() / x,
        14 if k(2.0) * x < k(0.0) => (x.exp() - k(1.0)) / x,
        14 => k(1.0),
        15 => x.max(y) + (-(x - y).abs()).exp().ln_1p(),
        16 => x.abs().sinh().copysign(x) + x.abs() * x.abs(),
        17 => x.min(y).exp() * k(2.0) + k(2.0) * x.max(y).exp(),
        18 if x == k(1.0) => k(1.0),
        18 => x.ln() / (x - k(1.0)),
        _ if x.is_zero() => k(7.0) * y,
        _ => y * (k(1.0) - (k(1.0) + x).powf(k(-7.0))) / x,
    }
}

/// The same as far as second derivatives at the point.
fn smooth<T: Real>(case: usize, v: &[T]) -> T {
    let (k, x, y) = (T::constant, v[0], v[v.len() - 1]);
    match case {
        0 => k(1e4) * exprel_series(k(1e-4) * x),
        1 => k(1e20) * exprel_series(k(1e-20) * x),
        2 | 14 => exprel_series(x),
        3 => k(1.0) - x * x / k(6.0),
        4 => x + k(0.5),
        5 => x.sqrt(),
        6 => x,
        7 => k(0.5) * x * x,
        8 => (-x - k(2.0) * y).softplus() + (k(0.5) * x - y).softplus(),
        9 => (k(0.7) * x).tanh(),
        10 => (-x).exp() * exprel_series(x - y),
        11 => x + k(2.0) * v[1] + k(1.0) - k(0.5) * (x * x + v[1] * v[1] + y * y),
        12 => exprel_series(x) * exprel_series(k(3.0) * y),
        13 => y * y * exprel_series(x * y),
        15 => (x.exp() + y.exp()).ln(),
        16 => x.sinh() + x * x,
        17 => k(2.0) * (x.exp() + y.exp()),
        18 => k(1.0) - (x - k(1.0)) / k(2.0) + (x - k(1.0)).powi(2) / k(3.0),
        _ => y * (k(7.0) - k(28.0) * x + k(84.0) * x * x),
    }
}

/// The gradient and the Hessian.
fn expected(case: usize) -> [Vec<f64>; 2] {
    let (x, n) = (POINTS[case], POINTS[case].len());
    let along = |row: usize, column: usize| {
        let seed = |at: usize, axis: usize| f64::from(at == axis);
        let variable = |at| {
            Dual::new(
                Dual::new(x[at], seed(at, row)),
                Dual::new(seed(at, column), 0.0),
            )
        };
        smooth(case, &(0..n).map(variable).collect::<Vec<_>>())
    };
    [
        (0..n).map(|row| along(row, 0).value().tangent()).collect(),
        (0..n * n)
            .map(|at| along(at / n, at % n).tangent().tangent())
            .collect(),
    ]
}

/// In every mode, with each variable and the function in these units.
fn faults(case: usize, units: &[f64], unit_of_f: f64) -> Result<Vec<String>, dual::Error> {
    fn scaled<T: Real>(case: usize, (units, unit_of_f): (&[f64], f64), x: &[T]) -> T {
        let x: Vec<T> = x
            .iter()
            .zip(units)
            .map(|(&x, &unit)| x / T::constant(unit))
            .collect();
        spelled(case, &x) * T::constant(unit_of_f)
    }
    let (n, all) = (units.len(), (units, unit_of_f));
    let x: Vec<f64> = POINTS[case]
        .iter()
        .zip(units)
        .map(|(x, unit)| x * unit)
        .collect();
    let f = |x: &[Var]| scaled(case, all, x);
    let mut planned = Function::new(f).with_planning(Planning::Eager);
    planned.gradient(
        &x.iter()
            .zip(units)
            .map(|(x, unit)| x + 0.37 * unit)
            .collect::<Vec<_>>(),
    )?;
    let inner = |entries: &(dyn Fn(&[Var]) -> Vec<Var> + Sync)| {
        dual::VectorFunction::new(entries).value(&x)
    };
    let found = [
        ("gradient", Function::new(f).gradient(&x)?),
        ("planned gradient", planned.gradient(&x)?),
        (
            "forward gradient",
            forward::gradient(|x| scaled(case, all, x), &x),
        ),
        ("inner gradient", inner(&|x| gradient_of(f, x))?),
        (
            "inner forward gradient",
            inner(&|x| forward::gradient(|x| scaled(case, all, x), x))?,
        ),
        ("Hessian", planned.hessian(&x)?.into()),
        (
            "forward Hessian",
            forward::hessian(|x| scaled(case, all, x), &x).into(),
        ),
        ("inner Hessian", inner(&|x| hessian_of(f, x).to_vec())?),
        (
            "Hessian of an inner gradient",
            dual::VectorFunction::new(|x| gradient_of(f, x))
                .jacobian(&x)?
                .into(),
        ),
    ];
    let (expected, mut faults) = (expected(case), Vec::new());
    for (mode, found) in found {
        let order = usize::from(mode.contains("Hessian"));
        let unit = |at: usize| units[at % n] * [1.0, units[at / n]][order] / unit_of_f;
        let found: Vec<f64> = found
            .iter()
            .enumerate()
            .map(|(at, it)| it * unit(at))
            .collect();
        let size = |entries: &[f64]| entries.iter().fold(0.0, |size, it| it.abs().max(size));
        let size = Some(size(&expected[order]))
            .filter(|&it| it > 0.0)
            .unwrap_or(1.0);
        let is_near = |(found, expected): (&f64, &f64)| {
            (found - expected).abs() <= [1e-6, 1e-4][order] * size
        };
        if !found.iter().zip(&expected[order]).all(is_near) {
            faults.push(format!(
                "case {case} in {all:?}: {mode} {found:?} for {:?}",
                expected[order]
            ));
        }
    }
    Ok(faults)
}

#[test]
fn every_mode_sees_through_every_spelling() -> Outcome {
    let mut all = Vec::new();
    for (case, x) in POINTS.iter().enumerate() {
        all.extend(faults(case, &vec![1.0; x.len()], 1.0)?);
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
    Ok(())
}

#[test]
fn the_units_of_a_special_point_do_not_matter() -> Outcome {
    let (mut rng, mut all) = (Xoshiro256PlusPlus::seed_from_u64(7), Vec::new());
    for (case, x) in POINTS.iter().enumerate() {
        // Each variable and the function in turn, and then all at once.
        let singly = (0..=x.len()).flat_map(|at| [60, -60].map(|power| (at, power)));
        let singly = singly.map(|(at, power)| {
            (0..=x.len())
                .map(|it| if it == at { power } else { 0 })
                .collect()
        });
        let together = (0..3).map(|_| (0..=x.len()).map(|_| rng.random_range(-60..=60)).collect());
        for powers in singly.chain(together) {
            let powers: Vec<i32> = powers;
            let units: Vec<f64> = powers.iter().map(|&power| 2.0_f64.powi(power)).collect();
            all.extend(faults(case, &units[1..], units[0])?);
        }
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
    Ok(())
}

#[test]
fn a_shortcut_beside_a_kink_gets_a_slope_between_the_sides() -> Outcome {
    for hinge in [0.01, 2.0] {
        let mut f =
            Function::new(|x| exprel(x[0]) + if x[0] > 0.0 { hinge * x[0] } else { 0.0.into() });
        assert_near(&f.gradient(&[0.0])?, &[0.5 + 0.5 * hinge], 1e-6);
    }
    Ok(())
}

#[test]
fn a_shortcut_counts_however_many_ties_come_first() -> Outcome {
    let exposures = [vec![0.0; 70_000], vec![1.0; 10_000]].concat();
    let mut f = Function::new(|w| {
        Array::column(&exposures)
            .map_rows(|row| vec![exprel(w[0] * row[0])])
            .sum()
    });
    assert_near(&f.gradient(&[0.0])?, &[5000.0], 1e-6);
    Ok(())
}

#[test]
fn a_special_point_takes_few_recordings_however_many_variables_it_has() -> Outcome {
    let recordings = |n: usize| -> Result<u64, dual::Error> {
        let mut f = Function::new(|x| match x.iter().any(|&x| x == 0.0) {
            true => 0.0.into(),
            false => x.iter().map(|x| x.sin()).sum(),
        });
        assert_near(&f.gradient(&vec![0.0; n])?, &vec![1.0; n], 1e-6);
        Ok(f.recordings())
    };
    assert_eq!(recordings(50)?, recordings(2000)?);
    Ok(())
}

#[test]
fn a_tie_under_an_inner_derivative_ends_a_replay() -> Outcome {
    fn safely<T: Real>(u: T) -> T {
        let is_tiny = u.abs().below(T::constant(1e-9));
        let safe = select(is_tiny, T::one(), u);
        select(is_tiny, T::one(), safe.exp_m1() / safe)
    }
    let in_an_array = |u: &[Var]| {
        let u = Array::row(u);
        u.equals(0.0).select(1.0, u.exp_m1() / u).sum()
    };
    let slopes: [&(dyn Fn(Var) -> Var + Sync); 4] = [
        &|x| gradient_of(|u| safely(u[0]), &[x])[0],
        &|x| gradient_of(in_an_array, &[x])[0],
        &|x| forward::derivative(safely, x),
        &|x| {
            Array::column(&[x + 1.0, x])
                .map_rows(|row| gradient_of(|u| safely(u[0]), row))
                .get(1, 0)
        },
    ];
    for slope in slopes {
        let mut of_x = Function::new(|x| slope(x[0]));
        let mut of_data = Function::new_with_data(|x, data| x[0] * slope(data[0]));
        for (at, expected) in [(1.0, 1.0), (0.0, 0.5), (1.0, 1.0), (0.0, 0.5)] {
            of_data.set_data(&[at])?;
            assert_near(
                &[of_x.value(&[at])?, of_data.gradient(&[2.0])?[0]],
                &[expected; 2],
                1e-6,
            );
        }
    }
    Ok(())
}

#[test]
fn the_stable_logistic_loss_has_its_curvature_at_zeros() -> Outcome {
    let features = [1.0, 200.0, -1.0, 50.0, 0.5, -300.0];
    let margins = |w: &[Var]| Array::new(3, 2, &features).matmul(Array::column(w));
    let loss = |z: Array| (z.max(0.0) - z + (-z.abs()).exp().ln_1p()).sum();
    let column = [2.25 / 4.0, 0.0];
    let mut whole = Function::new(|w| loss(margins(w)));
    whole.gradient(&[0.0; 2])?;
    assert_near(
        &whole.hessian_product(&[0.0; 2], &[1.0, 0.0])?,
        &column,
        1e-6,
    );
    let mut composed = Function::composed(|w| margins(w).to_vec(), |z| loss(Array::column(z)));
    assert_near(
        &composed.gauss_newton_product(&[0.0; 2], &[1.0, 0.0])?,
        &column,
        1e-6,
    );
    let mut by_rows = Function::new(|w| {
        let loss = |z: Var| z.relu() - z + (-z.abs()).exp().ln_1p();
        Array::new(3, 2, &features)
            .map_rows(|row| vec![loss(row[0] * w[0] + row[1] * w[1])])
            .sum()
    });
    assert_near(
        &by_rows.sparse_hessian(&[0.0; 2])?.values()[..2],
        &column,
        1e-6,
    );
    Ok(())
}
