//! Derivatives, as transforms from programs to programs.
//!
//! | transform | adds to a program |
//! |---|---|
//! | [`save_partials`] | the slopes of its operations, stored beside their values |
//! | [`transpose`] | those slopes in reverse, which carry adjoints from its outputs to its inputs |
//! | [`linearize`] | a tangent for everything, carried forward by the same slopes |
//!
//! A gradient is `transpose(save_partials(f))`, and H v is `linearize` of that: Pearlmutter's R{·}.
//! G v is the same with the model's slopes held still. Each result is an ordinary program, so the
//! transforms compose to any order.
//!
//! [`chain`] is the chain rule. [`map`], [`block`] with [`links`], [`matmul`], [`lookup`] and [`call`] carry it
//! through each kind of step, and [`masks`] takes out the terms that are absent at a point.
//! [`gates`] does that for a `select` in a program, for all points at once.
//! [`draft`] writes derivatives as recordings, which is how [`whole`] gets those of loops and
//! factorizations. [`sparsity`] finds their patterns.

mod block;
pub(crate) mod call;
pub(crate) mod chain;
pub(crate) mod draft;
mod gates;
mod links;
mod lookup;
mod map;
pub(crate) mod masks;
mod matmul;
mod request;
mod shadows;
pub(crate) mod sparsity;
mod whole;

pub use request::{CurvatureMatrix, Request};

use self::block::PartialsTemplates;
use self::gates::ScalarGates;
use self::links::Links;
use self::map::Maps;
use self::shadows::{Lifetime, Shadows};
use crate::ir::{Kind, Program, Slots, Step, View};
use crate::math::Error;

/// Which way derivatives flow through a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Forward,
    Reverse,
}

impl Direction {
    pub fn opposite(self) -> Self {
        self.ends(Self::Reverse, Self::Forward)[0]
    }

    /// Where derivatives come from, and where they go.
    #[inline]
    pub fn ends<T>(self, input: T, output: T) -> [T; 2] {
        match self {
            Self::Forward => [input, output],
            Self::Reverse => [output, input],
        }
    }

    /// The items in the order that derivatives meet them.
    pub fn along<T>(self, items: &[T]) -> impl Iterator<Item = &T> {
        (0..items.len()).map(move |index| &items[self.ends(index, items.len() - 1 - index)[0]])
    }
}

/// A copy of the program that also stores the partials that its first derivatives will read.
pub(crate) fn save_partials(program: &Program) -> Result<Program, Error> {
    let mut kept = program.without_steps();
    let mut maps = Maps::default();
    let mut templates = PartialsTemplates::default();
    for step in &program.steps {
        match &step.kind {
            Kind::Map(body) => {
                let step = maps.save_partials(step, body, &mut kept);
                kept.steps.push(step);
            }
            Kind::Scalars(block) if block.partials.is_none() => {
                let (partials, saving) = templates.save_partials(step, block, &mut kept);
                let kind = Kind::Scalars(block.with_partials(partials));
                kept.steps.push(Step {
                    kind,
                    ..step.clone()
                });
                kept.steps.extend(saving.into_iter().map(|step| Step {
                    saves_partials: true,
                    ..step
                }));
            }
            Kind::Loop(it) => whole::keep_states(step, it, &mut kept)?,
            _ => kept.steps.push(step.clone()),
        }
    }
    Ok(kept.verified("save_partials"))
}

