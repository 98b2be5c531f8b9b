//! nalgebra's algorithms at the inputs where they take shortcuts, against plain `f64`.

use dual::{Dual, Function, Var, VectorFunction};
use nalgebra::{
    DMatrix, DVector, Matrix2, Matrix3, Quaternion, RealField, Rotation3, UnitQuaternion, Vector3,
    convert,
};
use rayon::prelude::*;

use crate::{dot, is_near, scattered};

/// One generic function in each kind of number.
struct Algorithm {
    name: &'static str,
    plain: fn(&[f64]) -> Vec<f64>,
    taped: fn(&[Var]) -> Vec<Var>,
    dual: fn(&[Dual]) -> Vec<Dual>,
}

macro_rules! algorithms {
    ($($name:ident |$x:ident| $body:expr;)*) => {
        [$({
            fn $name<T: RealField + Copy>($x: &[T]) -> Vec<T> {
                $body
            }
            Algorithm { name: stringify!($name), plain: $name, taped: $name, dual: $name }
        }),*]
    };
}

pub fn square<T: RealField + Copy>(x: &[T]) -> DMatrix<T> {
    DMatrix::from_row_slice(x.len().isqrt(), x.len().isqrt(), x)
}

fn symmetric<T: RealField + Copy>(x: &[T]) -> DMatrix<T> {
    square(x).symmetric_part()
}

fn ramp<T: RealField + Copy>(x: &[T]) -> DVector<T> {
    DVector::from_fn(x.len().isqrt(), |row, _| convert(1.0 + row as f64))
}

fn entries<'a, T: Copy + 'a>(found: impl IntoIterator<Item = &'a T>) -> Vec<T> {
    found.into_iter().copied().collect()
}

fn sorted<T: RealField + Copy>(values: DVector<T>) -> Vec<T> {
    let mut values = entries(&values);
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values
}

/// What the plain function does near a point, output by output.
struct Differences {
    /// Whether the output is smooth along every line tried.
    is_smooth: Vec<bool>,
    /// Each line, with the outputs' first and second derivatives along it.
    lines: Vec<(Vec<f64>, Vec<[f64; 2]>)>,
}

/// An output is smooth if five-point formulas at two steps agree, and slopes add up across lines.
fn differences(f: fn(&[f64]) -> Vec<f64>, x: &[f64]) -> Differences {
    let (here, [u, v]) = (f(x), [11, 12].map(|seed| scattered(x.len(), seed)));
    let sum = u.iter().zip(&v).map(|(u, v)| u + v).collect();
    let mut is_smooth = vec![true; here.len()];
    let along = |line: Vec<f64>| {
        let at = |step: f64| {
            let there = f(&x
                .iter()
                .zip(&line)
                .map(|(x, d)| x + step * d)
                .collect::<Vec<_>>());
            if there.len() == here.len() {
                there
            } else {
                vec![f64::NAN; here.len()]
            }
        };
        let [coarse, fine] = [2e-3, 7e-4].map(|h| {
            let [a, b, c, d] = [-2.0, -1.0, 1.0, 2.0].map(|k| at(k * h));
            let formulas = |i: usize| {
                let first = (a[i] - d[i] + 8.0 * (c[i] - b[i])) / (12.0 * h);
                [
                    first,
                    (16.0 * (b[i] + c[i]) - a[i] - d[i] - 30.0 * here[i]) / (12.0 * h * h),
                ]
            };
            (0..here.len()).map(formulas).collect::<Vec<_>>()
        });
        for (index, (coarse, fine)) in coarse.iter().zip(&fine).enumerate() {
            is_smooth[index] &=
                is_near(coarse[0], fine[0], 1e-7) && is_near(coarse[1], fine[1], 1e-5);
        }
        (line, fine)
    };
    let lines: Vec<_> = [u, v, sum].map(along).into();
    for (index, is_smooth) in is_smooth.iter_mut().enumerate() {
        *is_smooth &= is_near(
            lines[0].1[index][0] + lines[1].1[index][0],
            lines[2].1[index][0],
            1e-7,
        );
    }
    Differences { is_smooth, lines }
}

