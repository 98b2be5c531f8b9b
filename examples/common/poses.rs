//! A robot that wanders the streets of a grid, and measures where it is from places that it has been.

use std::collections::HashMap;
use std::f64::consts::FRAC_PI_2;

use curvet::dual::Real;
use rand::RngExt;

use super::{generator, normal};

/// The standard deviations of a measurement: ahead, to the left, and of the turn.
pub const NOISE: [f64; 3] = [0.03, 0.03, 0.005];

/// One pose as it was seen from another.
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub seen: [f64; 3],
}

/// A pose is x, y and a heading. The first is at the origin.
pub struct Graph {
    pub truth: Vec<f64>,
    /// From each pose to the next, and then the closures of loops.
    pub edges: Vec<Edge>,
}

fn relative<T: Real>(from: &[T], to: &[T]) -> [T; 3] {
    let ((sin, cos), east, north) = (from[2].sin_cos(), to[0] - from[0], to[1] - from[1]);
    [
        cos * east + sin * north,
        cos * north - sin * east,
        to[2] - from[2],
    ]
}

impl Graph {
    pub fn new(poses: usize, seed: u64) -> Self {
        const BLOCK: i64 = 5;
        let (mut generator, reach) = (
            generator(seed),
            (poses as i64).isqrt() / BLOCK * BLOCK / 2 + BLOCK,
        );
        let (mut place, mut quarters, mut truth) = ([0_i64; 2], 0_i64, Vec::new());
        let (mut visits, mut pairs) = (
            HashMap::new(),
            Vec::from_iter((1..poses).map(|it| (it - 1, it))),
        );
        for pose in 0..poses {
            truth.extend([
                place[0] as f64,
                place[1] as f64,
                quarters as f64 * FRAC_PI_2,
            ]);
            let earlier = visits.insert(place, pose);
            pairs.extend(
                earlier
                    .filter(|_| generator.random_bool(0.5))
                    .map(|it| (it, pose)),
            );
            let ahead = |quarters: i64, blocks: i64| {
                let [east, north] =
                    [[1, 0], [0, 1], [-1, 0], [0, -1]][quarters.rem_euclid(4) as usize];
                [place[0] + blocks * east, place[1] + blocks * north]
            };
            if place.iter().all(|it| it % BLOCK == 0) {
                let is_open = |turn: &i64| {
                    ahead(quarters + turn, BLOCK)
                        .iter()
                        .all(|it| it.abs() <= reach)
                };
                let turns: Vec<i64> = [-1, 0, 1].into_iter().filter(is_open).collect();
                quarters += turns[generator.random_range(0..turns.len())];
            }
            place = ahead(quarters, 1);
        }
        let measure = |(from, to): (usize, usize)| {
            let exact = relative(&truth[3 * from..], &truth[3 * to..]);
            let seen = [0, 1, 2].map(|it| exact[it] + NOISE[it] * normal(&mut generator));
            Edge { from, to, seen }
        };
        let edges = pairs.into_iter().map(measure).collect();
        Self { truth, edges }
    }

    /// Adds this share of the closures again, each of which takes two places at random for the same.
    pub fn add_false_closures(&mut self, share: f64, seed: u64) {
        let (poses, mut generator) = (self.truth.len() / 3, generator(!seed));
        let closures = self.edges.len() + 1 - poses;
        for _ in 0..(share * closures as f64).ceil() as usize {
            let from = generator.random_range(0..poses - 1);
            let to = generator.random_range(from + 1..poses);
            let seen = NOISE.map(|it| it * normal(&mut generator));
            self.edges.push(Edge { from, to, seen });
        }
    }

    /// The poses by dead reckoning.
    pub fn odometry(&self) -> Vec<f64> {
        let (mut poses, mut pose) = (vec![0.0; 3], [0.0_f64; 3]);
        for Edge { seen, .. } in &self.edges[..self.truth.len() / 3 - 1] {
            let (sin, cos) = pose[2].sin_cos();
            let step = [
                cos * seen[0] - sin * seen[1],
                sin * seen[0] + cos * seen[1],
                seen[2],
            ];
            pose = [0, 1, 2].map(|it| pose[it] + step[it]);
            poses.extend(pose);
        }
        poses
    }

    /// In standard deviations. The first three hold the first pose in place.
    pub fn residuals<T: Real>(&self, poses: &[T]) -> Vec<T> {
        let weighed = |misses: [T; 3]| [0, 1, 2].map(|it| misses[it] / NOISE[it]);
        let of_edge = |&Edge { from, to, seen }: &Edge| {
            let expected = relative(&poses[3 * from..], &poses[3 * to..]);
            let [ahead, left, turn] = [0, 1, 2].map(|it| expected[it] - seen[it]);
            weighed([ahead, left, turn.sin().atan2(turn.cos())])
        };
        let first = weighed([poses[0], poses[1], poses[2]]);
        first
            .into_iter()
            .chain(self.edges.iter().flat_map(of_edge))
            .collect()
    }
}
