//! Swings up a pole on a cart, with a limit on the force, and plots the motion and the force.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use common::swing::{DURATION, KNOT, POLE_LENGTH, swing_up};
use plotters::prelude::*;

/// Swings up a pole on a cart, with a limit on the force, and plots the motion and the force.
#[derive(Parser)]
struct Arguments {
    /// The largest force on the cart, in newtons
    #[arg(long, default_value_t = 9.0)]
    force: f64,
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

const INTERVALS: usize = 100;

fn main() -> ExitCode {
    let Arguments { force, out } = Arguments::parse();
    common::run(|| {
        let (mut problem, start) = swing_up(INTERVALS, force);
        let solution = problem.minimize(&start)?;
        if !solution.converged() {
            return Err(format!("no swing was found with {force} N: {solution}").into());
        }
        let (effort, steps) = (solution.value(), solution.iterations());
        println!(
            "an effort of {effort:.3} N² s, found in {steps} steps and {:.0?}",
            solution.elapsed()
        );

        let knots: Vec<&[f64]> = solution.x().chunks(KNOT).collect();
        let bob = |knot: &[f64]| {
            (
                knot[0] + POLE_LENGTH * knot[1].sin(),
                -POLE_LENGTH * knot[1].cos(),
            )
        };
        plot::picture(&out.join("cart_pole.svg"), (2, 1), (760, 360), |panels| {
            let title = "The pole, darker as time goes on, and the path of its tip";
            let mut chart = plot::axes(
                &panels[0],
                title,
                ("place", -0.9..2.1),
                ("height", -0.6..0.6),
            )?;
            for (index, knot) in knots.iter().enumerate().step_by(4) {
                let color = plot::COLORS[0].mix(0.15 + 0.85 * index as f64 / INTERVALS as f64);
                chart.draw_series(LineSeries::new(
                    [(knot[0], 0.0), bob(knot)],
                    color.stroke_width(2),
                ))?;
                chart.draw_series([Circle::new(bob(knot), 5, color.filled())])?;
            }
            chart.draw_series(LineSeries::new(
                knots.iter().map(|it| bob(it)),
                plot::COLORS[1],
            ))?;

            let forces = || knots[..INTERVALS].iter().map(|knot| knot[4]);
            let reach = 1.15 * forces().fold(0.0, |most, it| it.abs().max(most));
            let title = "The force, within its limits";
            let mut chart = plot::axes(
                &panels[1],
                title,
                ("time", 0.0..DURATION),
                ("force", -reach..reach),
            )?;
            for limit in [-force, force].into_iter().filter(|_| force < reach) {
                chart.draw_series(LineSeries::new(
                    [(0.0, limit), (DURATION, limit)],
                    plot::COLORS[7],
                ))?;
            }
            let time = |index: usize| DURATION * index as f64 / INTERVALS as f64;
            let stairs = forces()
                .enumerate()
                .flat_map(|(at, it)| [(time(at), it), (time(at + 1), it)]);
            chart.draw_series(LineSeries::new(stairs, plot::COLORS[0].stroke_width(2)))?;
            Ok(())
        })
    })
}
