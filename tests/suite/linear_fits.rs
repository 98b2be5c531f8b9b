//! Random linear least squares in wild units, against its minimum in exact arithmetic.

use curvet::prelude::*;
use num_rational::BigRational as Exact;
use num_traits::{ToPrimitive, Zero};
use rand::RngExt;
use rayon::prelude::*;

use crate::methods::Method;
use common::{generator, normal};

/// The rows of A, each followed by its entry of y.
struct Problem {
    rows: Vec<Vec<f64>>,
    start: Vec<f64>,
}

fn exact(entries: &[f64]) -> Vec<Exact> {
    entries
        .iter()
        .map(|&entry| Exact::from_float(entry).unwrap())
        .collect()
}

impl Problem {
    /// The columns are powers of one shifted variable, or shifted random ones beside a constant.
    fn random(seed: u64) -> Self {
        let generator = &mut generator(seed);
        let mut sizes = |most: f64, count: usize| -> Vec<f64> {
            (0..count)
                .map(|_| 10_f64.powf(generator.random_range(-most..=most)))
                .collect()
        };
        let (count, is_polynomial) = (2 + seed as usize % 4, seed.is_multiple_of(3));
        // Offsets past 1e16 round to constant columns, so most problems keep below that.
        let widest = if seed.is_multiple_of(5) { 30.0 } else { 15.0 };
        let offsets = sizes(
            if is_polynomial {
                widest / (count - 1) as f64
            } else {
                widest
            },
            count + 1,
        );
        let units = sizes([0.0, 6.0, 30.0][seed as usize / 12 % 3], count + 1);
        let noise_size = [1.0, 1e-3, 0.0, 0.1, 1e-8][seed as usize / 7 % 5];
        let truth: Vec<f64> = (0..count).map(|_| normal(generator)).collect();
        let row = |_| {
            let draws: Vec<f64> = (0..=count).map(|_| normal(generator)).collect();
            let term = |column: usize, shift: f64| match column {
                0 => 1.0,
                _ if is_polynomial => (draws[1] + shift * offsets[1]).powi(column as i32),
                _ => draws[column] + shift * offsets[column],
            };
            let signal: f64 = (0..count)
                .map(|column| truth[column] * term(column, 0.0))
                .sum();
            let y = signal + noise_size * draws[0] + offsets[count] * f64::from(seed % 2 == 1);
            let entries = (0..count).map(|column| term(column, 1.0)).chain([y]);
            entries
                .zip(&units)
                .map(|(entry, unit)| entry * unit)
                .collect()
        };
        Self {
            rows: (0..12).map(row).collect(),
            start: vec![[0.0, 1.0][seed as usize / 5 % 2]; count],
        }
    }

    fn function(&self) -> Function<'_> {
        let residual = |b: &[Var], row: &[f64]| {
            b.iter().zip(row).map(|(b, a)| b * a).sum::<Var>() - row[b.len()]
        };
        Function::least_squares(move |b| self.rows.iter().map(|row| residual(b, row)).collect())
    }

    /// A minimizer, from the normal equations.
    fn solve(&self) -> Vec<Exact> {
        let count = self.start.len();
        let rows: Vec<_> = self.rows.iter().map(|row| exact(row)).collect();
        let entry = |i: usize, j: usize| rows.iter().map(|row| &row[i] * &row[j]).sum();
        let mut system: Vec<Vec<Exact>> = (0..count)
            .map(|i| (0..=count).map(|j| entry(i, j)).collect())
            .collect();
        for pivot in 0..count {
            let top = system[pivot].clone();
            for (_, row) in system
                .iter_mut()
                .enumerate()
                .filter(|(i, _)| *i != pivot && !top[pivot].is_zero())
            {
                let share = &row[pivot] / &top[pivot];
                row.iter_mut()
                    .zip(&top)
                    .for_each(|(entry, top)| *entry -= &share * top);
            }
        }
        let solved = |(i, row): (usize, &Vec<Exact>)| {
            if row[i].is_zero() {
                Exact::zero()
            } else {
                &row[count] / &row[i]
            }
        };
        system.iter().enumerate().map(solved).collect()
    }

    /// The length of the residuals, each found exactly.
    fn misfit(&self, b: &[Exact]) -> f64 {
        let residual = |row: &Vec<f64>| {
            let row = exact(row);
            (b.iter().zip(&row).map(|(b, a)| b * a).sum::<Exact>() - &row[b.len()])
                .to_f64()
                .unwrap()
        };
        self.rows.iter().map(residual).fold(0.0, f64::hypot)
    }

    /// How far rounding the terms can move the residuals at this point.
    fn blur(&self, b: &[Exact]) -> f64 {
        let factors: Vec<f64> = b.iter().map(|b| b.to_f64().unwrap()).chain([1.0]).collect();
        let terms = |row: &Vec<f64>| {
            row.iter()
                .zip(&factors)
                .map(|(a, b)| (a * b).abs())
                .sum::<f64>()
        };
        f64::EPSILON * self.rows.iter().map(terms).fold(0.0, f64::hypot)
    }
}

