//! Corrects a robot's drifting path by the loops that it has closed, and plots both.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::plot;
use common::poses::Graph;
use curvet::prelude::*;
use plotters::prelude::*;

/// Corrects a robot's drifting path by the loops that it has closed, and plots both.
#[derive(Parser)]
struct Arguments {
    /// How many poses the path has
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(2..=200_000))]
    poses: u32,
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

fn main() -> ExitCode {
    let Arguments { poses, out } = Arguments::parse();
    let graph = Graph::new(poses as usize, 0);
    common::run(|| {
        let (start, mut steps) = (graph.odometry(), 0);
        let fitter = Fitter::default().observer(|iterate| {
            steps = iterate.iteration;
            std::ops::ControlFlow::Continue(())
        });
        let fitted = fitter.fit(|poses| graph.residuals(poses), &start)?;
        let (squares, freedom) = (fitted.sum_of_squares(), fitted.degrees_of_freedom());
        println!(
            "{poses} poses in {steps} steps: a sum of squares of {squares:.0} on {freedom} degrees of freedom"
        );
        for (name, index) in [("x", start.len() - 3), ("y", start.len() - 2)] {
            let (found, error) = (fitted.parameters()[index], fitted.standard_error(index));
            let (guess, truth) = (start[index], graph.truth[index]);
            println!(
                "the last {name} is {found:.2} ± {error:.2}: by odometry {guess:.2}, and in truth {truth}"
            );
        }

        let places = start.chunks(3).chain(graph.truth.chunks(3));
        let reach = 1.05 * places.fold(1.0, |reach, it| it[0].abs().max(it[1].abs()).max(reach));
        plot::picture(&out.join("pose_graph.svg"), (1, 2), (520, 520), |panels| {
            let paths = [
                ("By odometry", &start[..]),
                ("With the loops closed", fitted.parameters()),
            ];
            for ((panel, (title, path)), color) in panels.iter().zip(paths).zip(plot::COLORS) {
                let mut chart =
                    plot::axes(panel, title, ("x", -reach..reach), ("y", -reach..reach))?;
                chart.draw_series(LineSeries::new(
                    path.chunks(3).map(|it| (it[0], it[1])),
                    color,
                ))?;
            }
            Ok(())
        })
    })
}
