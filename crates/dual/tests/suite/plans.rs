//! Loops as people write them, through each pass of a plan, on threads and in machine code.

use dual::{Array, Dual, Function, Planning, Real, Var};

use crate::{Outcome, assert_near, dot, scattered};

/// Holds the planned function to forward mode along one direction, at two points.
pub fn assert_plan_is_right(
    len: usize,
    recorded: impl Fn(&[Var]) -> Var + Send + Sync,
    forward: impl Fn(&[Dual<Dual>]) -> Dual<Dual>,
) -> Outcome {
    let (mut f, v) = (
        Function::new(recorded).with_planning(Planning::Eager),
        scattered(len, 9),
    );
    f.value(&scattered(len, 0))?;
    for x in [1, 2].map(|seed| scattered(len, seed)) {
        let moving = |(&x, &v): (&f64, &f64)| Dual::new(Dual::new(x, v), Dual::new(v, 0.0));
        let jet = forward(&x.iter().zip(&v).map(moving).collect::<Vec<_>>());
        let expected = [
            jet.value().value(),
            jet.value().tangent(),
            jet.tangent().tangent(),
        ];
        let found = [
            f.value(&x)?,
            dot(&v, &f.gradient(&x)?),
            dot(&v, &f.hessian_product(&x, &v)?),
        ];
        assert_near(&found, &expected, 1e-10);
    }
    assert_eq!(f.recordings(), 1);
    Ok(())
}

#[test]
fn sweeps_over_a_grid_with_odd_ends() -> Outcome {
    fn heat<T: Real>(x: &[T]) -> T {
        let (mut u, last) = (x.to_vec(), x.len() - 1);
        for _ in 0..5 {
            let beside = |i: usize| {
                [
                    u[i.checked_sub(1).unwrap_or(last)],
                    if i == last { x[7] } else { u[i + 1] },
                ]
            };
            u = (0..=last)
                .map(|i| (beside(i)[0] + beside(i)[1]).tanh() * x[i] + T::constant(0.5) * u[i])
                .collect();
        }
        u.iter().map(|&u| u * u).sum()
    }
    assert_plan_is_right(700, heat, heat)
}

#[test]
fn a_wide_sequence_with_a_loss_at_each_step() -> Outcome {
    fn recurrent<T: Real>(x: &[T]) -> T {
        let (mut state, mut total) = (x[..16].to_vec(), T::zero());
        for input in scattered(90, 4) {
            let turn = |i: usize| (state[(i + 1) % 16] * x[16 + i] + T::constant(input)).tanh();
            state = (0..16).map(turn).collect();
            let scale = state
                .iter()
                .zip(x)
                .map(|(&s, &w)| (s * w).exp())
                .sum::<T>()
                .ln();
            assert!(scale < T::constant(9.0));
            total += state.iter().map(|&s| (s - scale).powi(2)).sum::<T>().sqrt();
        }
        total
    }
    assert_plan_is_right(32, recurrent, recurrent)
}

#[test]
fn a_nest_with_inner_reductions() -> Outcome {
    fn nearest<T: Real>(centres: &[T]) -> T {
        let distance = |point: &[f64], centre: &[T]| {
            let gaps = centre.iter().zip(point).map(|(&c, &p)| c - T::constant(p));
            gaps.map(|gap| gap * gap).sum::<T>()
        };
        let least = |point: &[f64]| {
            (centres.chunks(5).map(|it| distance(point, it))).fold(T::infinity(), T::min)
        };
        scattered(3000, 4).chunks(5).map(least).sum()
    }
    assert_plan_is_right(150, nearest, nearest)
}

#[test]
fn a_sequence_too_long_to_keep_all_its_states() -> Outcome {
    fn spiral<T: Real>(p: &[T]) -> T {
        let (mut state, step) = ([p[0], p[1], p[2]], T::constant(1e-5));
        for _ in 0..180_001 {
            let [a, b, c] = state;
            state = [a + step * b * c, b - step * a * p[3], c - step * a * b];
        }
        state[0] * state[1] + state[2]
    }
    assert_plan_is_right(4, spiral, spiral)
}

