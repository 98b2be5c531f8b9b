//! Why a fit failed, in terms of its parameters and samples, and what its caller can do.

use sam::{Iterate, Solution, Status};

use super::Parameters;
use super::problem::{Problem, length};

/// The steps over which a parameter that starts at 0 gets a size.
const FIRST_STEPS: u64 = 3;

/// Where the parameters began, and how large they were early on.
pub(super) struct Travel<'a> {
    start: &'a [f64],
    sizes: Vec<f64>,
}

impl<'a> Travel<'a> {
    pub fn from(start: &'a [f64]) -> Self {
        Self {
            start,
            sizes: start.iter().map(|it| it.abs()).collect(),
        }
    }

    pub fn note(&mut self, iterate: Iterate) {
        for at in (0..self.start.len()).filter(|_| iterate.iteration <= FIRST_STEPS) {
            if self.start[at] == 0.0 {
                self.sizes[at] = self.sizes[at].max(iterate.x[at].abs());
            }
        }
    }

    /// How many times its size a parameter has moved.
    fn distance(&self, index: usize, x: f64) -> f64 {
        let size = if self.sizes[index] > 0.0 {
            self.sizes[index]
        } else {
            x.abs()
        };
        ((x - self.start[index]) / size).abs().max(0.0)
    }
}

pub(super) fn of(
    solution: &Solution,
    problem: &mut Problem,
    parameters: &Parameters,
    travel: &Travel,
    has_budget: bool,
) -> String {
    let x = solution.x();
    let free = || (0..x.len()).filter(|&index| !parameters.is_fixed(index));
    let describe = |index: usize| {
        let name = &parameters.names[index];
        format!(
            "{name}, which went from {:?} to {:.6e}",
            travel.start[index], x[index]
        )
    };
    let distance = |&index: &usize| travel.distance(index, x[index]);
    let furthest = free()
        .max_by(|a, b| distance(a).total_cmp(&distance(b)))
        .map_or("no parameter".into(), describe);
    match solution.status() {
        Status::NonFiniteStart => {
            let advice = non_finite(solution, problem, parameters);
            match problem
                .explain_non_finite(x)
                .filter(|_| x.iter().all(|x| x.is_finite()))
            {
                Some(cause) => format!("non-finite start: {cause}, so {advice}"),
                None => format!("non-finite start: {advice}"),
            }
        }
        Status::Stopped => "the observer stopped it".into(),
        Status::OutOfBudget if has_budget => {
            format!(
                "its budget ran out. Raise that, or start nearer; the furthest move was by {furthest}"
            )
        }
        Status::OutOfBudget | Status::Unbounded => format!(
            "it keeps creeping on, so the data may have no best fit. Look at {furthest}: start it \
             elsewhere, or bound or fix it with a `Fitter`"
        ),
        _ => match stall(solution, problem, parameters) {
            Some((index, Stall::Unheard)) => format!(
                "the residuals no longer respond to {}. Start it where it affects the model at the samples",
                describe(index)
            ),
            Some((index, Stall::Blocked)) => format!(
                "no step lowers the sum of squares, though it should fall with {}. The model may have a \
                 kink, a jump or the edge of its domain there: start elsewhere, or bound it with a `Fitter`",
                describe(index)
            ),
            None => "no step lowers the sum of squares. Start elsewhere".into(),
        },
    }
}

fn non_finite(solution: &Solution, problem: &mut Problem, parameters: &Parameters) -> String {
    let first = |entries: &[f64]| {
        let index = entries.iter().position(|entry| !entry.is_finite())?;
        Some((index, entries[index]))
    };
    let x = solution.x();
    if let Some((index, value)) = first(x) {
        return format!("{} starts at {value}", parameters.names[index]);
    }
    if let Some((index, value)) = problem
        .residuals(x)
        .ok()
        .and_then(|residuals| first(&residuals))
    {
        return format!(
            "residual {index} is {value}. Check that sample, and that the start is within the model's domain"
        );
    }
    match first(solution.gradient()).filter(|_| solution.value().is_finite()) {
        Some((index, value)) => {
            let name = &parameters.names[index];
            let column = problem.column(x, index);
            match column.ok().and_then(|column| first(&column)) {
                Some((row, slope)) => format!(
                    "the slope of residual {row} in {name} is {slope}. Check that sample, or start {name} elsewhere"
                ),
                None => format!("the slope in {name} is {value}. Start it elsewhere"),
            }
        }
        None => "the sum of squares overflows. Start nearer, or scale the residuals down".into(),
    }
}

enum Stall {
    /// Doubling the parameter would hardly change the residuals.
    Unheard,
    /// The residuals lean most towards its column of the Jacobian.
    Blocked,
}

fn stall(
    solution: &Solution,
    problem: &mut Problem,
    parameters: &Parameters,
) -> Option<(usize, Stall)> {
    let x = solution.x();
    let mut steepest = None::<(usize, f64)>;
    let misfit = length(&problem.residuals(x).ok()?);
    let effects = problem.effects(x).ok()?;
    for index in (0..x.len()).filter(|&index| !parameters.is_at_bound(index, x[index])) {
        let effect = effects[index];
        let size = if x[index] == 0.0 { 1.0 } else { x[index].abs() };
        if effect * size <= 1e-8 * misfit {
            return Some((index, Stall::Unheard));
        }
        let lean = solution.gradient()[index].abs() / effect;
        if steepest.is_none_or(|(_, most)| lean > most) {
            steepest = Some((index, lean));
        }
    }
    steepest.map(|(index, _)| (index, Stall::Blocked))
}
