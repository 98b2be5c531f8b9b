//! Running a loop with no fixed count, and its derivatives.
//!
//! The primal loop writes a row for each trip that it accepts: the state before it, with the number
//! of its body in the last entry. Derivatives read those rows, so they cannot take another path.

use std::cell::Cell;
use std::sync::Arc;

use super::compiled::{CompiledLoop, LoopBody};
use super::run::{choose, chosen_body};
use crate::derive::draft::MOST_KEPT;
use crate::interpret::frame::{Frame, Halt};
use crate::interpret::trajectories::RunInputs;
use crate::ir::Step;
use crate::ir::loops::{Loop, Role};
use crate::ir::while_loop::{FLAGS, While};
use crate::kernel::{Cells, Element};
use crate::list::MapEach;
use crate::op::Tally;

/// Each of a loop's [`passes`](While::passes) that it has.
pub(in crate::interpret) type CompiledWhile<B> = [Option<Arc<CompiledLoop<B>>>; 3];

/// One of the passes, for as long as no other uses the scratch memory.
struct WhilePass<'a, T, B> {
    frame: &'a Frame<'a, T>,
    step: &'a Step,
    it: &'a Loop,
    compiled: &'a CompiledLoop<B>,
    /// A bit for each body whose memory holds what is the same for all trips.
    loaded: u64,
    trips: usize,
}

impl<'a, T: Element, B: LoopBody> WhilePass<'a, T, B> {
    /// Runs a body. Its arguments that are not shared come from `parts`, one after another.
    #[inline(always)]
    fn run(
        &mut self,
        frame: &Frame<T>,
        body: usize,
        parts: &[&[T]],
        is_guarded: bool,
    ) -> Result<(), Halt> {
        let bit = 1_u64.checked_shl(body as u32).unwrap_or(0);
        if self.loaded & bit == 0 {
            self.compiled.load(self.frame, self.step, self.it, body);
            self.loaded |= bit;
        }
        let memory = self.compiled.memory(frame, body);
        let arguments = &self.compiled.bodies[body].code.program().arguments;
        let (mut parts, mut rest) = (parts.iter(), &[][..]);
        for (span, role) in arguments.iter().zip(&self.it.inputs) {
            if !matches!(role, Role::Shared) {
                while rest.is_empty() {
                    rest = parts.next().expect("the parts fill the arguments");
                }
                let own = rest.split_off(..span.len()).expect("no argument is split");
                (memory[span.clone()].iter().zip(own)).for_each(|(to, &it)| to.set(it));
            }
        }
        self.trips += 1;
        (self.compiled).run_body(frame, body, is_guarded, self.trips)
    }

    /// Replaces `state` by the results that are state, from result number `first` on, and adds up the
    /// shared ones.
    #[inline(always)]
    fn deliver(&self, number: usize, first: usize, mut state: &mut [T]) {
        let (body, memory) = (
            &self.compiled.bodies[number],
            self.compiled.memory(self.frame, number),
        );
        for (index, slots) in body.results.iter().enumerate().skip(first) {
            let values = slots.iter().map(|&slot| memory[slot as usize].get());
            if self.it.outputs[index].is_state() {
                let own = state
                    .split_off_mut(..slots.len())
                    .expect("it has all the parts");
                own.iter_mut().zip(values).for_each(|(to, it)| *to = it);
            } else {
                let start = self.compiled.first_totals[index] + body.offsets.outputs[index];
                for (total, value) in self.frame.totals[start..].iter().zip(values) {
                    total.set(total.get() + T::widened(value));
                }
            }
        }
    }
}

/// How far the primal loop has got.
struct Cursor<T> {
    state: Vec<T>,
    count: usize,
    body: usize,
}

struct RunningWhile<'a, T, B> {
    frame: &'a Frame<'a, T>,
    step: &'a Step,
    it: &'a While,
    compiled: &'a CompiledWhile<B>,
    /// The count that the loop must take, whatever its state says.
    held_count: Option<usize>,
}

