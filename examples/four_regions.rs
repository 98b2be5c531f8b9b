//! Trains the SAM paper's 2-10-10-4 network on the four-regions task.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use common::regions::{self, Run};
use common::{Outcome, plot};
use curvet::prelude::*;
use indicatif::{ProgressBar, ProgressStyle};

/// Trains the SAM paper's network on the four-regions task, and draws what it learned.
#[derive(Parser)]
struct Arguments {
    /// Seeds the first weights and the batches
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The number of batches of 10
    #[arg(long, default_value_t = regions::STEPS, value_parser = clap::value_parser!(u64).range(1..))]
    steps: u64,
    /// A constant forgetting factor in [0, 1], or "annealed" for the paper's schedule
    #[arg(long, default_value = "annealed", value_parser = schedule, allow_negative_numbers = true)]
    lambda: Schedule,
    /// The matrix in SAM's curvature products
    #[arg(long, value_enum, default_value_t = Matrix::GaussNewton)]
    curvature: Matrix,
    /// The folder for the pictures
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Matrix {
    GaussNewton,
    Hessian,
}

fn schedule(text: &str) -> Result<Schedule, &'static str> {
    match text.parse::<f64>() {
        Ok(lambda @ 0.0..=1.0) => Ok(lambda.into()),
        _ if text == "annealed" => Ok(regions::annealing()),
        _ => Err("lambda must be a number in [0, 1], or \"annealed\""),
    }
}

fn main() -> ExitCode {
    common::run(|| train(Arguments::parse()))
}

fn train(arguments: Arguments) -> Outcome {
    let Arguments {
        seed,
        steps,
        lambda,
        curvature,
        out,
    } = arguments;
    let mut run = Run::new(seed, lambda)?;
    run.uses_hessian = curvature == Matrix::Hessian;
    let bar = ProgressBar::new(steps)
        .with_style(ProgressStyle::with_template("{wide_bar} step {pos}/{len}")?);
    let (mut curve, mut step) = (Vec::new(), 0);
    while step < steps {
        step = steps.min(step + (step / 5).clamp(10, 10_000));
        let loss = run.advance_to(step)?.loss;
        curve.push((step as f64, loss));
        bar.set_position(step);
        if curve.len() % 5 == 0 {
            bar.suspend(|| println!("step {step:>6}: cross-entropy {loss:.3}"));
        }
    }
    bar.finish_and_clear();
    plot::learning_curves(
        &out.join("four_regions_curve.svg"),
        "SAM on four regions",
        &[(format!("seed {seed}"), curve)],
    )?;
    draw_regions(&out.join("four_regions.svg"), &run.network)?;
    let score = run.advance_to(steps)?;
    println!(
        "held-out cross-entropy {:.3}, error {:.1}%",
        score.loss,
        100.0 * regions::error_rate(score)
    );
    Ok(())
}

fn draw_regions(path: &Path, network: &Mlp) -> Outcome {
    const CELLS: usize = 100;
    let center = |index: usize| (2 * index + 1) as f64 / CELLS as f64 - 1.0;
    let grid: Vec<f64> = (0..CELLS * CELLS)
        .flat_map(|cell| [center(cell % CELLS), center(cell / CELLS)])
        .collect();
    let truth = grid
        .chunks(2)
        .map(|point| regions::class_of(point[0], point[1]))
        .collect();
    let maps = [
        ("The four regions", truth),
        ("What the network learned", network.classify(&grid)?),
    ];
    plot::picture(path, (1, 2), (380, 392), |panels| {
        for (panel, (title, classes)) in panels.iter().zip(maps) {
            let mut chart = plot::axes(panel, title, ("x", -1.0..1.0), ("y", -1.0..1.0))?;
            plot::paint(&mut chart, CELLS, |column, row| {
                plot::COLORS[classes[row * CELLS + column]]
            })?;
        }
        Ok(())
    })
}
