//! The sweeps in numbers that know a structural zero, `None`, from a computed one.
//!
//! `None` times an infinite slope is `None`, where IEEE gives NaN. So an untaken branch, an unused
//! result or a zero entry of a direction spoils nothing, while `sqrt(x) * sqrt(x)` at 0 stays NaN.
//! Tangents are `WIDTH` directions wide, which also serves dense Jacobians and Hessians.

use std::array;

use super::Forward;
use super::memory::{Memory, Plane};
use super::standing::Standings;
use super::terms::{self, Piece, Term};
use crate::kernel::custom::Custom;
use crate::kernel::log_sum_exp::LogSumExp;
use crate::primitive::Partial;
use crate::tape::program::Program;
use crate::{Error, Precision};

/// Derivatives along several directions, or `None` if they are all structurally zero.
pub(crate) type Lanes<T, const WIDTH: usize> = Option<[T; WIDTH]>;

#[inline]
fn scaled<T: Precision, const WIDTH: usize>(lanes: Lanes<T, WIDTH>, factor: T) -> Lanes<T, WIDTH> {
    lanes.map(|lanes| lanes.map(|lane| lane * factor))
}

#[inline]
fn add<T: Precision, const WIDTH: usize>(total: &mut Lanes<T, WIDTH>, term: Lanes<T, WIDTH>) {
    *total = match (*total, term) {
        (Some(total), Some(term)) => Some(array::from_fn(|lane| total[lane] + term[lane])),
        (total, term) => total.or(term),
    };
}

/// Entries of a direction or seed, of which the zeros are structural.
pub(crate) fn lanes_of<T: Precision, const WIDTH: usize>(entries: [T; WIDTH]) -> Lanes<T, WIDTH> {
    entries
        .iter()
        .any(|entry| !entry.is_zero())
        .then_some(entries)
}

/// A recording evaluated at one point, in memory of its own.
pub(crate) struct Careful<'a, T, const WIDTH: usize> {
    pub(super) program: &'a Program,
    pub(super) memory: Memory<T>,
    pub(super) standings: Standings,
    pub(super) tangents: Vec<Lanes<T, WIDTH>>,
    adjoints: Vec<Lanes<T, 1>>,
    seconds: Vec<Lanes<T, WIDTH>>,
}

impl<'a, T: Precision, const WIDTH: usize> Careful<'a, T, WIDTH> {
    pub fn new(program: &'a Program, x: &[T], data: &[T]) -> Result<Self, Error> {
        let mut memory = Memory::default();
        memory.load(program);
        memory.set_inputs(x);
        memory.set_data(program, data);
        T::sweep_forward(program, memory.planes(), Forward::VALUE)
            .map_err(super::Halt::into_error)?;
        Ok(Self {
            program,
            standings: Standings::of(program, &memory),
            memory,
            tangents: Vec::new(),
            adjoints: Vec::new(),
            seconds: Vec::new(),
        })
    }

    /// J v: the tangents of the outputs, given those of the inputs.
    pub fn push_forward(
        &mut self,
        direction: impl Fn(usize) -> Lanes<T, WIDTH>,
    ) -> Result<Vec<Lanes<T, WIDTH>>, Error> {
        let program = self.program;
        self.tangents.clear();
        self.tangents.extend((0..program.inputs).map(direction));
        self.tangents.resize(program.slots, None);
        let mut outcome = Ok(());
        for step in &program.steps {
            terms::visit(program, step, false, |piece| match piece {
                Piece::Term(term) => self.term_forward(term),
                Piece::LogSumExp(block) => self.log_sum_exp_forward(block),
                Piece::Custom(call) if outcome.is_ok() => outcome = self.custom_forward(call),
                Piece::Custom(_) => {}
            });
        }
        outcome.map(|()| {
            program
                .outputs
                .iter()
                .map(|&slot| self.tangents[slot as usize])
                .collect()
        })
    }