#[inline(never)]
pub(in crate::interpret) fn run<T: Element, B: LoopBody>(
    frame: &Frame<T>,
    step: &Step,
    it: &While,
    compiled: &CompiledWhile<B>,
) -> Result<(), Halt> {
    // A derivative meets the ties of the value again, and must not count them.
    let (unheard, is_primal) = (Cell::new(Tally::default()), it.is_primal());
    let frame = &Frame {
        tally: if is_primal { frame.tally } else { &unheard },
        log: frame.log.filter(|_| is_primal),
        is_guarded: frame.is_guarded && is_primal,
        ..*frame
    };
    let mut running = RunningWhile {
        frame,
        step,
        it,
        compiled,
        held_count: None,
    };
    if is_primal && frame.holds_choices {
        let count = T::widened(running.output(1)[0].get()) as usize;
        running.held_count = Some(count.min(it.max_trips));
    }
    match is_primal {
        true => running.values(),
        false => running.derivatives(),
    }
}

impl<'a, T: Element, B: LoopBody> RunningWhile<'a, T, B> {
    fn input(&self, index: usize) -> Cells<'a, T> {
        &self.frame.memory[self.step.inputs[index].view.span()]
    }

    fn output(&self, index: usize) -> Cells<'a, T> {
        &self.frame.memory[self.step.outputs[index].view.span()]
    }

    fn origin(&self) -> RunInputs<'a, T> {
        (self.it.id, [0, 1, 2].map_each(|index| self.input(index)))
    }

    fn pass(&self, index: usize) -> Option<WhilePass<'a, T, B>> {
        Some(WhilePass {
            frame: self.frame,
            step: self.step,
            it: self.it.passes()[index]?,
            compiled: self.compiled[index].as_deref()?,
            loaded: 0,
            trips: 0,
        })
    }

    /// Appends the inputs of a pass that are state, from number `first` on.
    fn read_state(&self, pass: Option<&Loop>, first: usize, state: &mut Vec<T>) {
        for (input, _) in pass.into_iter().flat_map(Loop::states).skip(first) {
            state.extend(self.input(input).iter().map(Cell::get));
        }
    }

    fn goes_on(&self, at: &Cursor<T>) -> bool {
        match self.held_count {
            Some(count) => at.count < count,
            None => at.count < self.it.max_trips && !at.state[at.state.len() - 1].is_zero(),
        }
    }

    /// Replaces `rows` by those of the next trips, until it has `most` numbers or the loop ends.
    fn advance(&self, at: &mut Cursor<T>, rows: &mut Vec<T>, most: usize) -> Result<(), Halt> {
        let mut pass = self.pass(0).expect("there is always a primal pass");
        let (bodies, width) = (&pass.compiled.bodies, at.state.len());
        rows.clear();
        while rows.len() < most && self.goes_on(at) {
            let parts = [&at.state[..]];
            if bodies.len() == 1 {
                pass.run(self.frame, 0, &parts, self.frame.is_guarded)?;
            } else {
                at.body = choose(
                    self.frame,
                    (at.body, bodies.len()),
                    |frame, body, is_guarded| pass.run(frame, body, &parts, is_guarded),
                )?;
            }
            let memory = pass.compiled.memory(self.frame, at.body);
            let result = &bodies[at.body].results[0];
            let mut first = width - self.it.controls;
            if memory[result[width - FLAGS] as usize].get().is_zero() {
                at.state[width - 1] = T::narrowed(at.body as f64);
                rows.extend_from_slice(&at.state);
                first = 0;
            }
            for (to, &slot) in at.state[first..].iter_mut().zip(&result[first..]) {
                *to = memory[slot as usize].get();
            }
            at.count += 1;
        }
        Ok(())
    }

    fn values(&self) -> Result<(), Halt> {
        let ([mut state, mut rows], room) = (self.frame).with_workspace(|it| {
            (
                it.trajectories.buffers(),
                it.trajectories.room(self.origin()),
            )
        });
        self.read_state(Some(&self.it.primal), 0, &mut state);
        let [count, body] = [0, 1].map_each(|index| &self.output(1)[index]);
        let mut at = Cursor {
            state,
            count: 0,
            body: chosen_body(body.get(), self.it.primal.bodies.programs.len()),
        };
        let is_wanted = self.step.is_active() && self.held_count.is_none();
        self.advance(&mut at, &mut rows, if is_wanted { room } else { 0 })?;
        let is_whole = is_wanted && room > 0 && !self.goes_on(&at);
        while self.goes_on(&at) {
            self.advance(&mut at, &mut rows, self.segment(0))?;
        }
        (self.output(0).iter().zip(&at.state)).for_each(|(to, &it)| to.set(it));
        count.set(T::narrowed(at.count as f64));
        body.set(T::narrowed(at.body as f64));
        self.frame.with_workspace(|it| {
            if is_whole {
                it.trajectories.insert(self.origin(), &rows);
            }
            it.trajectories.give_back([at.state, rows]);
        });
        Ok(())
    }

    /// How many numbers of rows come between two checkpoints. Later segments are longer, so that n
    /// trips never take more than some √n states.
    fn segment(&self, index: usize) -> usize {
        MOST_KEPT.max((16 + index) * self.input(0).len())
    }

    /// Takes the tangents through some rows. For a reverse pass, `kept` gets those before each.
    fn push_forward(&self, rows: &[T], tangents: &mut [T], kept: &mut Vec<T>) -> Result<(), Halt> {
        kept.clear();
        let Some(mut pass) = self.pass(1) else {
            return Ok(());
        };
        for row in rows.chunks(self.input(0).len()) {
            if self.it.backward.is_some() {
                kept.extend_from_slice(tangents);
            }
            let body = T::widened(row[row.len() - 1]) as usize;
            pass.run(self.frame, body, &[row, tangents], false)?;
            pass.deliver(body, 1, tangents);
        }
        Ok(())
    }

    fn pull_back(
        &self,
        rows: &[T],
        (kept, width): (&[T], usize),
        adjoints: &mut [T],
    ) -> Result<(), Halt> {
        let mut pass = self.pass(2).expect("it has a reverse pass");
        for (trip, row) in rows.chunks(self.input(0).len()).enumerate().rev() {
            let body = T::widened(row[row.len() - 1]) as usize;
            let tangents = &kept[trip * width..][..width];
            pass.run(self.frame, body, &[row, tangents, adjoints], false)?;
            pass.deliver(body, 0, adjoints);
        }
        Ok(())
    }

    fn derivatives(&self) -> Result<(), Halt> {
        let (buffers, is_known) = self.frame.with_workspace(|it| {
            let mut buffers: [Vec<T>; 6] = it.trajectories.buffers();
            let known = it.trajectories.find(self.origin());
            buffers[0].extend_from_slice(known.unwrap_or_default());
            (buffers, known.is_some())
        });
        let [
            mut rows,
            mut state,
            mut tangents,
            mut kept,
            mut adjoints,
            mut sums,
        ] = buffers;
        let [primal, forward, backward] = self.it.passes();
        self.read_state(primal, 0, &mut state);
        self.read_state(forward, 1, &mut tangents);
        let mut at = Cursor {
            state,
            count: 0,
            body: 0,
        };
        let mut checkpoints = Vec::new();
        if is_known {
            self.push_forward(&rows, &mut tangents, &mut kept)?;
        }
        while !is_known && self.goes_on(&at) {
            let most = self.segment(checkpoints.len());
            if backward.is_some() {
                checkpoints.push((at.state.clone(), at.count, tangents.clone()));
            }
            self.advance(&mut at, &mut rows, most)?;
            self.push_forward(&rows, &mut tangents, &mut kept)?;
        }
        checkpoints.pop();

        let mut state = &tangents;
        if let Some(compiled) = &self.compiled[2] {
            let totals = &self.frame.totals[..compiled.own_totals()];
            totals.iter().for_each(|total| total.set(-0.0));
            self.read_state(backward, 0, &mut adjoints);
            self.pull_back(&rows, (&kept, tangents.len()), &mut adjoints)?;
            while let Some((state, count, mut tangents)) = checkpoints.pop() {
                // Loops within the other passes have their totals in the same place.
                let so_far: Vec<f64> = totals.iter().map(Cell::get).collect();
                (at.state, at.count) = (state, count);
                self.advance(&mut at, &mut rows, self.segment(checkpoints.len()))?;
                self.push_forward(&rows, &mut tangents, &mut kept)?;
                (totals.iter().zip(so_far)).for_each(|(to, it)| to.set(it));
                self.pull_back(&rows, (&kept, tangents.len()), &mut adjoints)?;
            }
            sums.extend(totals.iter().map(|it| T::narrowed(it.get())));
            state = &adjoints;
        }
        let mut sources = [sums.iter(), state.iter()];
        for index in 0..self.step.outputs.len() {
            let is_state = backward.is_none_or(|it| it.outputs[index].is_state());
            let source = &mut sources[usize::from(is_state)];
            (self.output(index).iter().zip(source)).for_each(|(to, &it)| to.set(it));
        }
        let buffers = [rows, at.state, tangents, kept, adjoints, sums];
        (self.frame).with_workspace(|it| it.trajectories.give_back(buffers));
        Ok(())
    }
}
