//! Joining neighbouring maps, so that what passes between them stays in the cache.

mod across;
mod loops;
mod selects;

pub(crate) use across::fuse_across;
pub(crate) use loops::sum_in_loops;

use crate::ir::body::NodeId;
use crate::ir::builder::{Builder, Symbol};
use crate::ir::{Input, Kind, Output, Program, Step};
use crate::list::CollectVec;

/// More maps than this in one would need more scratch than the cache holds.
const MOST_MAPS: usize = 16;

/// The program with each run of maps over the same lanes as one map, which still has all their
/// outputs. Nothing rounds differently, and nothing joins across the cut of a composed function.
pub(crate) fn fuse(mut program: Program) -> Program {
    let mut runs: Vec<Vec<Step>> = Vec::new();
    for step in selects::join_sides(std::mem::take(&mut program.steps)) {
        match runs.last_mut() {
            Some(run)
                if run.len() < MOST_MAPS
                    && run[0].in_model == step.in_model
                    && run.iter().all(|earlier| can_follow(earlier, &step)) =>
            {
                run.push(step)
            }
            _ => runs.push(vec![step]),
        }
    }
    program.steps = runs.into_iter().map(joined).collect_vec();
    program.verified("fuse")
}

/// Whether each lane of `later` needs only the same lane of `earlier`.
fn can_follow(earlier: &Step, later: &Step) -> bool {
    let can_read = |output: &Output, input: &Input| {
        output.view.is_apart_from(&input.view)
            || (output.is_loadable() && output.view == input.view)
    };
    let is_compatible = |output: &Output| {
        later.inputs.iter().all(|input| can_read(output, input))
            && later
                .outputs
                .iter()
                .all(|other| output.view.is_apart_from(&other.view))
    };
    matches!((&earlier.kind, &later.kind), (Kind::Map(_), Kind::Map(_)))
        && earlier.lanes() == later.lanes()
        && earlier.outputs.iter().all(is_compatible)
}

fn joined(mut run: Vec<Step>) -> Step {
    if run.len() == 1 {
        return run.remove(0);
    }
    let builder = Builder::new();
    let (mut nodes, mut outputs, mut checks): (Vec<NodeId>, Vec<Output>, _) =
        (Vec::new(), Vec::new(), Vec::new());
    for step in &run {
        let Kind::Map(body) = &step.kind else {
            unreachable!("only maps follow each other");
        };
        let input = |index: usize| {
            let Input { view, active } = &step.inputs[index];
            match outputs.iter().position(|output| output.view == *view) {
                Some(output) => builder.graph().symbol(nodes[output]),
                None => builder.input((view, *active), *active),
            }
        };
        let (own_nodes, own_checks) = builder.import(body, input, Symbol::of);
        nodes.extend(own_nodes);
        checks.extend(own_checks);
        outputs.extend_from_slice(&step.outputs);
    }
    let built = builder.finish(&nodes, &checks, &[]);
    let inputs = built
        .inputs
        .into_iter()
        .map(|((view, _), active)| view.clone().read(active));
    Step {
        in_model: run[0].in_model,
        ..Step::new(Kind::Map(built.body), inputs.collect_vec(), outputs)
    }
}