    /// J' u: the adjoints of the inputs, given those of the outputs.
    pub fn pull_back(
        &mut self,
        seed: impl Fn(usize) -> Lanes<T, WIDTH>,
    ) -> Result<&[Lanes<T, WIDTH>], Error> {
        self.clear_adjoints();
        for (index, &slot) in self.program.outputs.iter().enumerate() {
            add(&mut self.seconds[slot as usize], seed(index));
        }
        self.reverse(self.program.steps.len())
    }

    /// The product of a direction with the Hessian, leaving out the second derivatives of the
    /// first `flat_steps` steps.
    pub fn curvature(
        &mut self,
        flat_steps: usize,
        direction: impl Fn(usize) -> Lanes<T, WIDTH>,
    ) -> Result<&[Lanes<T, WIDTH>], Error> {
        self.push_forward(direction)?;
        self.clear_adjoints();
        self.adjoints[self.program.outputs[0] as usize] = Some([T::one()]);
        self.reverse(flat_steps)
    }

    fn clear_adjoints(&mut self) {
        self.adjoints.clear();
        self.adjoints.resize(self.program.slots, None);
        self.seconds.clear();
        self.seconds.resize(self.program.slots, None);
    }

    fn reverse(&mut self, flat_steps: usize) -> Result<&[Lanes<T, WIDTH>], Error> {
        let program = self.program;
        let mut outcome = Ok(());
        for (index, step) in program.steps.iter().enumerate().rev() {
            if index + 1 == flat_steps {
                // Second derivatives enter only through first-order adjoints.
                self.adjoints.fill(None);
            }
            terms::visit(program, step, true, |piece| match piece {
                Piece::Term(term) => self.term_reverse(term),
                Piece::LogSumExp(block) => self.log_sum_exp_reverse(block),
                Piece::Custom(call) if outcome.is_ok() => outcome = self.custom_reverse(call),
                Piece::Custom(_) => {}
            });
        }
        outcome.map(|()| &self.seconds[..program.inputs])
    }

    fn term_forward(&mut self, term: Term) {
        for side in 0..2 {
            let tangent = self.tangents[term.operands[side]];
            if let Some(slope) =
                tangent.and_then(|_| self.standings.slope(&self.memory, term, side))
            {
                add(&mut self.tangents[term.out], scaled(tangent, slope));
            }
        }
    }

    fn term_reverse(&mut self, term: Term) {
        let (adjoint, second) = (self.adjoints[term.out], self.seconds[term.out]);
        if adjoint.is_none() && second.is_none() {
            return;
        }
        let slopes = [0, 1].map(|side| self.standings.slope(&self.memory, term, side));
        for side in 0..2 {
            let Some(slope) = slopes[side] else {
                continue;
            };
            let operand = term.operands[side];
            add(&mut self.adjoints[operand], scaled(adjoint, slope));
            add(&mut self.seconds[operand], scaled(second, slope));
            let Some([adjoint]) = adjoint else { continue };
            for along in 0..2 {
                let partial = [Partial::Aa, Partial::Ab, Partial::Bb][side + along];
                let tangent = self.tangents[term.operands[along]];
                if slopes[along].is_some() && term.op.has(partial) && tangent.is_some() {
                    let bend = scaled(tangent, term.partial(&self.memory, partial));
                    add(&mut self.seconds[operand], scaled(bend, adjoint));
                }
            }
        }
    }

    /// The sum of a row's tangents, weighted by the block's probabilities or by its slopes.
    fn weighted_tangent(&self, block: &LogSumExp, row: usize, weights: Plane) -> Lanes<T, WIDTH> {
        let mut total = None;
        for (logit, weight) in block.row(row) {
            add(
                &mut total,
                scaled(self.tangents[logit], self.memory.plane(weights)[weight]),
            );
        }
        total
    }

