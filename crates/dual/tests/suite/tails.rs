//! Derivatives far out in a tail, where a square leaves the range or a probability rounds to 1.

use dual::{Array, Function, Planning, Real, Var, forward, hessian_of};

use crate::{Outcome, assert_close};

/// The curvature of `function` at each size of its operand, which is e^x times that size.
macro_rules! curvatures {
    ($($function:expr => $sizes:expr, $expected:expr;)*) => {$({
        fn curve<T: Real>(x: &[T], size: f64) -> T {
            let function: fn(T) -> T = $function;
            x.iter().map(|&x| function(x.exp() * T::constant(size))).sum()
        }
        for size in $sizes {
            let expected: fn(f64) -> f64 = $expected;
            assert_curvature(|x| curve(x, size), forward::hessian(|x| curve(x, size), &[0.0])[0], expected(size))?;
        }
    })*};
}

fn assert_curvature(f: impl Fn(&[Var]) -> Var + Sync, by_duals: f64, expected: f64) -> Outcome {
    let mut found = vec![by_duals];
    for (planning, len) in [
        (Planning::Never, 1),
        (Planning::Eager, 1),
        (Planning::Eager, 300),
    ] {
        let mut f = Function::new(&f).with_planning(planning);
        f.value(&vec![0.1; len])?;
        found.push(f.hessian_product(&vec![0.0; len], &vec![1.0; len])?[0]);
    }
    // A curvature of 0 is the difference of two terms near 1.
    let size = if expected == 0.0 { 1.0 } else { expected.abs() };
    assert!(
        found.iter().all(|it| (it - expected).abs() <= 1e-12 * size),
        "{found:?} for {expected:e}"
    );
    Ok(())
}

#[test]
fn a_curvature_is_right_where_its_own_square_is_out_of_range() -> Outcome {
    curvatures! {
        |y| y.ln() => [1e200, 1e-200], |_| 0.0;
        |y| y.log2() + y.log10() => [1e200, 1e-200], |_| 0.0;
        |y| y.ln_1p() + y.asinh() + y.acosh() => [1e200], |_| 0.0;
        |y| y.sqrt() => [1e250, 1e-250], |y| y.sqrt() / 4.0;
        |y| y.cbrt() => [1e250, 1e-250], |y| y.cbrt() / 9.0;
        |y| y.powf(T::constant(0.25)) => [1e250, 1e-250], |y| y.powf(0.25) / 16.0;
        |y| y.recip() + T::one() / y => [1e120, 1e-120], |y| 2.0 / y;
        |y| y.atan() => [1e120], |y| -1.0 / y;
    }
    Ok(())
}

#[test]
fn logarithms_of_huge_and_tiny_numbers_bend_the_right_way() -> Outcome {
    type Curve = fn(&[Var]) -> Var;
    let log_normal_tail: Curve = |x| (0.5 * (-x[0] / std::f64::consts::SQRT_2).erfc()).ln();
    // The first two are from mpmath.
    let cases: [(Curve, f64, f64); 4] = [
        (log_normal_tail, -27.0, -0.998_639_420_691_126_7),
        (log_normal_tail, -37.0, -0.999_272_721_901_122_5),
        (|x| (0..200).map(|_| x[0]).product::<Var>().ln(), 10.0, -2.0),
        (|x| x[0].cosh().ln() + x[0] * x[0], 400.0, 2.0),
    ];
    for (curve, x, expected) in cases {
        let inner = Function::new(|x| hessian_of(curve, x).get(0, 0)).value(&[x])?;
        let outer = Function::new(curve).hessian(&[x])?[0];
        assert_close(&[outer, inner], &[expected; 2], 1e-9);
    }
    Ok(())
}

#[test]
fn a_probability_near_one_keeps_its_slopes() -> Outcome {
    let (z, tail) = ([0.0, 40.0, -1000.0], (-40.0_f64).exp());
    let mut loss = Function::new(|z| {
        Array::row(z)
            .softmax_cross_entropy(Array::column(&[1.0]))
            .sum()
    });
    assert_close(&[loss.value(&z)?], &[tail], 1e-14);
    assert_close(&loss.gradient(&z)?, &[tail, -tail, 0.0], 1e-14);

    let mut top = Function::new(|z| Array::row(z).softmax().get(0, 1));
    assert_close(&top.gradient(&z)?, &[-tail, tail, 0.0], 1e-14);

    for mut f in [loss, Function::new(|z| Array::row(z).logsumexp())] {
        assert_close(
            &f.hessian_product(&z, &[0.0, 1.0, 0.0])?,
            &[-tail, tail, 0.0],
            1e-14,
        );
    }
    Ok(())
}
