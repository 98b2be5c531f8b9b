//! The derivatives of a loop with no fixed count are two steps: one with tangents, and its reverse.
//!
//! No third is needed at any order. A derivative of J(x)' u along v, in either direction, is a part
//! of the reverse of the loop that has tangents along v.

use std::sync::Arc;

use super::DraftMatrix;
use super::loops::{OptionalMatrices, derived_bodies, with_state};
use super::programs::chosen;
use super::rules::RuleContext;
use crate::derive::Direction;
use crate::ir::Kind;
use crate::ir::loops::{Loop, Role};
use crate::ir::while_loop::While;
use crate::list::CollectVec;
use crate::math::Error;

/// A loop that has no reverse pass, with its inputs.
struct DraftWhile<'d> {
    it: While,
    inputs: Vec<DraftMatrix<'d>>,
}

impl<'d> DraftWhile<'d> {
    /// The loop with one more pass, which takes these seeds as its last inputs.
    fn derived(
        &self,
        direction: Direction,
        seeds: &[Option<DraftMatrix<'d>>],
        wanted: Vec<bool>,
    ) -> Result<Self, Error> {
        let (draft, onward) = (self.inputs[0].draft, self.it.onward());
        let from = direction.ends(&onward.inputs, &onward.outputs)[0];
        let seeded = with_state(from, seeds.iter().map(Option::is_some));
        let (bodies, outputs) = derived_bodies(draft, onward, direction, [&seeded, &wanted])?;
        let body = &onward.bodies.programs[0];
        let mut inputs = self.inputs.clone();
        for index in (0..from.len()).filter(|&index| seeded[index]) {
            inputs.push(seeds[index].unwrap_or_else(|| match direction {
                Direction::Forward => draft.zeros(body.arguments[index].len()),
                Direction::Reverse => draft.zeros(body.results[index].lanes),
            }));
        }
        let own = onward.inputs.iter().map(|role| match (role, direction) {
            (Role::State, Direction::Reverse) => Role::Rows,
            _ => role.clone(),
        });
        let pass = Loop {
            inputs: own.chain(chosen(from, &seeded)).collect_vec(),
            outputs,
            bodies,
            ..onward.clone()
        };
        let mut it = self.it.clone();
        match direction {
            Direction::Forward => it.forward = Some(pass),
            Direction::Reverse => it.backward = Some((pass, wanted)),
        }
        Ok(Self { it, inputs })
    }

    fn emit(&self) -> Vec<DraftMatrix<'d>> {
        let shapes = self.it.output_lengths().into_iter().map(|len| (1, len));
        (self.inputs[0].draft).whole(Kind::While(Arc::new(self.it.clone())), &self.inputs, shapes)
    }

    /// The loop whose state has a tangent for each part of this one's.
    fn along(&self, tangents: &[Option<DraftMatrix<'d>>]) -> Result<Self, Error> {
        let all = vec![true; self.it.onward().outputs.len()];
        self.derived(Direction::Forward, tangents, all)
    }

    /// The last tangents of a loop that [`along`](Self::along) gave.
    fn tangents(&self) -> OptionalMatrices<'d> {
        let outputs = self.emit().into_iter().map(Some);
        outputs
            .skip(self.it.onward().outputs.len() / 2 - 1)
            .collect_vec()
    }

    /// The adjoint of each input that is wanted. Inputs past the end of that list are not.
    fn pull_back(
        &self,
        adjoints: &[Option<DraftMatrix<'d>>],
        wanted: &[bool],
    ) -> Result<OptionalMatrices<'d>, Error> {
        let flags = wanted.iter().copied().chain(std::iter::repeat(false));
        let given = with_state(&self.it.onward().inputs, flags);
        let reverse = self.derived(Direction::Reverse, adjoints, given.clone())?;
        let mut terms = reverse.emit().into_iter();
        let term = |&flag: &bool| flag.then(|| terms.next())?;
        Ok(given[..wanted.len()].iter().map(term).collect_vec())
    }
}

pub(super) fn carry(context: RuleContext, it: &While) -> Result<(), Error> {
    let (derivatives, direction) = (context.derivatives, context.direction);
    let (count, parts) = (it.onward().inputs.len(), it.onward().outputs.len());
    let inputs: OptionalMatrices = context.inputs.iter().copied().map(Some).collect_vec();
    // The step's output for each result of the loop, or in reverse for each of its inputs.
    let mut own = context.outputs.into_iter();
    let outputs: OptionalMatrices = match &it.backward {
        Some((_, given)) => (given.iter().map(|&flag| flag.then(|| own.next())?)).collect_vec(),
        None if it.is_primal() => vec![own.next()],
        None => [None].into_iter().chain(own.map(Some)).collect_vec(),
    };
    let [from, to] = direction.ends(&inputs, &outputs);
    let wants = |it: &Option<DraftMatrix>| it.is_some_and(|it| derivatives.wants(it));
    let wanted: Vec<bool> = to.iter().map(wants).collect_vec();
    if !wanted.contains(&true) {
        return Ok(());
    }
    let seeds: OptionalMatrices = (from.iter().map(|it| derivatives.get((*it)?))).collect_vec();
    if seeds.iter().all(Option::is_none) {
        return Ok(());
    }
    let run = DraftWhile {
        it: While {
            backward: None,
            ..it.clone()
        },
        inputs: context.inputs[..count].to_vec(),
    };
    let weights = &inputs[count..];
    let terms = match (direction, it.backward.is_some()) {
        (Direction::Forward, false) => run.along(&seeds)?.tangents(),
        (Direction::Reverse, false) => run.pull_back(&seeds, &wanted)?,
        (Direction::Forward, true) => {
            let (tangents, of_weights) = seeds.split_at(count);
            (run.along(tangents)?).pull_back(&[of_weights, weights].concat(), &wanted)?
        }
        (Direction::Reverse, true) => {
            let (moving, adjoints) = (run.along(&seeds)?, [&vec![None; parts], weights].concat());
            let mut terms = moving.pull_back(&adjoints, &wanted[..count])?;
            if wanted[count..].contains(&true) {
                terms.extend(moving.tangents());
            }
            terms
        }
    };
    for ((to, term), is_wanted) in to.iter().zip(terms).zip(wanted) {
        if let (Some(to), Some(term), true) = (to, term, is_wanted) {
            derivatives.add(*to, term);
        }
    }
    Ok(())
}
