//! Points where differentiation is known to go wrong, with their true value, gradient and Hessian.

use std::f64::consts::{FRAC_PI_2, LN_2};

use dual::{Array, Function, logsumexp, select, squared_norm};

use crate::modes::Truth;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// Asserts a truth with each of the listed methods of [`Truth`].
macro_rules! in_modes {
    ([$($mode:ident)*] $($case:tt)*) => {
        in_modes!(@each [$($mode)*] { $($case)* })
    };
    (@each [$($mode:ident)*] $case:tt) => {{
        $(in_modes!(@one $mode $case);)*
    }};
    (@one $mode:ident { |$($name:ident),*| $expression:expr; $point:expr => $value:expr, $gradient:expr, $hessian:expr $(, or $nan:ident)? }) => {
        Truth {
            name: stringify!($expression),
            point: &$point,
            value: $value,
            gradient: &$gradient,
            hessian: &$hessian,
            allows_nan: stringify!($($nan)?) == "NaN",
        }
        .$mode(|point| {
            let &[$($name),*] = point else { unreachable!() };
            $expression
        })
    };
}

macro_rules! scalars {
    ($($case:tt)*) => { in_modes!([assert_on_tapes assert_in_forward_mode] $($case)*) };
}

macro_rules! everywhere {
    ($($case:tt)*) => { in_modes!([assert_on_tapes assert_in_forward_mode assert_on_arrays] $($case)*) };
}

#[test]
fn powers_at_zero_and_of_negative_bases() {
    everywhere!(|x| x.powi(2); [0.0] => 0.0, [0.0], [2.0]);
    everywhere!(|x| x.powi(0); [0.0] => 1.0, [0.0], [0.0]);
    everywhere!(|x| x.powf(0.0); [0.0] => 1.0, [0.0], [0.0]);
    everywhere!(|x| x.powf(3.0); [0.0] => 0.0, [0.0], [0.0]);
    everywhere!(|x| x.powf(1.75); [0.0] => 0.0, [0.0], [INF]);
    everywhere!(|x, y| x.powf(y); [0.0, 1.0] => 0.0, [1.0, 0.0], [0.0, -INF, -INF, 0.0]);
    everywhere!(|x, y| x.powf(y); [0.0, 3.5] => 0.0, [0.0, 0.0], [0.0, 0.0, 0.0, 0.0]);
    everywhere!(|x| x.powf(-2.0);
        [-3.0] => 0.1111111111111111, [0.07407407407407407], [0.07407407407407407]);
    everywhere!(|x| 2.0 * x.powf(0.0) - x.powf(1.0) + 3.0 * x.powf(2.0) + x.powf(4.0);
        [0.0] => 2.0, [-1.0], [6.0]);
}

#[test]
fn norms_neither_overflow_nor_cancel() {
    everywhere!(|x, y| x.hypot(y);
        [3e200, 4e200] => 5e200, [0.6, 0.8], [1.28e-201, -9.6e-202, -9.6e-202, 7.2e-202]);
    everywhere!(|x, y| x.hypot(y);
        [3e-200, 4e-200] => 5e-200, [0.6, 0.8], [1.28e199, -9.6e198, -9.6e198, 7.2e198]);
    everywhere!(|x, y| x.hypot(y);
        [1.0, 1e-10] => 1.0, [1.0, 1e-10], [1.0000000000000001e-20, -1e-10, -1e-10, 1.0]);
    everywhere!(|x, y| (x * x + y * y).sqrt(); [0.0, 2.0] => 2.0, [0.0, 1.0], [0.5, 0.0, 0.0, 0.0]);
    everywhere!(|x| x.sqrt(); [1e-320] => 9.99994433575849e-161, [5.0000278322756814e159], [-INF]);
}

