//! Formulas as textbooks guard them, each against its Taylor series or a spelling with no guard.

use dual::{Array, Function, Var, gradient_of, iterate, select};
use num_traits::ToPrimitive;

use crate::Outcome;

type Spelling = fn(&[Var]) -> Var;

fn k(value: f64) -> Var {
    Var::constant(value)
}

/// Gradients, Hessians and an inner derivative agree, with each variable and the function in three units.
pub fn assert_same(guarded: Spelling, smooth: Spelling, x: &[f64]) -> Outcome {
    let n = x.len();
    let expected = [
        Function::new(smooth).gradient(x)?,
        Function::new(smooth).hessian(x)?.into(),
    ];
    let changes = (0..=n).flat_map(|at| [(at, 60), (at, -60)]);
    for (changed, power) in changes.chain([(0, 0)]) {
        let unit = |at: usize| 2.0_f64.powi(if at == changed { power } else { 0 });
        let f =
            |x: &[Var]| guarded(&(0..n).map(|at| x[at] / unit(at)).collect::<Vec<_>>()) * unit(n);
        let x: Vec<f64> = (0..n).map(|at| x[at] * unit(at)).collect();
        let found = [
            (0, Function::new(f).gradient(&x)?),
            (1, Function::new(f).hessian(&x)?.into()),
            (0, vec![Function::new(|x| gradient_of(f, x)[0]).value(&x)?]),
        ];
        for (order, found) in found {
            let size = expected[order]
                .iter()
                .fold(0.0, |size, it| it.abs().max(size));
            let slack = [2e-6, 2e-4][order] * if size == 0.0 { 1.0 } else { size };
            for (at, (found, expected)) in found.iter().zip(&expected[order]).enumerate() {
                let found = found * unit(at % n) * [1.0, unit(at / n)][order] / unit(n);
                assert!(
                    (found - expected).abs() <= slack,
                    "{found} is not {expected}, with unit {changed} at 2^{power}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn plancks_law() -> Outcome {
    assert_same(
        |x| {
            if x[0] == 0.0 {
                k(1.0)
            } else {
                x[0] / x[0].exp_m1()
            }
        },
        |x| 1.0 - x[0] / 2.0 + x[0] * x[0] / 12.0,
        &[0.0],
    )
}

#[test]
fn the_goldman_flux() -> Outcome {
    assert_same(
        |x| {
            let v = x[0] + 40.0;
            if v.abs() < 1e-7 {
                x[1] * 10.0
            } else {
                x[1] * v / (1.0 - (-v / 10.0).exp())
            }
        },
        |x| {
            let v = (x[0] + 40.0) / 10.0;
            x[1] * 10.0 * (1.0 + v / 2.0 + v * v / 12.0)
        },
        &[-40.0, 0.1],
    )
}

#[test]
fn the_logarithmic_mean() -> Outcome {
    assert_same(
        |x| {
            if (x[0] - x[1]).abs() <= 1e-12 * x[0] {
                x[0]
            } else {
                (x[0] - x[1]) / (x[0] / x[1]).ln()
            }
        },
        |x| {
            let m = (x[0] + x[1]) / 2.0;
            let d = x[0] - x[1];
            m - d * d / (12.0 * m)
        },
        &[350.0, 350.0],
    )
}

#[test]
fn the_extreme_value_distribution() -> Outcome {
    assert_same(
        |x| {
            let z = 1.0 + x[0] * x[1];
            if x[0] == 0.0 {
                (-x[1]).exp()
            } else {
                z.powf(-1.0 / x[0])
            }
        },
        |x| (-(x[1] - x[0] * x[1] * x[1] / 2.0 + x[0] * x[0] * x[1].powi(3) / 3.0)).exp(),
        &[0.0, 0.8],
    )
}

#[test]
fn isoelastic_utility() -> Outcome {
    assert_same(
        |x| {
            if x[0] == 1.0 {
                x[1].ln()
            } else {
                (x[1].powf(1.0 - x[0]) - 1.0) / (1.0 - x[0])
            }
        },
        |x| {
            let l = x[1].ln();
            let a = 1.0 - x[0];
            l + a * l * l / 2.0 + a * a * l.powi(3) / 6.0
        },
        &[1.0, 5e4],
    )
}

#[test]
fn a_straight_arc() -> Outcome {
    assert_same(
        |x| {
            if x[0].abs() > 1e-9 {
                x[1] * (1.0 - (x[0] * 2.0).cos()) / x[0]
            } else {
                k(0.0)
            }
        },
        |x| x[1] * 2.0 * x[0],
        &[0.0, 12.0],
    )
}

#[test]
fn a_difference_of_roots() -> Outcome {
    assert_same(
        |x| {
            if x[0] == 0.0 {
                k(0.5)
            } else {
                ((1.0 + x[0]).sqrt() - 1.0) / x[0]
            }
        },
        |x| 0.5 - x[0] / 8.0 + x[0] * x[0] / 16.0,
        &[0.0],
    )
}

#[test]
fn skipped_zeros() -> Outcome {
    assert_same(
        |x| {
            x.iter()
                .enumerate()
                .filter(|(_, v)| **v != 0.0)
                .map(|(i, v)| (*v * (i as f64 + 1.0)).sin())
                .sum::<Var>()
                .exp()
        },
        |x| {
            x.iter()
                .enumerate()
                .map(|(i, v)| (*v * (i as f64 + 1.0)).sin())
                .sum::<Var>()
                .exp()
        },
        &[0.0, 0.4, 0.0],
    )
}

#[test]
fn an_infinite_time_constant() -> Outcome {
    assert_same(
        |x| {
            let t = 1.0 / x[0];
            if t.is_infinite() {
                k(3.0)
            } else {
                t * (1.0 - (-3.0 / t).exp())
            }
        },
        |x| 3.0 - 4.5 * x[0] + 4.5 * x[0] * x[0],
        &[0.0],
    )
}

#[test]
fn the_stable_log_cosh() -> Outcome {
    assert_same(
        |x| {
            let a = (x[0] - x[1]).abs();
            a + (-2.0 * a).exp().ln_1p()
        },
        |x| (2.0 * (x[0] - x[1]).cosh()).ln(),
        &[3.0, 3.0],
    )
}

#[test]
fn positive_and_negative_parts() -> Outcome {
    assert_same(
        |x| (x[0].max(0.0) + x[0].min(0.0)).sin() + x[0].max(0.0).powi(2) + x[0].min(0.0).powi(2),
        |x| x[0].sin() + x[0] * x[0],
        &[0.0],
    )
}

#[test]
fn a_scaled_hypotenuse_on_the_diagonal() -> Outcome {
    assert_same(
        |x| {
            let (a, b) = (x[0].abs().max(x[1].abs()), x[0].abs().min(x[1].abs()));
            a * (1.0 + (b / a).powi(2)).sqrt()
        },
        |x| x[0].hypot(x[1]),
        &[2.0, 2.0],
    )
}

#[test]
fn a_scaled_hypotenuse_on_an_axis() -> Outcome {
    assert_same(
        |x| {
            let (a, b) = (x[0].abs().max(x[1].abs()), x[0].abs().min(x[1].abs()));
            a * (1.0 + (b / a).powi(2)).sqrt()
        },
        |x| x[0].hypot(x[1]),
        &[0.0, 2.0],
    )
}

#[test]
fn tanh_by_its_sign() -> Outcome {
    assert_same(
        |x| {
            let e = (-2.0 * x[0].abs()).exp();
            x[0].signum() * (1.0 - e) / (1.0 + e)
        },
        |x| x[0].tanh(),
        &[0.0],
    )
}

#[test]
fn the_stable_sigmoid() -> Outcome {
    assert_same(
        |x| {
            let e = (-x[0].abs()).exp();
            if x[0] >= 0.0 {
                1.0 / (1.0 + e)
            } else {
                e / (1.0 + e)
            }
        },
        |x| x[0].sigmoid(),
        &[0.0],
    )
}

#[test]
fn the_stable_sigmoid_by_select() -> Outcome {
    assert_same(
        |x| {
            let e = (-x[0].abs()).exp();
            select(x[0].at_least(0.0), k(1.0), e) / (1.0 + e)
        },
        |x| x[0].sigmoid(),
        &[0.0],
    )
}

#[test]
fn a_divisor_held_off_zero() -> Outcome {
    assert_same(
        |x| {
            let d = x[0].abs().max(1e-9).copysign(x[0]);
            d.exp_m1() / d
        },
        |x| 1.0 + x[0] / 2.0 + x[0] * x[0] / 6.0,
        &[0.0],
    )
}

#[test]
fn keplers_equation_from_its_root() -> Outcome {
    assert_same(
        |x| {
            let mut e = k(0.0);
            while (e - x[1] * e.sin() - x[0]).abs() > 1e-12 {
                e -= (e - x[1] * e.sin() - x[0]) / (1.0 - x[1] * e.cos())
            }
            e
        },
        |x| x[0] / (1.0 - x[1]),
        &[0.0, 0.3],
    )
}

#[test]
fn herons_method_from_its_root() -> Outcome {
    assert_same(
        |x| {
            let mut u = k(3e5f64.sqrt());
            while (u * u - x[0]).abs() > 1e-11 * x[0] {
                u = 0.5 * (u + x[0] / u)
            }
            u
        },
        |x| x[0].sqrt(),
        &[3e5],
    )
}

#[test]
fn interpolation_at_a_knot() -> Outcome {
    assert_same(
        |x| {
            let (i, j) = (x[0].floor(), x[0].ceil());
            if i == j {
                2.0 * i
            } else {
                2.0 * i * (j - x[0]) + 2.0 * j * (x[0] - i)
            }
        },
        |x| 2.0 * x[0],
        &[3.0],
    )
}

#[test]
fn spherical_interpolation_at_no_angle() -> Outcome {
    assert_same(
        |x| {
            let c = x[0].cos();
            if c > 1.0 - 1e-10 {
                k(0.3)
            } else {
                (0.3 * x[0]).sin() / x[0].sin()
            }
        },
        |x| 0.3 + 0.3 * 0.91 * x[0] * x[0] / 6.0,
        &[0.0],
    )
}

#[test]
fn a_shortcut_in_a_loop() -> Outcome {
    assert_same(
        |x| {
            iterate(5, &[k(1.0)], |s| {
                vec![
                    s[0] * if x[0] == 0.0 {
                        k(1.0)
                    } else {
                        x[0].exp_m1() / x[0]
                    },
                ]
            })[0]
        },
        |x| (1.0 + x[0] / 2.0 + x[0] * x[0] / 6.0).powi(5),
        &[0.0],
    )
}

#[test]
fn rows_in_billions() -> Outcome {
    assert_same(
        |x| {
            Array::column(&[1e9, 2e9])
                .map_rows(|r| {
                    let z = x[0] * r[0];
                    vec![if x[0] == 0.0 { k(1.0) } else { z.exp_m1() / z }]
                })
                .sum()
        },
        |x| 2.0 + 1.5e9 * x[0] + 5e18 * x[0] * x[0] / 6.0,
        &[0.0],
    )
}

#[test]
fn two_rates_in_unlike_units() -> Outcome {
    assert_same(
        |x| {
            let a = |r: Var, t: f64| {
                if r == 0.0 {
                    k(1.0)
                } else {
                    (r * t).exp_m1() / (r * t)
                }
            };
            a(x[0], 1e9) * a(x[1], 1e-9)
        },
        |x| {
            let a = |z: Var| 1.0 + z / 2.0 + z * z / 6.0;
            a(x[0] * 1e9) * a(x[1] * 1e-9)
        },
        &[0.0; 2],
    )
}

#[test]
fn a_table_read_by_a_cast() -> Outcome {
    assert_same(
        |x| {
            let i = x[0].to_usize().unwrap();
            let f = x[0] - i as f64;
            if f == 0.0 {
                k(i as f64 * 3.0)
            } else {
                3.0 * i as f64 + 3.0 * f
            }
        },
        |x| 3.0 * x[0],
        &[2.0],
    )
}
