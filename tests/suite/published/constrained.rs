//! CUTEst's problems under the interior-point method, with each success checked by other means.

use curvet::sam::ConstrainedSolution;

use super::registers::{Operation, Problem, Step};
use crate::Outcome;
use common::median;

/// The gradient of a weighted sum of the outputs, by a reverse sweep in plain floats.
fn gradient(problem: &Problem, x: &[f64], weights: &[f64]) -> Vec<f64> {
    let registers = problem.registers(x);
    let mut adjoints = vec![0.0; registers.len()];
    (problem.outputs.iter().zip(weights)).for_each(|(&output, weight)| adjoints[output] += weight);
    for (index, &Step(operation, first, second)) in problem.steps.iter().enumerate().rev() {
        let (y, adjoint) = (registers[x.len() + index], adjoints[x.len() + index]);
        if matches!(operation, Operation::Const) || adjoint == 0.0 {
            continue;
        }
        let (a, b) = (registers[first as usize], registers[second]);
        let slopes = match operation {
            Operation::Add => [1.0, 1.0],
            Operation::Sub => [1.0, -1.0],
            Operation::Mul => [b, a],
            Operation::Div => [1.0 / b, -y / b],
            Operation::Pow => [b * a.powf(b - 1.0), y * a.abs().ln()],
            Operation::Neg => [-1.0, 0.0],
            Operation::Recip => [-y * y, 0.0],
            Operation::Sqrt => [0.5 / y, 0.0],
            Operation::Exp => [y, 0.0],
            Operation::Ln => [1.0 / a, 0.0],
            Operation::Sin => [a.cos(), 0.0],
            Operation::Cos => [-a.sin(), 0.0],
            Operation::Tan => [1.0 + y * y, 0.0],
            Operation::Const => unreachable!(),
        };
        adjoints[first as usize] += adjoint * slopes[0];
        adjoints[second] += adjoint * slopes[1];
    }
    adjoints.truncate(x.len());
    adjoints
}

/// The worst violation, complementarity and stationarity, each in the measure of its tolerance.
fn errors(problem: &Problem, solution: &ConstrainedSolution) -> [f64; 3] {
    let (x, registers) = (solution.x(), problem.registers(solution.x()));
    let constraints: Vec<f64> = problem.outputs[1..]
        .iter()
        .map(|&it| registers[it])
        .collect();
    let (mut worst, size) = ([0.0_f64; 3], solution.value().abs().max(1.0));
    for (values, [lower, upper], multipliers) in [
        (x, problem.bounds(), solution.bound_multipliers()),
        (&constraints, problem.limits(), solution.multipliers()),
    ] {
        for (index, (value, &multiplier)) in values.iter().zip(multipliers).enumerate() {
            let gaps = [value - lower[index], upper[index] - value];
            let distance = gaps[usize::from(multiplier > 0.0)].abs();
            worst[0] = worst[0].max(-gaps[0]).max(-gaps[1]);
            if multiplier != 0.0 {
                worst[1] = worst[1].max(distance * (multiplier.abs() / size).min(1.0));
            }
        }
    }
    let own = gradient(problem, x, &[1.0]);
    let whole = gradient(problem, x, &[&[1.0], solution.multipliers()].concat());
    for (index, multiplier) in solution.bound_multipliers().iter().enumerate() {
        let terms = own[index].abs().max(multiplier.abs()).max(1.0);
        worst[2] = worst[2].max((whole[index] + multiplier).abs() / terms);
    }
    worst
}

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn default_settings_solve_the_constrained_problems() -> Outcome {
    let problems = Problem::all(&super::read("constrained.jsonl")?)?;
    let (mut missed, mut ratios, mut worst) = (Vec::new(), Vec::new(), [0.0_f64; 3]);
    for problem in &problems {
        let solution = problem.constrained().minimize(&problem.start)?;
        if solution.converged() {
            let errors = errors(problem, &solution);
            // A hundred times the tolerance leaves room for rounding, in problems with terms of 1e9.
            assert!(
                errors.iter().all(|&it| it <= 1e-6),
                "{}: {errors:?}",
                problem.name
            );
            worst = [0, 1, 2].map(|it| worst[it].max(errors[it]));
        }
        let value = problem.registers(solution.x())[problem.outputs[0]];
        if solution.converged() && problem.is_best(value) {
            let ratio = |theirs: u64| solution.iterations() as f64 / theirs as f64;
            ratios.extend(problem.ipopt_iterations.map(ratio));
        } else {
            missed.push(format!("{} ({:?})", problem.name, solution.status()));
        }
    }
    let (solved, ratio) = (problems.len() - missed.len(), median(ratios));
    println!(
        "\nthe interior-point method solves {solved} of {}, in a median of {ratio:.2} times IPOPT's iterations.\n\
         It misses {}.\nThe worst violation, complementarity and stationarity are {worst:?}",
        problems.len(),
        missed.join(", ")
    );
    assert!(solved >= 119 && ratio <= 1.2);
    Ok(())
}
