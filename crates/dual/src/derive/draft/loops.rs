//! The derivative of a loop is a loop over the derivative of its body.
//!
//! In reverse, one loop keeps the state before each trip, and another goes back through them. If
//! the states would be too many, the loop first becomes a loop over blocks of trips. Only the state
//! before each block is then kept, and that holds at every order.

use std::ops::Range;
use std::sync::Arc;

use super::programs::chosen;
use super::prune::pruned;
use super::rules::RuleContext;
use super::{Care, Draft, DraftMatrix, extended};
use crate::derive::Direction;
use crate::ir::loops::{Bodies, Loop, Role};
use crate::ir::{Grid, Kind, Program, Recording, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::Op;

/// A reverse loop keeps at most about this many numbers of state, unless it has few trips, or rows
/// that take as much memory already.
pub(crate) const MOST_KEPT: usize = 1 << 19;
const FEWEST_TRIPS_IN_CHUNKS: usize = 16;

/// A matrix for each input, or each output, of a loop that has one.
pub(super) type OptionalMatrices<'d> = Vec<Option<DraftMatrix<'d>>>;

/// A loop that makes no choices, with its inputs as dense rows.
#[derive(Clone)]
pub(super) struct DraftLoop<'d> {
    draft: &'d Draft,
    it: Loop,
    inputs: Vec<DraftMatrix<'d>>,
    choices: Option<DraftMatrix<'d>>,
    /// Rows of each part of the state before each trip, if the loop that computed values kept them.
    kept: Vec<DraftMatrix<'d>>,
}

/// Adds a loop that also keeps what its reverse will read, so that it need not run again for that.
/// Returns false, and adds nothing, where that would not be simple.
pub(crate) fn keep_states(draft: &Draft, step: &Step, it: &Loop) -> Result<bool, Error> {
    let row = |view: &View, active| draft.matrix(Grid::of_span(view.span()), active);
    let inputs = step
        .inputs
        .iter()
        .map(|input| row(&input.view, input.active));
    let mut run = DraftLoop::new(it.clone(), inputs.collect_vec());
    run.it.chooses = true;
    if !it.chooses
        || !step.is_active()
        || it.states().next().is_none()
        || it.kept_states().is_some()
    {
        return Ok(false);
    }
    let Some(size) = run.chunk_size() else {
        let mut step = step.clone();
        let keeping = run.with_states(true, true)?.it;
        let own = it.outputs.len();
        let lengths = &keeping.output_lengths()[own..keeping.outputs.len()];
        let rows = lengths
            .iter()
            .map(|&len| View::of_grid(draft.array(1, len)).written(Write::Set));
        step.outputs.splice(own..own, rows);
        step.kind = Kind::Loop(Arc::new(keeping));
        draft.push(step);
        return Ok(true);
    };
    if it.has_choices() || !it.outputs.iter().all(Role::is_state) {
        return Ok(false);
    }
    let [first, mut later] = run.split(size).map_each(|rows| run.part(&rows));
    for ((input, _), state) in it.states().zip(first.with_states(true, true)?.emit()) {
        later.inputs[input] = state;
    }
    let last = later.in_chunks(size)?.with_states(true, true)?.emit();
    for (state, output) in last.into_iter().zip(&step.outputs) {
        draft.push(Step::operation(
            Op::Copy,
            vec![state.input()],
            output.clone(),
        ));
    }
    Ok(true)
}

