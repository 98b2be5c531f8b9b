//! NIST's Statistical Reference Datasets for nonlinear regression.

use std::f64::consts::{PI, TAU};

use curvet::prelude::*;
use rayon::prelude::*;
use serde::Deserialize;

use crate::methods::Method;
use crate::{Outcome, normals};

#[derive(Deserialize)]
struct Observations {
    y: Vec<f64>,
    #[serde(alias = "x1")]
    x: Vec<f64>,
    #[serde(default)]
    x2: Vec<f64>,
}

#[derive(Deserialize)]
struct Problem {
    name: String,
    start1: Vec<f64>,
    start2: Vec<f64>,
    certified: Vec<f64>,
    certified_sd: Vec<f64>,
    data: Observations,
}

impl Problem {
    fn residual(&self, b: &[Var], row: usize) -> Var {
        let (x, y) = (self.data.x[row], self.data.y[row]);
        let polynomial = |coefficients: &[Var]| {
            coefficients
                .iter()
                .rev()
                .fold(Var::constant(0.0), |sum, c| sum * x + c)
        };
        let model = match self.name.as_str() {
            "Bennett5" => b[0] * (b[1] + x).powf(-1.0 / b[2]),
            "BoxBOD" | "Misra1a" => b[0] * (1.0 - (-b[1] * x).exp()),
            "Chwirut1" | "Chwirut2" => (-b[0] * x).exp() / (b[1] + b[2] * x),
            "DanWood" => b[0] * Var::constant(x).powf(b[1]),
            "ENSO" => {
                let wave = |period: Var, sizes: &[Var]| {
                    sizes[0] * (TAU * x / period).cos() + sizes[1] * (TAU * x / period).sin()
                };
                b[0] + wave(12.0.into(), &b[1..]) + wave(b[3], &b[4..]) + wave(b[6], &b[7..])
            }
            "Eckerle4" => b[0] / b[1] * (-0.5 * ((x - b[2]) / b[1]).powi(2)).exp(),
            "Gauss1" | "Gauss2" | "Gauss3" => {
                b[0] * (-b[1] * x).exp()
                    + b[2..]
                        .chunks(3)
                        .map(|b| b[0] * (-((x - b[1]) / b[2]).powi(2)).exp())
                        .sum::<Var>()
            }
            "Hahn1" | "Thurber" | "Kirby2" => {
                polynomial(&b[..=b.len() / 2]) / (1.0 + x * polynomial(&b[b.len() / 2 + 1..]))
            }
            "Lanczos1" | "Lanczos2" | "Lanczos3" => {
                b.chunks(2).map(|b| b[0] * (-b[1] * x).exp()).sum()
            }
            "MGH09" => b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]),
            "MGH10" => b[0] * (b[1] / (x + b[2])).exp(),
            "MGH17" => b[0] + b[1] * (-x * b[3]).exp() + b[2] * (-x * b[4]).exp(),
            "Misra1b" => b[0] * (1.0 - (1.0 + b[1] * x / 2.0).powi(-2)),
            "Misra1c" => b[0] * (1.0 - (1.0 + 2.0 * b[1] * x).powf(-0.5)),
            "Misra1d" => b[0] * b[1] * x / (1.0 + b[1] * x),
            "Nelson" => return b[0] - b[1] * x * (-b[2] * self.data.x2[row]).exp() - y.ln(),
            "Rat42" => b[0] / (1.0 + (b[1] - b[2] * x).exp()),
            "Rat43" => b[0] / (1.0 + (b[1] - b[2] * x).exp()).powf(1.0 / b[3]),
            "Roszman1" => b[0] - b[1] * x - (b[2] / (x - b[3])).atan() / PI,
            name => panic!("{name} is unknown"),
        };
        model - y
    }

    fn residuals(&self, b: &[Var]) -> Vec<Var> {
        (0..self.data.y.len())
            .map(|row| self.residual(b, row))
            .collect()
    }

    /// Correct digits in the worst parameter. A nonzero `variant` moves the start by about 2%, and
    /// gives each parameter and the residuals units of their own.
    fn digits(&self, method: Method, start: &[f64], variant: u64) -> (f64, Status) {
        let strength = f64::from(variant > 0);
        let units: Vec<f64> = normals(start.len() + 1, variant)
            .iter()
            .map(|z| 1000_f64.powf(strength * z))
            .collect();
        let start: Vec<f64> = start
            .iter()
            .zip(&units)
            .zip(normals(start.len(), !variant))
            .map(|((b, unit), z)| b * (1.0 + 0.02 * strength * z) / unit)
            .collect();
        let mut f = Function::least_squares(|scaled| {
            let b: Vec<Var> = scaled
                .iter()
                .zip(&units)
                .map(|(b, unit)| b * unit)
                .collect();
            self.residuals(&b)
                .iter()
                .map(|residual| residual * units[b.len()])
                .collect()
        });
        let solution = method.run_on(Minimizer::default(), &mut f, &start);
        (
            correct_digits(
                &solution
                    .x()
                    .iter()
                    .zip(&units)
                    .map(|(b, unit)| b * unit)
                    .collect::<Vec<_>>(),
                &self.certified,
            ),
            solution.status(),
        )
    }
}

