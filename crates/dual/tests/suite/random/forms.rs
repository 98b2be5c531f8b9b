//! Random nests of loops, factorizations, tables, inner derivatives, roots and differential equations.
//!
//! Each has a twin in scalar operations alone: loops are unrolled, matrices go by the textbook,
//! tables are searched, derivatives are differences, a root is a fixed point that is iterated to, and a
//! differential equation takes a few classical Runge-Kutta steps.

use std::sync::Mutex;

use dual::{
    Array, Ode, OdeMethod, Planning, Var, gradient_of, hessian_of, interpolate, iterate,
    iterate_while, jacobian_of, root, select, solve_linear,
};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use crate::twins::{answers, assert_answers, plain};

/// A map from two numbers to two, which also captures two.
#[derive(Debug)]
enum Form {
    Scalars(u32),
    Arrays(u32),
    Matrix(u32),
    Branch(f64),
    Select(f64),
    Table,
    Chain(Box<[Form; 2]>),
    Around(Nest, Box<Form>),
}

#[derive(Clone, Copy, Debug)]
enum Nest {
    MapRows,
    FoldRows,
    ScanRows,
    Iterate(usize),
    Gradient,
    Jacobian,
    Hessian,
    Root,
    While,
    Linear,
    Ode(OdeMethod),
}

type Pair = [Var; 2];

/// What a twin notices on its way. A form that has none of this uses the calls under test.
#[derive(Default)]
struct Log {
    branches: Vec<bool>,
    /// Whether rounding, a difference across a kink or a slow iteration spoils the comparison.
    is_spoilt: bool,
}

type Twin<'a> = Option<&'a Mutex<Log>>;

fn pair(entries: &[Var]) -> Pair {
    [entries[0], entries[1]]
}

/// Two bounded numbers that depend on all of these.
fn mixed(entries: &[Var]) -> Pair {
    let weights = crate::scattered(entries.len() + 1, 5);
    [0, 1].map(|shift| {
        let terms = entries.iter().zip(&weights[shift..]);
        (terms.map(|(&it, weight)| 0.5 * weight * it).sum::<Var>()).sin()
    })
}

impl Form {
    /// `cost` is how many times slower its twin may be than a leaf.
    fn random(generator: &mut Xoshiro256PlusPlus, depth: u32, cost: usize) -> Self {
        let nests = [
            (Nest::MapRows, 3),
            (Nest::FoldRows, 3),
            (Nest::ScanRows, 3),
            (Nest::Iterate(generator.random_range(0..4)), 3),
            (Nest::Gradient, 12),
            (Nest::Jacobian, 12),
            (Nest::Hessian, 144),
            (Nest::Root, 12),
            (Nest::While, 4),
            (Nest::Linear, 3),
            (
                Nest::Ode(
                    [OdeMethod::Automatic, OdeMethod::Implicit][generator.random_range(0..2)],
                ),
                150,
            ),
        ];
        // An equation is slow to check, so it is drawn seldom.
        let count = nests.len() - usize::from(generator.random_range(0..6) > 0);
        let (nest, factor) = nests[generator.random_range(0..count)];
        match generator.random_range(0..if depth == 0 { 7 } else { 27 }) {
            0 => Self::Scalars(generator.random_range(0..4)),
            1 => Self::Arrays(generator.random_range(0..4)),
            2 | 3 => Self::Matrix(generator.random_range(0..10)),
            4 => Self::Branch(generator.random_range(-0.5..0.5)),
            5 => Self::Select(generator.random_range(-0.5..0.5)),
            6 => Self::Table,
            10.. if factor <= cost => Self::Around(
                nest,
                Box::new(Self::random(generator, depth - 1, cost / factor)),
            ),
            _ => Self::Chain(Box::new(
                [(); 2].map(|()| Self::random(generator, depth - 1, cost)),
            )),
        }
    }

