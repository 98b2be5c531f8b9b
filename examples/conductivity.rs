//! Recovers the conductivity of a plate from noisy temperatures, and draws it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::conduction::temperatures;
use common::plot;
use curvet::prelude::*;
use plotters::prelude::*;

/// Recovers the conductivity of a plate from noisy temperatures, and draws it.
#[derive(Parser)]
struct Arguments {
    /// The number of cells along each side
    #[arg(long, default_value_t = 40, value_parser = clap::value_parser!(u16).range(4..=256))]
    side: u16,
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

/// The noise of a reading, as a share of the temperature.
const NOISE: f64 = 0.002;
/// How steep the logarithm of the conductivity is expected to be.
const STEEPNESS: f64 = 0.4;

/// A function of the place, at the middle of each cell.
fn field(side: usize, at: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let middle = |index: usize| (index as f64 + 0.5) / side as f64;
    (0..side * side)
        .map(|cell| at(middle(cell % side), middle(cell / side)))
        .collect()
}

/// Blue below zero and orange above, in a few shades.
fn shade(value: f64) -> RGBColor {
    let share = (value.abs().min(1.0) * 12.0).round() / 12.0;
    let RGBColor(red, green, blue) = plot::COLORS[if value < 0.0 { 0 } else { 4 }];
    let mixed = |full: u8| (255.0 + share * (f64::from(full) - 255.0)) as u8;
    RGBColor(mixed(red), mixed(green), mixed(blue))
}

fn main() -> ExitCode {
    let Arguments { side, out } = Arguments::parse();
    let (side, mut generator) = (usize::from(side), common::generator(0));
    let patch = |x: f64, y: f64, width: f64| (-(x.hypot(y) / width).powi(4)).exp();
    let truth = field(side, |x, y| {
        patch(x - 0.3, y - 0.65, 0.17) - patch(x - 0.7, 0.6 * (y - 0.4), 0.13)
    });
    // One heating says nothing where the heat does not flow, so there are two.
    let heatings = [
        field(side, |x, _| x * x),
        field(side, |x, y| (1.0 - x) * y * y),
    ];
    let readings = |logarithms: &[Var]| -> Vec<Var> {
        let conductivities = Array::row(logarithms).exp().to_vec();
        let each = heatings
            .iter()
            .flat_map(|heat| temperatures(side, &conductivities, heat));
        each.map(Var::ln).collect()
    };
    common::run(|| {
        let mut seen = VectorFunction::new(readings).value(&truth)?;
        seen.iter_mut()
            .for_each(|it| *it += NOISE * common::normal(&mut generator));
        let mut misfit = Function::new(|logarithms| {
            let misses = (Array::row(&readings(logarithms)) - Array::row(&seen)) / NOISE;
            let plate = Array::new(side, side, logarithms);
            let roughness =
                |it: Array| (it.slice(1.., ..) - it.slice(..side - 1, ..)).squared_norm();
            misses.squared_norm()
                + (roughness(plate) + roughness(plate.transpose())) / (STEEPNESS * STEEPNESS)
                    * side as f64
        });
        let best = minimize(&mut misfit, &vec![0.0; side * side], Lbfgs::default())?;
        let squares = best
            .x()
            .iter()
            .zip(&truth)
            .map(|(found, truth)| (found - truth).powi(2));
        let error = (squares.sum::<f64>() / squared_norm(&truth)).sqrt();
        println!(
            "{} cells: {:?} after {} steps",
            truth.len(),
            best.status(),
            best.iterations()
        );
        println!(
            "the logarithm of the conductivity is off by {:.1}%",
            100.0 * error
        );

        plot::picture(
            &out.join("conductivity.svg"),
            (1, 2),
            (420, 420),
            |panels| {
                let fields = [
                    ("The true conductivity", &truth[..]),
                    ("From noisy temperatures", best.x()),
                ];
                for (panel, (title, field)) in panels.iter().zip(fields) {
                    let mut chart = plot::axes(panel, title, ("x", 0.0..1.0), ("y", 0.0..1.0))?;
                    plot::paint(&mut chart, side, |column, row| {
                        shade(field[row * side + column])
                    })?;
                }
                Ok(())
            },
        )
    })
}
