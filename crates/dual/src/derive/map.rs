//! The derivative of a map is a map over a transformed body.

use std::sync::Arc;

use super::chain::{Evaluation, expanded, sum};
use super::gates::{Gate, Gates};
use super::shadows::Shadows;
use crate::ir::body::{Body, Check, Node, NodeId};
use crate::ir::builder::{BodyGraph, Builder, Symbol};
use crate::ir::recipe::{Memo, Port, Recipe};
use crate::ir::{Input, Output, Pattern, Program, Slots, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::{Op, Partial};

/// The cache key of a transformed body: all that it depends on, besides the old body.
#[derive(PartialEq, Eq, Hash)]
struct DerivativeSignature {
    active_inputs: Vec<bool>,
    outputs: Vec<OutputUse>,
    /// Whether a linearized map computes its values too, rather than read them.
    is_joint: bool,
    /// What it costs to read each input again, in a map so long that it is bound by memory.
    input_costs: Vec<u8>,
}

/// From `LONG` lanes on, partials that cost at most `MOST_REDONE` operations are recomputed, not
/// saved.
const LONG: usize = 256;
const MOST_REDONE: u8 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct OutputUse {
    is_loadable: bool,
    /// Whether its shadow takes part, and if so whether that is active.
    shadow: Option<bool>,
}

/// The maps of one run of one transform.
#[derive(Default)]
pub(super) struct Maps(Memo<DerivativeSignature, Recipe>);

impl Maps {
    pub fn save_partials(&mut self, step: &Step, body: &Arc<Body>, program: &mut Program) -> Step {
        let cost = |input: &Input| match input.view.pattern {
            Pattern::Dense | Pattern::Uniform => 0,
            _ => u8::MAX,
        };
        let costs = step
            .inputs
            .iter()
            .filter(|_| step.lanes() >= LONG)
            .map(cost);
        let signature = DerivativeSignature {
            input_costs: costs.collect_vec(),
            ..DerivativeSignature::of(step, step.inputs.iter().map(|input| input.active), |_| None)
        };
        let output = |port| match port {
            Port::Output(index) if index < step.outputs.len() => step.outputs[index].clone(),
            _ => View::dense(program.allocate(step.lanes())).written(Write::Set),
        };
        (self.0.get(body, signature, with_partials)).step(
            step,
            |port| step.view(port).clone(),
            output,
        )
    }

    /// The map for the tangents, and if `is_joint` for the values too.
    pub fn linearize(
        &mut self,
        step: &Step,
        body: &Arc<Body>,
        tangents: &Shadows,
        is_joint: bool,
    ) -> Option<Step> {
        let active = step
            .inputs
            .iter()
            .map(|input| tangents.of_input(input).is_some());
        let signature = DerivativeSignature {
            is_joint,
            ..DerivativeSignature::of(step, active, |view| tangents.of(view).map(|_| true))
        };
        let view = |port| locate(step, port, tangents);
        let output = |port| match port {
            Port::Output(index) | Port::OutputShadow(index) => {
                view(port).written(step.outputs[index].write)
            }
            _ => unreachable!("tangents flow into outputs"),
        };
        let recipe = self.0.get(body, signature, linearized);
        (is_joint || !recipe.outputs.is_empty()).then(|| recipe.step(step, view, output))
    }

    /// Appends the transpose of a map. Only the outputs that adjoints have `reached` count.
    pub fn transpose(
        &mut self,
        step: &Step,
        body: &Arc<Body>,
        adjoints: &Shadows,
        reached: &Slots,
    ) -> Option<Step> {
        let shadow = |view: &View| {
            reached
                .overlaps(&view.span())
                .then(|| adjoints.varies(view.span()))
        };
        let signature =
            DerivativeSignature::of(step, step.inputs.iter().map(|input| input.active), shadow);
        let recipe = self.0.get(body, signature, transposed);
        let view = |port| locate(step, port, adjoints);
        (!recipe.outputs.is_empty())
            .then(|| recipe.step(step, view, |port| view(port).written(Write::Add)))
    }
}

fn locate(step: &Step, port: Port, shadows: &Shadows) -> View {
    match port {
        Port::Input(_) | Port::Output(_) => step.view(port).clone(),
        Port::InputShadow(_) | Port::OutputShadow(_) => shadows.always(step.view(port)),
    }
}

impl DerivativeSignature {
    fn of(
        step: &Step,
        active: impl Iterator<Item = bool>,
        shadow: impl Fn(&View) -> Option<bool>,
    ) -> Self {
        let role = |output: &Output| OutputUse {
            is_loadable: output.is_loadable(),
            shadow: shadow(&output.view),
        };
        Self {
            active_inputs: active.collect_vec(),
            outputs: step.outputs.iter().map(role).collect_vec(),
            is_joint: false,
            input_costs: Vec::new(),
        }
    }

    /// Starts a new body with the nodes of the old. Returns its outputs and checks.
    fn import(&self, body: &Body, builder: &Builder<Port>) -> (Vec<NodeId>, Vec<Check>) {
        builder.import(body, |index| self.input(builder, index), expanded)
    }

    fn input<'g>(&self, builder: &'g Builder<Port>, index: usize) -> Symbol<'g> {
        builder.input(Port::Input(index), self.active_inputs[index])
    }

    /// The nodes that can be read back from the map's outputs.
    fn stored(&self, outputs: &[NodeId]) -> Vec<(NodeId, Port)> {
        let loadable = (0..outputs.len()).filter(|&index| self.outputs[index].is_loadable);
        loadable
            .map(|index| (outputs[index], Port::Output(index)))
            .collect_vec()
    }
}

