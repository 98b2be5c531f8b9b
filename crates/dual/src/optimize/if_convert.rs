//! One trip of a loop as one expression, with no branch and no slots.
//!
//! Every path is computed, and the results of the one that fits are kept. Arithmetic cannot fail, so
//! the others cost only time.

use std::sync::Arc;

use super::hoist::{InputOfRest, from_trip};
use crate::ir::body::Body;
use crate::ir::builder::{Builder, Symbol};
use crate::ir::instruction::Instruction;
use crate::ir::loops::{Loop, Role};
use crate::ir::{Kind, Recording};
use crate::list::{CollectVec, MapEach};
use crate::op::{Number, Op};

const MOST_PATHS: usize = 6;
const MOST_INSTRUCTIONS: usize = 1 << 15;
/// A loop with state has no tiles of scratch to fill. This leaves room for H v of the longest period.
const MOST_WITH_STATE: usize = 1 << 17;

/// Where an input of an if-converted body comes from, or where an output goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TripPort {
    /// An entry of the loop's input or output of this index, counted from the trip's row if it has
    /// rows.
    Entry { operand: usize, offset: usize },
    /// The number of the trip's path.
    Choice,
    /// An input that holds the machine epsilon of the float format.
    Epsilon,
    /// An input that is the same in every trip: this output of the [`Prologue`].
    Hoisted(usize),
    /// An output that is zero if exactly one path fits the trip and it met no tie. Otherwise the
    /// other outputs are void.
    Doubt,
}

impl TripPort {
    /// That of its operand, among these of the loop's inputs or outputs.
    pub fn role<'a>(&self, roles: &'a [Role]) -> Option<&'a Role> {
        match *self {
            Self::Entry { operand, .. } => Some(&roles[operand]),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct IfConverted {
    pub body: Arc<Body>,
    pub inputs: Vec<TripPort>,
    pub outputs: Vec<TripPort>,
    pub prologue: Prologue,
}

/// What the trips have in common. It may be empty.
#[derive(Debug, Default)]
pub(crate) struct Prologue {
    pub body: Body,
    pub inputs: Vec<TripPort>,
}

impl Prologue {
    /// A number for each node, and for each output.
    pub fn room(&self) -> usize {
        self.body.nodes.len() + self.body.outputs.len()
    }
}

/// The instructions of a body, or `None` if it has any other kind of step.
fn instructions(program: &Recording) -> Option<Vec<&Instruction>> {
    let mut all: Vec<&Instruction> = Vec::new();
    for step in &program.steps {
        let Kind::Scalars(block) = &step.kind else {
            return None;
        };
        all.extend(block.instructions());
    }
    (!all.iter().any(|at| at.is_compensated())).then_some(all)
}

/// Whether the bodies are few and short, and all scalar.
pub(crate) fn can_if_convert(it: &Loop) -> bool {
    let programs = &it.bodies.programs;
    let most = it
        .states()
        .next()
        .map_or(MOST_INSTRUCTIONS, |_| MOST_WITH_STATE);
    programs.len() <= MOST_PATHS
        && programs.len().saturating_mul(it.bodies.terms) <= most
        && programs.iter().all(|it| instructions(it).is_some())
}

/// What one path makes of a trip.
struct ConvertedPath<'g> {
    results: Vec<Vec<Symbol<'g>>>,
    /// 1 if its guards pass, and otherwise 0.
    fits: Symbol<'g>,
    ties: Symbol<'g>,
}

fn add<'g>(terms: impl Iterator<Item = Symbol<'g>>) -> Symbol<'g> {
    let sum = terms.reduce(|sum, term| Symbol::binary(Op::Add, sum, term));
    sum.unwrap_or(Symbol::Literal(0.0))
}

