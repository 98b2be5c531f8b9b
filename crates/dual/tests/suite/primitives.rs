//! Every smooth primitive across its range, against values worked out to 400 digits.

use dual::{Array, Dual, Var, logsumexp};

use crate::modes::Truth;

macro_rules! by_name {
    ($name:expr, $x:ident, $logsumexp:expr) => {
        by_name!(@each $name, $x, $logsumexp,
            recip sqrt cbrt exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos atan sinh cosh
            tanh asinh acosh atanh sigmoid softplus erf erfc ln_gamma)
    };
    (@each $name:expr, $x:ident, $logsumexp:expr, $($unary:ident)*) => {
        match $name {
            $(stringify!($unary) => $x[0].$unary(),)*
            "powi(-3)" => $x[0].powi(-3),
            "powi(7)" => $x[0].powi(7),
            "powi(21)" => $x[0].powi(21),
            "div" => $x[0] / $x[1],
            "hypot" => $x[0].hypot($x[1]),
            "atan2" => $x[0].atan2($x[1]),
            "powf" => $x[0].powf($x[1]),
            "logsumexp" => $logsumexp,
            name => panic!("{name} is unknown"),
        }
    };
}

#[test]
fn primitives_match_exact_derivatives_in_every_mode() {
    for line in include_str!("../data/primitives.tsv").lines() {
        let (name, numbers) = line.split_once('\t').unwrap();
        let lists: Vec<Vec<f64>> = numbers
            .split('\t')
            .map(|list| {
                list.split(',')
                    .map(|entry| entry.parse().unwrap())
                    .collect()
            })
            .collect();
        let truth = Truth {
            name,
            point: &lists[0],
            value: lists[1][0],
            gradient: &lists[2],
            hessian: &lists[3],
            allows_nan: false,
        };
        truth.assert_on_tapes(|x: &[Var]| by_name!(name, x, logsumexp(x)));
        truth.assert_in_forward_mode(|x: &[Dual<Dual>]| by_name!(name, x, logsumexp(x)));
        if name != "logsumexp" {
            truth.assert_on_arrays(|x: &[Array]| by_name!(name, x, unreachable!()));
        }
    }
}

#[test]
fn third_derivatives_nest() {
    let third = |f: fn(Dual<Dual<Dual>>) -> Dual<Dual<Dual>>, x: f64| {
        dual::forward::derivative(|x| dual::forward::second_derivative(f, x), x)
    };
    crate::assert_close(&[third(Dual::sin, 0.5)], &[-0.5_f64.cos()], 1e-15);
    crate::assert_close(&[third(Dual::ln, 2.0)], &[0.25], 1e-15);
    crate::assert_close(&[third(Dual::tanh, 0.0)], &[-2.0], 1e-15);
    crate::assert_close(&[third(Dual::sigmoid, 0.0)], &[-0.125], 1e-15);
    // -2 ζ(3)
    crate::assert_close(
        &[third(Dual::ln_gamma, 1.0)],
        &[-2.404_113_806_319_188_5],
        1e-13,
    );
}

#[test]
fn kinks_take_the_mean_of_their_sides() {
    let kink = |value, gradient| Truth {
        name: "kink",
        point: &[0.0],
        value,
        gradient,
        hessian: &[0.0],
        allows_nan: false,
    };
    macro_rules! holds {
        ($truth:expr, $expression:expr) => {
            $truth.assert_on_tapes($expression);
            $truth.assert_in_forward_mode($expression);
            $truth.assert_on_arrays($expression);
        };
    }
    holds!(kink(0.0, &[0.0]), |x| x[0].abs());
    holds!(kink(0.0, &[0.5]), |x| x[0].relu());
    holds!(kink(0.0, &[2.0]), |x| x[0].min(3.0 * x[0]));
    holds!(kink(0.0, &[0.5]), |x| x[0].clamp(0.0, 1.0));
    holds!(kink(0.0, &[0.0]), |x| x[0].floor());
}