pub(super) fn carry(context: RuleContext, it: &Loop) -> Result<(), Error> {
    let mut inputs = context.inputs;
    let mut outputs = context.outputs;
    let derivatives = context.derivatives;
    let choices = match (it.has_choices(), it.chooses) {
        (false, _) => None,
        (true, true) => outputs.pop(),
        (true, false) => inputs.pop(),
    };
    let [from, to] = context.direction.ends(&inputs, &outputs);
    let wanted: Vec<bool> = to
        .iter()
        .map(|&matrix| derivatives.wants(matrix))
        .collect_vec();
    if !wanted.contains(&true) {
        return Ok(());
    }
    let seeds: OptionalMatrices = from
        .iter()
        .map(|&matrix| derivatives.get(matrix))
        .collect_vec();
    if seeds.iter().all(Option::is_none) {
        return Ok(());
    }
    let run = DraftLoop {
        choices: choices.map(|it| it.draft.matrix(it.grid, false)),
        kept: it
            .kept_states()
            .map_or(Vec::new(), |first| outputs[first..].to_vec()),
        ..DraftLoop::new(it.clone(), inputs.clone())
    };
    let mut give = |index: usize, first: usize, term: DraftMatrix<'_>| {
        if wanted[index] && term.grid.len() > 0 {
            let term = run.draft.matrix(term.grid, term.active);
            derivatives.add(to[index].entries(first, term.grid.len()), term);
        }
    };
    if context.direction == Direction::Reverse {
        return run.reverse_with_checkpoints(&seeds, &wanted, &mut give);
    }
    for (index, tangent) in run.forward(&seeds, &wanted)?.into_iter().enumerate() {
        if let Some(it) = tangent {
            give(index, 0, it);
        }
    }
    Ok(())
}

/// The flags, with those of the state set too. Its derivative always travels with it.
pub(super) fn with_state(roles: &[Role], flags: impl Iterator<Item = bool>) -> Vec<bool> {
    let pairs = roles.iter().zip(flags);
    pairs
        .map(|(role, flag)| flag || role.is_state())
        .collect_vec()
}

/// The bodies of a loop with derivatives carried through them, and the roles of their results.
pub(super) fn derived_bodies(
    draft: &Draft,
    it: &Loop,
    direction: Direction,
    [seeded, wanted]: [&[bool]; 2],
) -> Result<(Arc<Bodies>, Vec<Role>), Error> {
    let is_forward = direction == Direction::Forward;
    let kept: Vec<bool> = (it.outputs.iter().map(|it| is_forward && it.is_state())).collect_vec();
    let key = [&[is_forward, draft.care == Care::Plain], seeded, wanted].concat();
    let mut spare = draft.spare()?;
    let bodies = it.bodies.derived(key, |body| {
        let body = extended(body, direction, [seeded, wanted, &kept], draft.care, spare)?;
        spare = spare.less(body.bytes())?;
        Ok::<_, Error>(body)
    })?;
    let to = direction.ends(&it.inputs, &it.outputs)[1];
    Ok((
        bodies,
        [chosen(&it.outputs, &kept), chosen(to, wanted)].concat(),
    ))
}

impl<'d> DraftLoop<'d> {
    pub fn new(it: Loop, inputs: Vec<DraftMatrix<'d>>) -> Self {
        Self {
            draft: inputs[0].draft,
            it: Loop {
                chooses: false,
                ..it
            },
            inputs,
            choices: None,
            kept: Vec::new(),
        }
    }

