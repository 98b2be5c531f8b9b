//! How fast each variable moves the numbers of a recording that have a scale of their own.
//!
//! A variable at zero says nothing of its unit. But the operand of an exponential or a sine is a pure
//! number, and so as a rule is the gap of a tie.

use super::scout::{Place, Scout, Suspects};
use super::site::{Lead, Site, Suspicion, UNKNOWN};
use super::{direction, moved};
use crate::interpret::{Backend, Executable, Tie};
use crate::ir::Recording;
use crate::ir::instruction::Instruction;
use crate::ir::terms::{self, Piece};
use crate::list::{CollectVec, MapEach};
use crate::op::{Op, Partial, Plain, Tally};

/// A step that leaves any thin path.
pub(crate) const FIRST_LOOK: f64 = 1.0 / 256.0;
/// One shortcut can hide another. After this many, all the variables move.
const MOST_HIDDEN: usize = 3;

/// Gives the path that the closure takes at a point.
pub(crate) type PathAt<'a> = dyn FnMut(&[f64]) -> Option<Executable<Recording>> + 'a;

/// `None` if the ties of this path at its point are harmless.
pub(crate) fn suspicion<T: Backend>(
    scout: &mut Scout<T>,
    path: &Executable<Recording>,
    [x, data]: [&[T]; 2],
    with_kinks: bool,
    path_at: &mut PathAt,
) -> Option<Suspicion> {
    let Suspects {
        mut thin, kinks, ..
    } = scout.suspects(Place::of(path, x, data));
    let (is_thin, has_kinks) = (!thin.is_empty(), !kinks.is_empty());
    thin.extend(kinks.into_iter().filter(|_| with_kinks));
    let mut leads = (!thin.is_empty()).then(|| leads(scout, path, [x, data], &thin))?;
    if is_thin {
        follow_neighbours(scout, &mut leads, [x, data], path_at);
    }
    let mut tally = Tally::default();
    thin.iter()
        .for_each(|tie| tally.note(tie.op, tie.sides[0], tie.sides[1], true));
    Some(Suspicion::new(leads, tally, with_kinks && has_kinks))
}

/// The variables behind these ties move.
fn leads<T: Backend>(
    scout: &mut Scout<T>,
    path: &Executable<Recording>,
    [x, data]: [&[T]; 2],
    ties: &[Tie],
) -> Vec<Lead> {
    let program = &path.program;
    let mut seeds = vec![0.0; program.slots];
    ties.iter().for_each(|tie| seeds[tie.slot] = 1.0);
    let tie_rates = trace_back(
        program,
        scout.values(Place::of(path, x, data)),
        seeds,
        toward_ties,
    );
    // Dividing by a zero that rounding has missed would make rates that mean nothing.
    let snapped = |(&x, &rate): (&T, &f64)| {
        let is_noise = rate > UNKNOWN && T::widened(x.abs()) * rate.max(1.0) <= Scout::<T>::noise();
        if is_noise { T::zero() } else { x }
    };
    let x = x.iter().zip(&tie_rates).map(snapped).collect_vec();
    let values = scout.values(Place::of(path, &x, data));
    let pure_rates = trace_back(
        program,
        values,
        vec![0.0; program.slots],
        toward_pure_numbers,
    );
    let lead = |(tie_rate, pure_rate): (f64, f64)| Lead {
        moves: tie_rate > 0.0,
        tie_rate,
        pure_rate,
    };
    tie_rates
        .into_iter()
        .zip(pure_rates)
        .map(lead)
        .collect_vec()
}

