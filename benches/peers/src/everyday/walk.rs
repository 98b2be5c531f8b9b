//! Seeded data, and the points that calls are timed at.

use std::f64::consts::TAU;
use std::hint::black_box;
use std::time::Instant;

/// SplitMix64. The workloads' data must be the same wherever they are compared, so no library draws it.
#[derive(Clone)]
pub struct Draw(pub u64);

impl Draw {
    fn unit(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((z ^ z >> 31) >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.unit() * end as f64) as usize
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.unit()).ln()).sqrt() * (TAU * self.unit()).cos()
    }

    pub fn normals(&mut self, len: usize, spread: f64) -> Vec<f64> {
        (0..len).map(|_| spread * self.normal()).collect()
    }

    pub fn shuffled(&mut self, len: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..len).collect();
        for last in (1..len).rev() {
            order.swap(last, self.below(last + 1));
        }
        order
    }
}

/// A random walk that is drawn back to its start.
#[derive(Clone)]
pub struct Walk {
    start: Vec<f64>,
    sizes: Vec<f64>,
    at: Vec<f64>,
    draw: Draw,
}

impl Walk {
    /// Each input steps by 1% of `size`, or with none, of its own size.
    pub fn new(start: &[f64], size: Option<f64>) -> Self {
        Self {
            start: start.to_vec(),
            sizes: (start.iter().map(|x| size.unwrap_or(x.abs().max(0.1)))).collect(),
            at: start.to_vec(),
            draw: Draw(7),
        }
    }

    pub fn step(&mut self) -> &[f64] {
        for ((at, start), size) in self.at.iter_mut().zip(&self.start).zip(&self.sizes) {
            *at += 0.1 * (start - *at) + 0.01 * size * self.draw.between(-1.732, 1.732);
        }
        &self.at
    }

    /// The mean seconds of so many calls. Points are drawn outside the clock, 128 KiB at a time.
    pub fn time(&mut self, calls: usize, mut call: impl FnMut(&[f64])) -> f64 {
        let (len, mut total, mut points) = (self.at.len(), 0.0, Vec::new());
        let batch = (16_384 / len).max(1);
        for done in (0..calls).step_by(batch) {
            points.clear();
            for _ in 0..batch.min(calls - done) {
                points.extend_from_slice(self.step());
            }
            let began = Instant::now();
            points.chunks(len).for_each(|x| call(black_box(x)));
            total += began.elapsed().as_secs_f64();
        }
        total / calls as f64
    }
}