    /// Adds the loop to the draft, and returns its outputs.
    pub fn emit(&self) -> Vec<DraftMatrix<'d>> {
        let inputs: Vec<DraftMatrix> = self
            .inputs
            .iter()
            .copied()
            .chain(self.choices)
            .collect_vec();
        let shapes = self.it.output_lengths().into_iter().map(|len| (1, len));
        (self.draft).whole(Kind::Loop(Arc::new(self.it.clone())), &inputs, shapes)
    }

    fn body(&self) -> &Program {
        &self.it.bodies.programs[0]
    }

    /// Runs bodies that carry derivatives, and returns those that are wanted.
    fn derive(
        &self,
        direction: Direction,
        seeds: &[Option<DraftMatrix<'d>>],
        wanted: &[bool],
    ) -> Result<OptionalMatrices<'d>, Error> {
        let draft = self.draft;
        let it = &self.it;
        let [from, to] = direction.ends(&it.inputs, &it.outputs);
        let seeded = with_state(from, seeds.iter().map(Option::is_some));
        let wanted = with_state(to, wanted.iter().copied());
        let (bodies, outputs) = derived_bodies(draft, it, direction, [&seeded, &wanted])?;
        let mut run = if direction == Direction::Forward {
            self.clone()
        } else {
            self.backward()?
        };
        for index in (0..from.len()).filter(|&index| seeded[index]) {
            let width = || match direction {
                Direction::Forward => self.body().arguments[index].len(),
                Direction::Reverse => self.body().results[index].lanes,
            };
            let seed = seeds[index].unwrap_or_else(|| draft.zeros(width()));
            run.inputs
                .push(seed.shaped(Grid::dense(0, 1, seed.grid.len())));
            run.it.inputs.push(from[index].clone());
        }
        let first = outputs.len() - wanted.iter().filter(|&&flag| flag).count();
        (run.it.bodies, run.it.outputs) = (bodies, outputs);
        let mut derivatives = run.emit().into_iter().skip(first);
        Ok((wanted.iter().map(|&flag| flag.then(|| derivatives.next())?)).collect_vec())
    }

    pub fn forward(
        &self,
        tangents: &[Option<DraftMatrix<'d>>],
        wanted: &[bool],
    ) -> Result<OptionalMatrices<'d>, Error> {
        self.derive(Direction::Forward, tangents, wanted)
    }

    pub fn reverse(
        &self,
        adjoints: &[Option<DraftMatrix<'d>>],
        wanted: &[bool],
    ) -> Result<OptionalMatrices<'d>, Error> {
        self.derive(Direction::Reverse, adjoints, wanted)
    }

    /// The same loop, with only its state for results unless it `keeps_all`. If it `keeps_rows`, rows
    /// of the state before each trip follow.
    fn with_states(&self, keeps_rows: bool, keeps_all: bool) -> Result<Self, Error> {
        let (mut run, states): (_, Vec<_>) = (self.clone(), self.it.states().collect_vec());
        let kept: Vec<bool> =
            (self.it.outputs.iter().map(|it| keeps_all || it.is_state())).collect_vec();
        run.it.bodies = self
            .it
            .bodies
            .derived(vec![keeps_rows, keeps_all], |body| {
                let before = (states.iter().filter(|_| keeps_rows))
                    .map(|&(input, _)| View::dense(body.arguments[input].clone()));
                let body = Program {
                    results: chosen(&body.results, &kept)
                        .into_iter()
                        .chain(before)
                        .collect_vec(),
                    ..body.to_program()
                };
                let body = Recording::new(body, "with_states");
                Ok::<_, Error>(if keeps_all { body } else { pruned(body) })
            })?;
        run.it.outputs = chosen(&self.it.outputs, &kept);
        (run.it.outputs).resize(run.body().results.len(), Role::Rows);
        Ok(run)
    }

    /// This loop with its trips from last to first, each reading its state from a row. It has no
    /// bodies yet.
    fn backward(&self) -> Result<Self, Error> {
        let mut run = self.clone();
        let count = self.it.states().count();
        let rows = match &self.kept[..] {
            [] if count > 0 => self.with_states(true, false)?.emit().split_off(count),
            kept => kept.to_vec(),
        };
        for ((input, _), rows) in self.it.states().zip(rows) {
            (run.inputs[input], run.it.inputs[input]) = (rows, Role::Rows);
        }
        run.it.is_reversed ^= true;
        Ok(run)
    }

    /// The size of its blocks, if it has too many states to keep.
    fn chunk_size(&self) -> Option<usize> {
        let trips = self.it.trips;
        let width: usize = (self.it.states())
            .map(|(it, _)| self.inputs[it].grid.len())
            .sum();
        let is_long = trips >= FEWEST_TRIPS_IN_CHUNKS && trips.saturating_mul(width) > MOST_KEPT;
        let rows = (self.it.inputs.iter().zip(&self.body().arguments))
            .filter(|(role, _)| matches!(role, Role::Rows | Role::Table(..)));
        let is_narrow = width <= rows.map(|(_, span)| span.len()).sum();
        (is_long && !is_narrow && self.kept.is_empty()).then(|| trips.isqrt())
    }

    /// The rows of the trips that fill no block, which run first, and those of the rest.
    fn split(&self, size: usize) -> [Range<usize>; 2] {
        let trips = self.it.trips;
        let odd = self.it.trips % size;
        if self.it.is_reversed {
            [trips - odd..trips, 0..trips - odd]
        } else {
            [0..odd, odd..trips]
        }
    }

    /// The trips that have these rows.
    fn part(&self, rows: &Range<usize>) -> Self {
        let mut run = self.clone();
        run.it.trips = rows.len();
        run.choices = self.choices.map(|it| it.entries(rows.start, rows.len()));
        for (index, role) in run.it.inputs.iter_mut().enumerate() {
            let width = self.body().arguments[index].len();
            let input = &mut run.inputs[index];
            match role {
                Role::Rows => *input = input.entries(rows.start * width, rows.len() * width),
                Role::Table(_, first) => *first += rows.start * width,
                Role::State | Role::Shared => {}
            }
        }
        run
    }

    /// This loop as an outer loop over chunks of `size` trips, which must divide their number.
    fn in_chunks(&self, size: usize) -> Result<Self, Error> {
        let mut outer = self.clone();
        outer.inputs.extend(outer.choices.take());
        outer.it.inputs.resize(outer.inputs.len(), Role::Rows);
        let len = |(index, role): (usize, &Role)| match role {
            Role::State | Role::Shared => self.inputs[index].grid.len(),
            _ => size * self.body().arguments.get(index).map_or(1, Range::len),
        };
        let lengths: Vec<usize> = outer.it.inputs.iter().enumerate().map(len).collect_vec();
        let program = Program::taking(&lengths);
        let spans = program.arguments.clone().into_iter();
        let draft = Draft::new(program, self.draft.care, self.draft.spare()?);
        let mut inputs: Vec<DraftMatrix> = (spans.zip(&outer.inputs))
            .map(|(span, outside)| draft.matrix(Grid::of_span(span), outside.active))
            .collect_vec();
        let choices = self.choices.and_then(|_| inputs.pop());
        let mut inner = DraftLoop {
            choices,
            ..DraftLoop::new(self.it.clone(), inputs)
        };
        (inner.it.trips, inner.it.chooses) = (size, self.it.chooses);
        for role in (inner.it.inputs.iter_mut()).filter(|role| matches!(role, Role::Table(..))) {
            *role = Role::Rows;
        }
        let results = inner.emit().iter().map(|it| it.input().view).collect_vec();
        outer.it.bodies = Bodies::new(vec![draft.finish(results)?]);
        outer.it.trips /= size;
        Ok(outer)
    }

    /// Passes `give` the terms of each input's adjoint, with the entry that they start at.
    fn reverse_with_checkpoints(
        &self,
        adjoints: &[Option<DraftMatrix<'d>>],
        wanted: &[bool],
        give: &mut dyn FnMut(usize, usize, DraftMatrix<'d>),
    ) -> Result<(), Error> {
        let it = &self.it;
        let trips = self.it.trips;
        let mut parts = vec![(self.clone(), 0..trips)];
        if let Some(size) = self.chunk_size() {
            let [head, rest] = self.split(size);
            let (first, mut later) = (self.part(&head), self.part(&rest));
            for ((input, _), state) in it.states().zip(first.with_states(false, false)?.emit()) {
                later.inputs[input] = state;
            }
            parts = vec![(later.in_chunks(size)?, rest), (first, head)];
        }
        let mut carried = adjoints.to_vec();
        let last = parts.len() - 1;
        for (turn, (run, rows)) in parts.into_iter().enumerate() {
            let own = |(index, adjoint): (usize, &Option<DraftMatrix<'d>>)| {
                let width = self.body().results[index].lanes;
                adjoint.map(|all| match it.outputs[index] {
                    Role::Rows => all.entries(rows.start * width, rows.len() * width),
                    _ => all,
                })
            };
            let seeds: OptionalMatrices = carried.iter().enumerate().map(own).collect_vec();
            let terms = run.reverse(&seeds, &[wanted, &[false]].concat())?;
            for (input, output) in it.states() {
                carried[output] = terms[input];
            }
            for (index, role) in it.inputs.iter().enumerate() {
                if let Some(term) = terms[index].filter(|_| turn == last || !role.is_state()) {
                    let width = self.body().arguments[index].len();
                    give(index, role.start(rows.start, width, 0), term);
                }
            }
        }
        Ok(())
    }
}
