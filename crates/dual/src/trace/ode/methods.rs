//! One step of each method, with the estimate of its error. The coefficients are those of Hairer and
//! Wanner's DOPRI5 and RODAS.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Rates;
use crate::ir::Sparsity;
use crate::ir::linalg::LinearSystem;
use crate::list::CollectVec;
use crate::trace::inner::InnerPath;
use crate::trace::linear::solved;
use crate::trace::{Array, Var};

/// Up to this many equations are eliminated in scalar operations.
const MOST_IN_SCALARS: usize = 16;

pub(super) struct Attempt {
    pub next: Vec<Var>,
    pub error: Vec<Var>,
    /// Of an explicit step: how two of its points at one time differ, and how their rates do.
    pub differences: Option<[Vec<Var>; 2]>,
    /// Of an implicit step: by what it divides a disturbance of each rate.
    pub damping: Option<Vec<Var>>,
}

fn entrywise(a: &[Var], b: &[Var], f: impl Fn(Var, Var) -> Var) -> Vec<Var> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect_vec()
}

/// Σ weight × stage, with at least one weight that is not zero.
fn combined(weights: &[f64], stages: &[Vec<Var>]) -> Vec<Var> {
    let entry = |index: usize| {
        let terms = weights
            .iter()
            .zip(stages)
            .filter(|(weight, _)| **weight != 0.0);
        let terms = terms.map(|(&weight, stage)| weight * stage[index]);
        terms.reduce(|sum, term| sum + term).expect("it has a term")
    };
    (0..stages[0].len()).map(entry).collect_vec()
}

pub(super) fn dormand_prince(rates: &Rates, time: Var, y: &[Var], h: Var) -> Attempt {
    #[rustfmt::skip]
    const STAGES: [(f64, &[f64]); 6] = [
        (0.2, &[0.2]),
        (0.3, &[3.0 / 40.0, 9.0 / 40.0]),
        (0.8, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
        (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
        (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
        (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
    ];
    #[rustfmt::skip]
    const ERROR: [f64; 7] = [
        71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0,
    ];
    let (mut slopes, mut points) = (vec![rates(time, y)], Vec::new());
    for (node, weights) in STAGES {
        let point = entrywise(y, &combined(weights, &slopes), |y, slope| y + h * slope);
        slopes.push(rates(time + node * h, &point));
        points.push(point);
    }
    let difference = |pair: &[Vec<Var>]| entrywise(&pair[1], &pair[0], |a, b| (a - b).detach());
    Attempt {
        differences: Some([difference(&points[4..]), difference(&slopes[5..])]),
        error: combined(&ERROR, &slopes)
            .iter()
            .map(|it| h * it)
            .collect_vec(),
        next: points.swap_remove(5),
        damping: None,
    }
}

pub(super) fn rodas(rates: &Rates, time: Var, y: &[Var], h: Var) -> Attempt {
    const GAMMA: f64 = 0.25;
    /// For each stage after the first: its time, the weight of ∂f/∂t, and the weights of the earlier
    /// stages in its point and in its right side. The last two points add a whole stage to the one before.
    #[rustfmt::skip]
    const STAGES: [(f64, f64, &[f64], &[f64]); 5] = [
        (0.386, -0.1043, &[1.544], &[-5.6688]),
        (0.21, 0.1035, &[0.9466785280815826, 0.2557011698983284], &[-2.430093356833875, -0.2063599157091915]),
        (0.63, -0.0362, &[3.314825187068521, 2.896124015972201, 0.9986419139977817],
            &[-0.1073529058151375, -9.594562251023355, -20.47028614809616]),
        (1.0, 0.0, &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895],
            &[7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616]),
        (1.0, 0.0, &[],
            &[8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054]),
    ];
    let n = y.len();
    let path = InnerPath::of(&mut |at| rates(at[n], &at[..n]), &[y, &[time]].concat());
    let ((pattern, slopes), mut drift) = (path.jacobian(), vec![None; n]);
    // The matrix is I / γ - h J, which stays regular as a step shrinks to nothing.
    let diagonal = Var::constant(GAMMA.recip());
    let mut matrix: BTreeMap<_, _> = (0..n).map(|index| ((index, index), diagonal)).collect();
    for (place @ (column, row), slope) in pattern.entries().zip(slopes) {
        match column == n {
            true => drift[row] = Some(h * slope),
            false => {
                _ = matrix.insert(
                    place,
                    if row == column {
                        diagonal - h * slope
                    } else {
                        -h * slope
                    },
                )
            }
        }
    }
    let damping = (0..n).map(|index| (GAMMA * matrix[&(index, index)].detach()).abs().max(1.0));
    let damping = Some(damping.collect_vec());
    let solve = solver(matrix, n);
    let forcing = |rates: &[Var], weight: f64| {
        let entry = |(&rate, drift): (&Var, &Option<Var>)| match drift {
            Some(drift) if weight != 0.0 => h * (rate + weight * drift),
            _ => h * rate,
        };
        rates.iter().zip(&drift).map(entry).collect_vec()
    };
    let (mut stages, mut point) = (vec![solve(forcing(&path.outputs, GAMMA))], Vec::new());
    for (node, weight, in_point, in_right) in STAGES {
        point = match in_point {
            [] => entrywise(&point, &stages[4], |a, b| a + b),
            _ => entrywise(y, &combined(in_point, &stages), |a, b| a + b),
        };
        let own = forcing(&rates(time + node * h, &point), weight);
        stages.push(solve(entrywise(
            &own,
            &combined(in_right, &stages),
            |a, b| a + b,
        )));
    }
    Attempt {
        next: entrywise(&point, &stages[5], |a, b| a + b),
        error: stages.swap_remove(5),
        differences: None,
        damping,
    }
}

/// What solves with a matrix, whose entries are keyed by column and row.
fn solver(
    mut matrix: BTreeMap<(usize, usize), Var>,
    n: usize,
) -> Box<dyn Fn(Vec<Var>) -> Vec<Var>> {
    if n > MOST_IN_SCALARS {
        let mut pattern = Sparsity::new(n);
        for column in 0..n {
            pattern.push(
                matrix
                    .range((column, 0)..(column, n))
                    .map(|(place, _)| place.1),
            );
        }
        let system = LinearSystem::new(Arc::new(pattern));
        let entries = Array::row(&matrix.into_values().collect_vec());
        return Box::new(move |right| solved(&system, entries, &right));
    }
    // No rows are exchanged, which would be a branch. A pivot that cancels spoils the estimate of the
    // error too, and the next try has another step.
    for pivot in 0..n {
        let inverse = matrix[&(pivot, pivot)].recip();
        matrix.insert((pivot, pivot), inverse);
        for row in pivot + 1..n {
            let Some(factor) = matrix.get(&(pivot, row)).map(|entry| entry * inverse) else {
                continue;
            };
            matrix.insert((pivot, row), factor);
            for column in pivot + 1..n {
                if let Some(term) = matrix.get(&(column, pivot)).map(|entry| factor * entry) {
                    matrix
                        .entry((column, row))
                        .and_modify(|it| *it -= term)
                        .or_insert_with(|| -term);
                }
            }
        }
    }
    Box::new(move |mut x| {
        let lower = matrix.iter().filter(|((column, row), _)| row > column);
        let upper = matrix
            .iter()
            .rev()
            .filter(|((column, row), _)| row <= column);
        for (&(column, row), &entry) in lower.chain(upper) {
            x[row] = if row == column {
                x[row] * entry
            } else {
                x[row] - entry * x[column]
            };
        }
        x
    })
}
