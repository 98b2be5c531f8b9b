//! What rounds as plain floats do, and what rounds less.

use dual::{Array, Dual, Function, Planning, Precision, Var, VectorFunction};
use num_traits::{Float, FromPrimitive, ToPrimitive};

use crate::{Outcome, assert_close, scattered};

const TERMS: usize = 1_000_000;

/// Runs `check` on a new tape, a replayed one and a planned one, at `x`.
fn in_every_tier<T: Precision>(f: &Function<T>, x: &[T], check: impl Fn(&mut Function<T>)) {
    for planning in [Planning::Never, Planning::Eager] {
        let mut f = f.clone().with_planning(planning);
        check(&mut f);
        f.value(&vec![T::one(); x.len()]).unwrap();
        check(&mut f);
    }
}

#[test]
#[ignore = "slow"]
fn a_million_terms_lose_no_digits() {
    let spellings: [fn(&[Var]) -> Var; 4] = [
        |x| (0..TERMS).map(|_| x[0] * x[0]).sum(),
        |x| -(0..TERMS).fold(Var::constant(0.0), |total, _| total - x[0] * x[0]),
        |x| {
            let mut totals = [Var::constant(0.0); 2];
            (0..TERMS).for_each(|index| totals[index % 2] = x[0] * x[0] + totals[index % 2]);
            totals[0] + totals[1]
        },
        |x| (Array::row(&vec![1.0; TERMS]) * x[0]).squared_norm(),
    ];
    for spelling in spellings {
        let (x, n) = ([0.3_f32], TERMS as f64);
        in_every_tier(&Function::new(spelling).with_precision(), &x, |f| {
            let found = [
                f.value(&x).unwrap(),
                f.gradient(&x).unwrap()[0],
                f.hessian_product(&x, &x).unwrap()[0],
            ];
            let expected = [x[0] * x[0], 2.0 * x[0], 2.0 * x[0]].map(|term| n * f64::from(term));
            (0..3).for_each(|order| assert_close(&[found[order].into()], &[expected[order]], 1e-6));
        });
    }
    in_every_tier(&Function::new(spellings[0]), &[0.3], |f| {
        assert_close(
            &[f.value(&[0.3]).unwrap()],
            &[TERMS as f64 * (0.3 * 0.3)],
            1e-13,
        );
    });
}

#[test]
fn a_long_sum_in_each_row_loses_no_digits() {
    let rows = |x: &[Var]| {
        let row = |&start: &Var| {
            (0..3000)
                .fold(start, |total, _| total + x[0] * x[0])
                .powi(2)
        };
        x[1..].iter().map(row).sum()
    };
    let (mut x, term) = ([0.0_f32; 100], f64::from(0.3_f32 * 0.3));
    x[0] = 0.3;
    in_every_tier(&Function::new(rows).with_precision(), &x, |f| {
        assert_close(
            &[f.value(&x).unwrap().into()],
            &[99.0 * (3000.0 * term).powi(2)],
            2e-6,
        );
    });
}

#[test]
fn a_total_that_is_read_on_the_way_stays_a_plain_float() -> Outcome {
    fn steps_to_one<T: Float>(step: T) -> T {
        let mut time = T::zero();
        while time < T::one() {
            time = time + step;
        }
        time
    }
    let mut f = Function::new(|x| steps_to_one(x[0])).with_precision::<f32>();
    assert_eq!(f.value(&[1e-4])?, steps_to_one(1e-4_f32));
    Ok(())
}

#[test]
fn a_long_sum_passes_on_infinities() -> Outcome {
    let mut f = Function::new(|x| x.iter().sum());
    let mut x = vec![1.0; 1000];
    x[500] = f64::INFINITY;
    assert_eq!(f.value(&x)?, f64::INFINITY);
    x[600] = f64::NEG_INFINITY;
    assert!(f.value(&x)?.is_nan());
    assert_eq!(f.value(&[0.5; 1000])?, 500.0);
    Ok(())
}

