//! The paths that the classical methods take across the error contours of a linear fit.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::{Outcome, plot};
use curvet::prelude::*;
use curvet::sam::Method;
use plotters::prelude::*;

/// Draws the paths of gradient descent, momentum, line searches, conjugate gradient and Newton.
#[derive(Parser)]
struct Arguments {
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

/// Two inputs and a target for each pattern. The least error is at the origin.
const PATTERNS: [f64; 12] = [
    0.6, 2.0, 0.5, 0.6, 2.0, -0.5, 0.6, -0.1, 0.3, 0.6, -0.1, -0.3,
];
const START: [f64; 2] = [-3.2, -0.6];
const EDGE: f64 = 4.0;

type Path = Vec<(f64, f64)>;

fn mean_error() -> Outcome<Function<'static>> {
    let mut f = Function::new_with_data(|w, patterns| {
        let errors = patterns
            .chunks(3)
            .map(|p| (w[0] * p[0] + w[1] * p[1] - p[2]).powi(2));
        0.5 * errors.sum::<Var>() / (patterns.len() / 3) as f64
    });
    f.set_data(&PATTERNS)?;
    Ok(f)
}

/// Steps on each of `batches` in turn.
fn online(
    mut optimizer: impl Optimizer<Scalar = f64>,
    steps: usize,
    batches: &[&[f64]],
) -> Outcome<Path> {
    let (mut f, mut w, mut path) = (mean_error()?, START, vec![START.into()]);
    for batch in batches.iter().cycle().take(steps) {
        f.set_data(batch)?;
        optimizer.step(&mut f, &mut w)?;
        path.push(w.into());
    }
    Ok(path)
}

fn batch(method: impl Method<Function<'static>>, start: [f64; 2]) -> Outcome<Path> {
    let mut path = Vec::new();
    let record = |iterate: sam::Iterate| {
        path.push((iterate.x[0], iterate.x[1]));
        if iterate.x[0].hypot(iterate.x[1]) < 0.02 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let _ = Minimizer::default()
        .observer(record)
        .minimize(&mut mean_error()?, &start, method)?;
    Ok(path)
}

fn draw(panel: &plot::Panel, title: &str, path: &Path, hessian: &[f64]) -> Outcome {
    let mut chart = plot::axes(panel, title, ("w1", -EDGE..EDGE), ("w2", -EDGE..EDGE))?;
    let is_inside = |&(x, y): &(f64, f64)| x.abs().max(y.abs()) <= EDGE;
    for level in 1..=9 {
        let on_contour = |degrees: u32| {
            let (y, x) = f64::from(degrees).to_radians().sin_cos();
            let radius = 0.5 * f64::from(level)
                / (hessian[0] * x * x + 2.0 * hessian[1] * x * y + hessian[3] * y * y).sqrt();
            (radius * x, radius * y)
        };
        let contour: Path = (0..=360).map(on_contour).collect();
        chart.draw_series(
            contour
                .split(|point| !is_inside(point))
                .filter(|arc| arc.len() > 1)
                .map(|arc| PathElement::new(arc, plot::COLORS[7].mix(0.6))),
        )?;
    }
    let shown = || path.iter().copied().take_while(is_inside);
    chart.draw_series(LineSeries::new(shown(), plot::COLORS[0].stroke_width(2)))?;
    chart.draw_series(shown().map(|point| Circle::new(point, 2, plot::COLORS[0].filled())))?;
    chart.draw_series([Circle::new(path[0], 5, plot::COLORS[4].filled())])?;
    Ok(())
}

fn main() -> ExitCode {
    let Arguments { out } = Arguments::parse();
    common::run(|| {
        let mut f = mean_error()?;
        let (hessian, spectrum) = (
            f.hessian(&START)?,
            Lanczos::default().spectrum(&mut f, &START)?,
        );
        let (unit, whole) = (spectrum.largest().recip(), &[&PATTERNS[..]]);
        let one_by_one = [0, 2, 1, 3].map(|pattern| &PATTERNS[3 * pattern..][..3]);
        // From low on the valley's side, steepest descent zig-zags most.
        let (exact, hard_start) = (LineSearch::Parabolic, [-3.7, 0.75]);
        let paths = [
            (
                "A small step: 25 steps",
                online(GradientDescent::new(0.3 * unit), 25, whole)?,
            ),
            (
                "A step too large",
                online(GradientDescent::new(2.08 * unit), 25, whole)?,
            ),
            (
                "Online: a pattern at a time",
                online(GradientDescent::new(0.8 * unit), 50, &one_by_one)?,
            ),
            (
                "The small step with momentum",
                online(Momentum::heavy_ball(0.3 * unit, 0.7), 25, whole)?,
            ),
            (
                "Line searches zig-zag",
                batch(SteepestDescent::default().line_search(exact), hard_start)?,
            ),
            (
                "Conjugate gradient",
                batch(ConjugateGradient::default().line_search(exact), hard_start)?,
            ),
            ("Newton", batch(Newton::default(), hard_start)?),
        ];
        println!("condition number {:.1}", spectrum.condition_number());
        for (title, path) in &paths {
            let (x, y) = path[path.len() - 1];
            println!(
                "{title}: {:.3} from the minimum after {} steps",
                x.hypot(y),
                path.len() - 1
            );
        }
        plot::picture(
            &out.join("descent_paths.svg"),
            (2, 4),
            (380, 392),
            |panels| {
                panels
                    .iter()
                    .zip(&paths)
                    .try_for_each(|(panel, (title, path))| draw(panel, title, path, &hessian))
            },
        )
    })
}
