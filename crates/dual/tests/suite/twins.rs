//! Comparing a closure, in every mode, with a twin that computes the same from scalar operations.

use dual::{Array, Function, Planning, Precision, Var, VectorFunction};

use crate::scattered;

pub type Closure<'a> = dyn Fn(&[Var]) -> Vec<Var> + Sync + 'a;

/// Curved, and different in each output.
fn loss(outputs: &[Var]) -> Var {
    let weighted = outputs.iter().zip(scattered(outputs.len(), 1));
    weighted.map(|(&z, weight)| weight * z + 0.25 * z * z).sum()
}

/// The outputs, J v, and the value, gradient, G v, H v and sparse matrices of a loss, at each point.
pub fn answers<T: Precision>(
    closure: &Closure,
    points: &[&[f64]],
    planning: Planning,
) -> Result<Vec<Vec<f64>>, dual::Error> {
    let f = Function::composed(closure, loss).with_planning(planning);
    let vector = VectorFunction::new(closure).with_planning(planning);
    let (mut f, mut vector) = (f.with_precision::<T>(), vector.with_precision::<T>());
    let narrowed = |x: &[f64]| x.iter().map(|&x| T::narrow(x)).collect::<Vec<T>>();
    let mut answers = Vec::new();
    for point in points {
        let (x, v) = (narrowed(point), narrowed(&scattered(point.len(), 2)));
        let times_v = |matrix: dual::SparseMatrix<T>| {
            let mut product = vec![T::zero(); matrix.rows()];
            (matrix.entries()).for_each(|(row, column, it)| product[row] += it * v[column]);
            product
        };
        answers.extend([
            vector.value(&x)?,
            vector.jacobian_product(&x, &v)?,
            f.gradient(&x)?,
            vec![f.value(&x)?],
            f.gauss_newton_product(&x, &v)?,
            f.hessian_product(&x, &v)?,
            times_v(vector.sparse_jacobian(&x)?),
            times_v(f.sparse_hessian(&x)?),
        ]);
    }
    let widened = |answer: Vec<T>| answer.into_iter().map(T::widen).collect();
    Ok(answers.into_iter().map(widened).collect())
}

/// With so many scalar operations beside it that its derivatives are streamed.
fn among_scalars(closure: &Closure, x: &[Var]) -> Vec<Var> {
    let _ = (0..20_000).fold(x[0], |it, _| -it);
    closure(x)
}

/// With a product beside it so large that its derivatives are compiled from the recording.
fn among_arrays(closure: &Closure, x: &[Var]) -> Vec<Var> {
    let ballast = Array::new(40, 40, &[0.0; 40 * 40]);
    let _ = ballast.matmul(ballast);
    closure(x)
}

/// Checks every tier and both precisions, with each answer within `tolerance` of its largest entry
/// or of 1. The tolerance of `f32` is at least 3e-4.
#[track_caller]
pub fn assert_answers(closure: &Closure, points: &[&[f64]], expected: &[Vec<f64>], tolerance: f64) {
    let tiers: [(&str, &Closure, Planning); 3] = [
        ("streamed", &|x| among_scalars(closure, x), Planning::Never),
        ("recorded", &|x| among_arrays(closure, x), Planning::Never),
        ("planned", closure, Planning::Eager),
    ];
    for (tier, closure, planning) in tiers {
        let double = answers::<f64>(closure, points, planning).unwrap();
        let single = answers::<f32>(closure, points, planning).unwrap();
        for (found, tolerance) in [(double, tolerance), (single, tolerance.max(3e-4))] {
            for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
                let size = expected.iter().fold(1.0, |size, it| it.abs().max(size));
                let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * size;
                assert!(
                    found.len() == expected.len() && found.iter().zip(expected).all(is_close),
                    "{tier}, answer {index} within {tolerance}: found {found:?}, expected {expected:?}"
                );
            }
        }
    }
}