fn convert_path<'g>(
    builder: &'g Builder<TripPort>,
    program: &Recording,
    first_offset: impl Fn(usize) -> usize,
) -> ConvertedPath<'g> {
    // As nodes, so that nothing is folded in `f64` that the loop would round to `f32`.
    let graph = builder.graph();
    let constant = |value: f64| Symbol::Node(graph, graph.id(Symbol::Literal(value)));
    let mut slots = vec![Symbol::Literal(f64::NAN); program.slots];
    slots[program.one as usize..][..2].copy_from_slice(&[1.0, -0.0].map_each(constant));
    for &(slot, value) in program.scalar_constants.iter() {
        slots[slot as usize] = constant(value);
    }
    for (start, values) in &program.array_constants {
        for (to, &it) in slots[*start..].iter_mut().zip(values.iter()) {
            *to = constant(it);
        }
    }
    for (operand, span) in program.arguments.iter().enumerate() {
        for (offset, slot) in (first_offset(operand)..).zip(span.clone()) {
            slots[slot] = builder.input(TripPort::Entry { operand, offset }, false);
        }
    }
    let mut fits = Symbol::Literal(1.0);
    let mut ties = Vec::new();
    for at in instructions(program).expect("the loop can be flattened") {
        let operands = at.operands.map_each(|slot| slots[slot as usize]);
        let result = Symbol::of(at.formula, operands);
        slots[at.out as usize] = result;
        if let Some(expected) = at.expected() {
            let passes = if expected {
                result
            } else {
                Symbol::binary(Op::Sub, Symbol::Literal(1.0), result)
            };
            fits = Symbol::binary(Op::Scale, fits, passes);
        }
        if at.is_checked() && at.formula.op.is_watched() {
            let epsilon = builder.input(TripPort::Epsilon, false);
            ties.push(at.formula.op.tie_in(operands[0], operands[1], epsilon));
        }
    }
    let results = program.results.iter();
    ConvertedPath {
        results: (results.map(|view| view.slots().map(|slot| slots[slot]).collect_vec()))
            .collect_vec(),
        fits,
        ties: add(ties.into_iter()),
    }
}

/// The loop must pass [`can_if_convert`].
pub(crate) fn if_convert(it: &Loop) -> IfConverted {
    let builder = Builder::new();
    let offsets = it.offsets();
    let mut paths: Vec<ConvertedPath> = Vec::new();
    for (program, offsets) in it.bodies.programs.iter().zip(&offsets) {
        let mut path = convert_path(&builder, program, |index| match it.inputs[index] {
            Role::Shared => offsets.inputs[index],
            _ => 0,
        });
        if !it.chooses && it.has_choices() {
            let choice = builder.input(TripPort::Choice, false);
            path.fits = Symbol::binary(Op::Equal, choice, Symbol::Literal(paths.len() as f64));
        }
        paths.push(path);
    }
    let kept = |path: usize, value| {
        if it.has_choices() {
            Symbol::binary(Op::Keep, value, paths[path].fits)
        } else {
            value
        }
    };
    let all = 0..paths.len();

    let mut outputs = Vec::new();
    for (operand, role) in it.outputs.iter().enumerate() {
        let mut give = |offset, value| outputs.push((TripPort::Entry { operand, offset }, value));
        if matches!(role, Role::Shared) {
            for path in all.clone() {
                let entries = (offsets[path].outputs[operand]..).zip(&paths[path].results[operand]);
                for (offset, &value) in entries {
                    give(offset, kept(path, value));
                }
            }
            continue;
        }
        for offset in 0..paths[0].results[operand].len() {
            let of_path = |path: usize| kept(path, paths[path].results[operand][offset]);
            give(offset, add(all.clone().map(of_path)));
        }
    }
    if it.chooses && it.bodies.has_effects {
        let fitting = add(paths.iter().map(|path| path.fits));
        let excess = Symbol::binary(Op::Sub, fitting, Symbol::Literal(1.0));
        let ties = all.clone().map(|path| kept(path, paths[path].ties));
        let doubts = ties.chain([Symbol::apply(Op::Square, [excess; 4])]);
        outputs.push((TripPort::Doubt, add(doubts)));
    }
    if it.chooses && it.has_choices() {
        let number =
            |path: usize| Symbol::binary(Op::Scale, Symbol::Literal(path as f64), paths[path].fits);
        outputs.push((TripPort::Choice, add(all.skip(1).map(number))));
    }

    let nodes: Vec<_> = outputs
        .iter()
        .map(|it| builder.graph().id(it.1))
        .collect_vec();
    let built = builder.finish(&nodes, &[], &[]);
    let ports = built.inputs.into_iter().map(|it| it.0).collect_vec();
    let outputs = outputs.into_iter().map(|it| it.0).collect_vec();
    let is_invariant = |index: usize| match ports[index] {
        TripPort::Entry { operand, .. } => matches!(it.inputs[operand], Role::Shared),
        port => port == TripPort::Epsilon,
    };
    let Some(hoisted) = from_trip(&built.body, &is_invariant) else {
        return IfConverted {
            body: built.body,
            inputs: ports,
            outputs,
            prologue: Prologue::default(),
        };
    };
    let port = |input: InputOfRest| match input {
        InputOfRest::Old(index) => ports[index],
        InputOfRest::Hoisted(index) => TripPort::Hoisted(index),
    };
    IfConverted {
        body: Arc::new(hoisted.rest),
        inputs: hoisted.inputs.into_iter().map(port).collect_vec(),
        outputs,
        prologue: Prologue {
            body: hoisted.once,
            inputs: hoisted
                .inputs_once
                .into_iter()
                .map(|index| ports[index])
                .collect_vec(),
        },
    }
}