fn correct_digits(found: &[f64], certified: &[f64]) -> f64 {
    -found
        .iter()
        .zip(certified)
        .map(|(found, certified)| (found / certified - 1.0).abs())
        .map(|error| if error.is_nan() { 1.0 } else { error })
        .fold(1e-11, f64::max)
        .log10()
}

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn default_settings_reach_the_certified_parameters() -> Outcome {
    let problems: Vec<Problem> = super::load("nist.json")?;
    let runs: Vec<(&Problem, &Vec<f64>, u32)> = problems
        .iter()
        .flat_map(|problem| [(problem, &problem.start1, 1), (problem, &problem.start2, 2)])
        .collect();
    let wolfe = LineSearch::default();
    let mut table = String::from(
        "\n| method | variant | 4 digits | 6 digits | mean digits | missed |\n|---|--:|--:|--:|--:|---|\n",
    );
    let mut is_met = true;
    for (method, digits_wanted, least, least_varied) in [
        (Method::LevenbergMarquardt, 6.0, 54, 52),
        (Method::Bfgs(wolfe), 4.0, 50, 48),
    ] {
        for variant in 0..32 {
            let results: Vec<(f64, Status)> = runs
                .par_iter()
                .map(|(problem, start, _)| problem.digits(method, start, variant))
                .collect();
            let reaching = |digits: f64| results.iter().filter(|result| result.0 >= digits).count();
            let missed = runs
                .iter()
                .zip(&results)
                .filter(|(_, result)| result.0 < digits_wanted || result.1 != Status::Converged);
            let missed: Vec<String> = missed
                .map(|((problem, _, start), (digits, status))| {
                    format!("{} {start} ({digits:.1}, {status:?})", problem.name)
                })
                .collect();
            let mean =
                results.iter().map(|result| result.0.max(0.0)).sum::<f64>() / runs.len() as f64;
            table += &format!(
                "| {method:?} | {variant} | {} | {} | {mean:.1} | {} |\n",
                reaching(4.0),
                reaching(6.0),
                missed.join(", ")
            );
            is_met &= reaching(digits_wanted) >= if variant == 0 { least } else { least_varied };
        }
    }
    println!("{table}");
    assert!(is_met);
    Ok(())
}

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn standard_errors_match_the_certified_ones() -> Outcome {
    for problem in super::load::<Vec<Problem>>("nist.json")? {
        // Lanczos1's residuals are near 1e-13 of its data, so rounding leaves them three digits.
        let wanted = if problem.name == "Lanczos1" { 2.0 } else { 4.0 };
        for start in [&problem.start1, &problem.start2, &problem.certified] {
            let digits = correct_digits(
                fit(|b| problem.residuals(b), start)?.standard_errors(),
                &problem.certified_sd,
            );
            assert!(digits >= wanted, "{}: {digits} digits", problem.name);
        }
    }
    Ok(())
}
