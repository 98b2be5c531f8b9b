//! Whole programs that carry derivatives, with an argument for each seed.

use super::prune::pruned;
use super::{Care, Draft, Segment, Sweep};
use crate::derive::Direction;
use crate::ir::{Allowance, Program, Recording, Slot, Step, View};
use crate::list::CollectVec;
use crate::math::Error;

/// The items whose flags are set.
pub(super) fn chosen<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    let pairs = items.iter().zip(flags).filter(|(_, flag)| **flag);
    pairs.map(|(item, _)| item.clone()).collect_vec()
}

/// Takes an argument for the derivative of each view in `from`, and returns those of `to`.
fn carry(
    draft: &Draft,
    segment: Segment,
    direction: Direction,
    [from, to]: [Vec<View>; 2],
) -> Result<Vec<View>, Error> {
    let mut sweep = Sweep::new(draft, segment, direction, to.iter().flat_map(View::slots))?;
    for view in &from {
        for (slot, seed) in view.slots().zip(draft.argument(view.lanes).grid.slots()) {
            sweep.seed(slot, (seed as Slot, true));
        }
    }
    sweep.run()?;
    let term = |slot| sweep.derivative(slot).unwrap_or(draft.nothing());
    let derivative = |view: &View| draft.listed(view.slots().map(term)).view;
    Ok(to.iter().map(derivative).collect_vec())
}

/// A program that also carries derivatives, and has no guards.
///
/// Forward, it takes a tangent for each argument that is `seeded`, and gives one for each result
/// that is `wanted`. In reverse it takes adjoints for results, and gives them for arguments. These
/// come after its own arguments, and after those of its results that are `kept`.
pub(crate) fn extended(
    program: &Recording,
    direction: Direction,
    [seeded, wanted, kept]: [&[bool]; 3],
    care: Care,
    allowance: Allowance,
) -> Result<Recording, Error> {
    let draft = Draft::new(program.to_program(), care, allowance);
    let arguments: Vec<View> = program
        .arguments
        .iter()
        .cloned()
        .map(View::dense)
        .collect_vec();
    let [from, to] = direction.ends(&arguments, &program.results);
    let ends = [chosen(from, seeded), chosen(to, wanted)];
    let derivatives = carry(&draft, Segment::of(program), direction, ends)?;
    let results = [chosen(&program.results, kept), derivatives].concat();
    draft.finish(results).map(pruned)
}

/// The rule of one step with dense operands. It takes the step's inputs, its outputs and the seeds,
/// and gives a derivative for each operand at the other end.
pub(crate) fn rule_of(
    step: &Step,
    direction: Direction,
    seeded: &[bool],
    care: Care,
) -> Result<Recording, Error> {
    let lengths: Vec<usize> = step.views().map(|view| view.lanes).collect_vec();
    let program = Program::taking(&lengths);
    let mut step = step.clone();
    for (view, span) in step.views_mut().zip(&program.arguments) {
        *view = View::dense(span.clone());
    }
    let views: Vec<View> = step.views().cloned().collect_vec();
    let (inputs, outputs) = views.split_at(step.inputs.len());
    let [from, to] = direction.ends(inputs, outputs);
    let steps = vec![step];
    let alone = Recording::new(
        Program {
            steps,
            ..program.clone()
        },
        "rule_of",
    );
    let segment = Segment::of(&alone);
    let draft = Draft::new(program, care, Allowance::UNLIMITED);
    let results = carry(
        &draft,
        segment,
        direction,
        [chosen(from, seeded), to.to_vec()],
    )?;
    draft.finish(results)
}