    fn log_sum_exp_forward(&mut self, block: &LogSumExp) {
        for row in 0..block.logits.rows {
            self.tangents[block.out + row] = self.weighted_tangent(block, row, Plane::Slope);
        }
    }

    fn log_sum_exp_reverse(&mut self, block: &LogSumExp) {
        for row in 0..block.logits.rows {
            let (adjoint, second) = (
                self.adjoints[block.out + row],
                self.seconds[block.out + row],
            );
            let mean = adjoint.and_then(|_| self.weighted_tangent(block, row, Plane::Value));
            for (logit, weight) in block.row(row) {
                let slope = self.memory.plane(Plane::Slope)[weight];
                add(&mut self.adjoints[logit], scaled(adjoint, slope));
                add(&mut self.seconds[logit], scaled(second, slope));
                if let Some([adjoint]) = adjoint {
                    let mut excess = scaled(mean, -T::one());
                    add(&mut excess, self.tangents[logit]);
                    let bend = scaled(excess, self.memory.plane(Plane::Value)[weight]);
                    add(&mut self.seconds[logit], scaled(bend, adjoint));
                }
            }
        }
    }

    fn custom_point(&self, call: &Custom) -> Vec<f64> {
        self.memory.plane(Plane::Value)[call.inputs()]
            .iter()
            .map(|x| x.widen())
            .collect()
    }

    fn custom_forward(&mut self, call: &Custom) -> Result<(), Error> {
        let (x, v) = (
            self.custom_point(call),
            self.tangents[call.inputs()].to_vec(),
        );
        through_closure(&v, &mut self.tangents[call.outputs()], |v, out| {
            call.primitive
                .first_order()
                .map(|(forward, _)| forward(&x, v, out))
        })
    }

    fn custom_reverse(&mut self, call: &Custom) -> Result<(), Error> {
        let x = self.custom_point(call);
        let (adjoints, seconds) = (
            self.adjoints[call.outputs()].to_vec(),
            self.seconds[call.outputs()].to_vec(),
        );
        let pull = |u: &[f64], out: &mut [f64]| {
            call.primitive
                .first_order()
                .map(|(_, backward)| backward(&x, u, out))
        };
        if !call.active {
            return Ok(());
        }
        through_closure(&adjoints, &mut self.adjoints[call.inputs()], pull)?;
        through_closure(&seconds, &mut self.seconds[call.inputs()], pull)?;
        let Some(u) = lane_of(&adjoints, 0) else {
            return Ok(());
        };
        through_closure(
            &self.tangents[call.inputs()],
            &mut self.seconds[call.inputs()],
            |v, out| {
                call.primitive
                    .second_order()
                    .map(|product| product(&x, &u, v, out))
            },
        )
    }
}

/// One lane of each entry as plain numbers, or `None` if all are structurally zero.
fn lane_of<T: Precision, const WIDTH: usize>(
    entries: &[Lanes<T, WIDTH>],
    lane: usize,
) -> Option<Vec<f64>> {
    let plain = entries
        .iter()
        .map(|entry| entry.map_or(0.0, |lanes| lanes[lane].widen()));
    entries.iter().any(Option::is_some).then(|| plain.collect())
}

/// Adds a user's linear map of `from` to `to`, a lane at a time.
fn through_closure<T: Precision, const WIDTH: usize>(
    from: &[Lanes<T, WIDTH>],
    to: &mut [Lanes<T, WIDTH>],
    map: impl Fn(&[f64], &mut [f64]) -> Result<(), Error>,
) -> Result<(), Error> {
    for lane in 0..WIDTH {
        let Some(input) = lane_of(from, lane) else {
            break;
        };
        let mut output = vec![0.0; to.len()];
        map(&input, &mut output)?;
        for (total, term) in to.iter_mut().zip(output) {
            total.get_or_insert([T::zero(); WIDTH])[lane] += T::constant(term);
        }
    }
    Ok(())
}
