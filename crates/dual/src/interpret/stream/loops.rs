//! Streaming derivatives through a loop, one trip at a time, so that masks reach into its body.

use std::ops::Range;

use super::layers::{Layer, Layers, Streamed, add};
use super::sweep::{StreamSweep, SweepMode};
use crate::derive::draft::MOST_KEPT;
use crate::interpret::machine::Backend;
use crate::interpret::routine::{LoopReplay, LoopState};
use crate::ir::Step;
use crate::ir::loops::Loop;
use crate::list::{CollectVec, MapEach};
use crate::math::Error;

/// The state between two trips.
#[derive(Clone)]
struct Snapshot<T, N> {
    values: LoopState<T>,
    tangents: LoopState<N>,
}

struct LoopSweep<'a, 'r, T, N> {
    outer: &'a StreamSweep<'a, 'r, T, N>,
    trips: LoopReplay<'a, T>,
    pass: SweepMode,
    layers: Layers<N>,
    /// The adjoints of the state, for each layer that goes backward.
    adjoints: Vec<(Layer, LoopState<N>)>,
}

impl<T: Backend, N: Streamed> StreamSweep<'_, '_, T, N> {
    pub fn through_loop(&self, step: &Step, it: &Loop, pass: SweepMode) -> Result<(), Error> {
        let trips = LoopReplay::new(step, it, self.values);
        let is_moving = |input: usize| pass.has_tangents() && step.inputs[input].active;
        let mut snapshot = Snapshot {
            values: trips.first_state(),
            tangents: trips.state(|input, slot| {
                if is_moving(input) {
                    self.layers[Layer::Tangent as usize][slot].get()
                } else {
                    N::nothing()
                }
            }),
        };
        let last = |layer: Layer| {
            let mut state = trips.state(|_, _| N::nothing());
            for (input, output) in it.states() {
                let cells = &self.layers[layer as usize][step.outputs[output].view.span()];
                state[input] = cells.iter().map(|cell| cell.get()).collect_vec();
            }
            (layer, state)
        };
        let mut sweep = LoopSweep {
            adjoints: pass.backward_layers().map(last).collect_vec(),
            layers: Layers::default(),
            outer: self,
            trips,
            pass,
        };
        let add_all = |layer: Layer, slots: Range<usize>, terms: &[N]| {
            let sums = &self.layers[layer as usize][slots];
            for (sum, &term) in sums.iter().zip(terms) {
                add(sum, term);
            }
        };
        if pass == SweepMode::Forward {
            (0..it.trips).try_for_each(|trip| sweep.trip(trip, &mut snapshot, true))?;
            for (input, output) in it.states() {
                let slots = step.outputs[output].view.span();
                add_all(Layer::Tangent, slots, &snapshot.tangents[input]);
            }
            return Ok(());
        }
        sweep.backward(0..it.trips, snapshot)?;
        for (layer, state) in &sweep.adjoints {
            for (input, _) in it.states().filter(|&(input, _)| step.inputs[input].active) {
                add_all(*layer, step.inputs[input].view.span(), &state[input]);
            }
        }
        Ok(())
    }
}

impl<T: Backend, N: Streamed> LoopSweep<'_, '_, T, N> {
    /// Goes back through some trips, given the state before them. It keeps only a few states.
    fn backward(&mut self, trips: Range<usize>, mut state: Snapshot<T, N>) -> Result<(), Error> {
        let width: usize = state.values.iter().map(Vec::len).sum();
        if trips.len() <= 1 || width == 0 {
            return trips
                .rev()
                .try_for_each(|trip| self.trip(trip, &mut state, true));
        }
        // A snapshot's lists take about as much as 64 numbers.
        let size = trips.len().div_ceil((MOST_KEPT / (width + 64) / 4).max(2));
        let mut starts = vec![(trips.start, state.clone())];
        for first in trips.clone().step_by(size).skip(1) {
            (first - size..first).try_for_each(|trip| self.trip(trip, &mut state, false))?;
            starts.push((first, state.clone()));
        }
        (starts.into_iter().rev())
            .try_for_each(|(first, state)| self.backward(first..trips.end.min(first + size), state))
    }

    /// Takes the state through a trip. If it `delivers`, the derivatives of the pass go through too.
    fn trip(
        &mut self,
        trip: usize,
        state: &mut Snapshot<T, N>,
        delivers: bool,
    ) -> Result<(), Error> {
        let (outer, pass, step, it) = (self.outer, self.pass, self.trips.step, self.trips.it);
        let trip = self.trips.run(trip, &mut state.values)?;
        if !delivers && !pass.has_tangents() {
            return Ok(());
        }
        let (body, values) = (trip.routine.program(), trip.routine.values());
        let tangents = pass.has_tangents().then_some(Layer::Tangent);
        self.layers.reset(
            tangents.into_iter().chain(pass.backward_layers()),
            body.slots,
        );
        let masks = N::masks(body, values);
        let inner = self
            .layers
            .sweep(&values[..body.slots], &masks, outer.rules);
        let is_outside =
            |index: &usize| !it.inputs[*index].is_state() && step.inputs[*index].active;
        let inputs = (0..it.inputs.len()).filter(is_outside);
        let outputs = (0..it.outputs.len()).filter(|&index| !it.outputs[index].is_state());

        if pass.has_tangents() {
            let [inside, outside] =
                [&inner, outer].map_each(|it| it.layers[Layer::Tangent as usize]);
            for index in inputs.clone() {
                for (slot, source) in body.arguments[index].clone().zip(trip.input(index)) {
                    inside[slot].set(outside[source].get());
                }
            }
            for (input, _) in it.states() {
                for (slot, &tangent) in body.arguments[input].clone().zip(&state.tangents[input]) {
                    inside[slot].set(tangent);
                }
            }
            inner.push_forward(body.recorded_steps())?;
            for (input, output) in it.states() {
                for (slot, tangent) in body.results[output].slots().zip(&mut state.tangents[input])
                {
                    *tangent = inside[slot].get();
                }
            }
            for index in outputs.clone().filter(|_| pass == SweepMode::Forward) {
                for (slot, target) in body.results[index].slots().zip(trip.output(index)) {
                    add(&outside[target], inside[slot].get());
                }
            }
        }
        if !delivers || pass == SweepMode::Forward {
            return Ok(());
        }

        for (layer, carried) in &self.adjoints {
            let [inside, outside] = [&inner, outer].map_each(|it| it.layers[*layer as usize]);
            for index in outputs.clone() {
                for (slot, source) in body.results[index].slots().zip(trip.output(index)) {
                    add(&inside[slot], outside[source].get());
                }
            }
            for (input, output) in it.states() {
                for (slot, &adjoint) in body.results[output].slots().zip(&carried[input]) {
                    add(&inside[slot], adjoint);
                }
            }
        }
        match pass {
            SweepMode::Back(layer) => inner.pull_back(body.recorded_steps(), layer)?,
            _ => inner.pull_back_jets(body.recorded_steps())?,
        }
        for (layer, carried) in &mut self.adjoints {
            let [inside, outside] = [&inner, outer].map_each(|it| it.layers[*layer as usize]);
            for index in inputs.clone() {
                for (slot, target) in body.arguments[index].clone().zip(trip.input(index)) {
                    add(&outside[target], inside[slot].get());
                }
            }
            for (input, _) in it.states() {
                for (slot, adjoint) in body.arguments[input].clone().zip(&mut carried[input]) {
                    *adjoint = inside[slot].get();
                }
            }
        }
        Ok(())
    }
}
