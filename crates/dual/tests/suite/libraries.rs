//! Code written for other libraries' traits differentiates unchanged.

use dual::{Array, Dual, Function, Var, check, forward};
use nalgebra::{DMatrix, DVector, RealField, Rotation3, Vector3};
use ndarray::{Array1, Array2, ShapeBuilder, s};

use crate::{Outcome, assert_close, scattered};

fn covariance<T: RealField + Copy>(p: &[T], times: &[f64]) -> DMatrix<T> {
    DMatrix::from_fn(times.len(), times.len(), |i, j| {
        let distance = nalgebra::convert::<f64, T>(times[i] - times[j]) / p[1];
        p[0] * (-distance * distance).exp() + if i == j { p[2] } else { T::zero() }
    })
}

/// Twice the negative log-likelihood of a Gaussian process, less a constant.
fn deviance<T: RealField + Copy>(p: &[T], times: &[f64], targets: &[f64]) -> T {
    let factor = covariance(p, times).cholesky().unwrap();
    let targets =
        DVector::from_iterator(times.len(), targets.iter().map(|&y| nalgebra::convert(y)));
    targets.dot(&factor.solve(&targets)) + factor.ln_determinant()
}

#[test]
fn a_gaussian_process_likelihood_through_cholesky() -> Outcome {
    let (times, targets, p) = (scattered(8, 1), scattered(8, 2), [1.3, 0.6, 0.2]);
    let mut f = Function::new(|p| deviance(p, &times, &targets));
    f.value(&[1.0, 1.0, 1.0])?;

    // In the noise, the slope is tr K⁻¹ - |K⁻¹ y|².
    let inverse = covariance(&p, &times).try_inverse().unwrap();
    let slope = inverse.trace() - (&inverse * DVector::from_column_slice(&targets)).norm_squared();
    assert_close(&f.gradient(&p)?[2..], &[slope], 1e-12);
    assert!(
        check::gradient(&f, &p)?.agrees()
            && check::hessian_product(&f, &p, &[0.3, -1.0, 0.5])?.agrees()
    );
    assert_close(
        &forward::hessian(|p| deviance(p, &times, &targets), &p),
        &f.hessian(&p)?,
        1e-12,
    );
    Ok(())
}

#[test]
fn a_coefficient_that_happens_to_be_zero_keeps_its_derivative() -> Outcome {
    fn blend<T: RealField + Copy>(p: &[T]) -> T {
        let mut y = DVector::from_element(3, nalgebra::convert(5.0));
        y.axpy(
            p[0],
            &DVector::from_element(3, nalgebra::convert(2.0)),
            p[1],
        );
        y.sum()
    }
    for point in [[0.0, 0.0], [1.0, 1.0]] {
        assert_eq!(Function::new(blend).gradient(&point)?, [6.0, 15.0]);
        assert_eq!(forward::gradient(blend::<Dual>, &point), [6.0, 15.0]);
    }
    Ok(())
}

#[test]
fn factorizations_with_zero_entries_have_the_determinant_s_slope() -> Outcome {
    let (point, cofactors) = ([0.0, 2.0, 3.0, 4.0], [4.0, -3.0, -2.0, 0.0]);
    let matrix = |x: &[Var]| DMatrix::from_row_slice(2, 2, x);
    assert_close(
        &Function::new(|x| matrix(x).lu().determinant()).gradient(&point)?,
        &cofactors,
        1e-14,
    );
    assert_close(
        &Function::new(|x| -matrix(x).qr().r().diagonal().product()).gradient(&point)?,
        &cofactors,
        1e-14,
    );
    Ok(())
}

#[test]
fn a_pose_fit_that_starts_from_no_rotation() -> Outcome {
    let (turn, shift) = (
        Rotation3::new(Vector3::new(0.1, -0.2, 0.3)),
        Vector3::new(1.0, 2.0, 3.0),
    );
    let miss = |b: &[Var], point: Vector3<f64>| -> [Var; 3] {
        let moved = Rotation3::new(Vector3::from_row_slice(&b[..3])) * point.map(Var::constant);
        (moved + Vector3::from_row_slice(&b[3..]) - (turn * point + shift).map(Var::constant))
            .into()
    };
    let axes = [Vector3::x(), Vector3::y(), Vector3::z()];
    let mut f = Function::least_squares(|b| axes.iter().flat_map(|&it| miss(b, it)).collect());
    let pose = sam::minimize(
        &mut f.gauss_newton()?,
        &[0.0; 6],
        sam::LevenbergMarquardt::default(),
    )?;
    assert_close(pose.x(), &[0.1, -0.2, 0.3, 1.0, 2.0, 3.0], 1e-10);
    assert!(pose.converged() && pose.value() < 5e-21);
    Ok(())
}

