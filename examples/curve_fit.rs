//! Fits a damped oscillation to noisy samples, and plots it.

mod common;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use curvet::prelude::*;
use plotters::prelude::*;

/// Fits a damped oscillation to noisy samples, and plots it.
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
    let samples: Vec<(f64, f64)> = times(60)
        .map(|time| {
            (
                time,
                oscillation(&truth, time) + 0.1 * common::normal(&mut generator),
            )
        })
        .collect();
    common::run(|| {
        let fitted = fit(
            |b| {
                samples
                    .iter()
                    .map(|&(time, y)| oscillation(b, time) - y)
                    .collect()
            },
            &[1.0, 1.0, 2.0, 0.0],
        )?;
        println!("{fitted}\nthe samples came from {truth:?}");
        plot::picture(&out.join("curve_fit.svg"), (1, 1), (720, 420), |panels| {
            let mut chart = plot::axes(
                &panels[0],
                "A damped oscillation and its fit",
                ("time", 0.0..8.0),
                ("displacement", -2.0..2.2),
            )?;
            chart.draw_series(LineSeries::new(
                times(300).map(|time| (time, oscillation(fitted.parameters(), time))),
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
