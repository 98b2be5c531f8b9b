//! The SAM paper's Fig. 1: the final height of the stochastic bowl over ρ and λ.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::bowl::Experiment;
use common::{Outcome, plot};
use plotters::prelude::*;
use rayon::prelude::*;

const BATCHES: [usize; 5] = [1, 2, 5, 10, 50];
/// ρ and λ step by one over this. ρ starts at the first step, and λ at 0.
const STEPS: usize = 20;
/// The range of log10 f that the colours cover. Each band is a factor of 100.
const DEPTHS: std::ops::Range<f64> = -26.0..2.0;

/// Redraws Fig. 1 of the SAM paper, and prints its table.
#[derive(Parser)]
struct Arguments {
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

/// log10 of the mean f and the mean of log10 f, by ρ and then by λ.
type Grid = Vec<Vec<[f64; 2]>>;

fn settings(row: usize, column: usize) -> (f64, f64) {
    (
        (row + 1) as f64 / STEPS as f64,
        column as f64 / STEPS as f64,
    )
}

fn measure(batch: usize) -> Result<Grid, curvet::sam::Error> {
    let experiment = Experiment::new(batch, 0.01)?;
    let cell = |(gain, forgetting)| experiment.outcome(gain, forgetting);
    (0..STEPS)
        .into_par_iter()
        .map(|row| {
            (0..=STEPS)
                .map(|column| cell(settings(row, column)))
                .collect()
        })
        .collect()
}

/// The best ρ and λ among some columns, and their result by one measure.
fn best(grid: &Grid, columns: std::ops::RangeInclusive<usize>, part: usize) -> ((f64, f64), f64) {
    let cells = (0..STEPS).flat_map(|row| {
        columns
            .clone()
            .map(move |column| (settings(row, column), grid[row][column][part]))
    });
    cells
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .expect("the grid is not empty")
}

fn band_color(depth: f64) -> RGBColor {
    let band = (2.0 * (0.5 * depth).floor()).clamp(DEPTHS.start, DEPTHS.end - 2.0);
    let fraction = (band - DEPTHS.start) / (DEPTHS.end - 2.0 - DEPTHS.start);
    let between =
        |deep: f64, high: f64, bend: f64| (deep + (high - deep) * fraction.powf(bend)) as u8;
    RGBColor(
        between(10.0, 255.0, 2.5),
        between(20.0, 245.0, 1.0),
        between(70.0, 190.0, 0.4),
    )
}

fn draw(panel: &plot::Panel, batch: usize, grid: &Grid) -> Outcome {
    const CELLS: usize = 100;
    let mut chart = plot::axes(
        panel,
        &format!("Batch size {batch}"),
        ("λ", 0.0..1.0),
        ("ρ", settings(0, 0).0..1.0),
    )?;
    plot::paint(&mut chart, CELLS, |across, up| {
        let place =
            |cell: usize, intervals: usize| (cell as f64 + 0.5) / CELLS as f64 * intervals as f64;
        let (x, y) = (place(across, STEPS), place(up, STEPS - 1));
        let along = |row: &Vec<[f64; 2]>| {
            row[x as usize][0] * (1.0 - x.fract()) + row[x as usize + 1][0] * x.fract()
        };
        band_color(
            along(&grid[y as usize]) * (1.0 - y.fract()) + along(&grid[y as usize + 1]) * y.fract(),
        )
    })?;
    let ((gain, forgetting), _) = best(grid, 0..=STEPS, 0);
    chart.draw_series([Circle::new((forgetting, gain), 5, plot::COLORS[4].filled())])?;
    Ok(())
}

fn main() -> ExitCode {
    let Arguments { out } = Arguments::parse();
    common::run(|| {
        println!("Cells are log10 of the mean f / the mean of log10 f.\n");
        println!(
            "| batch | best (rho, lambda) | best | lambda = 0 | lambda = 1 |\n|--:|---|--:|--:|--:|"
        );
        let mut grids = Vec::new();
        for batch in BATCHES {
            let grid = measure(batch)?;
            let [overall, plain, full] = [0..=STEPS, 0..=0, STEPS..=STEPS]
                .map(|columns| [0, 1].map(|part| best(&grid, columns.clone(), part)));
            let depths = [overall, plain, full]
                .map(|[of_mean, of_logs]| format!("{:.1} / {:.1}", of_mean.1, of_logs.1));
            println!(
                "| {batch} | {:?} / {:?} | {} |",
                overall[0].0,
                overall[1].0,
                depths.join(" | ")
            );
            grids.push(grid);
        }
        plot::picture(&out.join("figure_1.svg"), (2, 3), (380, 392), |panels| {
            panels
                .iter()
                .zip(BATCHES)
                .zip(&grids)
                .try_for_each(|((panel, batch), grid)| draw(panel, batch, grid))?;
            let panel = panels[5].margin(0, 200, 0, 0);
            let mut key = ChartBuilder::on(&panel)
                .caption("Key (dots mark the lowest)", ("sans-serif", 19))
                .margin(14)
                .x_label_area_size(40)
                .build_cartesian_2d(DEPTHS, 0.0..1.0)?;
            key.configure_mesh()
                .disable_mesh()
                .x_desc("log10 of the mean f after 100 steps")
                .x_labels(6)
                .label_style(("sans-serif", 15))
                .draw()?;
            plot::paint(&mut key, 14, |band, _| {
                band_color(DEPTHS.start + 2.0 * band as f64 + 1.0)
            })
        })
    })
}