/// Adds what the paths beside a shortcut show: the scales of their formulas, and further shortcuts.
fn follow_neighbours<T: Backend>(
    scout: &mut Scout<T>,
    known: &mut [Lead],
    [x, data]: [&[T]; 2],
    path_at: &mut PathAt,
) {
    let point = x.iter().map(|&x| T::widened(x)).collect_vec();
    let is_zero = point
        .iter()
        .map(|x| x.abs() <= Scout::<T>::noise())
        .collect_vec();
    for round in 1..=MOST_HIDDEN + 1 {
        let there = moved(
            &point,
            FIRST_LOOK,
            &direction(&Site::guess(&point, known, &is_zero), 0),
        );
        let Some(path) = path_at(&there) else {
            return;
        };
        let there = there.iter().map(|&x| T::narrowed(x)).collect_vec();
        let hidden = scout.suspects(Place::of(&path, &there, data)).thin;
        let mut has_grown = false;
        for (known, new) in known
            .iter_mut()
            .zip(leads(scout, &path, [x, data], &hidden))
        {
            known.pure_rate = known.pure_rate.max(new.pure_rate);
            if new.moves && !known.moves {
                (known.moves, known.tie_rate, has_grown) = (true, new.tie_rate, true);
            }
        }
        if !has_grown {
            return;
        }
        known
            .iter_mut()
            .for_each(|it| it.moves |= round == MOST_HIDDEN);
    }
}

/// The rate of one operand of a term, given the term's operands and result, and the rate of that.
type RateRule = fn(&Instruction, usize, [f64; 3], f64) -> f64;

/// A reverse sweep that takes the largest term in place of the sum. It returns the inputs' rates.
fn trace_back<T: Backend>(
    program: &Recording,
    values: &[T],
    mut rates: Vec<f64>,
    rule: RateRule,
) -> Vec<f64> {
    terms::visit::<true>(program.recorded_steps(), |piece| {
        let rate = rates[piece.results()].iter().fold(0.0, |a, &b| b.max(a));
        let Piece::Term(term) = piece else {
            return piece
                .visit_active(|span| rates[span].iter_mut().for_each(|it| *it = rate.max(*it)));
        };
        for side in (0..2).filter(|&side| term.formula.op.is_watched() || term.is_active(side)) {
            let held = &mut rates[term.operands[side] as usize];
            *held = held.max(rule(
                &term,
                side,
                term.point(values).map_each(T::widened),
                rate,
            ));
        }
    });
    rates[program.inputs()].to_vec()
}

/// Only fixed factors convert a unit. The slopes on the way to a tie are often zero or noise.
fn toward_ties(term: &Instruction, side: usize, [a, b, _]: [f64; 3], rate: f64) -> f64 {
    let (op, is_alone) = (term.formula.op, term.active != 3);
    let own = match op {
        _ if rate <= UNKNOWN => return rate,
        Op::Mul if is_alone => rate * [b, a][side].abs(),
        Op::Div if is_alone && side == 0 => rate / b.abs(),
        Op::Mul | Op::Square => rate.sqrt(),
        Op::Sqrt => rate * rate,
        // Either side may be a threshold, with its tiny factor.
        Op::MutualLess | Op::MutualLessOrEqual if a == 0.0 && b == 0.0 => UNKNOWN,
        _ => match op.threshold([a, b]) {
            Some(threshold) if threshold == side => return 0.0,
            // A relative tolerance is at least an epsilon.
            Some(threshold) => rate * (f64::EPSILON / [a, b][threshold].abs()).max(1.0),
            None => rate,
        },
    };
    if own.is_finite() {
        own.max(UNKNOWN)
    } else {
        UNKNOWN
    }
}

fn toward_pure_numbers(term: &Instruction, side: usize, point: [f64; 3], rate: f64) -> f64 {
    use Op::*;
    let op = term.formula.op;
    let partial = [Partial::A, Partial::B][side];
    let own = match op {
        Exp | Exp2 | ExpM1 | Ln1p | Sigmoid | Softplus | Erf | Erfc | Sin | Cos | Tan => 1.0,
        Asin | Atan | Sinh | Cosh | Tanh | Asinh | Atanh => 1.0,
        LnNormalCdf | Exprel | Sinc | BesselI0e if side == 0 => 1.0,
        Pow if side == 1 => 1.0,
        // A 0 / 0 may stand in the way.
        _ if rate == 0.0 || !point[2].is_finite() => 0.0,
        Abs | Hypot => rate,
        // At the zero of a norm, it is one over the move that changes the result by 1 / rate.
        Sqrt if point[2] == 0.0 => rate * rate,
        Square if point[2] == 0.0 => rate.sqrt(),
        _ => {
            rate * op
                .partial(partial, point.map_each(<Plain<f64>>::new))
                .0
                .abs()
        }
    };
    if own.is_finite() { own } else { 0.0 }
}
