//! The tasks and plotting that the examples share. The tests use the tasks too.

pub mod bowl;
pub mod bundle;
#[cfg(feature = "full")]
pub mod conduction;
#[cfg(feature = "full")]
pub mod digits;
#[cfg(feature = "full")]
pub mod optimizer;
pub mod plot;
pub mod poses;
pub mod regions;
#[cfg(feature = "full")]
pub mod steering;
#[cfg(feature = "full")]
pub mod swing;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;
pub type Generator = Xoshiro256PlusPlus;

pub fn generator(seed: u64) -> Generator {
    // Networks are initialised from the same seeds, and must not share their numbers.
    Generator::seed_from_u64(!seed)
}

pub fn normal(generator: &mut Generator) -> f64 {
    rand::RngExt::sample(generator, rand_distr::StandardNormal)
}

/// NaN counts as larger than any number.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values
        .into_iter()
        .map(|value| if value.is_nan() { f64::INFINITY } else { value })
        .collect();
    values.sort_by(f64::total_cmp);
    0.5 * (values[(values.len() - 1) / 2] + values[values.len() / 2])
}

/// Runs an example, and prints its error as a sentence.
pub fn run(example: impl FnOnce() -> Outcome) -> std::process::ExitCode {
    example().map_or_else(
        |error| {
            eprintln!("error: {error}");
            std::process::ExitCode::FAILURE
        },
        |()| std::process::ExitCode::SUCCESS,
    )
}
