//! The residuals of Moré, Garbow and Hillstrom, ACM TOMS 7(1), 1981. Indices count from 1 there.

use std::f64::consts::TAU;

use curvet::prelude::*;

/// Problem `number` at `x`, with `m` residuals and the observations `y` and `u`.
pub fn residuals(number: u32, m: usize, y: &[f64], u: &[f64], x: &[Var]) -> Vec<Var> {
    let n = x.len();
    let each = |count: usize, residual: &dyn Fn(usize, f64) -> Var| {
        (0..count)
            .map(|index| residual(index, index as f64 + 1.0))
            .collect::<Vec<Var>>()
    };
    let sum = |term: &dyn Fn(Var, f64) -> Var| {
        each(n, &|j, place| term(x[j], place))
            .into_iter()
            .sum::<Var>()
    };
    let padded = |index: usize| x.get(index).copied().unwrap_or_default();
    let (h, root) = (1.0 / (n as f64 + 1.0), 1e-5_f64.sqrt());
    match number {
        1 | 21 => x
            .chunks(2)
            .flat_map(|x| [10.0 * (x[1] - x[0] * x[0]), 1.0 - x[0]])
            .collect(),
        2 => vec![
            -13.0 + x[0] + ((5.0 - x[1]) * x[1] - 2.0) * x[1],
            -29.0 + x[0] + ((x[1] + 1.0) * x[1] - 14.0) * x[1],
        ],
        3 => vec![
            1e4 * x[0] * x[1] - 1.0,
            (-x[0]).exp() + (-x[1]).exp() - 1.0001,
        ],
        4 => vec![x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2.0],
        5 => each(m, &|k, i| y[k] - x[0] * (1.0 - x[1].powf(i))),
        6 => each(m, &|_, i| {
            2.0 + 2.0 * i - (i * x[0]).exp() - (i * x[1]).exp()
        }),
        7 => {
            let turns = (x[1] / x[0]).atan() / TAU + if x[0] < 0.0 { 0.5 } else { 0.0 };
            vec![
                10.0 * (x[2] - 10.0 * turns),
                10.0 * (x[0].hypot(x[1]) - 1.0),
                x[2],
            ]
        }
        8 => each(m, &|k, i| {
            y[k] - x[0] - i / ((16.0 - i) * x[1] + i.min(16.0 - i) * x[2])
        }),
        9 => each(m, &|k, i| {
            x[0] * (-x[1] * ((8.0 - i) / 2.0 - x[2]).powi(2) / 2.0).exp() - y[k]
        }),
        10 => each(m, &|k, i| {
            x[0] * (x[1] / (45.0 + 5.0 * i + x[2])).exp() - y[k]
        }),
        11 => each(m, &|_, i| {
            (-(25.0 + (-50.0 * (i / 100.0).ln()).powf(2.0 / 3.0) - x[1])
                .abs()
                .powf(x[2])
                / x[0])
                .exp()
                - i / 100.0
        }),
        12 => each(m, &|_, i| {
            (-i / 10.0 * x[0]).exp()
                - (-i / 10.0 * x[1]).exp()
                - x[2] * ((-i / 10.0).exp() - (-i).exp())
        }),
        13 | 22 => {
            let block = |x: &[Var]| {
                [
                    x[0] + 10.0 * x[1],
                    5_f64.sqrt() * (x[2] - x[3]),
                    (x[1] - 2.0 * x[2]).powi(2),
                    10_f64.sqrt() * (x[0] - x[3]).powi(2),
                ]
            };
            x.chunks(4).flat_map(block).collect()
        }
        14 => {
            let (valleys, ten) = (
                [
                    10.0 * (x[1] - x[0] * x[0]),
                    90_f64.sqrt() * (x[3] - x[2] * x[2]),
                ],
                10_f64.sqrt(),
            );
            vec![
                valleys[0],
                1.0 - x[0],
                valleys[1],
                1.0 - x[2],
                ten * (x[1] + x[3] - 2.0),
                (x[1] - x[3]) / ten,
            ]
        }
        15 => each(m, &|k, _| {
            y[k] - x[0] * (u[k] * u[k] + u[k] * x[1]) / (u[k] * u[k] + u[k] * x[2] + x[3])
        }),
        16 => each(m, &|_, i| {
            (x[0] + i / 5.0 * x[1] - (i / 5.0).exp()).powi(2)
                + (x[2] + x[3] * (i / 5.0).sin() - (i / 5.0).cos()).powi(2)
        }),
        17 => each(m, &|k, i| {
            y[k] - x[0]
                - x[1] * (10.0 * (1.0 - i) * x[3]).exp()
                - x[2] * (10.0 * (1.0 - i) * x[4]).exp()
        }),
        18 => each(m, &|_, i| {
            let t = -i / 10.0;
            x[2] * (t * x[0]).exp() - x[3] * (t * x[1]).exp() + x[5] * (t * x[4]).exp()
                - (t.exp() - 5.0 * (10.0 * t).exp() + 3.0 * (4.0 * t).exp())
        }),
        19 => each(m, &|k, i| {
            let t = (i - 1.0) / 10.0;
            y[k] - x[0] * (-t * x[4]).exp()
                - (1..4)
                    .map(|peak| x[peak] * (-x[4 + peak] * (t - x[7 + peak]).powi(2)).exp())
                    .sum::<Var>()
        }),
        20 => {
            let fit = each(29, &|_, i| {
                sum(&|x, j| x * (j - 1.0) * (i / 29.0).powf(j - 2.0))
                    - sum(&|x, j| x * (i / 29.0).powf(j - 1.0)).powi(2)
                    - 1.0
            });
            [fit, vec![x[0], x[1] - x[0] * x[0] - 1.0]].concat()
        }
        23 => [
            each(n, &|k, _| root * (x[k] - 1.0)),
            vec![sum(&|x, _| x * x) - 0.25],
        ]
        .concat(),
        24 => {
            let grown = |k: usize| (x[k] / 10.0).exp();
            let pairs = each(n - 1, &|k, i| {
                root * (grown(k + 1) + grown(k) - ((i + 1.0) / 10.0).exp() - (i / 10.0).exp())
            });
            let singles = each(n - 1, &|k, _| root * (grown(k + 1) - (-0.1_f64).exp()));
            [
                vec![x[0] - 0.2],
                pairs,
                singles,
                vec![sum(&|x, j| (n as f64 - j + 1.0) * x * x) - 1.0],
            ]
            .concat()
        }
        25 => {
            let total = sum(&|x, j| j * (x - 1.0));
            [each(n, &|k, _| x[k] - 1.0), vec![total, total * total]].concat()
        }
        26 => each(m, &|k, i| {
            n as f64 - sum(&|x, _| x.cos()) + i * (1.0 - x[k].cos()) - x[k].sin()
        }),
        27 => [
            each(n - 1, &|k, _| x[k] + sum(&|x, _| x) - (n as f64 + 1.0)),
            vec![x.iter().product::<Var>() - 1.0],
        ]
        .concat(),
        28 => each(m, &|k, i| {
            2.0 * x[k] - padded(k.wrapping_sub(1)) - padded(k + 1)
                + h * h * (x[k] + i * h + 1.0).powi(3) / 2.0
        }),
        29 => each(m, &|k, i| {
            x[k] + h / 2.0
                * sum(&|x, j| (1.0 - i.max(j) * h) * i.min(j) * h * (x + j * h + 1.0).powi(3))
        }),
        30 => each(m, &|k, _| {
            (3.0 - 2.0 * x[k]) * x[k] - padded(k.wrapping_sub(1)) - 2.0 * padded(k + 1) + 1.0
        }),
        31 => each(m, &|k, _| {
            let band = (k.saturating_sub(5)..n.min(k + 2)).filter(|&j| j != k);
            x[k] * (2.0 + 5.0 * x[k] * x[k]) + 1.0 - band.map(|j| x[j] * (1.0 + x[j])).sum::<Var>()
        }),
        32 => each(m, &|k, _| padded(k) - 2.0 * sum(&|x, _| x) / m as f64 - 1.0),
        33 => each(m, &|_, i| i * sum(&|x, j| j * x) - 1.0),
        34 => {
            let total: Var = (1..n - 1).map(|k| (k as f64 + 1.0) * x[k]).sum();
            each(m, &|k, i| {
                if k == 0 || k == m - 1 {
                    Var::constant(-1.0)
                } else {
                    (i - 1.0) * total - 1.0
                }
            })
        }
        35 => each(m, &|k, i| {
            let chebyshev = |z: Var| {
                (0..k)
                    .fold((Var::constant(1.0), z), |(lower, upper), _| {
                        (upper, 2.0 * z * upper - lower)
                    })
                    .1
            };
            sum(&|x, _| chebyshev(2.0 * x - 1.0)) / n as f64
                + if k % 2 == 1 { 1.0 / (i * i - 1.0) } else { 0.0 }
        }),
        _ => panic!("there is no problem {number}"),
    }
}
