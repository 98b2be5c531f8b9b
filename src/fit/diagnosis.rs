//! Why a fit failed, in terms of its parameters and samples, and what its caller can do.

use dual::Function;
use sam::{Iterate, Solution, Status};

use super::problem::Problem;
use super::settings::ParameterSettings;
use super::weights::length;

/// The steps over which a parameter that starts at 0 gets a size.
const FIRST_STEPS: u64 = 3;

/// Where the parameters began, and how large they were early on.
pub(super) struct Travel<'a> {
    start: &'a [f64],
    sizes: Vec<f64>,
    last: (Vec<f64>, f64),
    /// Where the last step began that gained what a likelihood would notice.
    before_last_gain: Vec<f64>,
}

/// A change in a log likelihood of this value that is well clear of its rounding.
fn noticeable(value: f64) -> f64 {
    1e-7 + 1e-12 * value.abs()
}

impl<'a> Travel<'a> {
    pub fn from(start: &'a [f64]) -> Self {
        Self {
            start,
            sizes: start.iter().map(|it| it.abs()).collect(),
            last: (start.to_vec(), f64::NAN),
            before_last_gain: start.to_vec(),
        }
    }

    pub fn note(&mut self, iterate: Iterate) {
        let (x, value) = &mut self.last;
        if *value - iterate.value > noticeable(iterate.value) {
            self.before_last_gain.copy_from_slice(x);
        }
        x.copy_from_slice(iterate.x);
        *value = iterate.value;
        for at in (0..self.start.len()).filter(|_| iterate.iteration <= FIRST_STEPS) {
            if self.start[at] == 0.0 {
                self.sizes[at] = self.sizes[at].max(iterate.x[at].abs());
            }
        }
    }

    fn describe(&self, index: usize, x: &[f64], parameters: &ParameterSettings) -> String {
        format!(
            "{}, which went from {:?} to {:.6e}",
            parameters.names[index], self.start[index], x[index]
        )
    }

    fn furthest(&self, x: &[f64], parameters: &ParameterSettings) -> String {
        let distance = |&index: &usize| self.distance(index, x[index]);
        let free = (0..x.len()).filter(|&index| !parameters.is_fixed(index));
        let furthest = free.max_by(|a, b| distance(a).total_cmp(&distance(b)));
        furthest.map_or("no parameter".into(), |index| {
            self.describe(index, x, parameters)
        })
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
    parameters: &ParameterSettings,
    travel: &Travel,
    has_budget: bool,
) -> String {
    let x = solution.x();
    let describe = |index: usize| travel.describe(index, x, parameters);
    let furthest = travel.furthest(x, parameters);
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

pub(super) fn of_a_likelihood(
    solution: &Solution,
    function: &Function,
    parameters: &ParameterSettings,
    travel: &Travel,
    has_budget: bool,
) -> String {
    let (x, furthest) = (solution.x(), travel.furthest(solution.x(), parameters));
    match solution.status() {
        Status::NonFiniteStart => match x.iter().position(|it| !it.is_finite()) {
            Some(index) => format!(
                "non-finite start: {} starts at {}",
                parameters.names[index], x[index]
            ),
            None => {
                let cause = function.explain_non_finite(x).ok().flatten();
                let cause = cause.map_or(
                    "the log likelihood or its slope is not finite".into(),
                    |it| it.to_string(),
                );
                format!(
                    "non-finite start: {cause}. Check the samples, and that the start is within the model's domain"
                )
            }
        },
        Status::Stopped => "the observer stopped it".into(),
        Status::OutOfBudget if has_budget => format!(
            "its budget ran out. Raise that, or start nearer; the furthest move was by {furthest}"
        ),
        Status::Flat => {
            "the likelihood does not respond to the parameters here. Start elsewhere".into()
        }
        _ => format!(
            "the likelihood may have no maximum, or a kink or an edge before it. Look at {furthest}: start it elsewhere, or bound or fix it"
        ),
    }
}

/// Says so if the search ended only because a likelihood that never stops rising ran out of digits.
///
/// A maximum falls away on both sides of the last stretch of the search. An asymptote or a pole does so only behind.
pub(super) fn of_an_endless_rise(
    solution: &Solution,
    function: &mut Function,
    parameters: &ParameterSettings,
    travel: &Travel,
) -> Option<String> {
    let x = solution.x();
    let stretch = |at: usize| {
        let room = 0.5 * (x[at] - parameters.lower[at]).min(parameters.upper[at] - x[at]);
        (x[at] - travel.before_last_gain[at]).min(room).max(-room)
    };
    let [behind, ahead] = [-1.0, 1.0].map(|side| {
        let moved = Vec::from_iter((0..x.len()).map(|at| x[at] + side * stretch(at)));
        function
            .value(&moved)
            .map_or(f64::NAN, |it| it - solution.value())
    });
    if !(behind > noticeable(solution.value()) && ahead < 0.01 * behind) {
        return None;
    }
    let share = |&at: &usize| match stretch(at) {
        0.0 => 0.0,
        moved => moved.abs() / x[at].abs().max(moved.abs()),
    };
    let index = (0..x.len()).max_by(|a, b| share(a).total_cmp(&share(b)))?;
    Some(format!(
        "the likelihood has no maximum, but keeps rising with {}. Bound or fix it, or add a prior: the \
         samples may be separable, or too few",
        travel.describe(index, x, parameters)
    ))
}

fn non_finite(
    solution: &Solution,
    problem: &mut Problem,
    parameters: &ParameterSettings,
) -> String {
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
    parameters: &ParameterSettings,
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