/// A node that is an active operation, with the sides that its derivative flows in through.
fn operation(
    graph: &BodyGraph,
    id: NodeId,
) -> Option<(Evaluation<Symbol<'_>>, [Option<NodeId>; 4])> {
    let Node::Apply(formula, ids) = graph.node(id) else {
        return None;
    };
    let flows = |side: usize| {
        Some(ids[side]).filter(|&id| formula.varies_with(side) && graph.is_active(id))
    };
    let point = Evaluation {
        formula,
        operands: ids.map_each(|id| graph.symbol(id)),
        result: graph.symbol(id),
    };
    graph
        .is_active(id)
        .then(|| (point, [0, 1, 2, 3].map_each(flows)))
}

/// The tangent of each of the first `len` nodes, given those of the inputs among them.
pub(super) fn push_forward<'g>(
    graph: &'g BodyGraph,
    len: NodeId,
    of_input: impl Fn(NodeId) -> Option<Symbol<'g>>,
) -> Vec<Option<Symbol<'g>>> {
    let mut tangents = Vec::with_capacity(len as usize);
    for id in 0..len {
        tangents.push(match operation(graph, id) {
            Some((point, sides)) => {
                point.push_forward(sides.map_each(|side| tangents[side? as usize]))
            }
            None => of_input(id),
        });
    }
    tangents
}

/// The adjoint of each input among the nodes, given those that come from outside.
fn pull_back<'g>(graph: &'g BodyGraph, seeds: Vec<Option<Symbol<'g>>>) -> Vec<Option<Symbol<'g>>> {
    let mut gates = Gates::new();
    let mut adjoints = (seeds.into_iter().map(|seed| Some((seed?, Gate::OPEN)))).collect_vec();
    for id in (0..adjoints.len()).rev() {
        let Some((point, sides)) = operation(graph, id as NodeId) else {
            continue;
        };
        let Some((adjoint, gate)) = adjoints[id].take() else {
            continue;
        };
        for (side, operand) in (0..4).filter_map(|side| Some((side, sides[side]? as usize))) {
            let term = if point.formula == Op::Keep.into() {
                let condition = point.operands[1];
                (
                    adjoint,
                    gates.narrowed(gate, condition, graph.id(condition)),
                )
            } else {
                (point.carry(side, adjoint), gate)
            };
            adjoints[operand] = Some(gates.sum(adjoints[operand], term));
        }
    }
    (adjoints.into_iter().map(|it| Some(gates.applied(it?)))).collect_vec()
}

