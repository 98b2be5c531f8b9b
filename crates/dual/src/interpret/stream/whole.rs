//! Streaming derivatives through a step that comes whole, by running its rule.

use smallvec::SmallVec;

use super::layers::{Layer, Streamed, receive};
use super::rules::{Flags, RuleKey};
use super::sweep::{StreamSweep, SweepMode};
use crate::interpret::executable::Executable;
use crate::interpret::frame::Halt;
use crate::interpret::machine::{Backend, Extent, Machine};
use crate::ir::{Kind, Recording, Step, View};
use crate::math::Error;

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
        let [inputs, outputs] = ends(layer);
        let [values, results] = ends(Layer::Value);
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
        let key = RuleKey::new(step, direction, seeded, moving);
        let rules = &mut **self.rules.borrow_mut();
        let rule = rules.known.get(key, step, N::CARE)?;
        if size_of::<T>() == size_of::<f32>() && matches!(step.kind, Kind::While(_)) {
            self.run_rule(rule, &mut rules.single, [&arguments, &targets])
        } else {
            self.run_rule(rule, &mut rules.double, [&arguments, &targets])
        }
    }

    fn run_rule<U: Backend>(
        &self,
        rule: &Executable<Recording>,
        machine: &mut Machine<U>,
        [arguments, targets]: [&[LayerView]; 2],
    ) -> Result<(), Error> {
        machine.load(&rule.program);
        for (&(layer, view, _), span) in arguments.iter().zip(&rule.program.arguments) {
            for (entry, slot) in machine.memory[span.clone()].iter_mut().zip(view.span()) {
                *entry = U::narrowed(match layer {
                    Layer::Value => T::widened(self.values[slot]),
                    _ => {
                        (self.layers[layer as usize][slot].get().get()).map_or(-0.0, |it| it + 0.0)
                    }
                });
            }
        }
        (machine.run(rule, Extent::Trusted)).map_err(Halt::into_error)?;
        let nothing = rule.program.one as usize + 1;
        for (&(layer, view, _), result) in targets.iter().zip(&rule.program.results) {
            let pairs = self.layers[layer as usize][view.span()]
                .iter()
                .zip(result.slots());
            for (sum, slot) in pairs.filter(|&(_, slot)| slot != nothing) {
                receive(sum, N::constant(U::widened(machine.memory[slot])));
            }
        }
        Ok(())
    }
}
