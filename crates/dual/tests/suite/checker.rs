//! The derivative checker finds planted errors, and only those.

use dual::check::{self, Verdict, by_hand};
use dual::{Function, ScalarPrimitive, Var};

use crate::{Outcome, scattered};

fn objective() -> Function<'static> {
    Function::composed(
        |x| x.windows(2).map(|w| w[0].sin() * w[1].exp()).collect(),
        |z| dual::logsumexp(z) + dual::squared_norm(z),
    )
}

fn planted(mut entries: Vec<f64>, at: usize) -> Vec<f64> {
    entries[at] *= 1.001;
    entries
}

#[test]
fn a_tenth_of_a_percent_in_one_entry_is_found_at_any_scale() -> Outcome {
    let (x, v) = (scattered(6, 1), scattered(6, 2));
    let mut f = objective();
    let (gradient, product) = (f.gradient(&x)?, f.hessian_product(&x, &v)?);
    for (unit_of_x, unit_of_f) in [(1.0, 1.0), (1e-30, 1.0), (1e30, 1e-100), (1e-6, 1e100)] {
        let scaled = |entries: &[f64], factor: f64| {
            entries
                .iter()
                .map(|entry| entry * factor)
                .collect::<Vec<_>>()
        };
        let (point, slope_unit) = (scaled(&x, unit_of_x), unit_of_f / unit_of_x);
        for wrong in [None, Some(0), Some(3), Some(5)] {
            let claim =
                |entries: &[f64]| wrong.into_iter().fold(scaled(entries, slope_unit), planted);
            let reports = [
                by_hand::gradient(
                    |x| unit_of_f * f.value(&scaled(x, unit_of_x.recip())).unwrap(),
                    &point,
                    &claim(&gradient),
                )?,
                by_hand::hessian_product(
                    |x| {
                        scaled(
                            &f.gradient(&scaled(x, unit_of_x.recip())).unwrap(),
                            slope_unit,
                        )
                    },
                    &point,
                    &scaled(&v, unit_of_x),
                    &claim(&product),
                )?,
            ];
            for report in reports {
                match wrong {
                    None => assert!(report.agrees(), "{report}"),
                    Some(at) => {
                        assert_eq!(
                            (report.verdict(), report.coordinate()),
                            (Verdict::Mismatch, at),
                            "{report}"
                        );
                        assert!(
                            (report.claimed() / report.estimated() - 1.001).abs() < 1e-6,
                            "{report}"
                        );
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_wrong_primitive_is_found_at_either_order() -> Outcome {
    let verdicts = |first: f64, second: f64| -> Result<[Verdict; 3], dual::Error> {
        let sine = ScalarPrimitive::new("sine", f64::sin, move |x| first * x.cos())
            .with_second_order(move |x| -second * x.sin());
        let f = Function::composed(
            |x| vec![x[0] * x[1], x[1].exp()],
            |z| sine.apply(z[0]) + z[1] * z[1],
        );
        let (x, v) = ([0.7, 1.2], [1.0, -0.5]);
        Ok([
            check::gradient(&f, &x)?,
            check::hessian_product(&f, &x, &v)?,
            check::gauss_newton_product(&f, &x, &v)?,
        ]
        .map(|report| report.verdict()))
    };
    assert_eq!(verdicts(1.0, 1.0)?, [Verdict::Agrees; 3]);
    assert_eq!(
        verdicts(1.001, 1.001)?,
        [Verdict::Mismatch, Verdict::Agrees, Verdict::Agrees]
    );
    assert_eq!(
        verdicts(1.0, 1.001)?,
        [Verdict::Agrees, Verdict::Mismatch, Verdict::Mismatch]
    );
    Ok(())
}

#[test]
fn a_hessian_product_does_not_pass_for_a_gauss_newton_product() -> Outcome {
    let verdict = |claimed: [f64; 2]| {
        by_hand::gauss_newton_product(
            |w| vec![w[0] * w[1]],
            |z| vec![z[0] - 1.0],
            &[2.0, 3.0],
            &[1.0, 0.0],
            &claimed,
        )
        .map(|report| report.verdict())
    };
    assert_eq!(
        [
            verdict([9.0, 6.0])?,
            verdict([9.0, 11.0])?,
            verdict([9.009, 6.0])?
        ],
        [Verdict::Agrees, Verdict::Mismatch, Verdict::Mismatch]
    );
    Ok(())
}

#[test]
fn a_kink_is_told_from_a_bug() -> Outcome {
    let verdict = |f: fn(f64) -> f64, x: f64, claimed: f64| {
        by_hand::gradient(|x| f(x[0]), &[x], &[claimed]).map(|report| report.verdict())
    };
    let hinge = |x: f64| (x - 1.0).max(0.0) + x * x;
    assert_eq!(
        [
            verdict(hinge, 1.0, 2.0)?,
            verdict(hinge, 1.0, 2.5)?,
            verdict(hinge, 1.0, 3.0)?
        ],
        [Verdict::Kink; 3]
    );
    assert_eq!(verdict(hinge, 1.0, 3.1)?, Verdict::Mismatch);
    assert_eq!(
        [
            verdict(hinge, 1.0 + 1e-7, 3.0 + 2e-7)?,
            verdict(hinge, 1.0 + 1e-7, 2.5)?
        ],
        [Verdict::Agrees, Verdict::Mismatch]
    );
    assert_eq!(verdict(f64::floor, 2.0, 0.0)?, Verdict::Kink);
    assert_eq!(
        verdict(f64::sqrt, 0.0, f64::INFINITY)?,
        Verdict::Inconclusive
    );
    assert_eq!(verdict(f64::sin, 1.0, f64::NAN)?, Verdict::Mismatch);
    Ok(())
}

#[test]
fn hard_functions_raise_no_alarm_and_hide_no_error() -> Outcome {
    type Formula = fn(Var) -> Var;
    let cases: [(Formula, f64); 10] = [
        (|x| (1e6 * x).sin(), 1.0),
        (|x| (-((x - 1000.0) / 1e-3).powi(2)).exp(), 1000.0005),
        (|x| 1e9 + x.sin(), 0.5),
        (|x| (1e8 + x) - 1e8 + 1e-3 * x, 0.3),
        (|x| x.cos() + x, 1e-200),
        (|x| x.ln(), 1e-200),
        (|x| x.ln(), 1e200),
        (|x| x.exp(), 700.0),
        (|x| (1.0 - x).sqrt(), 0.999_999),
        (|x| x.exp() - 1.0, 1e-12),
    ];
    for (index, (formula, x)) in cases.into_iter().enumerate() {
        let mut f = Function::new(|x| formula(x[0]));
        let report = check::gradient(&f, &[x])?;
        assert!(report.agrees(), "case {index}: {report}");
        let wrong = planted(f.gradient(&[x])?, 0);
        let report = by_hand::gradient(|x| f.value(x).unwrap(), &[x], &wrong)?;
        assert_eq!(
            report.verdict(),
            Verdict::Mismatch,
            "case {index}: {report}"
        );
    }
    Ok(())
}

#[test]
fn flat_points_and_single_precision_agree() -> Outcome {
    assert!(
        check::gradient(
            &Function::new(|x| 1.0 + x[0] * x[0] + (x[1] - 1.0).powi(4)),
            &[0.0, 1.0, 5.0]
        )?
        .agrees()
    );
    assert!(
        check::hessian_product(&Function::new(|x| x.iter().sum()), &[1.0, 2.0], &[1.0, 1.0])?
            .agrees()
    );
    assert_ne!(
        check::gradient(&Function::new(|x| x[0] / (x[0] * 1.0)), &[0.003])?.verdict(),
        Verdict::Mismatch
    );
    let (f, x) = (objective().with_precision::<f32>(), [0.3, -0.8, 1.1]);
    for report in [
        check::gradient(&f, &x)?,
        check::hessian_product(&f, &x, &x)?,
        check::gauss_newton_product(&f, &x, &x)?,
    ] {
        assert!(report.agrees(), "{report}");
    }
    Ok(())
}

#[test]
fn a_property_test_shrinks_to_a_simple_point() {
    check::property(&objective(), check::points(4, -2.0..2.0)).unwrap();
    let faulty = ScalarPrimitive::new("square", |x| x * x, |x| if x > 2.5 { x } else { 2.0 * x });
    let failure = check::property(
        &Function::new(|x| faulty.apply(x[1]) + x[0] * x[2]),
        check::points(3, -9.0..9.0),
    )
    .unwrap_err();
    assert_eq!(failure.point(), [0.0, 3.0, 0.0], "{failure}");
    assert!(check::property(&Function::new(|x| x[0].ln()), check::points(1, -2.0..-1.0)).is_err());
}

#[test]
fn a_small_slope_in_a_large_variable_is_checked() -> Outcome {
    let dropped = Function::new(|x| 1e-5 * x[0].detach() + x[1] * x[1]).with_precision::<f32>();
    assert_eq!(
        check::gradient(&dropped, &[3.1e5, 1.0])?.verdict(),
        Verdict::Mismatch
    );
    let kept = Function::new(|x| 1e-5 * x[0] + x[1] * x[1]).with_precision::<f32>();
    assert!(check::gradient(&kept, &[3.1e5, 1.0])?.agrees());
    Ok(())
}

#[test]
fn a_function_that_moves_in_steps_is_no_mismatch() -> Outcome {
    let stepped: [fn(&[f64]) -> f64; 3] = [
        |x| f64::from((x[0] as f32).sin()),
        |x| (1e6 * x[0].sin()).round() / 1e6,
        |x| 0.5 * x[0].sin() + 0.5 * f64::from((x[0] as f32).sin()),
    ];
    for (f, x) in stepped
        .into_iter()
        .flat_map(|f| [0.3, 1.7, 25.0].map(|x| (f, x)))
    {
        let verdict = |claim: f64| by_hand::gradient(f, &[x], &[claim]).map(|it| it.verdict());
        assert_ne!(verdict(x.cos())?, Verdict::Mismatch, "at {x}");
        assert_ne!(verdict(1.2 * x.cos())?, Verdict::Agrees, "at {x}");
    }
    Ok(())
}
