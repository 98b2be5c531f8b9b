//! Loop fission: of an if-converted body with state, only what leads from state to state must run trip by trip.
//!
//! The reverse of a loop computes its values again from rows, and its terms of shared gradients feed
//! nothing. Both can run across a few trips in vectors, before and after the state's own loop.

use super::cost::{LANES_AT_ONCE, of_formula};
use super::if_convert::{IfConverted, TripPort};
use crate::ir::body::{Node, NodeId};
use crate::ir::loops::{Loop, Role};
use crate::list::CollectVec;
use crate::op::Formula;

/// A few trips go through all the phases in turn. The odd ones run in vectors.
pub(crate) const PHASES: usize = 5;
const OF_THE_STATE: usize = 2;

/// While one result is awaited, a processor has time for about this many other operations.
const OPERATIONS_A_WAIT: usize = 8;
/// A trip's share of the cost of starting the kernels.
const START: usize = 60;

pub(crate) fn is_in_vectors(phase: usize) -> bool {
    phase % 2 == 1
}

/// Where a phase finds the value of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Availability {
    /// It is the same in every trip.
    Anywhere,
    /// In the trip's row, which vectors cannot read.
    Row,
    Phase(usize),
}

#[derive(Debug)]
pub(crate) struct Fission {
    sources: Vec<Availability>,
    /// The phase that writes each output.
    pub outputs: Vec<usize>,
    /// For each node that a later phase reads, the number of its column.
    columns: Vec<Option<usize>>,
    pub column_count: usize,
}

impl Fission {
    /// Everything is in one phase, unless several are clearly quicker. `suits_vectors` says of a formula
    /// whether they give a scalar's bits.
    pub fn of(
        it: &Loop,
        converted: &IfConverted,
        suits_vectors: &mut dyn FnMut(Formula) -> bool,
    ) -> Self {
        let whole = Self::by_rule(it, converted, &mut |_, _, _| OF_THE_STATE);
        let split = Self::by_rule(it, converted, &mut |formula, earliest, feeds_state| {
            let last = if feeds_state {
                OF_THE_STATE
            } else {
                PHASES - 1
            };
            let waits = is_in_vectors(earliest) != suits_vectors(formula);
            last.min(earliest + usize::from(waits))
        });
        match 5 * (split.cost(converted) + START) < 4 * whole.cost(converted) {
            true => split,
            false => whole,
        }
    }

    /// `rule` gives the phase of a formula, from the last of its operands' and whether the state needs it.
    fn by_rule(
        it: &Loop,
        converted: &IfConverted,
        rule: &mut dyn FnMut(Formula, usize, bool) -> usize,
    ) -> Self {
        let body = &converted.body;
        let is_state = |port: &TripPort| port.role(&it.outputs).is_some_and(Role::is_state);
        let mut feeds_state = vec![false; body.nodes.len()];
        for (&id, port) in body.outputs.iter().zip(&converted.outputs) {
            feeds_state[id as usize] |= is_state(port);
        }
        for (id, node) in body.nodes.iter().enumerate().rev() {
            if let (Node::Apply(_, operands), true) = (node, feeds_state[id]) {
                operands
                    .iter()
                    .for_each(|&it| feeds_state[it as usize] = true);
            }
        }
        let mut fission = Self {
            sources: Vec::with_capacity(body.nodes.len()),
            outputs: Vec::new(),
            columns: vec![None; body.nodes.len()],
            column_count: 0,
        };
        for (node, feeds_state) in body.nodes.iter().zip(feeds_state) {
            let source = match *node {
                Node::Literal(_) => Availability::Anywhere,
                Node::Input(index) => match converted.inputs[index].role(&it.inputs) {
                    Some(Role::State) => Availability::Phase(OF_THE_STATE),
                    Some(Role::Rows | Role::Table(..)) => Availability::Row,
                    None if converted.inputs[index] == TripPort::Choice => Availability::Row,
                    _ => Availability::Anywhere,
                },
                Node::Apply(formula, operands) => {
                    let earliest = operands
                        .iter()
                        .fold(0, |last, &it| last.max(fission.phase(it)));
                    let phase = rule(formula, earliest, feeds_state);
                    operands.iter().for_each(|&it| fission.note_read(it, phase));
                    Availability::Phase(phase)
                }
            };
            fission.sources.push(source);
        }
        for (&id, port) in body.outputs.iter().zip(&converted.outputs) {
            let phase = match is_state(port) {
                true => OF_THE_STATE,
                false => fission.phase(id).next_multiple_of(2).max(OF_THE_STATE),
            };
            fission.note_read(id, phase);
            fission.outputs.push(phase);
        }
        fission
    }

    /// The phase that computes a node, or that fills its column.
    pub fn phase(&self, id: NodeId) -> usize {
        match self.sources[id as usize] {
            Availability::Phase(phase) => phase,
            _ => 0,
        }
    }

    /// Whether a phase has the value of a node without a column.
    pub fn is_at_hand(&self, id: NodeId, phase: usize) -> bool {
        match self.sources[id as usize] {
            Availability::Anywhere => true,
            Availability::Row => !is_in_vectors(phase),
            Availability::Phase(own) => own == phase,
        }
    }

    pub fn column(&self, id: NodeId) -> Option<usize> {
        self.columns[id as usize]
    }

    fn note_read(&mut self, id: NodeId, phase: usize) {
        if !self.is_at_hand(id, phase) && self.column(id).is_none() {
            self.columns[id as usize] = Some(self.column_count);
            self.column_count += 1;
        }
    }

    /// That of a trip. The state's phase takes at least as long as its longest chain, and what else is
    /// in that phase runs while the chain waits.
    fn cost(&self, converted: &IfConverted) -> usize {
        let nodes = &converted.body.nodes;
        let mut work = [0; PHASES];
        let mut chains = nodes.iter().map(|_| None).collect_vec();
        for (id, node) in nodes.iter().enumerate() {
            let phase = self.phase(id as NodeId);
            work[phase] += usize::from(self.columns[id].is_some());
            chains[id] = match *node {
                Node::Apply(formula, operands) => {
                    work[phase] += of_formula(formula);
                    let longest = operands.iter().filter_map(|&it| chains[it as usize]).max();
                    longest.map(|chain: usize| chain + of_formula(formula).min(OPERATIONS_A_WAIT))
                }
                _ => (phase == OF_THE_STATE).then_some(0),
            };
        }
        self.outputs.iter().for_each(|&phase| work[phase] += 1);
        let own = (0..nodes.len()).filter(|&id| self.phase(id as NodeId) == OF_THE_STATE);
        let longest = own.filter_map(|id| chains[id]).max().unwrap_or(0);
        work[OF_THE_STATE] = work[OF_THE_STATE].max(OPERATIONS_A_WAIT * longest);
        let share = |phase| {
            if is_in_vectors(phase) {
                LANES_AT_ONCE
            } else {
                1
            }
        };
        (0..PHASES).map(|phase| work[phase] / share(phase)).sum()
    }
}
