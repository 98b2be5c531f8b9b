//! Fits a damped oscillation to noisy samples with an outlier, and plots it with its band.

use std::f64::consts::PI;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use curvet::Interval;
use curvet::prelude::*;
use plotters::prelude::*;

/// Fits a damped oscillation to noisy samples with an outlier, and plots it with its band.
#[derive(Parser)]
struct Arguments {
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

/// Generic, so that it serves both the fit and the plot.
fn oscillation<T: Real>(b: &[T], time: f64) -> T {
    let time = T::constant(time);
    b[0] * (-b[1] * time).exp() * (b[2] * time + b[3]).cos()
}

fn main() -> ExitCode {
    let Arguments { out } = Arguments::parse();
    let (truth, mut generator) = ([2.0, 0.3, 2.5, 0.5], common::generator(0));
    let times =
        |count: u32| (0..=count).map(move |index| 8.0 * f64::from(index) / f64::from(count));
    let mut samples: Vec<(f64, f64)> = times(60)
        .map(|time| {
            (
                time,
                oscillation(&truth, time) + 0.1 * common::normal(&mut generator),
            )
        })
        .collect();
    samples[41].1 = 1.9;
    common::run(|| {
        let fitted = Fitter::default()
            .names(&["amplitude", "damping", "frequency", "phase"])
            .bounds(
                &[0.0, 0.0, 0.0, -PI],
                &[f64::INFINITY, f64::INFINITY, f64::INFINITY, PI],
            )
            .measurement_errors(&[0.1; 61])
            .loss(RobustLoss::Huber(2.0))
            .fit(
                |b| {
                    samples
                        .iter()
                        .map(|&(time, y)| oscillation(b, time) - y)
                        .collect()
                },
                &[1.0, 1.0, 2.0, 0.0],
            )?;
        println!("{fitted}\nthe samples came from {truth:?}");
        let band = fitted.band(0.95, |b| {
            times(300).map(|time| oscillation(b, time)).collect()
        })?;
        let curve = |part: fn(&Interval) -> f64| times(300).zip(band.iter().map(part));
        plot::picture(&out.join("curve_fit.svg"), (1, 1), (720, 420), |panels| {
            let mut chart = plot::axes(
                &panels[0],
                "A robust fit of a damped oscillation, with its 95% band",
                ("time", 0.0..8.0),
                ("displacement", -2.0..2.2),
            )?;
            let mut outline: Vec<_> = curve(|interval| interval.lower).collect();
            outline.reverse();
            outline.extend(curve(|interval| interval.upper));
            chart.draw_series([Polygon::new(outline, plot::COLORS[0].mix(0.25))])?;
            chart.draw_series(LineSeries::new(
                curve(|interval| interval.estimate),
                plot::COLORS[0].stroke_width(2),
            ))?;
            chart.draw_series(
                samples
                    .iter()
                    .map(|&sample| Circle::new(sample, 3, plot::COLORS[4].filled())),
            )?;
            Ok(())
        })
    })
}