    fn run(&self, x @ [a, b]: Pair, captured @ [p, q]: Pair, twin: Twin) -> Pair {
        let note = |gap: Var| {
            if let Some(mut log) = twin.map(|log| log.lock().unwrap()) {
                log.branches.push(gap > 0.0);
                log.is_spoilt |= gap.abs() < 1e-3;
            }
        };
        match *self {
            Self::Scalars(0) => [(a * p).sin() + 0.3 * b, b * q.cos() - 0.2 * a * a],
            Self::Scalars(1) => [b, a],
            Self::Scalars(2) => [p, (0.5 * a).exp() / (2.0 + b * b)],
            Self::Scalars(_) => [0.25.into(), (a * a + 2.0).powf(0.3 * q).ln() * b.tanh()],
            Self::Arrays(which) => arrays(which, x, captured, twin.is_some()),
            Self::Matrix(which) => mixed(&matrix(which, x, captured, twin.is_some())),
            Self::Branch(edge) => {
                note(a - edge);
                let bent = if a > edge {
                    (a - edge) * p.cos()
                } else {
                    (a - edge).powi(2) * 0.3 * q
                };
                [bent.sin(), b]
            }
            // The losing side can be NaN.
            Self::Select(edge) => {
                note(a - edge);
                let high = 0.5 * (1.0 + 2.0 * (a - edge)).ln();
                [
                    select(a.above(edge), high, (a - edge) * q.sin()),
                    b * p.cos(),
                ]
            }
            Self::Table => {
                let (knots, values) = ([-0.6, 0.1, 0.5], [p, p * q, 0.3.into()]);
                knots.iter().for_each(|knot| note(a - knot));
                let index = (0.9 * b.sin() + 1.0).floor();
                note(b.sin());
                if twin.is_none() {
                    let row = Array::column(&values).row_at(index).sum();
                    return [
                        interpolate(a, &knots, &values),
                        b * (row * b.sin().powi(3)).cos(),
                    ];
                }
                let high = if a < knots[1] { 1 } else { 2 };
                let share =
                    ((a - knots[high - 1]) / (knots[high] - knots[high - 1])).clamp(0.0, 1.0);
                let row = if index == 0.0 { values[0] } else { values[1] };
                [
                    values[high - 1] + share * (values[high] - values[high - 1]),
                    b * (row * b.sin().powi(3)).cos(),
                ]
            }
            Self::Chain(ref forms) => forms[1].run(forms[0].run(x, captured, twin), x, twin),
            Self::Around(nest, ref body) => {
                nest.run(&|u, with| body.run(u, with, twin), x, captured, twin)
            }
        }
    }
}

type Body<'a> = dyn Fn(Pair, Pair) -> Pair + 'a;

