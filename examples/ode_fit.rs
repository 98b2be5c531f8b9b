//! Fits the rate constants of Robertson's stiff reactions to noisy concentrations, and plots the fit.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use curvet::prelude::*;
use plotters::prelude::*;

/// Fits the rate constants of Robertson's stiff reactions to noisy concentrations, and plots the fit.
#[derive(Parser)]
struct Arguments {
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

/// The powers of ten of some times, evenly from -4 to 6.
fn decades(count: u32) -> Vec<f64> {
    (0..count)
        .map(|index| 10.0 * f64::from(index) / f64::from(count - 1) - 4.0)
        .collect()
}

/// The common logarithms of the three concentrations at each time, starting from pure A.
fn logarithms(k: &[Var], decades: &[f64]) -> Array {
    let rates = |_time: Var, y: &[Var]| {
        let (made, paired, undone) = (k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]);
        vec![undone - made, made - paired - undone, paired]
    };
    let times = Vec::from_iter(
        [0.0]
            .into_iter()
            .chain(decades.iter().map(|&it| 10.0_f64.powf(it))),
    );
    Ode::default()
        .solve(rates, &[1.0, 0.0, 0.0], &times)
        .slice(1.., ..)
        .log10()
}

fn main() -> ExitCode {
    let Arguments { out } = Arguments::parse();
    let (truth, mut generator) = ([0.04, 3e7, 1e4], common::generator(0));
    let (sampled, drawn) = (decades(21), decades(201));
    let simulate = |k: &[f64], decades: &[f64]| {
        VectorFunction::new(|k| logarithms(k, decades).to_vec()).value(k)
    };
    common::run(|| {
        let mut seen = simulate(&truth, &sampled)?;
        seen.iter_mut()
            .for_each(|it| *it += 0.05 * common::normal(&mut generator));
        let misses =
            |k: &[Var]| (logarithms(k, &sampled) - Array::new(sampled.len(), 3, &seen)).to_vec();
        let fitted = Fitter::default()
            .names(&["A -> B", "2 B -> B + C", "B + C -> A + C"])
            .bounds(&[0.0; 3], &[f64::INFINITY; 3])
            .fit(misses, &[1.0, 1e6, 1e3])?;
        println!("{fitted}\nthe samples came from {truth:?}");

        let curves = simulate(fitted.parameters(), &drawn)?;
        plot::picture(&out.join("ode_fit.svg"), (1, 1), (720, 420), |panels| {
            let title = "A (blue), B (orange) and C (green): samples, and the fitted reactions";
            let time = ("log10 of the time", -4.0..6.0);
            let concentration = ("log10 of the concentration", -9.0..0.5);
            let mut chart = plot::axes(&panels[0], title, time, concentration)?;
            for (species, color) in plot::COLORS.into_iter().enumerate().take(3) {
                let points = |decades: &[f64], table: &[f64]| -> Vec<(f64, f64)> {
                    decades
                        .iter()
                        .zip(table.chunks(3))
                        .map(|(&time, row)| (time, row[species]))
                        .collect()
                };
                chart.draw_series(LineSeries::new(
                    points(&drawn, &curves),
                    color.stroke_width(2),
                ))?;
                let marks = points(&sampled, &seen).into_iter();
                chart.draw_series(marks.map(|it| Circle::new(it, 3, color.filled())))?;
            }
            Ok(())
        })
    })
}
