//! A `select` with NaN on its losing side, against the same with that side's argument made safe.

use dual::{Array, Function, Var, select};

use super::walk::{Draw, Walk};
use super::{assert_agrees, figure, gradient_of, race, ratio};

/// x ln x where x is positive.
fn term(x: Var, is_guarded: bool) -> Var {
    let is_positive = x.above(0.0);
    let safe = match is_guarded {
        true => select(is_positive, x, Var::constant(1.0)),
        false => x,
    };
    select(is_positive, safe * safe.ln(), 0.1 * x * x)
}

fn plain_loop(x: &[Var], is_guarded: bool) -> Var {
    x.iter().map(|&x| term(x, is_guarded)).sum()
}

fn recurrence(x: &[Var], is_guarded: bool) -> Var {
    (x.iter()).fold(x[0], |state, &x| {
        0.99 * state + term(x + 0.001 * state, is_guarded)
    })
}

/// No two steps in a row are alike, so a plan leaves them scalar.
fn irregular(x: &[Var], is_guarded: bool) -> Var {
    x.iter().enumerate().fold(x[0], |state, (index, &x)| {
        let damped = (0..index.count_ones()).fold(state, |state, _| 0.999 * state);
        damped + term(x + 0.001 * damped, is_guarded)
    })
}

fn rows(x: &[Var], is_guarded: bool) -> Var {
    Array::column(x)
        .map_rows(|row| vec![term(row[0], is_guarded)])
        .sum()
}

fn arrays(x: &[Var], is_guarded: bool) -> Var {
    let x = Array::row(x);
    let is_positive = x.above(0.0);
    let safe = match is_guarded {
        true => is_positive.select(x, 1.0),
        false => x,
    };
    is_positive.select(safe * safe.ln(), 0.1 * x * x).sum()
}

pub fn print_all() {
    type Form = fn(&[Var], bool) -> Var;
    let forms: [(&str, Form); 5] = [
        ("a plain loop", plain_loop),
        ("a recurrence", recurrence),
        ("irregular code", irregular),
        ("`map_rows`", rows),
        ("arrays", arrays),
    ];
    println!(
        "\n| `select` in | gradient with NaN on the losing side, over one without |\n|---|--:|"
    );
    let mut walk = Walk::new(&Draw(11).normals(2000, 1.0), None);
    for (name, form) in forms {
        let spelled = |is_guarded| Function::new(move |x| form(x, is_guarded));
        let x = walk.step();
        assert_agrees(
            &spelled(false).gradient(x).unwrap(),
            &spelled(true).gradient(x).unwrap(),
        );
        let [bare, guarded] = race(&walk, [false, true].map(|it| gradient_of(spelled(it))));
        println!("| {name} | {} |", figure(ratio(&bare, &guarded)));
    }
}
