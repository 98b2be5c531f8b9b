//! Joining a long map or loop with a later one, such as its own derivative, across the steps between.
//!
//! The adjoint of a sum is known before the sum is. So what lies between a loop and its reverse mostly
//! falls in two: what the reverse needs, which can come first, and what needs the sum, which can wait.

use super::{MOST_MAPS, can_follow, joined, loops};
use crate::ir::block::BasicBlock;
use crate::ir::instruction::{Effect, Instruction};
use crate::ir::{Kind, Program, Slots, Step, Write};
use crate::list::{CollectVec, MapEach};

/// What shorter steps pass to each other stays in the cache anyway.
pub(super) const LONG: usize = 256;
/// How many earlier runs, and how many instructions, the search for a partner goes back over.
const MOST_BETWEEN: usize = 64;
const MOST_INSTRUCTIONS: usize = 1 << 12;
/// A larger body has too many values alive at once.
const MOST_NODES: usize = 1 << 11;

/// The program with such steps joined, if it has any. It ignores the cut of a composed function, so
/// nothing may be derived from it.
pub(crate) fn fuse_across(program: &Program) -> Option<Program> {
    let (mut runs, mut has_joined): (Vec<Vec<Step>>, _) = (Vec::new(), false);
    for step in &program.steps {
        let mut near = (0..runs.len()).rev().take(MOST_BETWEEN);
        let partner = is_long(step).then(|| near.find(|&it| can_join(&runs[it], step)));
        let parted = partner.flatten().and_then(|index| {
            let [earlier, later] = parted(&runs[index], &runs[index + 1..], step)?;
            Some((index, earlier, later))
        });
        let Some((index, earlier, later)) = parted else {
            runs.push(vec![step.clone()]);
            continue;
        };
        runs.truncate(index + 1);
        runs[index].push(step.clone());
        runs.splice(index..index, earlier);
        runs.extend(later);
        has_joined = true;
    }
    let join = |run: Vec<Step>| match &run[..] {
        [first, second] if matches!(first.kind, Kind::Loop(_)) => loops::joined(first, second),
        _ => joined(run),
    };
    has_joined.then(|| {
        let steps = runs.into_iter().map(join).collect_vec();
        let fused = program.without_steps();
        Program { steps, ..fused }.verified("fuse_across")
    })
}

fn is_long(step: &Step) -> bool {
    match &step.kind {
        Kind::Map(_) => step.lanes() >= LONG,
        Kind::Loop(it) => it.trips >= LONG,
        _ => false,
    }
}

/// Whether the two can be one, and would then read less.
fn can_join(run: &[Step], step: &Step) -> bool {
    let nodes = |step: &Step| match &step.kind {
        Kind::Map(body) => body.nodes.len(),
        _ => 0,
    };
    let mut columns = step.inputs.iter().filter(|input| input.view.extent > 1);
    let is_known = |view| run.iter().flat_map(Step::views).any(|own| own == view);
    match (run, &step.kind) {
        ([earlier], Kind::Loop(_)) => loops::can_follow(earlier, step),
        _ => {
            run.len() < MOST_MAPS
                && run.iter().all(|earlier| can_follow(earlier, step))
                && run.iter().chain([step]).map(nodes).sum::<usize>() <= MOST_NODES
                && columns.any(|input| is_known(&input.view))
        }
    }
}

/// The slots that are written by a run, or by what has to wait for it.
#[derive(Default)]
struct Waiting {
    all: Slots,
    /// The slots that the waiting steps write, without the run's own.
    later: Slots,
    /// The slots of `later` that are set, and not added to.
    set_later: Slots,
}

impl Waiting {
    fn note(&mut self, span: std::ops::Range<usize>, write: Write) {
        if write == Write::Set {
            self.set_later.insert(span.clone());
        }
        self.later.insert(span.clone());
        self.all.insert(span);
    }

    /// The instructions that can go ahead, and those that must wait. Checks keep their order.
    fn split(&mut self, step: &Step, block: &BasicBlock) -> [Option<Step>; 2] {
        let one = |slot: u32| slot as usize..slot as usize + 1;
        let mut parts: [Vec<Instruction>; 2] = Default::default();
        for at in block.instructions() {
            let mut slots = at.operands.into_iter().chain([at.out]);
            let waits = at.is_checked() || slots.any(|slot| self.all.overlaps(&one(slot)));
            if waits {
                let is_added = at.effect == Effect::Add;
                self.note(one(at.out), if is_added { Write::Add } else { Write::Set });
            }
            parts[usize::from(waits)].push(*at);
        }
        parts.map_each(|instructions| {
            (!instructions.is_empty()).then(|| Step {
                kind: BasicBlock::step(instructions, Write::Set, [], []).kind,
                ..step.clone()
            })
        })
    }
}

/// What lies between `run` and `step`, as what can come before both and what can come after both.
fn parted(run: &[Step], between: &[Vec<Step>], step: &Step) -> Option<[Vec<Vec<Step>>; 2]> {
    let mut waiting = Waiting::default();
    let mut parts = [Vec::new(), Vec::new()];
    let mut instructions = 0;
    for output in run.iter().flat_map(|it| &it.outputs) {
        waiting.all.insert(output.view.span());
    }
    for steps in between {
        if let Kind::Scalars(block) = &steps[0].kind {
            instructions += block.instructions().len();
            if instructions > MOST_INSTRUCTIONS {
                return None;
            }
            for (part, half) in parts.iter_mut().zip(waiting.split(&steps[0], block)) {
                part.extend(half.map(|step| vec![step]));
            }
            continue;
        }
        let waits = steps.iter().any(|it| {
            it.has_effects() || it.views().any(|view| waiting.all.overlaps(&view.span()))
        });
        for output in steps.iter().filter(|_| waits).flat_map(|it| &it.outputs) {
            waiting.note(output.view.span(), output.write);
        }
        parts[usize::from(waits)].push(steps.clone());
    }
    let is_ready = (step.inputs.iter()).all(|it| !waiting.later.overlaps(&it.view.span()))
        && (step.outputs.iter()).all(|it| !waiting.set_later.overlaps(&it.view.span()));
    (is_ready && !step.has_effects()).then_some(parts)
}
