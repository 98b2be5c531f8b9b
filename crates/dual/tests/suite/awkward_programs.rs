//! Programs whose structure trips up a tape.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use dual::{Array, Dual, Error, Function, Planning, Var, VectorFunction, forward, logsumexp};
use num_traits::{Float, ToPrimitive};

use crate::{Outcome, assert_close};

/// Runs a test on a function as recorded, and again as planned.
fn planned_or_not<'a>(f: Function<'a>, test: impl Fn(Function<'a>) -> Outcome) -> Outcome {
    [Planning::Never, Planning::Eager]
        .into_iter()
        .try_for_each(|planning| test(f.clone().with_planning(planning)))
}

#[test]
fn a_replay_follows_the_branch_of_its_own_point() -> Outcome {
    planned_or_not(
        Function::new(|x| {
            if x[0] > 1.0 {
                x[0].powi(3)
            } else {
                x[0].powi(2)
            }
        }),
        |mut f| {
            for _ in 0..3 {
                assert_eq!(
                    (f.gradient(&[0.5])?, f.gradient(&[2.0])?),
                    (vec![1.0], vec![12.0])
                );
            }
            assert_eq!(f.recordings(), 2);
            Ok(())
        },
    )
}

#[test]
fn a_loop_may_run_for_as_long_as_its_point_needs() -> Outcome {
    let newton_root = |x: &[Var]| {
        let mut root = x[0];
        while (root * root - x[0]).abs() > 1e-15 * x[0] {
            root = 0.5 * (root + x[0] / root);
        }
        0.5 * (root + x[0] / root)
    };
    planned_or_not(Function::new(newton_root), |mut f| {
        for x in [2.0, 1e6, 0.3, 1.0, 1e-8, 2.0] {
            assert_close(&f.gradient(&[x])?, &[0.5 / x.sqrt()], 1e-13);
        }
        Ok(())
    })
}

#[test]
fn casts_and_classifications_are_guarded() -> Outcome {
    let table = [1.0, 4.0, 9.0, 16.0];
    let interpolate = |x: &[Var]| {
        let cell = x[0].to_usize().unwrap();
        table[cell] + x[0].fract() * (table[cell + 1] - table[cell])
    };
    planned_or_not(Function::new(interpolate), |mut f| {
        assert_eq!(
            [
                f.gradient(&[0.5])?,
                f.gradient(&[2.5])?,
                f.gradient(&[2.25])?
            ],
            [[3.0], [7.0], [7.0]]
        );
        Ok(())
    })?;
    planned_or_not(
        Function::new(|x| if x[1].is_nan() { x[0] } else { x[0] * x[1] }),
        |mut f| {
            assert_eq!(
                [f.gradient(&[2.0, 3.0])?, f.gradient(&[2.0, f64::NAN])?],
                [[3.0, 2.0], [1.0, 0.0]]
            );
            Ok(())
        },
    )?;
    planned_or_not(
        Function::new(|x| x[0] * x[0].detach().to_f64().unwrap()),
        |mut f| {
            assert_eq!([f.gradient(&[2.0])?, f.gradient(&[3.0])?], [[2.0], [3.0]]);
            Ok(())
        },
    )
}

#[test]
fn a_threshold_that_rounds_in_single_precision_records_once() -> Outcome {
    let mut f = Function::new(|x| if x[0] > 0.1 { x[0] } else { -x[0] }).with_precision::<f32>();
    for x in [0.1, 0.05, 0.1] {
        assert_eq!(f.gradient(&[x])?, [-1.0]);
    }
    assert_eq!(f.recordings(), 1);
    let mut epsilon = Function::new(|x| x[0] * Var::epsilon()).with_precision::<f32>();
    assert_eq!(epsilon.gradient(&[1.0])?, [f32::EPSILON]);
    Ok(())
}