#[track_caller]
pub fn assert_twins(closure: &Closure, twin: &Closure, points: &[&[f64]], tolerance: f64) {
    let expected = answers::<f64>(twin, points, Planning::Never).unwrap();
    assert_answers(closure, points, &expected, tolerance);
}

/// The message of the error that a closure gives.
pub fn complaint(closure: impl Fn(&[Var]) -> Var + Send + Sync) -> String {
    let error = Function::new(closure).gradient(&[1.0, 2.0]).unwrap_err();
    without_its_line(error)
}

/// The message, less the line that a shape error ends with, which must be a test's.
pub fn without_its_line(error: dual::Error) -> String {
    let message = error.to_string();
    if !matches!(error, dual::Error::Shape(_)) {
        return message;
    }
    let (fault, line) = message.rsplit_once(", at ").unwrap();
    assert!(line.contains("suite"), "{message}");
    fault.into()
}

/// Square matrices of plain variables, row by row, with textbook algorithms.
pub mod plain {
    use dual::Var;

    fn side(a: &[Var]) -> usize {
        a.len().isqrt()
    }

    fn of(n: usize, entry: impl Fn(usize, usize) -> Var) -> Vec<Var> {
        (0..n * n).map(|at| entry(at / n, at % n)).collect()
    }

    pub fn product(a: &[Var], b: &[Var]) -> Vec<Var> {
        let n = side(a);
        of(n, |i, j| (0..n).map(|k| a[i * n + k] * b[k * n + j]).sum())
    }

    pub fn transposed(a: &[Var]) -> Vec<Var> {
        of(side(a), |i, j| a[j * side(a) + i])
    }

    /// From the lower triangle.
    pub fn symmetric(a: &[Var]) -> Vec<Var> {
        of(side(a), |i, j| a[i.max(j) * side(a) + i.min(j)])
    }

    pub fn lower(a: &[Var]) -> Vec<Var> {
        of(side(a), |i, j| {
            if j <= i {
                a[i * side(a) + j]
            } else {
                0.0.into()
            }
        })
    }

    pub fn trace(a: &[Var]) -> Var {
        a.iter().step_by(side(a) + 1).sum()
    }

    fn cofactor(a: &[Var], row: usize, column: usize) -> Var {
        let n = side(a);
        let skipping = |index: usize, gap: usize| index + usize::from(index >= gap);
        let minor = of(n - 1, |i, j| a[skipping(i, row) * n + skipping(j, column)]);
        determinant(&minor) * [1.0, -1.0][(row + column) % 2]
    }

    pub fn determinant(a: &[Var]) -> Var {
        match side(a) {
            0 => 1.0.into(),
            n => (0..n).map(|j| a[j] * cofactor(a, 0, j)).sum(),
        }
    }

    pub fn inverse(a: &[Var]) -> Vec<Var> {
        let determinant = determinant(a);
        of(side(a), |i, j| cofactor(a, j, i) / determinant)
    }

    pub fn cholesky(a: &[Var]) -> Vec<Var> {
        let (n, mut l) = (side(a), vec![Var::constant(0.0); a.len()]);
        for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let rest = a[i * n + j] - (0..j).map(|k| l[i * n + k] * l[j * n + k]).sum::<Var>();
            l[i * n + j] = if i == j {
                rest.sqrt()
            } else {
                rest / l[j * n + j]
            };
        }
        l
    }

    /// By the series of e^(a / 16).
    pub fn exponential(a: &[Var]) -> Vec<Var> {
        let identity = of(side(a), |i, j| f64::from(i == j).into());
        let series = (1..=16).rev().fold(identity.clone(), |sum, k| {
            let terms = product(a, &sum).into_iter().zip(&identity);
            terms
                .map(|(it, one)| one + it / f64::from(16 * k))
                .collect()
        });
        (0..4).fold(series, |power, _| product(&power, &power))
    }
}