#[test]
fn the_losing_side_of_a_choice_spoils_nothing() {
    scalars!(|x| select(x > 0.0, x.sqrt(), x * x); [-2.0] => 4.0, [-4.0], [2.0]);
    scalars!(|x| select(x.above(0.0), x.sqrt(), x * x); [-2.0] => 4.0, [-4.0], [2.0]);
    scalars!(|x| select(x.abs() < 1e-4, 1.0 - x * x / 6.0, x.sin() / x);
        [0.0] => 1.0, [0.0], [-0.3333333333333333]);
    scalars!(|x| select(x.abs().below(1e-4), 1.0 - x * x / 6.0, x.sin() / x);
        [0.0] => 1.0, [0.0], [-0.3333333333333333]);
    scalars!(|x, y| select(x * x + y * y > 1.0, (x * x + y * y).sqrt(), 0.5 * (x * x + y * y) + 0.5);
        [0.0, 0.0] => 0.5, [0.0, 0.0], [1.0, 0.0, 0.0, 1.0]);
    scalars!(|x, y| select((x * x + y * y).above(1.0), (x * x + y * y).sqrt(), 0.5 * (x * x + y * y) + 0.5);
        [0.0, 0.0] => 0.5, [0.0, 0.0], [1.0, 0.0, 0.0, 1.0]);
    scalars!(|x, y| select(x > 0.0, x * y, x * x);
        [-1.0, NAN] => 1.0, [-2.0, 0.0], [2.0, 0.0, 0.0, 0.0]);
    scalars!(|x, y| select(x.above(0.0), x * y, x * x);
        [-1.0, NAN] => 1.0, [-2.0, 0.0], [2.0, 0.0, 0.0, 0.0]);
    everywhere!(|x| (1.0 / x.max(1e-200)).ln(); [0.0] => 460.51701859880916, [0.0], [0.0]);
}

#[test]
fn only_structural_zeros_absorb_infinities() {
    everywhere!(|x, y| (x.sqrt(), y * y).1; [0.0, 3.0] => 9.0, [0.0, 6.0], [0.0, 0.0, 0.0, 2.0]);
    everywhere!(|x, y| (x * y, x * x).1; [1.5, -INF] => 2.25, [3.0, 0.0], [2.0, 0.0, 0.0, 0.0]);
    everywhere!(|x, y| x.sqrt() + y * y; [0.0, 3.0] => 9.0, [INF, 6.0], [-INF, 0.0, 0.0, 2.0]);
    everywhere!(|x, y| x * (-y).exp(); [2.0, -800.0] => INF, [INF, -INF], [0.0, -INF, -INF, INF]);
}

#[test]
fn an_infinity_from_a_constant_does_not_move() {
    everywhere!(|a, b, c| a / (1.0 + (b / 0.0).powf(c)) + a;
        [2.0, 3.0, 1.2] => 2.0, [1.0, 0.0, 0.0], [0.0; 9]);
    everywhere!(|a, b, c| a / (1.0 + (0.0 / b).powf(c));
        [2.0, 3.0, 0.4] => 2.0, [1.0, 0.0, 0.0], [0.0; 9]);
    everywhere!(|a, b, c| a / (1.0 + (0.0 / b).powf(-c)) + a;
        [2.0, 3.0, 0.4] => 2.0, [1.0, 0.0, 0.0], [0.0; 9]);
    everywhere!(|a, b, c| a / (1.0 + (c * (-INF - b)).exp());
        [2.0, 3.0, 1.2] => 2.0, [1.0, 0.0, 0.0], [0.0; 9]);
    everywhere!(|a, b, c| a * (-(c * (0.0 / b).ln()).exp()).exp();
        [2.0, 3.0, 1.2] => 2.0, [1.0, 0.0, 0.0], [0.0; 9]);
    everywhere!(|a, b| a * (-b / 0.0).exp() + a * a;
        [2.0, 3.0] => 4.0, [4.0, 0.0], [2.0, 0.0, 0.0, 0.0]);
    everywhere!(|a, b| a * (b * INF).tanh(); [2.0, 3.0] => 2.0, [1.0, 0.0], [0.0; 4]);
}

#[test]
fn the_logistic_spelling_survives_overflow() {
    everywhere!(|a, z| a / (1.0 + (900.0 * z).exp()) + a; [3.0, 1.0] => 3.0, [1.0, 0.0], [0.0; 4]);
    everywhere!(|a, z| a * (1.0 + 5.0 * z.exp()).recip() + a;
        [3.0, 709.0] => 3.0, [1.0, 0.0], [0.0; 4]);
    everywhere!(|a, z| a / (1.0 + z.exp()).powf(1.0 / a) + a;
        [3.0, 5000.0] => 3.0, [1.0, 0.0], [0.0; 4]);
    everywhere!(|a, z| a * (-z.exp()).exp() + a; [3.0, 800.0] => 3.0, [1.0, 0.0], [0.0; 4]);
    everywhere!(|a, z| a / z.cosh().powi(2) + a; [3.0, -800.0] => 3.0, [1.0, 0.0], [0.0; 4]);
    everywhere!(|a, z| a / (1.0 + a.powf(z)) + a; [3.0, 900.0] => 3.0, [1.0, 0.0], [0.0; 4]);
}

