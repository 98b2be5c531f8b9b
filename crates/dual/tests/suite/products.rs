//! Products of matrices that are written as plain loops, which a plan recognises.

use dual::{Array, Function, Planning, Real, Var};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::plans::assert_plan_is_right;
use crate::{Outcome, assert_close, scattered};

/// One of the ways that people write `start ± Σ a b`.
fn dot<T: Real>(spelling: usize, start: T, pairs: impl Iterator<Item = (T, T)>) -> T {
    match spelling % 6 {
        0 => pairs.map(|(a, b)| a * b).sum(),
        1 => pairs.fold(T::zero(), |sum, (a, b)| sum + a * b),
        2 => pairs.fold(start, |sum, (a, b)| sum - a * b),
        3 => pairs.fold(start, |sum, (a, b)| b * a + sum),
        4 => pairs.fold(start, |sum, (a, b)| a.mul_add(b, sum)),
        _ => pairs.fold(start * start, |sum, (a, b)| sum + a * b),
    }
}

/// Layers of random shapes. A factor is the inputs, constants, the last layer or a mix, at any steps,
/// and a row may be cut short or left out.
fn layers<T: Real>(x: &[T], seed: u64) -> T {
    let generator = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let (mut last, mut total) = (x.to_vec(), T::zero());
    for _ in 0..generator.random_range(1..5) {
        let [rows, columns] = [(); 2].map(|()| [1, 2, 5, 17, 30][generator.random_range(0..5)]);
        let len: usize = [11, 12, 20, 45, 270][generator.random_range(0..5)];
        let [left, right] = [rows, columns].map(|count| {
            let (source, first): (usize, usize) =
                (generator.random_range(0..6), generator.random_range(0..9));
            let steps =
                [[len, 1], [1, count], [1, 1], [len + 3, 1], [0, 2]][generator.random_range(0..5)];
            let last = &last;
            move |row: usize, column: usize| {
                let index = first + row * steps[0] + column * steps[1];
                match source {
                    0 | 1 => x[index % x.len()],
                    2 => T::constant((index as f64).cos()),
                    3 if index.is_multiple_of(3) => T::constant(0.5),
                    _ => last[index % last.len()],
                }
            }
        });
        let (spelling, form): (usize, usize) =
            (generator.random_range(0..6), generator.random_range(0..6));
        let mut next = Vec::new();
        for i in 0..rows {
            for j in (0..columns).filter(|&j| form != 0 || j <= i) {
                let own_len = if form == 1 { len - i.min(len - 1) } else { len };
                let sum = dot(
                    spelling,
                    x[i + j],
                    (0..own_len).map(|k| (left(i, k), right(j, k))),
                );
                next.push(if form == 2 { sum } else { (sum * 0.05).sin() });
            }
        }
        total += next
            .iter()
            .enumerate()
            .map(|(index, &it)| it * (1.0 / (index + 1) as f64))
            .sum::<T>();
        last = next;
    }
    total
}

#[test]
fn random_layers_of_products() -> Outcome {
    (0..120)
        .try_for_each(|seed| assert_plan_is_right(1500, |x| layers(x, seed), |x| layers(x, seed)))
}

#[test]
fn a_factorization_and_its_triangular_solves() -> Outcome {
    fn likelihood<T: Real>(x: &[T]) -> T {
        let n = x.len();
        let entry =
            |at: usize| (-(x[at / n] - x[at % n]).powi(2)).exp() + f64::from(at / n == at % n);
        let mut a: Vec<T> = (0..n * n).map(entry).collect();
        for i in 0..n {
            for j in 0..=i {
                let rest = dot(
                    2,
                    a[i * n + j],
                    (0..j).map(|k| (a[i * n + k], a[j * n + k])),
                );
                a[i * n + j] = if i == j {
                    rest.sqrt()
                } else {
                    rest / a[j * n + j]
                };
            }
        }
        let mut z = x.to_vec();
        for i in 0..n {
            z[i] = dot(2, z[i], (0..i).map(|k| (a[i * n + k], z[k]))) / a[i * n + i];
        }
        for i in (0..n).rev() {
            z[i] = dot(2, z[i], (i + 1..n).map(|k| (a[k * n + i], z[k]))) / a[i * n + i];
        }
        (0..n).map(|i| z[i] * x[i] + a[i * n + i].ln()).sum()
    }
    [25, 60]
        .into_iter()
        .try_for_each(|n| assert_plan_is_right(n, likelihood, likelihood))
}

#[test]
fn products_among_arrays_branches_and_the_cut_of_a_model() -> Outcome {
    let product = |w: &[Var], v: &[Var]| -> Vec<Var> {
        w.chunks(v.len())
            .map(|row| dot(0, v[0], row.iter().copied().zip(v.iter().copied())))
            .collect()
    };
    let model = |x: &[Var]| {
        let hidden = Array::row(&product(&x[20..], &x[..20])).tanh().to_vec();
        let outputs = product(&x[20..], &hidden);
        if outputs[3] > 1e6 { hidden } else { outputs }
    };
    let weights: Vec<Var> = scattered(600, 5).into_iter().map(Var::constant).collect();
    let loss = |outputs: &[Var]| Array::row(&product(&weights, outputs)).squared_norm();
    let [mut planned, mut streamed] = [Planning::Eager, Planning::Never]
        .map(|it| Function::composed(model, loss).with_planning(it));
    let v = scattered(420, 9);
    for x in [0, 1, 2].map(|seed| scattered(420, seed)) {
        assert_close(&planned.gradient(&x)?, &streamed.gradient(&x)?, 1e-12);
        assert_close(
            &planned.hessian_product(&x, &v)?,
            &streamed.hessian_product(&x, &v)?,
            1e-12,
        );
        assert_close(
            &planned.gauss_newton_product(&x, &v)?,
            &streamed.gauss_newton_product(&x, &v)?,
            1e-12,
        );
    }
    Ok(())
}