fn with_partials(body: &Body, signature: &DerivativeSignature) -> Recipe {
    let builder = Builder::new();
    let graph = builder.graph();
    let (mut outputs, checks) = signature.import(body, &builder);
    let mut wanted = Vec::new();
    for (point, sides) in (0..graph.len()).filter_map(|id| operation(graph, id)) {
        let slopes = (0..4)
            .filter(|&side| sides[side].is_some())
            .map(|side| point.slope(side));
        let result = bends_with_result(point.formula.op).then_some(point.result);
        let symbols = slopes.chain(result);
        wanted.extend(symbols.filter_map(|symbol| worth_storing(graph, graph.id(symbol))));
    }
    let [mut is_wanted, mut is_stored] = [(); 2].map_each(|()| vec![false; graph.len() as usize]);
    for &id in wanted.iter() {
        is_wanted[id as usize] = true;
    }
    for it in signature.stored(&outputs).iter() {
        is_stored[it.0 as usize] = true;
    }

    // What each node would add to the work of a derivative, which has all that is wanted before it.
    let mut costs: Vec<u8> = Vec::with_capacity(is_wanted.len());
    for id in 0..graph.len() {
        let cost = match (graph.node(id), builder.name(id)) {
            _ if is_stored[id as usize] => 0,
            (Node::Apply(formula, ids), _) if formula.op.is_arithmetic() => {
                let operands = ids[..formula.arity()].iter().map(|&id| costs[id as usize]);
                operands.fold(1, u8::saturating_add)
            }
            (Node::Literal(_), _) => 0,
            (_, Some(Port::Input(index))) => *signature.input_costs.get(index).unwrap_or(&u8::MAX),
            _ => u8::MAX,
        };
        let is_kept = cost > MOST_REDONE || signature.input_costs.is_empty();
        if is_wanted[id as usize] && is_kept && !is_stored[id as usize] {
            outputs.push(id);
        }
        costs.push(if is_wanted[id as usize] { 0 } else { cost });
    }
    Recipe {
        built: builder.finish(&outputs, &checks, &[]),
        outputs: (0..outputs.len()).map(Port::Output).collect_vec(),
    }
}

/// Whether a second partial reads the result, which would otherwise be computed again.
fn bends_with_result(op: Op) -> bool {
    [Partial::Aa, Partial::Ab, Partial::Bb]
        .into_iter()
        .any(|partial| op.has(partial) && op.with(partial).reads(2))
}

/// The node to store so as to have this one. A sign or a doubling costs nothing to redo.
fn worth_storing(graph: &BodyGraph, id: NodeId) -> Option<NodeId> {
    match graph.node(id) {
        Node::Apply(formula, [a, b, ..])
            if formula == Op::Neg.into() || (formula == Op::Add.into() && a == b) =>
        {
            worth_storing(graph, a)
        }
        Node::Apply(..) => Some(id),
        Node::Input(_) | Node::Literal(_) => None,
    }
}

fn linearized(body: &Body, signature: &DerivativeSignature) -> Recipe {
    let builder = Builder::new();
    let graph = builder.graph();
    let (outputs, checks) = signature.import(body, &builder);
    let tangents = push_forward(graph, graph.len(), |id| match builder.name(id)? {
        Port::Input(index) if graph.is_active(id) => {
            Some(builder.input(Port::InputShadow(index), true))
        }
        _ => None,
    });
    let values = (0..outputs.len()).filter(|_| signature.is_joint);
    let values = values.map(|index| (outputs[index], Port::Output(index)));
    let wanted = (0..outputs.len()).filter(|&index| signature.outputs[index].shadow.is_some());
    let tangent = |index: usize| {
        Some((
            graph.id(tangents[outputs[index] as usize]?),
            Port::OutputShadow(index),
        ))
    };
    let (written, ports): (Vec<NodeId>, _) = values.chain(wanted.filter_map(tangent)).unzip();
    let built = if signature.is_joint {
        builder.finish(&written, &checks, &[])
    } else {
        builder.finish(&written, &[], &signature.stored(&outputs))
    };
    Recipe {
        built,
        outputs: ports,
    }
}

fn transposed(body: &Body, signature: &DerivativeSignature) -> Recipe {
    let builder = Builder::new();
    let graph = builder.graph();
    let (outputs, _) = signature.import(body, &builder);
    let mut seeds = vec![None; graph.len() as usize];
    for (index, (role, &id)) in signature.outputs.iter().zip(&outputs).enumerate() {
        if let Some(active) = role.shadow.filter(|_| graph.is_active(id)) {
            seeds[id as usize] = sum(
                seeds[id as usize],
                Some(builder.input(Port::OutputShadow(index), active)),
            );
        }
    }
    let of_input = |(id, adjoint): (NodeId, Option<Symbol>)| match builder.name(id)? {
        Port::Input(index) => Some((graph.id(adjoint?), Port::InputShadow(index))),
        _ => None,
    };
    let (adjoints, ports): (Vec<NodeId>, _) = (0..)
        .zip(pull_back(graph, seeds))
        .filter_map(of_input)
        .unzip();
    Recipe {
        built: builder.finish(&adjoints, &[], &signature.stored(&outputs)),
        outputs: ports,
    }
}