#[test]
fn a_pole_is_no_overflow() {
    everywhere!(|x| 1.0 / (1.0 + 1.0 / x); [0.0] => 0.0, [1.0], [-2.0], or NaN);
    everywhere!(|x| 1.0 / (1.0 + (-x.ln()).exp()); [0.0] => 0.0, [1.0], [-2.0], or NaN);
    everywhere!(|x| 1.0 / (1.0 + 1.0 / (x.exp() - 1.0)); [0.0] => 0.0, [1.0], [-1.0], or NaN);
    everywhere!(|x| x.recip().atan(); [0.0] => FRAC_PI_2, [-1.0], [0.0], or NaN);
}

#[test]
fn logsumexp_of_masked_huge_and_tied_entries() {
    scalars!(|x, y, z| logsumexp(&[x, y, z]);
        [-INF, 0.0, 1.0] => 1.3132616875182228, [0.0, 0.2689414213699951, 0.7310585786300049],
        [0.0, 0.0, 0.0, 0.0, 0.19661193324148185, -0.19661193324148185, 0.0, -0.19661193324148185, 0.19661193324148185]);
    scalars!(|x, y| logsumexp(&[x, y]);
        [1000.0, 1000.0] => 1000.6931471805599, [0.5, 0.5], [0.25, -0.25, -0.25, 0.25]);
    scalars!(|x, y| logsumexp(&[x, y]);
        [0.0, -50.0] => 1.9287498479639178e-22, [1.0, 1.9287498479639178e-22],
        [1.9287498479639178e-22, -1.9287498479639178e-22, -1.9287498479639178e-22, 1.9287498479639178e-22]);
    scalars!(|x, y| logsumexp(&[x, y]);
        [1e17, 1e17] => 1e17, [0.5, 0.5], [0.25, -0.25, -0.25, 0.25]);
    scalars!(|x, y, z| logsumexp(&[x, logsumexp(&[y, z])]);
        [0.5, -INF, -INF] => 0.5, [1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    scalars!(|x| logsumexp(&[x, logsumexp(&[x; 0])]); [0.5] => 0.5, [1.0], [0.0]);
}

#[test]
fn tails_keep_their_relative_accuracy() {
    everywhere!(|x| x.softplus();
        [-45.0] => 2.8625185805493937e-20, [2.8625185805493937e-20], [2.8625185805493937e-20]);
    everywhere!(|x| x.softplus(); [0.0] => LN_2, [0.5], [0.25]);
    everywhere!(|x| x.sigmoid();
        [45.0] => 1.0, [2.8625185805493937e-20], [-2.8625185805493937e-20]);
    everywhere!(|x| x.sigmoid(); [-800.0] => 0.0, [0.0], [0.0]);
    everywhere!(|x| x.tanh();
        [15.0] => 0.9999999999998128, [3.743049187535369e-13], [-7.486098375069338e-13]);
    everywhere!(|x| x.tanh(); [-800.0] => -1.0, [0.0], [0.0]);
    everywhere!(|x| x.asinh(); [1e200] => 461.2101657793691, [1e-200], [0.0]);
    everywhere!(|x| x.acosh(); [1e200] => 461.2101657793691, [1e-200], [0.0]);
    everywhere!(|x| x.acos();
        [0.99999999] => 0.00014142135671046477, [-7071.067811777938], [-353553387044.60925]);
}

#[test]
fn the_shares_of_a_tie_add_up() {
    everywhere!(|x| x.max(x); [2.0] => 2.0, [1.0], [0.0]);
}

#[test]
fn atan2_on_an_axis_and_near_the_origin() {
    everywhere!(|x, y| y.atan2(x); [0.0, 0.25] => FRAC_PI_2, [-4.0, 0.0], [0.0, 16.0, 16.0, 0.0]);
    everywhere!(|x, y| y.atan2(x);
        [1e-100, 2e-100] => 1.1071487177940904, [-4e99, 2e99],
        [1.6e199, 1.1999999999999999e199, 1.1999999999999999e199, -1.6e199]);
}

#[test]
fn zero_factors_keep_the_others() {
    everywhere!(|x, y, z| x * y * z;
        [0.0, 2.0, 5.0] => 0.0, [10.0, 0.0, 0.0], [0.0, 5.0, 2.0, 5.0, 0.0, 0.0, 2.0, 0.0, 0.0]);
    everywhere!(|x, y, z| x * y * z;
        [0.0, 0.0, 5.0] => 0.0, [0.0, 0.0, 0.0], [0.0, 5.0, 0.0, 5.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    everywhere!(|x, y| x.powf(y * y);
        [2.0, 0.0] => 1.0, [0.0, 0.0], [0.0, 0.0, 0.0, 1.3862943611198906]);
}

#[test]
fn quotients_square_nothing() {
    everywhere!(|x, y| x / y; [1e200, 1e200] => 1.0, [1e-200, -1e-200], [0.0, 0.0, 0.0, 0.0]);
    everywhere!(|x| 1e-300 / x; [1e-180] => 1e-120, [-1e60], [2e240]);
    everywhere!(|x, y| x / y; [0.0, 4.0] => 0.0, [0.25, 0.0], [0.0, -0.0625, -0.0625, 0.0]);
}

#[test]
fn one_variable_may_fill_several_operands() {
    everywhere!(|x| x.powf(x); [2.0] => 4.0, [6.772588722239782], [13.466989500152367]);
    scalars!(|x, y| logsumexp(&[x, x, y]);
        [0.5, 1.0] => 1.7943767694176431, [0.548137238122394, 0.45186276187760605],
        [0.24768280630594794, -0.24768280630594794, -0.24768280630594794, 0.24768280630594794]);
}

#[test]
fn unreachable_limits_are_right_or_nan() {
    everywhere!(|x, y| (x * x + y * y).sqrt().powi(2);
        [0.0, 0.0] => 0.0, [0.0, 0.0], [2.0, 0.0, 0.0, 2.0], or NaN);
    everywhere!(|x| x.sqrt().cos(); [0.0] => 1.0, [-0.5], [0.08333333333333333], or NaN);
    everywhere!(|x| x.sqrt() * x.sqrt(); [0.0] => 0.0, [1.0], [0.0], or NaN);
    everywhere!(|x| x * (1.0 - x.powf(1.25)); [0.0] => 0.0, [1.0], [0.0], or NaN);
}

#[test]
fn stable_forms_reach_what_their_spelled_out_forms_cannot() {
    scalars!(|x, y| squared_norm(&[x, y]); [0.0, 0.0] => 0.0, [0.0, 0.0], [2.0, 0.0, 0.0, 2.0]);
    everywhere!(|x| x.softplus(); [800.0] => 800.0, [1.0], [0.0]);
    let mut fused = Function::new(|x| Array::row(x).softmax_cross_entropy(0.0.into()).sum());
    assert_eq!(fused.value(&[1e17, 1e17]).unwrap(), LN_2);
    assert_eq!(fused.gradient(&[1e17, 1e17]).unwrap(), [-0.5, 0.5]);
    assert_eq!(
        fused.hessian(&[1e17, 1e17]).unwrap(),
        [0.25, -0.25, -0.25, 0.25]
    );
}

#[test]
fn array_choices_products_and_logsumexps_hold_at_the_same_points() {
    macro_rules! arrays {
        ($($case:tt)*) => { in_modes!([assert_on_arrays] $($case)*) };
    }
    let side_by_side = Array::concat_columns;
    arrays!(|x| x.above(0.0).select(x.sqrt(), x * x); [-2.0] => 4.0, [-4.0], [2.0]);
    arrays!(|x, y| x.above(0.0).select(x * y, x * x);
        [-1.0, NAN] => 1.0, [-2.0, 0.0], [2.0, 0.0, 0.0, 0.0]);
    arrays!(|x, y, z| side_by_side(&[x, y, z]).row_products();
        [0.0, 2.0, 5.0] => 0.0, [10.0, 0.0, 0.0], [0.0, 5.0, 2.0, 5.0, 0.0, 0.0, 2.0, 0.0, 0.0]);
    arrays!(|x, y, z| side_by_side(&[x, y, z]).row_products();
        [0.0, 0.0, 5.0] => 0.0, [0.0; 3], [0.0, 5.0, 0.0, 5.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
    arrays!(|x, y| side_by_side(&[x, y]).row_logsumexps();
        [1e17, 1e17] => 1e17, [0.5, 0.5], [0.25, -0.25, -0.25, 0.25]);
    arrays!(|x, y| side_by_side(&[x, y]).row_logsumexps();
        [-INF, 3.0] => 3.0, [0.0, 1.0], [0.0; 4]);
    arrays!(|x, y, z| side_by_side(&[x, side_by_side(&[y, z]).row_logsumexps()]).row_logsumexps();
        [0.5, -INF, -INF] => 0.5, [1.0, 0.0, 0.0], [0.0; 9]);
    arrays!(|x, y| side_by_side(&[x.sqrt(), y]).matmul(Array::column(&[0.0, 2.0]));
        [0.0, 3.0] => 6.0, [0.0, 2.0], [0.0; 4]);
}
