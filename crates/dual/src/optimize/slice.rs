//! Cutting a program down to what one call needs.

use std::ops::Range;

use crate::ir::body::Body;
use crate::ir::builder::{Builder, Symbol};
use crate::ir::recipe::{Memo, Port, Recipe};
use crate::ir::{Kind, Output, Program, Slots};
use crate::list::CollectVec;

/// What becomes of one output of a map.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Fate {
    Written,
    /// An earlier run has left it in memory, so the body reads it there.
    Loaded,
    Dropped,
}

/// The steps that compute the `wanted` slots, given that those below `known` hold their values.
/// Guards and users' closures run only if nothing is known.
pub(crate) fn slice(program: &Program, known: usize, wanted: &[Range<usize>]) -> Program {
    let mut sliced = program.without_steps();
    let mut needed = Slots::default();
    let mut recipes: Memo<(Vec<bool>, Vec<Fate>), Recipe> = Memo::default();
    for span in wanted.iter() {
        needed.insert(span.clone());
    }
    for step in program.steps.iter().rev() {
        let fate = |output: &Output| match output.view.start < known {
            true if output.is_loadable() => Fate::Loaded,
            false if needed.overlaps(&output.view.span()) => Fate::Written,
            _ => Fate::Dropped,
        };
        let is_written = |output| fate(output) == Fate::Written;
        let keeps_effects = known == 0 && step.has_effects();
        if !keeps_effects && !step.outputs.iter().any(is_written) {
            continue;
        }
        let is_whole = step.outputs.iter().all(is_written) && keeps_effects == step.has_effects();
        let step = match &step.kind {
            Kind::Map(body) if !is_whole => {
                let active = step.inputs.iter().map(|input| input.active);
                let key = (
                    active.collect_vec(),
                    step.outputs.iter().map(fate).collect_vec(),
                );
                let recipe = recipes.get(body, key, |body, (active, fates)| {
                    cut(body, active, fates, known == 0)
                });
                let output = |port| match port {
                    Port::Output(index) => step.outputs[index].clone(),
                    _ => unreachable!("a slice adds no outputs"),
                };
                recipe.step(step, |port| step.view(port).clone(), output)
            }
            _ => step.clone(),
        };
        for input in step.inputs.iter() {
            needed.insert(input.view.span());
        }
        sliced.steps.push(step);
    }
    sliced.steps.reverse();
    sliced.verified("slice")
}

fn cut(body: &Body, active: &[bool], fates: &[Fate], keeps_checks: bool) -> Recipe {
    let builder = Builder::new();
    let (outputs, checks) = builder.import(
        body,
        |index| builder.input(Port::Input(index), active[index]),
        Symbol::of,
    );
    let with = |fate| {
        let indices = (0..outputs.len()).filter(move |&index| fates[index] == fate);
        indices.map(|index| (outputs[index], Port::Output(index)))
    };
    let (written, ports): (Vec<_>, _) = with(Fate::Written).unzip();
    let (checks, loaded): (_, Vec<_>) = (
        if keeps_checks { &checks[..] } else { &[] },
        with(Fate::Loaded).collect_vec(),
    );
    Recipe {
        built: builder.finish(&written, checks, &loaded),
        outputs: ports,
    }
}