#[test]
fn mul_add_rounds_once() -> Outcome {
    // What is left of a product once its rounded value is taken off.
    fn remainders<T: Float>(x: &[T]) -> Vec<T> {
        x.windows(2)
            .map(|w| w[0].mul_add(w[1], -(w[0] * w[1])))
            .collect()
    }
    for len in [2, 40] {
        let x = scattered(len, 1);
        let single: Vec<f32> = x.iter().map(|&x| x as f32).collect();
        assert!(remainders(&x).iter().all(|&remainder| remainder != 0.0));
        let duals: Vec<Dual> = x.iter().map(|&x| Dual::new(x, 1.0)).collect();
        assert!(
            remainders(&duals)
                .iter()
                .map(|y| y.value())
                .eq(remainders(&x))
        );
        for planning in [Planning::Never, Planning::Eager] {
            let mut f = VectorFunction::new(remainders).with_planning(planning);
            let mut g = f.clone().with_precision::<f32>();
            for shift in [0, 1] {
                let (mut x, mut single) = (x.clone(), single.clone());
                x.rotate_left(shift);
                single.rotate_left(shift);
                assert_eq!(
                    (f.value(&x)?, g.value(&single)?),
                    (remainders(&x), remainders(&single))
                );
            }
        }
    }
    Ok(())
}

#[test]
fn mul_add_has_the_derivatives_of_its_parts() {
    for len in [3, 40] {
        let (x, v) = (scattered(len, 1), scattered(len, 2));
        let of = |join: fn(Var, Var, Var) -> Var| {
            Function::new(move |x| {
                let term = |w: &[Var]| {
                    join(w[0], w[1].sin(), w[2])
                        * join(w[0], w[0], w[0])
                        * join(2.0.into(), w[1], 2.0.into())
                };
                x.windows(3).map(term).sum()
            })
        };
        let answers = |f: &mut Function| {
            [f.gradient(&x).unwrap(), f.hessian_product(&x, &v).unwrap()].concat()
        };
        let expected = answers(&mut of(|a, b, c| a * b + c));
        in_every_tier(&of(|a, b, c| a.mul_add(b, c)), &x, |f| {
            assert_close(&answers(f), &expected, 1e-14)
        });
    }
}

#[test]
fn conversions_agree_with_plain_floats() {
    fn conversions<T: Float + FromPrimitive>(x: T) -> String {
        let back = [
            x.to_i128().and_then(T::from_i128),
            x.to_u128().and_then(T::from_u128),
        ];
        let same = back.map(|back| back.map(|back| back == x.trunc()));
        format!(
            "{:?}",
            (
                ToPrimitive::to_i128(&x),
                x.to_u128(),
                x.integer_decode(),
                same
            )
        )
    }
    fn assert_agree<T: Precision>(x: T) {
        let expected = conversions(x);
        let f = Function::new(|x| {
            assert_eq!(conversions(x[0]), expected);
            x[0]
        });
        f.with_precision().value(&[x]).unwrap();
    }
    for x in [0.1, -7.5, 1e25, -1e25, 3e38, f64::INFINITY] {
        assert_eq!(conversions(Dual::new(x, 1.0)), conversions(x));
        assert_agree(x);
        assert_agree(x as f32);
    }
}

#[test]
fn long_products_and_scatters_keep_their_digits_in_single_precision() -> Outcome {
    const ROWS: usize = 1_000_000;
    let rows = ROWS as f64;
    let samples = |columns: usize| Array::new(ROWS, columns, &vec![0.3; ROWS * columns]);
    let classes: Vec<usize> = (0..ROWS).map(|row| usize::from(row % 4 == 3)).collect();
    let cases: [(Function, [f64; 2]); 4] = [
        (
            Function::new(|w| (samples(2).matmul(Array::column(w)) - 0.1).squared_norm()),
            [rows * 0.192; 2],
        ),
        (
            Function::new(|w| samples(2).column_sums().dot(Array::row(w))),
            [rows * 0.3; 2],
        ),
        (
            Function::new(|w| classes.iter().map(|&class| (w[class] - 0.1).powi(2)).sum()),
            [rows * 0.9, rows * 0.3],
        ),
        (
            Function::new(|w| (samples(2).transpose() * Array::column(w)).sum()),
            [rows * 0.3; 2],
        ),
    ];
    for (f, expected) in cases {
        let mut f = f.with_precision::<f32>().with_planning(Planning::Eager);
        f.value(&[0.5; 2])?;
        let slopes = f.gradient(&[0.7; 2])?;
        assert_close(&[slopes[0].into(), slopes[1].into()], &expected, 5e-5);
    }
    Ok(())
}
