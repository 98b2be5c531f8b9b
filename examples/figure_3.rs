//! The SAM paper's Fig. 3: annealing λ gets both a fast start and a low end.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use common::regions;

/// Redraws Fig. 3 of the SAM paper, and prints its table.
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
    let schedules = [
        ("0".into(), 0.0.into()),
        ("0.9".into(), 0.9.into()),
        ("annealed".into(), regions::annealing()),
    ];
    common::run(|| {
        regions::compare(
            &schedules,
            seeds,
            "SAM with an annealed forgetting factor",
            &out.join("figure_3.svg"),
        )
    })
}