#[test]
fn derivatives_follow_declared_data() -> Outcome {
    planned_or_not(
        Function::new_with_data(|x, c| c.iter().map(|c| c * x[0] * x[0]).sum()),
        |mut f| {
            assert!(matches!(f.value(&[1.0]), Err(Error::Data(_))));
            for data in [&[2.0][..], &[1.0, 4.0], &[7.0], &[0.5, 0.5]] {
                f.set_data(data)?;
                let total: f64 = data.iter().sum();
                assert_eq!(
                    (f.gradient(&[3.0])?, f.hessian_product(&[3.0], &[1.0])?),
                    (vec![6.0 * total], vec![2.0 * total])
                );
            }
            assert_eq!(f.recordings(), 2);
            Ok(())
        },
    )?;
    assert!(matches!(
        Function::new(|x| x[0]).set_data(&[1.0]),
        Err(Error::Data(_))
    ));
    Ok(())
}

#[test]
fn captured_state_is_frozen_until_a_reset() -> Outcome {
    let scale = AtomicU32::new(2);
    let mut f = Function::new(|x| f64::from(scale.load(Ordering::Relaxed)) * x[0]);
    assert_eq!(f.gradient(&[1.0])?, [2.0]);
    scale.store(5, Ordering::Relaxed);
    f.reset();
    assert_eq!(f.gradient(&[1.0])?, [5.0]);
    Ok(())
}

#[test]
fn nested_derivatives_are_right_or_refused() -> Outcome {
    let mut through_duals = Function::new(|p| {
        let x = Dual::new(p[0], Var::constant(0.0));
        p[0] * forward::derivative(|y| x * x + x * y, p[1])
    });
    assert_eq!(through_duals.gradient(&[3.0, 2.0])?, [6.0, 0.0]);

    let mut through_functions = Function::try_new(|p| {
        let slope = Function::new(|y| p[0] * p[0] + p[0] * y[0]).gradient(&[2.0])?[0];
        Ok::<_, Error>(p[0] * slope)
    });
    assert!(
        through_functions
            .gradient(&[3.0, 2.0])
            .unwrap_err()
            .to_string()
            .contains("another recording")
    );

    let mut independent = Function::new(|x| {
        x[0] * Function::new(|y| y[0] * y[0]).gradient(&[2.0]).unwrap()[0] * x[0]
    });
    assert_eq!(independent.gradient(&[3.0])?, [24.0]);
    assert!(
        catch_unwind(|| forward::derivative(|x| x * forward::derivative(|y| x + y, 1.0), 1.0))
            .is_err()
    );
    Ok(())
}

#[test]
fn variables_from_elsewhere_are_refused() -> Outcome {
    let kept = Mutex::new(None);
    Function::new(|x| {
        *kept.lock().unwrap() = Some((x[0], Array::row(x)));
        x[0]
    })
    .value(&[1.0])?;
    let (stale, stale_array) = kept.into_inner()?.unwrap();
    let misuses = [
        Function::new(|x| x[0] * stale),
        Function::new(|_| stale),
        Function::new(|x| if stale > 0.0 { x[0] } else { -x[0] }),
        Function::new(|x| (stale_array + x[0]).sum()),
        Function::new(|x| Array::row(&[x[0], stale]).sum()),
        Function::new(|x| std::thread::scope(|scope| scope.spawn(|| x[0] * 2.0).join().unwrap())),
    ];
    for mut f in misuses {
        assert!(matches!(f.gradient(&[1.0]), Err(Error::ForeignVariable)));
    }
    assert!(catch_unwind(|| stale > 0.0).is_err());
    Ok(())
}

#[test]
fn a_panic_or_error_in_the_closure_leaves_the_function_usable() -> Outcome {
    let mut f = Function::try_new(|x| {
        assert!(x[0] < 10.0, "too large");
        if x[0] > 0.0 {
            Ok(x[0] * x[0])
        } else {
            Err("not positive")
        }
    });
    assert_eq!(f.gradient(&[1.0])?, [2.0]);
    assert!(catch_unwind(AssertUnwindSafe(|| f.gradient(&[11.0]))).is_err());
    assert_eq!(f.gradient(&[1.0])?, [2.0]);
    assert_eq!(
        f.gradient(&[-1.0]).unwrap_err().to_string(),
        "the closure failed: not positive"
    );
    assert_eq!(f.hessian_product(&[1.0], &[1.0])?, [2.0]);
    Ok(())
}

