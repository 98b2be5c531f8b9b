//! Calls at points where half the variables sit on harmless ties, against calls where none does.

use std::sync::LazyLock;

use dual::{Function, Var, select};

use super::walk::{Draw, Walk};
use super::{Call, figure, race, ratio};

const CELLS: usize = 1000;
static SHAPE: LazyLock<Vec<f64>> = LazyLock::new(|| Draw(13).normals(CELLS, 1.0));

fn advected(x: &[Var], limiter: impl Fn(Var, Var) -> Var) -> Var {
    let (n, mut q) = (x.len(), x.to_vec());
    for _ in 0..2 {
        let slope = |i: usize| limiter(q[i] - q[(i + n - 1) % n], q[(i + 1) % n] - q[i]);
        let flux: Vec<Var> = (0..n).map(|i| 0.4 * (q[i] + 0.3 * slope(i))).collect();
        (0..n).for_each(|i| q[i] -= flux[i] - flux[(i + n - 1) % n]);
    }
    q.iter()
        .zip(0..)
        .map(|(q, i)| (q - f64::from(i).sin()).powi(2))
        .sum()
}

fn minmod(x: &[Var]) -> Var {
    advected(x, |a, b| match a * b > 0.0 {
        true if a.abs() < b.abs() => a,
        true => b,
        false => 0.0.into(),
    })
}

fn minmod_by_select(x: &[Var]) -> Var {
    advected(x, |a, b| {
        select(
            (a * b).above(0.0),
            select(a.abs().below(b.abs()), a, b),
            0.0,
        )
    })
}

fn minmod_by_extremes(x: &[Var]) -> Var {
    advected(x, |a, b| a.min(b).max(0.0) + a.max(b).min(0.0))
}

fn minmod_by_signs(x: &[Var]) -> Var {
    advected(x, |a, b| match (a > 0.0 && b > 0.0, a < 0.0 && b < 0.0) {
        (true, _) => a.min(b),
        (_, true) => a.max(b),
        _ => 0.0.into(),
    })
}

fn upwind(x: &[Var]) -> Var {
    advected(x, |a, b| if a + b > 0.0 { a } else { b })
}

fn lasso(x: &[Var]) -> Var {
    let misfit = |pair: &[Var]| (pair[0] - 0.5 * pair[1]).softplus() + 0.1 * (pair[0] - 1.0).abs();
    x.windows(2).map(misfit).sum()
}

/// A field whose first half may be flat. It is rough, or it only grows and shrinks, which keeps its path.
fn field(x: &[f64], is_flat: bool, is_rough: bool, out: &mut [f64]) {
    let shape = &SHAPE[..];
    for (i, (cell, x)) in out
        .iter_mut()
        .zip(x.iter().map(|own| [x[0], *own]))
        .enumerate()
    {
        let height = if is_rough {
            (1e3 * x[1]).fract()
        } else {
            (2.0 + 0.1 * x[0]) * shape[i]
        };
        *cell = 1.0
            + if is_flat && 2 * i < CELLS {
                0.0
            } else {
                height
            };
    }
}

pub fn print_all() {
    type Form = fn(&[Var]) -> Var;
    let forms: [(&str, Form, bool); 7] = [
        ("minmod by `if a * b > 0`", minmod, false),
        ("upwinding by `if`", upwind, false),
        ("minmod by `min` and `max`", minmod_by_extremes, false),
        ("minmod by `select`", minmod_by_select, false),
        ("minmod by a test of each sign", minmod_by_signs, false),
        ("a lasso", lasso, false),
        ("a lasso's H v", lasso, true),
    ];
    println!(
        "\n| with ties, over without | on one path | on a new path each call |\n|---|--:|--:|"
    );
    let walk = Walk::new(&Draw(12).normals(CELLS, 1.0), None);
    for (name, form, is_product) in forms {
        let call = |is_flat: bool, is_rough: bool| -> Call {
            let (mut f, [mut at, mut out]) =
                (Function::new(form), [(); 2].map(|()| vec![0.0; CELLS]));
            Box::new(move |x| {
                field(x, is_flat, is_rough, &mut at);
                match is_product {
                    true => f.hessian_product_into(&at, x, &mut out).unwrap(),
                    false => _ = f.gradient_into(&at, &mut out).unwrap(),
                }
            })
        };
        let [steady, changing] = [false, true].map(|is_rough| {
            let [tied, ordinary] =
                race(&walk, [true, false].map(|is_flat| call(is_flat, is_rough)));
            figure(ratio(&tied, &ordinary))
        });
        println!("| {name} | {steady} | {changing} |");
    }
}
