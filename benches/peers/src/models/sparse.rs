//! Sparse matrices of whole problems.

use dual::{Function, Real, SparseMatrix, VectorFunction};

use super::{Row, assert_slope};
use crate::workloads::{Workload, constant, scattered};

/// u' A v.
fn between(u: &[f64], matrix: &SparseMatrix, v: &[f64]) -> f64 {
    (matrix
        .entries()
        .map(|(row, column, entry)| u[row] * entry * v[column]))
    .sum()
}

fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    a.iter().zip(b).map(|(&a, &b)| a * b).sum()
}

const CAMERAS: usize = 49;
const POINTS: usize = 7776;
const SIGHTINGS: usize = 31_843;

/// The misses of a point's image in a camera: a turn, a centre, a focal length, an offset and two
/// terms of distortion.
fn reprojection<T: Real>(camera: &[T], point: &[T], pixel: &[f64]) -> [T; 2] {
    let (axis, relative) = (&camera[..3], [0, 1, 2].map(|i| point[i] - camera[3 + i]));
    let square = axis[0] * axis[0] + axis[1] * axis[1] + axis[2] * axis[2];
    let [cos, sin, rest] = if square == T::zero() {
        [T::one(), T::one(), constant(0.5)]
    } else {
        let angle = square.sqrt();
        let (sin, cos) = angle.sin_cos();
        [cos, sin / angle, (T::one() - cos) / square]
    };
    let across =
        [(1, 2), (2, 0), (0, 1)].map(|(i, j)| axis[i] * relative[j] - axis[j] * relative[i]);
    let along = rest * (axis[0] * relative[0] + axis[1] * relative[1] + axis[2] * relative[2]);
    let seen = [0, 1, 2].map(|i| cos * relative[i] + sin * across[i] + along * axis[i]);
    let flat = [seen[0] / seen[2], seen[1] / seen[2]];
    let radius = flat[0] * flat[0] + flat[1] * flat[1];
    let zoom = camera[6] * (T::one() + radius * (camera[9] + radius * camera[10]));
    [0, 1].map(|i| zoom * flat[i] + camera[7 + i] - pixel[i])
}

/// GradBench's bundle adjustment, in which each sighting has a weight that is held near 1.
fn residuals<T: Real>(x: &[T], pixels: &[f64]) -> Vec<T> {
    let (cameras, rest) = x.split_at(11 * CAMERAS);
    let (points, weights) = rest.split_at(3 * POINTS);
    let mut residuals = Vec::with_capacity(3 * SIGHTINGS);
    for (i, (pixel, &weight)) in pixels.chunks(2).zip(weights).enumerate() {
        let (camera, point) = (
            &cameras[11 * (i % CAMERAS)..][..11],
            &points[3 * (i % POINTS)..][..3],
        );
        residuals.extend(reprojection(camera, point, pixel).map(|miss| weight * miss));
        residuals.push(T::one() - weight * weight);
    }
    residuals
}

pub fn bundle_adjustment(row: &Row) {
    let pixels: Vec<f64> = scattered(2 * SIGHTINGS, 0)
        .iter()
        .map(|it| 500.0 * it)
        .collect();
    let mut x = scattered(11 * CAMERAS + 3 * POINTS + SIGHTINGS, 1);
    for camera in x[..11 * CAMERAS].chunks_mut(11) {
        camera.iter_mut().for_each(|entry| *entry *= 0.2);
        (camera[5], camera[6]) = (-10.0, 450.0);
    }
    let mut f = VectorFunction::new(|x| residuals(x, &pixels));
    row.race(
        &x,
        40,
        |x| residuals(x, &pixels),
        |x| f.sparse_jacobian(x).unwrap(),
    );
    let (u, v) = (scattered(3 * SIGHTINGS, 2), scattered(x.len(), 3));
    let slope = between(&u, &f.sparse_jacobian(&x).unwrap(), &v);
    assert_slope(|x| dot(&u, &residuals(x, &pixels)), &x, &v, slope, 1e-6);
}

pub fn rosenbrock(row: &Row) {
    let (workload, x) = (Workload::Rosenbrock(1_000_000), scattered(1_000_000, 0));
    let mut f = Function::new(|x| workload.value(x));
    row.race(
        &x,
        70,
        |x| workload.value(x),
        |x| f.sparse_hessian(x).unwrap(),
    );
    let v = scattered(x.len(), 1);
    let bend = between(&v, &f.sparse_hessian(&x).unwrap(), &v);
    let slope = |x: &[f64]| {
        let moving: Vec<_> = x
            .iter()
            .zip(&v)
            .map(|(&x, &v)| dual::Dual::new(x, v))
            .collect();
        workload.value(&moving).tangent()
    };
    assert_slope(slope, &x, &v, bend, 1e-4);
}