/// The faults of an algorithm at a point, and the number of smooth outputs.
fn faults(algorithm: &Algorithm, x: &[f64]) -> (Vec<String>, usize) {
    let (values, mut faults) = ((algorithm.plain)(x), Vec::new());
    let mut compare = |what: &str, found: f64, expected: f64, tolerance: f64| {
        if !(is_near(found, expected, tolerance)
            || found == expected
            || (found.is_nan() && expected.is_nan()))
        {
            faults.push(format!(
                "{} at {x:?}: {what} is {found}, not {expected}",
                algorithm.name
            ));
        }
    };
    let mut f = VectorFunction::new(algorithm.taped).with_recording_limit(1 << 26);
    let taped = f.value(x).unwrap();
    // A bare dual number refuses the conversion in the exponential, since nothing could check it.
    let rate = f64::from(algorithm.name != "exponential");
    let dual = (algorithm.dual)(&x.iter().map(|&x| Dual::new(x, rate)).collect::<Vec<_>>());
    assert_eq!(
        [taped.len(), dual.len()],
        [values.len(); 2],
        "{} at {x:?}",
        algorithm.name
    );
    for (index, &value) in values.iter().enumerate() {
        compare("a value", taped[index], value, 1e-13);
        compare("a dual value", dual[index].value(), value, 1e-13);
    }

    let Differences { is_smooth, lines } = differences(algorithm.plain, x);
    let (jacobian, weights) = (f.jacobian(x).unwrap(), scattered(values.len(), 3));
    let smooth: Vec<usize> = (0..values.len())
        .filter(|&index| is_smooth[index])
        .collect();
    if smooth.is_empty() {
        return (faults, 0);
    }
    let mut blend = Function::new(|x| {
        let outputs = (algorithm.taped)(x);
        if outputs.len() != weights.len() {
            dual::fail("the algorithm gave up");
        }
        smooth
            .iter()
            .map(|&index| weights[index] * outputs[index])
            .sum()
    });
    for (line, expected) in &lines[..2] {
        for &index in &smooth {
            let row = &jacobian[index * x.len()..][..x.len()];
            compare(
                &format!("slope {index}"),
                dot(row, line),
                expected[index][0],
                1e-6,
            );
        }
        let blended = |order: usize| {
            smooth
                .iter()
                .map(|&index| weights[index] * expected[index][order])
                .sum()
        };
        compare(
            "the gradient",
            dot(&blend.gradient(x).unwrap(), line),
            blended(0),
            1e-6,
        );
        let bend = dot(&blend.hessian_product(x, line).unwrap(), line);
        if bend.is_finite() {
            compare("the curvature", bend, blended(1), 1e-4);
        }
    }
    (faults, smooth.len())
}

fn assert_sound(algorithms: &[Algorithm], points: &[Vec<f64>]) {
    let mut all = Vec::new();
    for algorithm in algorithms {
        let (faults, smooth): (Vec<_>, Vec<usize>) =
            points.par_iter().map(|x| faults(algorithm, x)).unzip();
        let smooth_points = smooth.iter().filter(|&&count| count > 0).count();
        assert!(
            3 * smooth_points >= points.len(),
            "{} is hardly ever compared",
            algorithm.name
        );
        all.extend(
            faults
                .into_iter()
                .filter_map(|faults| faults.into_iter().next()),
        );
    }
    assert!(all.is_empty(), "{} faults:\n{}", all.len(), all.join("\n"));
}

fn matrices(order: usize) -> Vec<Vec<f64>> {
    let of = |entry: &dyn Fn(usize, usize) -> f64| DMatrix::from_fn(order, order, entry);
    let diagonal = |entries: [f64; 5]| of(&|i, j| if i == j { entries[i] } else { 0.0 });
    let generic = square(&scattered(order * order, 1));
    let turn = generic.clone().qr().q();
    let matrices = [
        diagonal([0.0; 5]),
        diagonal([1.0; 5]),
        diagonal([3.0, 1.0, 2.0, 5.0, 4.0]),
        diagonal([2.0, 2.0, -1.0, 3.0, 3.0]),
        diagonal([1.0, 0.0, 2.0, 3.0, 4.0]),
        of(&|i, j| ((i + 1) * (j + 1)) as f64 / 4.0),
        of(&|i, j| {
            if i <= j {
                (1 + i + j) as f64 / 2.0
            } else {
                0.0
            }
        }),
        of(&|i, j| f64::from((i + 1) % order == j)),
        of(&|i, j| [2.0, -1.0, 0.0, 0.0, 0.0][i.abs_diff(j)]),
        &turn * diagonal([2.0, 2.0, 1.0, 3.0, 4.0]) * turn.transpose(),
        turn,
        &generic * generic.transpose() + diagonal([1.0; 5]),
        generic,
    ];
    matrices
        .iter()
        .map(|matrix| entries(&matrix.transpose()))
        .collect()
}