impl Nest {
    fn run(self, body: &Body, x @ [a, b]: Pair, captured @ [p, q]: Pair, twin: Twin) -> Pair {
        let entries = [a, q, 0.4.into(), b, -p, (-0.6).into()];
        let (rows, table) = (entries.chunks(2), || Array::new(3, 2, &entries));
        let advance = |state: &[Var], row: &[Var]| body(pair(state), [row[0] * p, row[1]]).to_vec();
        let vector = |u: &[Var]| body(pair(u), [a, q]).to_vec();
        let scalar = |u: &[Var]| {
            vector(u)
                .iter()
                .zip(u)
                .map(|(it, u)| it * u.cos())
                .sum::<Var>()
        };
        let shifted = |u: &[Var]| {
            let image = vector(&[0.25 * u[0], 0.25 * u[1]]);
            vec![b + 0.25 * image[0].sin(), p + 0.25 * image[1].sin()]
        };
        // The third entry counts to a limit that is never near a whole number.
        let (limit, counted) = (
            2.5 + 0.4 * a.sin() - 2.0 * (p + 1.0).floor().clamp(0.0, 1.0),
            [a, b, 0.0.into()],
        );
        let count = |s: &[Var]| [vector(s), vec![s[2] + 1.0]].concat();
        let matrix = || {
            let [c, d] = body(x, captured);
            [3.0 + c.sin(), d.sin(), q.sin(), (-2.5).into()]
        };
        let rates =
            |time: Var, y: &[Var]| Vec::from_iter(vector(y).iter().map(|it| (it + time).sin()));
        let times = [0.02 * p.sin(), 0.1 + 0.02 * b.sin()];
        let Some(log) = twin else {
            return mixed(&match self {
                Self::MapRows => table().map_rows(vector).to_vec(),
                Self::FoldRows => table().fold_rows(&x, advance),
                Self::ScanRows => table().scan_rows(&x, advance).to_vec(),
                Self::Iterate(steps) => iterate(steps, &x, vector),
                Self::Gradient => gradient_of(scalar, &x),
                Self::Jacobian => jacobian_of(vector, &x).to_vec(),
                Self::Hessian => hessian_of(scalar, &x).to_vec(),
                Self::Root => {
                    let misses =
                        |u: &[Var]| shifted(u).iter().zip(u).map(|(it, u)| it - u).collect();
                    root(misses, &[b, p])
                }
                Self::While => iterate_while(9, &counted, |s| s[2].below(limit), count),
                Self::Linear => {
                    let m = matrix();
                    solve_linear(
                        |u| vec![m[0] * u[0] + m[1] * u[1], m[2] * u[0] + m[3] * u[1]],
                        &x,
                    )
                }
                Self::Ode(method) => Ode::default()
                    .method(method)
                    .solve(rates, &x, &times)
                    .to_vec(),
            });
        };
        let gradient = |u: &[Var]| differences(&|u| vec![scalar(u)], u, log);
        mixed(&match self {
            Self::MapRows => rows.flat_map(vector).collect(),
            Self::FoldRows => rows.fold(x.to_vec(), |state, row| advance(&state, row)),
            Self::ScanRows => {
                let mut state = x.to_vec();
                let next = |row| {
                    state = advance(&state, row);
                    state.clone()
                };
                rows.flat_map(next).collect()
            }
            Self::Iterate(steps) => (0..steps).fold(x.to_vec(), |state, _| vector(&state)),
            Self::Gradient => gradient(&x),
            Self::Jacobian => differences(&vector, &x, log),
            Self::Hessian => differences(&gradient, &x, log),
            Self::Root => {
                let near = (0..11).fold(vec![b, captured[0]], |u, _| shifted(&u));
                let nearer = shifted(&near);
                log.lock().unwrap().is_spoilt |=
                    (0..2).any(|i| (nearer[i] - near[i]).abs() > 1e-10);
                nearer
            }
            Self::While => {
                log.lock().unwrap().branches.push(p > 0.0);
                log.lock().unwrap().is_spoilt |= p.abs() < 1e-3;
                let mut state = counted.to_vec();
                while state[2] < limit {
                    state = count(&state);
                }
                state
            }
            Self::Linear => {
                let inverse = plain::inverse(&matrix());
                vec![
                    inverse[0] * a + inverse[1] * b,
                    inverse[2] * a + inverse[3] * b,
                ]
            }
            Self::Ode(_) => [x.to_vec(), runge_kutta(&rates, &x, times, log)].concat(),
        })
    }
}

/// The state at the second time. Rates that change their path on the way spoil it.
fn runge_kutta(
    rates: &dyn Fn(Var, &[Var]) -> Vec<Var>,
    start: &[Var],
    [from, to]: Pair,
    log: &Mutex<Log>,
) -> Vec<Var> {
    const STEPS: u32 = 4;
    let (h, mut y, mut path) = ((to - from) / f64::from(STEPS), start.to_vec(), None);
    for step in 0..STEPS {
        let (mut slopes, mut next) = (vec![Var::constant(0.0); y.len()], y.clone());
        for (node, weight) in [(0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)] {
            let point =
                Vec::from_iter(y.iter().zip(&slopes).map(|(y, slope)| y + node * h * slope));
            let first = log.lock().unwrap().branches.len();
            slopes = rates(from + (f64::from(step) + node) * h, &point);
            let mut log = log.lock().unwrap();
            let own = log.branches[first..].to_vec();
            log.is_spoilt |= *path.get_or_insert(own.clone()) != own;
            (next.iter_mut().zip(&slopes))
                .for_each(|(next, slope)| *next += weight / 6.0 * h * slope);
        }
        y = next;
    }
    y
}

/// A Jacobian by central differences of sixth order, row by row.
fn differences(f: &dyn Fn(&[Var]) -> Vec<Var>, at: &[Var], log: &Mutex<Log>) -> Vec<Var> {
    const STEP: f64 = 1.0 / 128.0;
    let (mut columns, mut path) = ([Vec::new(), Vec::new()], None);
    for (index, column) in columns.iter_mut().enumerate() {
        for (offset, weight) in [(1.0, 45.0), (2.0, -9.0), (3.0, 1.0)] {
            for sign in [1.0, -1.0] {
                let (mut point, first) = (at.to_vec(), log.lock().unwrap().branches.len());
                point[index] += sign * offset * STEP;
                let values = f(&point);
                let mut log = log.lock().unwrap();
                let own = log.branches[first..].to_vec();
                log.is_spoilt |= *path.get_or_insert(own.clone()) != own;
                column.resize(values.len(), Var::constant(0.0));
                (column.iter_mut().zip(values))
                    .for_each(|(sum, it)| *sum += sign * weight / (60.0 * STEP) * it);
            }
        }
    }
    (columns[0].iter().zip(&columns[1]))
        .flat_map(|(&a, &b)| [a, b])
        .collect()
}

