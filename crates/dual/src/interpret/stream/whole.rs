//! Streaming derivatives through a user's closure, a factorization or a root, by running its rule.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::flow::{StreamSweep, SweepMode, add};
use super::{Layer, Streamed};
use crate::derive::Direction;
use crate::derive::draft::{extended, rule_of};
use crate::interpret::{Backend, Executable, Extent, Halt, Machine};
use crate::ir::linalg::Linalg;
use crate::ir::{Allowance, Kind, Program, Step, View};
use crate::math::Error;
use crate::op::custom::Call;

/// More kinds of step than this are rare, and are worked out again each time.
const MOST_RULES: usize = 256;

/// The rules that have been needed, and memory to run them in.
#[derive(Default)]
pub(super) struct Rules {
    /// Each holds its step's kind, so that the addresses in its key stay taken.
    known: FxHashMap<Key, (Kind, Executable)>,
    machine: Machine<f64>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Call([usize; 2], Call),
    Linalg(Arc<Linalg>),
    Root(usize),
}

type Flags = SmallVec<[bool; 16]>;

#[derive(PartialEq, Eq, Hash)]
struct Key {
    identity: Identity,
    direction: Direction,
    active: Flags,
    /// Which operands bring a derivative.
    seeded: Flags,
    /// For jets, which arguments of the rule have a tangent.
    moving: Option<Flags>,
}

impl Rules {
    pub fn bytes(&self) -> usize {
        self.machine.bytes()
    }
}

impl Key {
    fn program<N: Streamed>(&self, step: &Step) -> Result<Program, Error> {
        let rule = rule_of(step, self.direction, &self.seeded, N::CARE)?;
        let Some(moving) = &self.moving else {
            return Ok(rule);
        };
        let all = vec![true; rule.results.len()];
        let flags = [moving, &all[..], &all];
        extended(
            &rule,
            Direction::Forward,
            flags,
            N::CARE,
            Allowance::UNLIMITED,
        )
    }
}

/// A view in one layer, and whether a derivative flows through it.
type LayerView<'s> = (Layer, &'s View, bool);
type LayerViews<'s> = SmallVec<[LayerView<'s>; 16]>;

fn tangent_of((layer, view, active): LayerView) -> LayerView {
    match layer {
        Layer::Value => (Layer::Tangent, view, active),
        _ => (Layer::Second, view, active),
    }
}

impl<T: Backend, N: Streamed> StreamSweep<'_, '_, T, N> {
    fn is_present(&self, &(layer, view, active): &LayerView) -> bool {
        let entries = &self.layers[layer as usize][view.span()];
        active && entries.iter().any(|entry| entry.get().get().is_some())
    }

    pub fn through_whole(&self, step: &Step, pass: SweepMode) -> Result<(), Error> {
        let (direction, layer) = pass.flow();
        let ends = |layer: Layer| -> [LayerViews; 2] {
            [
                (step.inputs.iter().map(|it| (layer, &it.view, it.active))).collect(),
                (step.outputs.iter().map(|it| (layer, &it.view, true))).collect(),
            ]
        };
        let ([inputs, outputs], [values, results]) = (ends(layer), ends(Layer::Value));
        let [from, mut targets] = direction.ends(inputs, outputs);
        let seeded: Flags = from.iter().map(|it| self.is_present(it)).collect();
        if !seeded.contains(&true) {
            return Ok(());
        }
        let seeds = from.into_iter().filter(|it| self.is_present(it));
        let mut arguments: LayerViews = values.into_iter().chain(results).chain(seeds).collect();
        let moving = (pass == SweepMode::Jets).then(|| {
            let tangents: LayerViews = arguments.iter().copied().map(tangent_of).collect();
            arguments.extend(tangents.iter().copied().filter(|it| self.is_present(it)));
            targets.extend(targets.clone().into_iter().map(tangent_of));
            tangents.iter().map(|it| self.is_present(it)).collect()
        });
        let key = Key {
            identity: match &step.kind {
                Kind::Call(primitive, call) => Identity::Call(primitive.identity(), *call),
                Kind::Linalg(it) => Identity::Linalg(it.clone()),
                Kind::Root(root) => Identity::Root(Arc::as_ptr(root).addr()),
                _ => unreachable!("other steps come in terms or in trips"),
            },
            active: step.inputs.iter().map(|input| input.active).collect(),
            direction,
            seeded,
            moving,
        };

        let Rules { known, machine } = &mut **self.rules.borrow_mut();
        if known.len() >= MOST_RULES {
            known.clear();
        }
        let (_, rule) = match known.entry(key) {
            std::collections::hash_map::Entry::Occupied(entry) => entry.into_mut(),
            std::collections::hash_map::Entry::Vacant(entry) => {
                let rule = Executable::new(entry.key().program::<N>(step)?);
                entry.insert((step.kind.clone(), rule))
            }
        };
        machine.load(&rule.program);
        for (&(layer, view, _), span) in arguments.iter().zip(&rule.program.arguments) {
            for (entry, slot) in machine.memory[span.clone()].iter_mut().zip(view.span()) {
                *entry = match layer {
                    Layer::Value => T::widened(self.values[slot]),
                    _ => {
                        (self.layers[layer as usize][slot].get().get()).map_or(-0.0, |it| it + 0.0)
                    }
                };
            }
        }
        (machine.run(rule, Extent::Trusted)).map_err(Halt::into_error)?;
        let nothing = rule.program.one as usize + 1;
        for (&(layer, view, _), result) in targets.iter().zip(&rule.program.results) {
            let pairs = self.layers[layer as usize][view.span()]
                .iter()
                .zip(result.slots());
            for (sum, slot) in pairs.filter(|&(_, slot)| slot != nothing) {
                add(sum, N::constant(machine.memory[slot]));
            }
        }
        Ok(())
    }
}