/// A running maximum gives half to each side of a tie, in the order of the loop.
#[test]
fn a_rolled_maximum_splits_ties_as_it_did() -> Outcome {
    let mut f = Function::new(|x| x.iter().fold(x[0] - 1.0, |top, &x| top.max(x)))
        .with_planning(Planning::Eager);
    let (mut x, mut expected) = (scattered(2000, 1), vec![0.0; 2000]);
    f.value(&x)?;
    for (index, share) in [(100, 0.25), (900, 0.25), (1500, 0.5)] {
        (x[index], expected[index]) = (2.0, share);
    }
    assert_eq!(f.gradient(&x)?, expected);
    Ok(())
}

#[test]
fn a_rolled_guard_still_notices_one_row() -> Outcome {
    let mut f = Function::new(|x| x.iter().map(|&x| if x < 1.5 { x * x } else { -x }).sum())
        .with_planning(Planning::Eager);
    let mut x = scattered(2000, 1);
    f.gradient(&scattered(2000, 2))?;
    assert_eq!((f.gradient(&x)?[1234], f.recordings()), (2.0 * x[1234], 1));
    x[1234] = 2.0;
    assert_eq!((f.gradient(&x)?[1234], f.recordings()), (-1.0, 2));
    Ok(())
}

/// Compiling comes after a few dozen calls, and a resumed run must repeat bit for bit.
#[test]
fn a_warm_tape_gives_the_bits_of_a_cold_one() -> Outcome {
    let sides = [2, 3, 9, 13, 17];
    for (rows, inner, columns) in
        (0..25).map(|it| (sides[it % 5], sides[it / 5], sides[(it + it / 5) % 5]))
    {
        let f = Function::new(|x| {
            let (a, b) = (
                Array::new(rows, inner, &x[..rows * inner]),
                Array::new(inner, columns, &x[..inner * columns]),
            );
            let layer = (a.matmul(b) + Array::row(&x[..columns])).tanh();
            (layer.matmul(b.transpose()) * a).softplus().sum()
                + layer.transpose().matmul(layer).squared_norm()
        });
        let mut f = f.with_precision::<f32>().with_planning(Planning::Never);
        let point = |seed| {
            scattered(17 * 17, seed)
                .into_iter()
                .map(|it| it as f32)
                .collect::<Vec<_>>()
        };
        let mut answers = |seed| {
            let x = point(seed);
            Ok::<_, dual::Error>((f.gradient(&x)?, f.hessian_product(&x, &x)?, f.value(&x)?))
        };
        let cold = answers(0)?;
        (1..40).try_for_each(|seed| answers(seed).map(drop))?;
        assert_eq!(answers(0)?, cold);
    }
    Ok(())
}

#[test]
fn threads_change_no_bit_of_a_large_map() {
    let x = scattered(300_001, 1);
    let answers = [1, 2, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
        pool.unwrap().install(|| {
            let mut f = Function::composed_over_arrays(
                |x, _| vec![x],
                |z, _| (z[0].tanh() * z[0].exp()).sum(),
            );
            f.set_data(&[]).unwrap();
            f.gradient(&scattered(x.len(), 2)).unwrap();
            (f.gradient(&x).unwrap(), f.value(&x).unwrap())
        })
    });
    assert!(answers[1] == answers[0] && answers[2] == answers[0]);
    let slopes: Vec<f64> = x
        .iter()
        .map(|x| x.exp() * (x.tanh() + x.cosh().powi(-2)))
        .collect();
    assert_near(&answers[0].0, &slopes, 1e-14);
    assert_near(
        &[answers[0].1],
        &[x.iter().map(|x| x.tanh() * x.exp()).sum()],
        1e-11,
    );
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64", feature = "native"))]
fn machine_code_is_never_writable() -> Outcome {
    let mut f =
        Function::new(|x| x.iter().map(|x| x.exp() * x).sum()).with_planning(Planning::Eager);
    for seed in 0..2 {
        f.gradient(&scattered(100, seed))?;
    }
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let fields = maps
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let executable: Vec<_> = fields.filter(|fields| fields[1].contains('x')).collect();
    assert!(executable.iter().all(|fields| !fields[1].contains('w')));
    // Only a kernel's memory has no name.
    let is_set = |name, value| std::env::var(name).as_deref() == Ok(value);
    let is_native = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && !is_set("CURVET_NATIVE", "off")
        && !is_set("CURVET_SIMD", "baseline");
    assert_eq!(executable.iter().any(|fields| fields.len() == 5), is_native);
    Ok(())
}

