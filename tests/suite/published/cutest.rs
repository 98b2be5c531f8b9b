//! The problems of CUTEst's small constrained set that have only bounds.

use curvet::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::Outcome;
use crate::methods::Method;

#[derive(Deserialize)]
struct Problem {
    name: String,
    start: Vec<f64>,
    lower: Vec<Option<f64>>,
    upper: Vec<Option<f64>>,
    /// Each is an operation and its operands. It appends a register to those that x fills.
    steps: Vec<Vec<Value>>,
    /// The registers of the objective, and then of each constraint.
    outputs: Vec<usize>,
    best: f64,
}

impl Problem {
    fn objective(&self, x: &[Var]) -> Var {
        let mut registers = x.to_vec();
        for step in &self.steps {
            let number = |place: usize| step[place].as_f64().unwrap();
            let operand = |place: usize| registers[number(place) as usize];
            registers.push(match step[0].as_str().unwrap() {
                "const" => Var::constant(number(1)),
                "add" => operand(1) + operand(2),
                "sub" => operand(1) - operand(2),
                "mul" => operand(1) * operand(2),
                "div" => operand(1) / operand(2),
                "pow" => operand(1).powf(operand(2)),
                "neg" => -operand(1),
                "recip" => operand(1).recip(),
                "sqrt" => operand(1).sqrt(),
                "exp" => operand(1).exp(),
                "ln" => operand(1).ln(),
                "sin" => operand(1).sin(),
                "cos" => operand(1).cos(),
                "tan" => operand(1).tan(),
                name => panic!("{name} is unknown"),
            });
        }
        registers[self.outputs[0]]
    }
}

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn default_settings_solve_the_bounded_problems() -> Outcome {
    let bytes = super::read("constrained.jsonl")?;
    let mut problems: Vec<Problem> = serde_json::Deserializer::from_slice(&bytes)
        .into_iter()
        .collect::<Result<_, _>>()?;
    problems.retain(|problem| problem.outputs.len() == 1);
    let (mut table, mut is_met) = (
        String::from("\n| method | solved | missed |\n|---|--:|---|\n"),
        true,
    );
    for method in Method::defaults() {
        let mut missed = Vec::new();
        for problem in &problems {
            let filled = |limits: &[Option<f64>], open: f64| -> Vec<f64> {
                limits.iter().map(|limit| limit.unwrap_or(open)).collect()
            };
            let (lower, upper) = (
                filled(&problem.lower, f64::NEG_INFINITY),
                filled(&problem.upper, f64::INFINITY),
            );
            let mut f = Function::new(|x| problem.objective(x));
            let solution = method.run_on(
                Minimizer::default().bounds(&lower, &upper),
                &mut f,
                &problem.start,
            );
            if !(solution.converged()
                && solution.value() <= problem.best + 1e-5 * problem.best.abs().max(1.0))
            {
                missed.push(format!("{} ({:?})", problem.name, solution.status()));
            }
        }
        let solved = problems.len() - missed.len();
        table += &format!(
            "| {method:?} | {solved} of {} | {} |\n",
            problems.len(),
            missed.join(", ")
        );
        is_met &= solved >= 21 || !matches!(method, Method::Lbfgs(_) | Method::NewtonCg(_));
    }
    println!("{table}");
    assert!(is_met);
    Ok(())
}
