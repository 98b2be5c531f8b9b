//! The squared error of one head of self-attention, by its three weight matrices.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Attention {
    length: usize,
    width: usize,
    tokens: Vec<f64>,
    targets: Vec<f64>,
}

fn product<T: Number>(a: &[T], b: &[T], inner: usize) -> Vec<T> {
    let columns = b.len() / inner;
    let mut out = vec![T::zero(); a.len() / inner * columns];
    for (row, out) in a.chunks(inner).zip(out.chunks_mut(columns)) {
        for (&a, b) in row.iter().zip(b.chunks(columns)) {
            for (out, &b) in out.iter_mut().zip(b) {
                *out += a * b;
            }
        }
    }
    out
}

impl Model for Attention {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, d) = (T::constant, self.width);
        let tokens: Vec<T> = self.tokens.iter().map(|&it| c(it)).collect();
        let [queries, keys, values] =
            [0, 1, 2].map(|i| product(&tokens, &x[i * d * d..][..d * d], d));
        let mut shares = Vec::with_capacity(self.length * self.length);
        for query in queries.chunks(d) {
            let score = |key: &[T]| {
                query.iter().zip(key).map(|(&q, &k)| q * k).sum::<T>() * c(1.0 / (d as f64).sqrt())
            };
            let mut scores: Vec<T> = keys.chunks(d).map(score).collect();
            let top = scores[1..].iter().fold(scores[0], |top, &it| top.max(it));
            scores.iter_mut().for_each(|it| *it = (*it - top).exp());
            let total: T = scores.iter().copied().sum();
            shares.extend(scores.iter().map(|&it| it / total));
        }
        product(&shares, &values, self.length)
            .iter()
            .zip(&self.targets)
            .map(|(&y, &target)| (y - c(target)).powi(2))
            .sum()
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let (length, width) = (48, 32);
    let model = Attention {
        length,
        width,
        tokens: draw.normals(length * width, 1.0),
        targets: draw.normals(length * width, 1.0),
    };
    (
        model,
        Walk::new(&draw.normals(3 * width * width, 0.18), None),
    )
}
