//! Memory: none allocated once warm, none leaked, and never more than the limit.

use allocation_counter::measure;
use dual::{Array, Error, Function, Planning, Var, VectorFunction};

use crate::{Outcome, scattered};

fn chained_rosenbrock(x: &[Var]) -> Var {
    x.windows(2)
        .map(|w| 100.0 * (w[1] - w[0] * w[0]).powi(2) + (1.0 - w[0]).powi(2))
        .sum()
}

#[test]
fn warm_calls_allocate_nothing() {
    let model = |x: &[Var]| {
        let square = Array::new(8, 8, x);
        let mut outputs = square
            .matmul(square.transpose())
            .tanh()
            .row_logsumexps()
            .to_vec();
        outputs.extend(square.matmul(Array::column(&x[..8])).to_vec());
        outputs.extend(x.iter().map(|x| x.sin()));
        outputs
    };
    let (points, mut out) = ([scattered(64, 1), scattered(64, 2)], [0.0; 64]);
    for planning in [Planning::Never, Planning::Automatic] {
        let f = Function::composed(model, chained_rosenbrock).with_planning(planning);
        let mut f = f.assume_pure();
        let mut round = || {
            for x in points.iter().cycle().take(40) {
                f.gradient_into(x, &mut out).unwrap();
                f.hessian_product_into(x, &points[0], &mut out).unwrap();
                f.gauss_newton_product_into(x, &points[1], &mut out)
                    .unwrap();
            }
        };
        round();
        assert_eq!(measure(round).count_total, 0);
    }
}

#[test]
fn a_vector_function_fills_the_callers_buffers() {
    let mut f = VectorFunction::new(|x| vec![x[0] * x[1], x[0] * x[0], x[1]]).assume_pure();
    let (mut values, mut tangents, mut adjoints) = ([0.0; 3], [0.0; 3], [0.0; 2]);
    let mut round = || {
        for x in [[1.0, 1.0], [2.0, 3.0]].iter().cycle().take(80) {
            f.value_into(x, &mut values).unwrap();
            f.jacobian_product_into(x, &[1.0, 10.0], &mut tangents)
                .unwrap();
            f.transposed_product_into(x, &[1.0, 10.0, 100.0], &mut adjoints)
                .unwrap();
        }
    };
    round();
    assert_eq!(measure(round).count_total, 0);
    assert_eq!(
        (values, tangents, adjoints),
        ([6.0, 4.0, 3.0], [23.0, 4.0, 10.0], [43.0, 102.0])
    );
    assert!(matches!(
        f.value_into(&[2.0, 3.0], &mut adjoints),
        Err(Error::Length { .. })
    ));
}

#[test]
fn flipping_branches_keep_memory_flat() {
    let mut f = Function::new(|x| x.iter().map(|&x| if x > 0.0 { x * x } else { -x }).sum());
    let mut run = |calls: u32| {
        for call in 0..calls {
            let x: [f64; 6] =
                std::array::from_fn(|bit| if call >> bit & 1 == 1 { 2.0 } else { -2.0 });
            assert_eq!(
                f.gradient(&x).unwrap(),
                x.map(|x| if x > 0.0 { 4.0 } else { -1.0 })
            );
        }
    };
    run(1000);
    assert!(measure(|| run(100_000)).bytes_max < 20_000);
}

#[test]
fn memory_is_linear_in_the_tape() {
    let peak = |len: usize| {
        let (points, mut f) = (
            [scattered(len, 1), scattered(len, 2)],
            Function::new(chained_rosenbrock).with_planning(Planning::Eager),
        );
        measure(|| {
            points
                .iter()
                .for_each(|x| drop(f.hessian_product(x, x).unwrap()))
        })
        .bytes_max as f64
    };
    assert!(peak(50_000) < 15.0 * peak(5_000));
}

#[test]
fn a_runaway_recording_stops_at_its_limit() -> Outcome {
    const LIMIT: usize = 1 << 20;
    let scalars = Function::new(|x| {
        let mut u = x[0];
        while u > 0.0 {
            u += 1.0;
        }
        u
    });
    let arrays = Function::new(|x| {
        if x[0] > 0.0 {
            (0..100)
                .fold(Array::row(x), |a, _| Array::concat_columns(&[a, a]))
                .sum()
        } else {
            x[0]
        }
    });
    for f in [scalars, arrays] {
        let mut f = f.with_recording_limit(LIMIT);
        let used = measure(|| {
            assert!(matches!(
                f.gradient(&[1.0]),
                Err(Error::RecordingLimit { bytes: LIMIT, .. })
            ))
        });
        assert!(used.bytes_max < 4 * LIMIT as u64);
        assert_eq!(f.gradient(&[-1.0])?, [1.0]);
    }
    Ok(())
}
