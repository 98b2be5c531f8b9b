//! The rules that every program obeys, as a check that runs.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::block::BasicBlock;
use super::body::{Body, Node};
use super::instruction::Effect;
use super::loops::{Loop, Role};
use super::{Kind, MOVABLE, Pattern, Program, Step, View, Write};
use crate::op::Op;

/// The check goes slot by slot, so debug builds spare larger programs.
const MOST_SLOTS: usize = 1 << 12;

type Validity = Result<(), String>;

fn require(holds: bool, complaint: impl FnOnce() -> String) -> Validity {
    if holds { Ok(()) } else { Err(complaint()) }
}

/// What has happened to a slot so far.
#[derive(Clone, Copy, PartialEq)]
enum History {
    Written,
    Read,
}

impl Program {
    /// Returns the program. In debug builds, panics with its text if `pass` has left it broken.
    #[must_use]
    pub(crate) fn verified(self, pass: &str) -> Self {
        self.expect_valid(pass);
        self
    }

    fn expect_valid(&self, pass: &str) {
        if cfg!(debug_assertions)
            && self.slots + (self.movable_end - MOVABLE) <= MOST_SLOTS
            && let Err(complaint) = self.verify()
        {
            panic!(
                "after {pass}: {complaint}
{self}"
            );
        }
    }

    pub(super) fn expect_recording(&self, pass: &str) {
        self.expect_valid(pass);
        if cfg!(debug_assertions)
            && let Err(complaint) = self.verify_dialect()
        {
            panic!(
                "after {pass}, which must give a recording: {complaint}
{self}"
            );
        }
    }

    /// The rules that make a program a [`Recording`](super::Recording). Those of the bodies of its
    /// loops were checked when they were made.
    pub(crate) fn verify_dialect(&self) -> Validity {
        require(self.movable_end == MOVABLE, || {
            "it has movable slots".into()
        })?;
        for (index, step) in self.steps.iter().enumerate() {
            verify_recorded(step).map_err(|complaint| format!("step {index} {complaint}"))?;
        }
        Ok(())
    }

    pub(crate) fn verify(&self) -> Validity {
        let mut histories = FxHashMap::default();
        for (index, step) in self.steps.iter().enumerate() {
            (step.views().try_for_each(|view| self.verify_view(view)))
                .and_then(|()| verify_shape(step))
                .and_then(|()| verify_order(step, &mut histories))
                .map_err(|complaint| format!("step {index} {complaint}"))?;
        }
        self.results
            .iter()
            .try_for_each(|view| self.verify_view(view))
    }

    fn verify_view(&self, view: &View) -> Validity {
        let span = view.span();
        let end = if view.start < MOVABLE {
            self.slots
        } else {
            self.movable_end
        };
        require(span.is_empty() || span.end <= end, || {
            format!("reaches past the last slot with {view}")
        })?;
        require(view.slots().all(|slot| span.contains(&slot)), || {
            format!("has lanes outside {view}")
        })
    }
}

fn verify_recorded(step: &Step) -> Validity {
    let is_set = step.outputs.iter().all(|it| it.write == Write::Set);
    require(is_set, || "adds to its outputs".into())?;
    require(!step.saves_partials, || "saves partials".into())?;
    match &step.kind {
        Kind::Scalars(block) => verify_recorded_block(block),
        Kind::Map(body) => {
            let op = body.last_formula().map(|formula| formula.op);
            let is_primitive = op.is_some_and(|op| op.arity() <= 2 && *body == Body::of(op));
            require(is_primitive, || {
                "is a map of more than one primitive".into()
            })
        }
        Kind::Zero => Err("zeroes slots".into()),
        _ => Ok(()),
    }
}

fn verify_recorded_block(block: &BasicBlock) -> Validity {
    require(block.partials.is_none(), || "has saved partials".into())?;
    let mut last_out = None;
    for at in block.instructions() {
        let is_primitive = at.formula.partial.is_none()
            && (at.formula.arity() <= 2 || at.formula.op == Op::MulAdd);
        require(is_primitive, || format!("has a {}", at.formula))?;
        require(at.effect != Effect::Add, || format!("adds to %{}", at.out))?;
        require(last_out < Some(at.out), || {
            format!("sets %{} out of order", at.out)
        })?;
        last_out = Some(at.out);
    }
    Ok(())
}

