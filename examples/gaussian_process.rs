//! Learns the scales of a Gaussian process from its likelihood, and plots its prediction.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use curvet::prelude::*;
use plotters::prelude::*;
use rand::RngExt;

/// Learns the scales of a Gaussian process from its likelihood, and plots its prediction.
#[derive(Parser)]
struct Arguments {
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

const NOISE: f64 = 0.2;

fn truth(x: f64) -> f64 {
    (1.5 * x).sin() + 0.3 * x
}

/// The covariance of the curve at two lists of places. `p` holds the logarithms of an amplitude, a
/// length and a noise.
fn covariance(p: &[Var], rows: &[f64], columns: &[f64]) -> Array {
    let distances = (Array::column(rows) - Array::row(columns)) / p[1].exp();
    (2.0 * p[0] - 0.5 * distances * distances).exp()
}

/// The Cholesky factor of the samples' covariance, and the samples with that taken out of them.
fn whitened(p: &[Var], places: &[f64], seen: &[f64]) -> (Array, Array) {
    let identity = Array::column(places).equals(Array::row(places));
    let lower = (covariance(p, places, places) + (2.0 * p[2]).exp() * identity).cholesky();
    (lower, lower.solve_lower(Array::column(seen)))
}

fn main() -> ExitCode {
    let Arguments { out } = Arguments::parse();
    let mut generator = common::generator(0);
    let mut places: Vec<f64> = (0..300)
        .map(|_| generator.random_range(-5.0..5.0))
        .collect();
    places.retain(|x| !(0.5..2.5).contains(x));
    let seen: Vec<f64> = (places
        .iter()
        .map(|&x| truth(x) + NOISE * common::normal(&mut generator)))
    .collect();
    let grid: Vec<f64> = (0..=240)
        .map(|index| f64::from(index) / 20.0 - 6.0)
        .collect();
    common::run(|| {
        let mut surprise = Function::new(|p| {
            let (lower, white) = whitened(p, &places, &seen);
            0.5 * white.squared_norm() + lower.diagonal().ln().sum()
        });
        let solution = minimize(&mut surprise, &[0.0; 3], Lbfgs::default())?;
        let [amplitude, length, noise] = [0, 1, 2].map(|index| solution.x()[index].exp());
        println!("{solution}\namplitude {amplitude:.2}, length {length:.2}, noise {noise:.3}");
        println!("the {} samples had a noise of {NOISE}", places.len());

        let mut prediction = VectorFunction::new(|p| {
            let (lower, white) = whitened(p, &places, &seen);
            let weights = lower.solve_lower(covariance(p, &places, &grid)).transpose();
            let variances = (2.0 * p[0]).exp() - (weights * weights).row_sums();
            Array::concat_rows(&[weights.matmul(white), variances.sqrt()]).to_vec()
        });
        let predicted = prediction.value(solution.x())?;
        let (means, errors) = predicted.split_at(grid.len());
        let curve = |errors_away: f64| {
            let heights = means
                .iter()
                .zip(errors)
                .map(move |(mean, error)| mean + errors_away * error);
            grid.iter().copied().zip(heights)
        };
        plot::picture(
            &out.join("gaussian_process.svg"),
            (1, 1),
            (720, 420),
            |panels| {
                let title = "A Gaussian process, its 95% band, and the true curve in black";
                let mut chart = plot::axes(&panels[0], title, ("x", -6.0..6.0), ("y", -4.0..4.0))?;
                let outline: Vec<_> = curve(-1.96).rev().chain(curve(1.96)).collect();
                chart.draw_series([Polygon::new(outline, plot::COLORS[0].mix(0.25))])?;
                let samples = places.iter().copied().zip(seen.iter().copied());
                chart.draw_series(
                    samples.map(|sample| Circle::new(sample, 2, plot::COLORS[4].filled())),
                )?;
                chart.draw_series(LineSeries::new(grid.iter().map(|&x| (x, truth(x))), BLACK))?;
                chart.draw_series(LineSeries::new(curve(0.0), plot::COLORS[0].stroke_width(2)))?;
                Ok(())
            },
        )
    })
}