fn arrays(which: u32, x @ [a, b]: Pair, captured @ [p, q]: Pair, is_twin: bool) -> Pair {
    if is_twin {
        return match which {
            0 => [(a * p + b * a + p).tanh(), (a * b + b * q + q).tanh()],
            1 => [(a * p).sin() + (a * q).sin(), (b * p).sin() + (b * q).sin()],
            2 => [(b * b + a * p + b * q).sin(), (a.exp() + b.exp()).ln()],
            _ => [a / (2.0 + p * p), b / (2.0 + q * q)],
        };
    }
    let (x, captured) = (Array::row(&x), Array::row(&captured));
    pair(&match which {
        0 => x
            .affine(Array::new(2, 2, &[p, a, b, q]).transpose(), captured)
            .tanh()
            .to_vec(),
        1 => (x.transpose() * captured).sin().row_sums().to_vec(),
        2 => vec![
            x.gather(&[1, 0, 1]).dot(Array::row(&[b, p, q])).sin(),
            x.logsumexp(),
        ],
        _ => (x / (2.0 + captured * captured)).to_vec(),
    })
}

fn matrix(which: u32, [a, b]: Pair, [p, q]: Pair, is_twin: bool) -> Vec<Var> {
    let entries = [
        3.0 + a.sin(),
        q.sin(),
        0.5 * (b + p).sin(),
        1.5 + 0.3 * (a * q).cos(),
    ];
    let (m, right) = (&entries[..], [a, p, b, q]);
    if is_twin {
        let solved = |m: &[Var]| plain::product(&plain::inverse(m), &right);
        let square = plain::product(&plain::symmetric(m), &plain::symmetric(m));
        let gram = plain::product(&plain::transposed(m), m);
        return match which {
            0 => plain::cholesky(m),
            1 => solved(m),
            2 => solved(&plain::lower(m)),
            3 => solved(&plain::transposed(&plain::lower(m))),
            4 => plain::inverse(m),
            5 => vec![plain::determinant(&right)],
            6 => vec![plain::determinant(m).ln()],
            7 => square.iter().map(|it| 0.2 * it).collect(),
            8 => vec![0.02 * plain::trace(&plain::product(&gram, &gram))],
            _ => plain::exponential(&right.map(|it| 0.5 * it.sin())),
        };
    }
    let (m, right) = (Array::new(2, 2, m), Array::new(2, 2, &right));
    match which {
        0 => m.cholesky().to_vec(),
        1 => m.solve(right).to_vec(),
        2 => m.solve_lower(right).to_vec(),
        3 => m.transpose().solve_upper(right).to_vec(),
        4 => m.inverse().to_vec(),
        5 => vec![right.determinant()],
        6 => vec![m.ln_determinant()],
        7 => {
            let (values, vectors) = m.symmetric_eigen();
            (0.2 * (vectors * values.powi(2).transpose()).matmul(vectors.transpose())).to_vec()
        }
        8 => vec![0.02 * m.singular_values().powi(4).sum()],
        _ => (0.5 * right.sin()).matrix_exp().to_vec(),
    }
}

pub fn check(generator: &mut Xoshiro256PlusPlus) {
    loop {
        let form = Form::random(generator, 3, 450);
        let point = |_| [(); 4].map(|()| f64::from(generator.random_range(-1.0_f32..1.0)));
        let (points, log) = ([(); 2].map(point), Mutex::default());
        let points = [&points[0][..], &points[1]];
        let run = |x: &[Var], twin: Twin| form.run(pair(x), pair(&x[2..]), twin).to_vec();
        let expected = answers::<f64>(&|x| run(x, Some(&log)), &points, Planning::Never).unwrap();
        let is_modest = expected.iter().flatten().all(|entry| entry.abs() < 30.0);
        if is_modest && !log.lock().unwrap().is_spoilt {
            let compare = || assert_answers(&|x| run(x, None), &points, &expected, 1e-5);
            assert!(
                std::panic::catch_unwind(compare).is_ok(),
                "{form:?} at {points:?}"
            );
            return;
        }
    }
}