#[test]
fn ndarray_arithmetic() -> Outcome {
    let mut f = Function::new(|x| {
        let matrix = Array2::from_shape_vec((2, 2), x[..4].to_vec()).unwrap();
        let image = matrix
            .dot(&matrix)
            .dot(&Array1::from(vec![x[4], Var::constant(1.0)]));
        (&image * 2.0 + image.mapv(Var::sin)).sum()
    });
    let mut spelled = Function::new(|x| {
        let times = |v: [Var; 2]| [x[0] * v[0] + x[1] * v[1], x[2] * v[0] + x[3] * v[1]];
        times(times([x[4], 1.0.into()]))
            .iter()
            .map(|y| 2.0 * y + y.sin())
            .sum()
    });
    let x = [0.0, 1.0, -0.5, 2.0, 0.0];
    assert_close(&f.gradient(&x)?, &spelled.gradient(&x)?, 1e-14);
    assert_close(&f.hessian(&x)?, &spelled.hessian(&x)?, 1e-14);
    Ok(())
}

/// The shape of the array that `convert` makes of six inputs, and which input each entry is.
fn layout(convert: impl Fn(&[Var]) -> Array + Send + Sync) -> Vec<f64> {
    let mut f = dual::VectorFunction::new(|x| {
        let array = convert(x);
        let shape = [array.rows(), array.columns()].map(|side| Var::constant(side as f64));
        [&shape[..], &array.to_vec()].concat()
    });
    let x = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
    let (values, slopes) = (f.value(&x).unwrap(), f.jacobian_product(&x, &x).unwrap());
    assert_eq!(values[2..], slopes[2..]);
    values
}

#[test]
fn arrays_come_from_matrices_in_any_storage_order() {
    let by_rows = [2.0, 3.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0];
    let by_columns = [2.0, 3.0, 0.0, 2.0, 4.0, 1.0, 3.0, 5.0];
    let ndarray = |x: &[Var], is_fortran| {
        Array2::from_shape_vec((2, 3).set_f(is_fortran), x.to_vec()).unwrap()
    };
    assert_eq!(layout(|x| Array::from(&ndarray(x, false))), by_rows);
    assert_eq!(layout(|x| Array::from(&*ndarray(x, true))), by_columns);
    assert_eq!(
        layout(|x| Array::from(&ndarray(x, false).slice(s![..;-1, ..;2]))),
        [2.0, 2.0, 3.0, 5.0, 0.0, 2.0]
    );
    assert_eq!(
        layout(|x| Array::from(&ndarray(x, true).slice(s![.., ..0]))),
        [2.0, 0.0]
    );

    let nalgebra = |x: &[Var]| DMatrix::from_column_slice(2, 3, x);
    assert_eq!(layout(|x| Array::from(&nalgebra(x))), by_columns);
    assert_eq!(
        layout(
            |x| Array::from(&nalgebra::DMatrixView::from_slice_with_strides(
                x, 2, 3, 3, 1
            ))
        ),
        by_rows
    );
    assert_eq!(
        layout(|x| Array::from(&nalgebra(x).row(1))),
        [1.0, 3.0, 1.0, 3.0, 5.0]
    );
    assert_eq!(
        layout(|x| Array::from(&nalgebra(x).columns(0, 0))),
        [2.0, 0.0]
    );
}

#[test]
fn constant_matrices_convert_too() -> Outcome {
    let left = ndarray::array![[1.0, 3.0], [2.0, 4.0]].reversed_axes();
    let right = nalgebra::Vector2::new(1.0, 10.0);
    let mut f = Function::new(|x| {
        (Array::from(&left).matmul(Array::column(x)) * Array::from(&right)).sum()
    });
    assert_eq!(f.gradient(&[0.0; 2])?, [31.0, 42.0]);
    Ok(())
}

#[test]
fn every_float_method_has_the_value_of_f64_and_a_matching_slope() -> Outcome {
    fn methods<T: num_traits::Float>(x: &[T]) -> Vec<T> {
        let (a, b) = (x[0], x[1]);
        let (sin, cos) = a.sin_cos();
        let rounded = [
            a.floor(),
            a.ceil(),
            a.round(),
            a.trunc(),
            a.fract(),
            a.signum(),
            a % b,
        ];
        let mixed = [
            a.mul_add(b, a),
            a.abs().log(b),
            a.abs_sub(b),
            a.copysign(-b),
            a.clamp(-b.abs(), b.abs()),
            a.to_degrees(),
            a.to_radians(),
        ];
        [sin, cos].into_iter().chain(rounded).chain(mixed).collect()
    }
    let mut f = dual::VectorFunction::new(methods);
    for x in [[3.3, 1.4], [-0.7, 2.2], [-5.6, 0.3]] {
        assert_close(&f.value(&x)?, &methods(&x), 1e-15);
        let report = check::by_hand::hessian_product(
            methods,
            &x,
            &[1.0, 0.4],
            &f.jacobian_product(&x, &[1.0, 0.4])?,
        )?;
        assert!(report.agrees(), "{report}");
    }
    Ok(())
}
