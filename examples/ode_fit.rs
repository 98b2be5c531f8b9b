//! Fits the rates and the start of a predator-prey system to noisy counts, and plots the fit.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use curvet::prelude::*;
use plotters::prelude::*;

/// Fits the rates and the start of a predator-prey system to noisy counts, and plots the fit.
#[derive(Parser)]
struct Arguments {
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

const DURATION: f64 = 15.0;
const COUNTS: usize = 40;
const STEPS_AN_INTERVAL: usize = 100;

/// One step of the classical Runge-Kutta method.
fn advance(p: &[Var], state: &[Var], time: Var) -> Vec<Var> {
    let rates = |[prey, hunters]: [Var; 2]| {
        [
            prey * (p[0] - p[1] * hunters),
            hunters * (p[3] * prey - p[2]),
        ]
    };
    let ahead = |rates: [Var; 2], share: f64| [0, 1].map(|i| state[i] + share * time * rates[i]);
    let first = rates([state[0], state[1]]);
    let second = rates(ahead(first, 0.5));
    let third = rates(ahead(second, 0.5));
    let fourth = rates(ahead(third, 1.0));
    let sum = |i: usize| first[i] + 2.0 * (second[i] + third[i]) + fourth[i];
    ahead([0, 1].map(sum), 1.0 / 6.0).to_vec()
}

/// Both populations at the end of each of some equal intervals. Only one step is ever recorded.
fn populations(p: &[Var], intervals: usize) -> Array {
    let lengths = Array::column(&vec![DURATION / intervals as f64; intervals]);
    lengths.scan_rows(&p[4..], |state, length| {
        let time = length[0] / STEPS_AN_INTERVAL as f64;
        dual::iterate(STEPS_AN_INTERVAL, state, |state| advance(p, state, time))
    })
}

fn main() -> ExitCode {
    let Arguments { out } = Arguments::parse();
    let (truth, mut generator) = ([1.1, 0.4, 0.9, 0.25, 8.0, 1.5], common::generator(0));
    let simulate =
        |p: &[f64], intervals| VectorFunction::new(|p| populations(p, intervals).to_vec()).value(p);
    common::run(|| {
        let mut counts = simulate(&truth, COUNTS)?;
        (counts.iter_mut())
            .for_each(|count| *count *= (0.1 * common::normal(&mut generator)).exp());
        let fitted = Fitter::default()
            .names(&[
                "births",
                "predation",
                "deaths",
                "feeding",
                "prey",
                "hunters",
            ])
            .bounds(&[0.01; 6], &[f64::INFINITY; 6])
            .fit(
                |p| {
                    (populations(p, COUNTS) / Array::new(COUNTS, 2, &counts))
                        .ln()
                        .to_vec()
                },
                &[1.0, 0.3, 1.0, 0.3, counts[0], counts[1]],
            )?;
        println!("{fitted}\nthe counts came from {truth:?}");

        let curves = simulate(fitted.parameters(), 300)?;
        plot::picture(&out.join("ode_fit.svg"), (1, 1), (720, 420), |panels| {
            let title = "Prey (blue) and hunters (orange): counts, and the fitted system";
            let mut chart = plot::axes(
                &panels[0],
                title,
                ("time", 0.0..DURATION),
                ("population", 0.0..12.0),
            )?;
            for (species, color) in plot::COLORS.into_iter().enumerate().take(2) {
                let points = |table: &[f64]| -> Vec<(f64, f64)> {
                    let interval = 2.0 * DURATION / table.len() as f64;
                    let rows = (1..).zip(table.chunks(2));
                    rows.map(|(index, row)| (f64::from(index) * interval, row[species]))
                        .collect()
                };
                chart.draw_series(LineSeries::new(points(&curves), color.stroke_width(2)))?;
                chart.draw_series(
                    points(&counts)
                        .into_iter()
                        .map(|it| Circle::new(it, 3, color.filled())),
                )?;
            }
            Ok(())
        })
    })
}