#[test]
fn loops_with_wide_state() -> Outcome {
    fn ring<T: Real>(x: &[T], steps: usize) -> T {
        let (mut state, n) = (x.to_vec(), x.len());
        for _ in 0..steps {
            let pull = |i: usize| x[i] * state[(7 * i + 1) % n].sin() - state[i] * x[0].exp();
            state = (0..n).map(|i| state[i] + pull(i) * 0.01).collect();
        }
        state.iter().map(|&it| it * it).sum()
    }
    for (width, steps) in [(6, 400), (13, 100), (40, 20), (150, 70)] {
        assert_plan_is_right(width, |x| ring(x, steps), |x| ring(x, steps))?;
    }
    Ok(())
}

#[test]
fn a_loop_has_the_sines_of_any_angle() -> Outcome {
    let times: Vec<f64> = (0..600).map(|step| -(-1.07_f64).powi(step)).collect();
    let mut f = Function::new(|x| {
        Array::column(&times).fold_rows(&[x[0], x[1]], |state, row| {
            let (sine, cosine) = row[0].sin_cos();
            vec![state[0] * x[0] + sine, state[1] * x[1] + cosine * state[0]]
        })[1]
    });
    for x in [0.9, 0.99, 1.0] {
        let step = |[a, b]: [f64; 2], time: &f64| [a * x + time.sin(), b * x + time.cos() * a];
        let expected = times.iter().fold([x; 2], step)[1];
        assert_near(&[f.value(&[x; 2])?], &[expected], 1e-12);
    }
    Ok(())
}

#[test]
fn invariants_and_special_functions_in_a_long_loop() -> Outcome {
    fn counts<T: Real>(x: &[T]) -> T {
        let term = |(index, &own): (usize, &T)| {
            let (shape, shifted) = (x[0].exp(), own * 0.1 + (index as f64 * 0.07 - 3.315));
            let positive = shape + index as f64 * 0.1;
            let guarded = dual::select(
                own.above(9.0),
                (x[1] - 9.0).ln(),
                (x[1] * x[2]).cosh() / shape,
            );
            positive.ln_gamma() - shape.ln_gamma() * own
                + positive.digamma()
                + shifted.erf() * shifted.erfc()
                + (own * 0.01 - 1.5).ln_gamma()
                + guarded
        };
        x.iter().enumerate().map(term).sum()
    }
    assert_plan_is_right(700, counts, counts)
}

#[test]
fn sums_over_pairs_of_points() -> Outcome {
    fn pairs<T: Real>(x: &[T]) -> T {
        let moved: Vec<T> = x.iter().map(|it| it.sinh()).collect();
        let mut energy = T::zero();
        for i in 0..x.len() / 3 {
            for j in 0..i {
                let apart = |k: usize| (moved[3 * i + k] - x[3 * j + k]).powi(2);
                energy += (apart(0) + apart(1) + apart(2) + 1.0).recip();
            }
        }
        energy
    }
    assert_plan_is_right(240, pairs, pairs)
}