#[test]
fn decompositions_solves_and_the_exponential() {
    let algorithms = algorithms! {
        determinant |x| vec![square(x).determinant(), square(x).lu().determinant(), square(x).full_piv_lu().determinant()];
        inverse |x| square(x).try_inverse().map_or(vec![], |inverse| entries(&inverse));
        lu_solve |x| square(x).lu().solve(&ramp(x)).map_or(vec![], |y| entries(&y));
        pivoted_solve |x| square(x).full_piv_lu().solve(&ramp(x)).map_or(vec![], |y| entries(&y));
        qr_solve |x| square(x).qr().solve(&ramp(x)).map_or(vec![], |y| entries(&y));
        qr |x| {
            let (q, r) = square(x).qr().unpack();
            entries(q.iter().chain(&r).chain(&(&q * &r)))
        };
        cholesky |x| symmetric(x).cholesky().map_or(vec![], |factor| entries(&factor.l()));
        eigenvalues |x| sorted(symmetric(x).symmetric_eigenvalues());
        matrix_function |x| {
            let mut eigen = symmetric(x).symmetric_eigen();
            eigen.eigenvalues.apply(|value| *value = value.sin());
            entries(&eigen.recompose())
        };
        singular_values |x| entries(&square(x).singular_values());
        svd |x| entries(&square(x).svd(true, true).recompose().unwrap());
        polar |x| {
            let svd = square(x).svd(true, true);
            entries(&(svd.u.unwrap() * svd.v_t.unwrap()))
        };
        pseudo_inverse |x| entries(&square(x).pseudo_inverse(convert(1e-9)).unwrap());
        hessenberg |x| {
            let (q, h) = square(x).hessenberg().unpack();
            entries(&(&q * h * q.transpose()))
        };
        schur |x| square(x).try_schur(T::default_epsilon(), 300).map_or(vec![], |schur| {
            let (q, t) = schur.unpack();
            entries(&(&q * t * q.transpose()))
        });
        exponential |x| entries(&square(x).exp());
    };
    assert_sound(&algorithms, &[2, 3, 4, 5].map(matrices).concat());
}

#[test]
fn the_closed_forms_for_small_matrices() {
    let two = algorithms! {
        svd |x| entries(&Matrix2::from_row_slice(x).svd(true, true).recompose().unwrap());
        singular_values |x| entries(&Matrix2::from_row_slice(x).singular_values());
    };
    assert_sound(&two, &matrices(2));
    let three = algorithms! {
        svd |x| entries(&Matrix3::from_row_slice(x).svd(true, true).recompose().unwrap());
        singular_values |x| entries(&Matrix3::from_row_slice(x).singular_values());
    };
    assert_sound(&three, &matrices(3));
}

#[test]
fn rotations_and_their_logarithms() {
    fn vector<T: RealField + Copy>(x: &[T]) -> Vector3<T> {
        Vector3::from_row_slice(x)
    }
    fn euler<T: RealField + Copy>(x: &[T]) -> UnitQuaternion<T> {
        UnitQuaternion::from_euler_angles(x[0], x[1], x[2])
    }
    let algorithms = algorithms! {
        matrix |x| entries(Rotation3::new(vector(x)).matrix());
        quaternion |x| entries(&UnitQuaternion::new(vector(x)).coords);
        quaternion_exp |x| entries(&Quaternion::from_parts(convert(0.3), vector(x)).exp().coords);
        quaternion_log |x| entries(&euler(x).scaled_axis());
        quaternion_ln |x| entries(&euler(x).ln().coords);
        matrix_log |x| entries(&Rotation3::from_euler_angles(x[0], x[1], x[2]).scaled_axis());
        round_trip |x| entries(&UnitQuaternion::from_rotation_matrix(&Rotation3::new(vector(x))).scaled_axis());
        angles |x| <[T; 3]>::from(Rotation3::new(vector(x)).euler_angles()).into();
        power |x| entries(&euler(x).powf(convert(0.3)).coords);
        slerp |x| entries(&UnitQuaternion::identity().slerp(&euler(x), convert(0.4)).coords);
        between |x| {
            let up = Vector3::z();
            Rotation3::rotation_between(&up, &(up + vector(x))).map_or(vec![], |turn| entries(turn.matrix()))
        };
    };
    let points = [
        [0.0; 3],
        [1e-20, 0.0, -1e-18],
        [0.5, 0.0, 0.0],
        [0.0, 0.0, 1.0],
        [0.0, 0.0, std::f64::consts::FRAC_PI_2],
        [0.3, -0.2, 0.7],
    ];
    assert_sound(&algorithms, &points.map(Vec::from));
}