#[test]
fn a_generic_cast_never_drops_a_derivative() {
    fn squared<T: Float>(x: T) -> T {
        x * T::from(x).unwrap()
    }
    assert!(catch_unwind(|| Function::new(|x| squared(x[0])).gradient(&[3.0])).is_err());
    assert!(catch_unwind(|| squared(Dual::new(3.0, 1.0))).is_err());
}

#[test]
fn a_deep_tape_needs_no_stack() -> Outcome {
    let compound = Function::new(|x| (0..1_000_000).fold(x[0], |u, _| u + u * 0.5_f64.powi(20)));
    let on_small_stack = std::thread::Builder::new().stack_size(256 << 10).spawn(|| {
        planned_or_not(compound, |mut f| {
            for x in [1.0, 2.0] {
                assert_close(&f.gradient(&[x])?, &[2.595_226_670_281_386], 1e-12);
            }
            Ok(())
        })
        .is_ok()
    });
    assert!(on_small_stack?.join().unwrap());
    Ok(())
}

#[test]
fn shared_results_are_swept_once() -> Outcome {
    planned_or_not(
        Function::new(|x| (0..100).fold(x[0], |u, _| u + u)),
        |mut f| {
            assert_eq!(
                [f.gradient(&[1.0])?, f.gradient(&[2.0])?],
                [[2.0_f64.powi(100)]; 2]
            );
            Ok(())
        },
    )
}

#[test]
fn empty_inputs_give_the_neutral_elements() -> Outcome {
    let mut f = VectorFunction::new(|x| {
        let row = Array::row(x);
        vec![
            x.iter().sum(),
            x.iter().product(),
            logsumexp(x),
            row.sum(),
            row.product(),
            row.logsumexp(),
        ]
    });
    assert_eq!(f.value(&[])?, [0.0, 1.0, f64::NEG_INFINITY].repeat(2));
    assert_eq!(f.jacobian(&[])?, [0.0; 0]);
    planned_or_not(Function::new(|x| x.iter().sum()), |mut f| {
        assert_eq!(
            [
                f.gradient(&[])?,
                f.hessian_product(&[], &[])?,
                f.hessian(&[])?.into()
            ],
            [[0.0; 0]; 3]
        );
        Ok(())
    })
}

#[test]
fn constants_and_sums_have_zero_derivatives() -> Outcome {
    planned_or_not(Function::new(|_| Var::constant(3.0)), |mut f| {
        assert_eq!(
            [
                f.gradient(&[1.0, 2.0])?,
                f.hessian_product(&[2.0, 1.0], &[1.0, 1.0])?
            ],
            [[0.0; 2]; 2]
        );
        Ok(())
    })?;
    planned_or_not(Function::new(|x| x.iter().sum()), |mut f| {
        assert_eq!(f.hessian(&[1.0; 20])?, [0.0; 400]);
        Ok(())
    })
}

#[test]
fn wrong_lengths_and_kinds_are_named() {
    let mut f = Function::new(|x| x[0] * x[1]);
    let message = |error: Error| error.to_string();
    assert_eq!(
        f.hessian_product(&[1.0, 2.0], &[1.0]).map_err(message),
        Err("`v` has 1 entries but 2 are needed".into())
    );
    assert_eq!(
        f.gradient_into(&[1.0, 2.0], &mut [0.0; 3]).map_err(message),
        Err("`out` has 3 entries but 2 are needed".into())
    );
    assert!(matches!(
        f.gauss_newton_product(&[1.0, 2.0], &[1.0, 0.0]),
        Err(Error::NotComposed)
    ));
    assert!(matches!(
        f.hessian(&[0.0; 40_000]),
        Err(Error::MatrixTooLarge { .. })
    ));
}