fn verify_shape(step: &Step) -> Validity {
    let counts = (step.inputs.len(), step.outputs.len());
    match &step.kind {
        Kind::Scalars(block) => block.instructions().iter().try_for_each(|at| {
            let is_in = |view: &View, slot: u32| view.span().contains(&(slot as usize));
            let is_read = |side: usize| {
                let mut inputs = step
                    .inputs
                    .iter()
                    .filter(|input| input.active || !at.is_active(side));
                inputs.any(|input| is_in(&input.view, at.operands[side]))
            };
            require(
                at.write() == Write::Set || at.formula.op.is_arithmetic(),
                || format!("adds a {}", at.formula),
            )?;
            let is_written = step
                .outputs
                .iter()
                .any(|output| is_in(&output.view, at.out));
            require(is_written && (0..at.formula.arity()).all(is_read), || {
                format!("computes %{} with slots that it does not declare", at.out)
            })
        }),
        Kind::Map(body) => {
            let fits = |view: &View| view.lanes == step.lanes() && view.pattern != Pattern::Within;
            require(step.views().all(fits), || {
                "has views with unequal lanes".into()
            })?;
            verify_body(body, counts)
        }
        Kind::Matmul(shapes) => {
            let [a, b, out] = **shapes;
            require(
                (a.rows, a.columns, b.columns) == (out.rows, b.rows, out.columns),
                || "multiplies matrices that do not fit".into(),
            )?;
            let may_have_bias = step.outputs[0].write == Write::Set;
            require(
                counts == (2, 1) || (counts == (3, 1) && may_have_bias),
                || "has a stray operand".into(),
            )
        }
        _ if step.views().any(|view| view.pattern != Pattern::Dense) => {
            Err("needs dense views".into())
        }
        Kind::Loop(it) => verify_loop(step, it),
        Kind::While(it) => require(
            (step.outputs.iter().map(|it| it.view.lanes)).eq(it.output_lengths()),
            || "has outputs that do not fit its bodies".into(),
        ),
        _ => Ok(()),
    }
}

fn verify_loop(step: &Step, it: &Loop) -> Validity {
    let bodies = &it.bodies.programs;
    let outputs = step.outputs.iter();
    let len = |(index, role): (usize, &Role)| match role {
        Role::State => bodies[0].arguments[index].len(),
        Role::Shared => bodies.iter().map(|body| body.arguments[index].len()).sum(),
        Role::Rows => it.trips * bodies[0].arguments[index].len(),
        Role::Table(..) => 0,
    };
    let choices = (!it.chooses && it.has_choices()).then_some(it.trips);
    let inputs = it.inputs.iter().enumerate().map(len).chain(choices);
    let is_carried = |(input, output): (usize, usize)| {
        step.inputs[input].view.lanes == step.outputs[output].view.lanes
    };
    require(
        inputs.eq(step.inputs.iter().map(|input| input.view.lanes))
            && outputs.map(|it| it.view.lanes).eq(it.output_lengths())
            && it.states().all(is_carried),
        || "has operands that do not fit its bodies".into(),
    )
}

fn verify_body(body: &Body, (inputs, outputs): (usize, usize)) -> Validity {
    for (id, node) in body.nodes.iter().enumerate() {
        let is_defined = match node {
            Node::Input(index) => *index < inputs,
            Node::Literal(_) => true,
            Node::Apply(_, operands) => operands.iter().all(|&operand| (operand as usize) < id),
        };
        require(is_defined, || format!("uses something undefined in t{id}"))?;
    }
    let mut roots = body
        .outputs
        .iter()
        .copied()
        .chain(body.checks.iter().map(|check| check.node));
    require(
        body.outputs.len() == outputs && roots.all(|id| (id as usize) < body.nodes.len()),
        || "has outputs that its body lacks".into(),
    )
}

/// No slot is set after a write, or written after a read.
fn verify_order(step: &Step, histories: &mut FxHashMap<usize, History>) -> Validity {
    let mut access = |slots: &mut dyn Iterator<Item = usize>, write: Option<Write>| {
        for slot in slots {
            let history = histories.insert(slot, write.map_or(History::Read, |_| History::Written));
            let slot = View::dense(slot..slot + 1);
            match (history, write) {
                (Some(History::Read), Some(_)) => {
                    return Err(format!("writes {slot} after it was read"));
                }
                (Some(_), Some(Write::Set)) => {
                    return Err(format!("sets {slot} after it was written"));
                }
                _ => {}
            }
        }
        Ok(())
    };
    let one = |slot: u32| -> Range<usize> { slot as usize..slot as usize + 1 };
    match &step.kind {
        Kind::Scalars(block) => block.instructions().iter().try_for_each(|at| {
            access(
                &mut at.operands[..at.formula.arity()]
                    .iter()
                    .map(|&slot| slot as usize),
                None,
            )?;
            access(&mut one(at.out), Some(at.write()))
        }),
        Kind::Zero => Ok(()),
        _ => {
            step.inputs
                .iter()
                .try_for_each(|input| access(&mut input.view.slots(), None))?;
            step.outputs
                .iter()
                .try_for_each(|output| match output.write {
                    // Setting some lanes' slots sets all between them.
                    Write::Set if output.view.lanes > 0 => {
                        access(&mut output.view.span(), Some(Write::Set))
                    }
                    write => access(&mut output.view.slots(), Some(write)),
                })
        }
    }
}