/// The program, and after it the transpose of its linearization: J' u. Its outputs must be
/// dense. Partials that it has not saved are computed on the way back.
///
/// u becomes the last argument, and J' u the last result. Other adjoints may give up their slots
/// unless `keeps_adjoints`.
pub(crate) fn transpose(program: &Program, keeps_adjoints: bool) -> Result<Program, Error> {
    let mut whole = program.clone();
    let lifetime = if keeps_adjoints {
        Lifetime::Lasting
    } else {
        Lifetime::Brief
    };
    let adjoints = Shadows::new(program, lifetime, &mut whole).with_seed(program.outputs());
    whole
        .arguments
        .push(adjoints.always(program.outputs()).span());
    let mut links = Links::new(program, &whole, ScalarGates::of(program));
    let mut maps = Maps::default();
    let mut templates = PartialsTemplates::default();
    let mut reached = Slots::default();
    reached.insert(program.outputs().span());
    for step in program.steps.iter().rev() {
        if !step
            .outputs
            .iter()
            .any(|output| reached.overlaps(&output.view.span()))
        {
            continue;
        }
        let first = whole.steps.len();
        match &step.kind {
            Kind::Map(body) => whole
                .steps
                .extend(maps.transpose(step, body, &adjoints, &reached)),
            _ => push_linear(
                step,
                Direction::Reverse,
                &adjoints,
                &mut links,
                &mut templates,
                &mut whole,
            )?,
        }
        links.note_steps(&whole.steps[first..]);
        for new in whole.steps[first..].iter_mut() {
            (new.in_model, new.saves_partials) = (step.in_model, false);
        }
        for input in step.inputs.iter().filter(|input| input.active) {
            reached.insert(input.view.span());
        }
    }
    whole
        .results
        .push(adjoints.always(&View::dense(program.inputs())));
    Ok(whole.verified("transpose"))
}

/// The program with the tangent of each step beside it, along a direction v of its inputs.
///
/// v becomes the last argument, and the tangents of the results follow the results. A step takes
/// the slots below `held_below(step)` for constants.
pub(crate) fn linearize(
    program: &Program,
    held_below: impl Fn(&Step) -> usize,
) -> Result<Program, Error> {
    let mut joint = program.without_steps();
    let mut tangents = Shadows::new(program, Lifetime::Brief, &mut joint);
    joint
        .arguments
        .push(tangents.always(&View::dense(program.inputs())).span());
    joint
        .results
        .extend(program.results.iter().map(|result| tangents.always(result)));
    let mut links = Links::new(program, &joint, ScalarGates::open());
    let mut maps = Maps::default();
    let mut templates = PartialsTemplates::default();
    // A basic block's tangents read its slopes, and their tangents read the basic block's. So such
    // a group has all its values first, where a lone map has values and tangents in one.
    for group in program.steps.chunk_by(|_, next| next.saves_partials) {
        let is_joint = matches!(
            group,
            [Step {
                kind: Kind::Map(_),
                ..
            }]
        );
        if !is_joint {
            joint.steps.extend_from_slice(group);
        }
        for step in group {
            tangents.hold_below(held_below(step));
            let first = joint.steps.len();
            match &step.kind {
                Kind::Map(body) => joint
                    .steps
                    .extend(maps.linearize(step, body, &tangents, is_joint)),
                _ if step
                    .outputs
                    .iter()
                    .all(|output| tangents.of(&output.view).is_none()) => {}
                _ => push_linear(
                    step,
                    Direction::Forward,
                    &tangents,
                    &mut links,
                    &mut templates,
                    &mut joint,
                )?,
            }
            links.note_steps(&joint.steps[first..]);
            for new in &mut joint.steps[first..] {
                (new.in_model, new.saves_partials) = (step.in_model, false);
            }
        }
    }
    Ok(joint.verified("linearize"))
}

/// Adds the steps that carry shadows through one that is not a map.
fn push_linear(
    step: &Step,
    direction: Direction,
    shadows: &Shadows,
    links: &mut Links,
    templates: &mut PartialsTemplates,
    program: &mut Program,
) -> Result<(), Error> {
    let steps = &mut program.steps;
    let one = program.one;
    match &step.kind {
        Kind::Scalars(block) => {
            let partials = block.partials.clone().unwrap_or_else(|| {
                let (partials, saving) = templates.save_partials(step, block, program);
                program.steps.extend(saving);
                partials.into()
            });
            let carried = links.carry(step, block, &partials, direction, shadows, program);
            program.steps.extend(carried);
        }
        Kind::Matmul(shapes) => matmul::carry(step, shapes, direction, shadows, one, steps),
        Kind::Call(primitive, kind) => {
            call::carry(step, primitive, *kind, direction, shadows, steps)?
        }
        Kind::Lookup(it) => lookup::carry(step, *it, direction, shadows, steps),
        Kind::Linalg(_) | Kind::Solve(..) | Kind::Loop(_) | Kind::While(_) | Kind::Root(_) => {
            whole::carry(step, direction, shadows, program)?
        }
        Kind::Map(_) | Kind::RowMaximum(_) | Kind::Zero => {}
    }
    Ok(())
}
