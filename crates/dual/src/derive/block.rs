//! The slopes of scalar instructions.
//!
//! The instructions wait for each other, but their slopes do not. So the slopes of each formula
//! are taken together, as a map if there are enough of them.

use rustc_hash::FxHashMap;

use super::chain::{Evaluation, expanded};
use super::map::push_forward;
use crate::ir::block::{BasicBlock, Location, SavedPartial, SavedPartials};
use crate::ir::body::{Node, NodeId};
use crate::ir::builder::{Builder, Built, Symbol};
use crate::ir::instruction::{Instruction, Operand};
use crate::ir::{FEWEST_LANES, Kind, Program, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::op::{Formula, Op};

/// The index that stands for an instruction's result, after its operands 0 to 3.
const RESULT: usize = 4;

/// How to get the slopes of a formula with some active operands.
struct PartialsTemplate {
    /// Here a stored slope is an output of the body.
    sides: [Option<SavedPartial>; 4],
    first_factors: [Option<SavedPartial>; 4],
    built: Built<usize>,
}

impl PartialsTemplate {
    fn new(formula: Formula, active: u8) -> Self {
        // A select has no slope to store, since links apply its condition.
        let formula = if formula == Op::Keep.into() {
            Op::Scale.into()
        } else {
            formula
        };
        let builder = Builder::new();
        let graph = builder.graph();
        let is_active = |side: usize| active >> side & 1 == 1;
        let operands = [0, 1, 2, 3].map_each(|side| builder.input(side, is_active(side)));
        let result = graph.id(expanded(formula, operands));
        let len = graph.len();
        let mut outputs: Vec<NodeId> = Vec::new();
        let mut saved = |slope: NodeId| {
            let (id, mut is_negated) = match graph.node(slope) {
                Node::Apply(formula, [id, ..]) if formula == Op::Neg.into() => (id, true),
                _ => (slope, false),
            };
            let location = match (graph.symbol(id), builder.name(id)) {
                (Symbol::Literal(unit @ (1.0 | -1.0)), _) => {
                    is_negated ^= unit < 0.0;
                    Location::One
                }
                (_, Some(side)) => Location::Operand(side),
                _ if id == result => Location::Result,
                _ => {
                    outputs.push(id);
                    Location::Stored(outputs.len() - 1)
                }
            };
            SavedPartial {
                location,
                is_negated,
                active: graph.is_active(id),
            }
        };
        let point = Evaluation {
            formula,
            operands,
            result: graph.symbol(result),
        };
        let (mut sides, mut first_factors) = ([None; 4], [None; 4]);
        for side in (0..4).filter(|&side| is_active(side)) {
            if let Some(factors) = point.factors(side) {
                [first_factors[side], sides[side]] = factors.map(|it| Some(saved(graph.id(it))));
            } else {
                let unit = |id| (builder.name(id) == Some(side)).then_some(Symbol::Literal(1.0));
                sides[side] =
                    push_forward(graph, len, unit)[result as usize].map(|it| saved(graph.id(it)));
            }
        }
        Self {
            sides,
            first_factors,
            built: builder.finish(&outputs, &[], &[(result, RESULT)]),
        }
    }

    fn slot(&self, input: usize, at: &Instruction) -> Slot {
        at.operands
            .get(self.built.inputs[input].0)
            .copied()
            .unwrap_or(at.out)
    }

    /// Whether each node can be one instruction with a slot of its own.
    fn can_inline(&self) -> bool {
        let body = &self.built.body;
        let is_unique = |id: &NodeId| body.outputs.iter().filter(|other| *other == id).count() == 1;
        body.outputs.iter().all(is_unique)
            && !body
                .nodes
                .iter()
                .any(|node| matches!(node, Node::Literal(_)))
    }

    /// The map that fills the slots from each of `starts`.
    fn map(&self, members: &[&Instruction], starts: &[usize]) -> Step {
        let input = |(index, &(_, active))| {
            View::of_slots(members.iter().map(|at| self.slot(index, at)).collect()).read(active)
        };
        let output = |&start: &usize| View::dense(start..start + members.len()).written(Write::Set);
        let inputs = self.built.inputs.iter().enumerate().map(input);
        Step::new(
            Kind::Map(self.built.body.clone()),
            inputs.collect_vec(),
            starts.iter().map(output).collect_vec(),
        )
    }

    /// One lane of that map, as instructions.
    fn inline(
        &self,
        at: &Instruction,
        outputs: impl Fn(usize) -> usize,
        program: &mut Program,
        list: &mut Vec<Instruction>,
    ) {
        let body = &self.built.body;
        let mut nodes: Vec<Operand> = Vec::with_capacity(body.nodes.len());
        for (id, node) in (0..).zip(&body.nodes) {
            nodes.push(match *node {
                Node::Input(index) => (self.slot(index, at), self.built.inputs[index].1),
                Node::Apply(formula, ids) => {
                    let output = body.outputs.iter().position(|&output| output == id);
                    let out = output.map_or_else(|| program.allocate(1).start, &outputs) as Slot;
                    let instruction =
                        Instruction::new(formula, out, ids.map_each(|id| nodes[id as usize]));
                    list.push(instruction);
                    (out, instruction.active != 0)
                }
                Node::Literal(_) => unreachable!("a body with a literal stays a map"),
            });
        }
    }
}

#[derive(Default)]
pub(super) struct PartialsTemplates(FxHashMap<(Formula, u8), PartialsTemplate>);

impl PartialsTemplates {
    fn get(&mut self, (formula, active): (Formula, u8)) -> &PartialsTemplate {
        self.0
            .entry((formula, active))
            .or_insert_with(|| PartialsTemplate::new(formula, active))
    }

    /// Where the partials of a step's basic block will be, and the steps that put them there.
    pub fn save_partials(
        &mut self,
        step: &Step,
        block: &BasicBlock,
        program: &mut Program,
    ) -> (Vec<SavedPartials>, Vec<Step>) {
        let mut classes: Vec<((Formula, u8), Vec<&Instruction>)> = Vec::new();
        for at in block.instructions().iter().filter(|at| at.active != 0) {
            match classes
                .iter_mut()
                .find(|(key, _)| *key == (at.formula, at.active))
            {
                Some((_, members)) => members.push(at),
                None => classes.push(((at.formula, at.active), vec![at])),
            }
        }
        // Maps come first, so that the slots of the inlined slopes adjoin.
        let mut is_inlined = |key, count| count < FEWEST_LANES && self.get(key).can_inline();
        sort_by_key(&mut classes, |(key, members)| {
            is_inlined(*key, members.len()).into()
        });

        let mut steps = Vec::new();
        let mut kept = Vec::new();
        let mut inlined = Vec::new();
        let mut inlined_from = program.slots;
        for (key, members) in &classes {
            let template = self.get(*key);
            let count = members.len();
            let outputs = template.built.body.outputs.iter();
            let starts: Vec<usize> = outputs.map(|_| program.allocate(count).start).collect_vec();
            if count < FEWEST_LANES && template.can_inline() {
                for (lane, at) in members.iter().enumerate() {
                    template.inline(at, |output| starts[output] + lane, program, &mut inlined);
                }
            } else if !starts.is_empty() {
                steps.push(template.map(members, &starts));
                inlined_from = program.slots;
            }
            let placed = |slope: SavedPartial| match slope.location {
                Location::Stored(output) => SavedPartial {
                    location: Location::Stored(starts[output]),
                    ..slope
                },
                _ => slope,
            };
            let [sides, first_factors] = [template.sides, template.first_factors]
                .map_each(|it| it.map_each(|side| side.map(placed)));
            kept.push(SavedPartials {
                formula: key.0,
                active: key.1,
                count,
                sides,
                first_factors,
            });
        }
        if !inlined.is_empty() {
            let written = inlined_from..program.slots;
            let reads = step.views().map(View::span).chain([written.clone()]);
            steps.push(BasicBlock::step(
                inlined,
                Write::Set,
                reads.map(|span| (span, true)),
                [written],
            ));
        }
        for new in steps.iter_mut() {
            new.in_model = step.in_model;
        }
        (kept, steps)
    }
}
