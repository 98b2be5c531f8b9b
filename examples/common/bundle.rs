//! Cameras around a cloud of points, each of which four of them see.

use curvet::dual::Real;
use rand::RngExt;

use super::{generator, normal};

/// In pixels.
pub const NOISE: f64 = 0.5;
/// A rotation vector, a shift, a focal length, and two terms of radial distortion.
const CAMERA: usize = 9;

/// The parameters are the cameras and then the points. Nothing holds the whole in place.
pub struct Bundle {
    pub cameras: usize,
    pub start: Vec<f64>,
    /// A camera, a point, and the pixel at which it was seen.
    pub sightings: Vec<(usize, usize, [f64; 2])>,
}

fn pixel<T: Real>(camera: &[T], point: &[T]) -> [T; 2] {
    let dot = |a: &[T], b: &[T]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
    let square = dot(camera, camera);
    let (angle, (sin, cos)) = (square.sqrt(), square.sqrt().sin_cos());
    let along = (T::one() - cos) / square * dot(camera, point);
    let [x, y, depth] = [(0, 1, 2), (1, 2, 0), (2, 0, 1)].map(|(i, j, k)| {
        let across = camera[j] * point[k] - camera[k] * point[j];
        cos * point[i] + sin / angle * across + along * camera[i] + camera[3 + i]
    });
    let radius = (x * x + y * y) / (depth * depth);
    let zoom = camera[6] * (T::one() + radius * (camera[7] + radius * camera[8])) / depth;
    [zoom * x, zoom * y]
}

impl Bundle {
    pub fn new(cameras: usize, points: usize, seed: u64) -> Self {
        let (mut generator, mut truth, mut doubts) = (generator(seed), Vec::new(), Vec::new());
        for camera in 0..cameras {
            let turn = 5.0 * (camera as f64 + 0.3) / cameras as f64 - 2.5;
            let tilt = 0.3 * normal(&mut generator);
            truth.extend([tilt, turn, 0.1, 0.0, 0.0, 6.0, 800.0, -0.05, 0.01]);
            doubts.extend([0.02, 0.02, 0.02, 0.1, 0.1, 0.1, 20.0, 0.01, 0.003]);
        }
        truth.extend((0..3 * points).map(|_| generator.random_range(-2.0..2.0)));
        doubts.resize(truth.len(), 0.1);
        let mut sightings = Vec::new();
        for point in 0..points {
            let mut camera = generator.random_range(0..cameras);
            for _ in 0..4 {
                camera = (camera + generator.random_range(1..=cameras / 5)) % cameras;
                let exact = pixel(
                    &truth[CAMERA * camera..],
                    &truth[CAMERA * cameras + 3 * point..],
                );
                sightings.push((
                    camera,
                    point,
                    exact.map(|it| it + NOISE * normal(&mut generator)),
                ));
            }
        }
        let guess = |(truth, doubt): (&f64, f64)| truth + doubt * normal(&mut generator);
        Self {
            cameras,
            start: truth.iter().zip(doubts).map(guess).collect(),
            sightings,
        }
    }

    pub fn residuals<T: Real>(&self, x: &[T]) -> Vec<T> {
        let misses = |&(camera, point, seen): &(usize, usize, [f64; 2])| {
            let expected = pixel(
                &x[CAMERA * camera..],
                &x[CAMERA * self.cameras + 3 * point..],
            );
            [0, 1].map(|it| expected[it] - T::constant(seen[it]))
        };
        self.sightings.iter().flat_map(misses).collect()
    }
}
