//! Made-up measurements to fit.

use curvet::prelude::*;

type Model = fn(&[Var], f64) -> Var;

pub struct Samples {
    model: Model,
    pub points: Vec<(f64, f64)>,
}

impl Samples {
    /// The model at `truth`, with noise of this size.
    pub fn of(model: Model, xs: &[f64], truth: &[f64], noise_size: f64) -> Self {
        let mut curve = VectorFunction::new(|b| xs.iter().map(|&x| model(b, x)).collect());
        let clean = curve.value(truth).unwrap();
        let point = |index: usize| (xs[index], clean[index] + noise_size * noise(index));
        Self {
            model,
            points: (0..xs.len()).map(point).collect(),
        }
    }

    /// Thirty samples of a gentle polynomial of this degree, to be fitted in plain powers of x.
    pub fn polynomial(first: f64, spacing: f64, degree: i32) -> Self {
        let y = |index: usize| {
            let u = -1.0 + 2.0 / 29.0 * index as f64;
            20.0 + (1..=degree).map(|k| 3.0 * u.powi(k)).sum::<f64>() + 0.1 * noise(index)
        };
        Self {
            model: |b, x| b.iter().zip(0..).map(|(b, k)| b * x.powi(k)).sum(),
            points: grid(first, spacing, 30)
                .into_iter()
                .zip((0..30).map(y))
                .collect(),
        }
    }

    pub fn residuals(&self, b: &[Var]) -> Vec<Var> {
        self.points
            .iter()
            .map(|&(x, y)| (self.model)(b, x) - y)
            .collect()
    }

    pub fn fit(&self, start: &[f64]) -> Result<curvet::Fit, curvet::Error> {
        fit(|b| self.residuals(b), start)
    }

    /// The fit succeeds, with at most this sum of squares.
    #[track_caller]
    pub fn assert_fits(&self, start: &[f64], most: f64) {
        let fit = self.fit(start).unwrap_or_else(|error| panic!("{error}"));
        assert!(fit.sum_of_squares() <= 1.002 * most, "{fit}");
    }
}

/// A fixed pattern in [-1, 1].
pub fn noise(index: usize) -> f64 {
    ((7 * index * index + 3 * index) % 11) as f64 / 5.0 - 1.0
}

pub fn grid(first: f64, spacing: f64, count: usize) -> Vec<f64> {
    (0..count)
        .map(|index| first + spacing * index as f64)
        .collect()
}

pub fn decay(b: &[Var], x: f64) -> Var {
    b[0] * (b[1] * x).exp() + b[2]
}

pub fn peak(b: &[Var], x: f64) -> Var {
    b[0] * (-0.5 * ((x - b[1]) / b[2]).powi(2)).exp()
}
