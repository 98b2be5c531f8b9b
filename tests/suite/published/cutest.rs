//! The problems of CUTEst's small constrained set that have only bounds.

use curvet::prelude::*;

use super::registers::Problem;
use crate::Outcome;
use crate::methods::Method;

#[test]
#[ignore = "needs CURVET_TEST_DATA"]
fn default_settings_solve_the_bounded_problems() -> Outcome {
    let mut problems = Problem::all(&super::read("constrained.jsonl")?)?;
    problems.retain(|problem| problem.outputs.len() == 1);
    let (mut table, mut is_met) = (
        String::from("\n| method | solved | missed |\n|---|--:|---|\n"),
        true,
    );
    for method in Method::defaults() {
        let mut missed = Vec::new();
        for problem in &problems {
            let [lower, upper] = problem.bounds();
            let mut f = Function::new(|x| problem.objective(x));
            let solution = method.run_on(
                Minimizer::default().bounds(&lower, &upper),
                &mut f,
                &problem.start,
            );
            if !(solution.converged() && problem.is_best(solution.value())) {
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
