//! The SAM paper's Fig. 2: learning curves on four regions for each λ.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::regions;

/// Redraws Fig. 2 of the SAM paper, and prints its table.
#[derive(Parser)]
struct Arguments {
    /// The number of runs in each median
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The folder for the picture
    #[arg(long, default_value = "plots")]
    out: PathBuf,
}

fn main() -> ExitCode {
    let Arguments { seeds, out } = Arguments::parse();
    let schedules =
        [0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0].map(|lambda: f64| (lambda.to_string(), lambda.into()));
    common::run(|| {
        regions::compare(
            &schedules,
            seeds,
            "SAM with a constant forgetting factor",
            &out.join("figure_2.svg"),
        )
    })
}