/// Every method's run, first on the whole function and then on what it needs alone, with its name.
fn runs(f: &mut Function, start: &[f64], iterations: u64) -> Vec<(String, sam::Solution)> {
    let minimizer = || Minimizer::default().max_iterations(iterations);
    let both = |method: Method| {
        [
            (format!("{method:?}"), method.run_on(minimizer(), f, start)),
            (
                format!("bare {method:?}"),
                method.run_bare(minimizer(), f, start),
            ),
        ]
    };
    Method::defaults().flat_map(both).collect()
}

#[test]
fn no_method_claims_success_above_the_true_minimum() {
    let judge = |seed: u64| {
        let problem = Problem::random(seed);
        let (best, mut f) = (problem.solve(), problem.function());
        let most = (1.0 + 1e-4) * problem.misfit(&best) + 16.0 * problem.blur(&best);
        let (mut faults, mut successes) = (Vec::new(), 0);
        for (run, solution) in runs(&mut f, &problem.start, 1500) {
            successes += u64::from(solution.converged());
            // A solver can know f only as it is computed.
            let misfit = problem
                .misfit(&exact(solution.x()))
                .min((2.0 * solution.value()).sqrt());
            if solution.converged() && misfit > most {
                faults.push(format!(
                    "seed {seed}, {run}: {misfit:e} > {most:e}, {solution}"
                ));
            }
        }
        (faults, successes)
    };
    let cases = crate::cases(150);
    let (faults, successes): (Vec<_>, Vec<_>) = (0..cases).into_par_iter().map(judge).unzip();
    let (faults, share) = (
        faults.concat(),
        successes.iter().sum::<u64>() as f64 / (14 * cases) as f64,
    );
    println!("{:.1}% of runs converge", 100.0 * share);
    assert!(
        faults.is_empty(),
        "{} faults\n{}",
        faults.len(),
        faults.join("\n")
    );
    assert!(share > 0.9, "never claiming success would also pass");
}

/// With this many variables, the stopping tests cannot afford to measure every direction.
#[test]
fn nor_with_many_variables() {
    let judge = |seed: u64| {
        let (generator, count) = (&mut generator(seed), 110);
        let mut size = |most: f64| 10_f64.powf(generator.random_range(-most..=most));
        let units: Vec<f64> = (0..count)
            .map(|_| size([0.0, 3.0, 30.0][seed as usize % 3]))
            .collect();
        let offset = size(10.0).max(1.0);
        // A constant, a timestamp, and one of many groups.
        let rows: Vec<(f64, usize, f64)> = (0..3 * count)
            .map(|row| {
                let (time, group) = (normal(generator), 2 + row % (count + 20));
                (
                    offset + time,
                    group,
                    3.0 * time + group as f64 % 3.0 + 0.1 * normal(generator),
                )
            })
            .collect();
        let residuals = |b: &[Var], units: &[f64], shift: f64| -> Vec<Var> {
            let term = |index: usize| b.get(index).map_or(0.0.into(), |b| b * units[index]);
            rows.iter()
                .map(|&(time, group, y)| term(0) + term(1) * (time - shift) + term(group) - y)
                .collect()
        };
        let centred = fit(
            |b| residuals(b, &vec![1.0; count], offset),
            &vec![0.0; count],
        )
        .unwrap();
        let (mut f, mut faults) = (
            Function::least_squares(|b| residuals(b, &units, 0.0)),
            Vec::new(),
        );
        for (run, solution) in runs(&mut f, &vec![0.0; count], 300) {
            if solution.converged() && 2.0 * solution.value() > 1.001 * centred.sum_of_squares() {
                faults.push(format!("seed {seed}, offset {offset:e}, {run}: {solution}"));
            }
        }
        faults
    };
    let faults: Vec<String> = (0..crate::cases(12))
        .into_par_iter()
        .flat_map(judge)
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
