//! What a map does in each lane.

use std::sync::Arc;

use crate::list::{CollectVec, MapEach};
use crate::op::{Formula, Op};

/// The number of a node in its body.
pub(crate) type NodeId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// This lane of one of the step's inputs.
    Input(usize),
    /// The bits of an `f64` from the table. A closure's own constants are inputs.
    Literal(u64),
    /// Operands are earlier nodes. Those past the formula's arity repeat the first.
    Apply(Formula, [NodeId; 4]),
}

/// A comparison whose ties are tallied if it is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Check {
    pub node: NodeId,
    /// The outcome that every lane must have, if the check is a guard.
    pub expected: Option<bool>,
}

/// A pure expression. It names no slots, so the maps of one loop can share it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Body {
    pub nodes: Vec<Node>,
    /// The node for each of the step's outputs.
    pub outputs: Vec<NodeId>,
    pub checks: Vec<Check>,
}

impl Body {
    /// One operation on as many inputs as it takes.
    pub fn of(op: Op) -> Arc<Self> {
        let result = op.arity() as NodeId;
        let operands = [0, 1, 2, 3].map_each(|side| if side < result { side } else { 0 });
        let inputs = (0..op.arity()).map(Node::Input);
        let check = op.is_watched().then_some(Check {
            node: result,
            expected: None,
        });
        Arc::new(Self {
            nodes: inputs
                .chain([Node::Apply(op.into(), operands)])
                .collect_vec(),
            outputs: vec![result],
            checks: check.into_iter().collect_vec(),
        })
    }

    /// The body that these outputs and checks need of some nodes, and the node behind each of its inputs.
    pub fn extract(
        nodes: &[Node],
        outputs: &[NodeId],
        checks: &[Check],
        is_stored: &dyn Fn(NodeId) -> bool,
    ) -> (Self, Vec<NodeId>) {
        let mut is_live = vec![false; nodes.len()];
        for &id in outputs {
            is_live[id as usize] = true;
        }
        for check in checks {
            is_live[check.node as usize] = true;
        }
        for (id, node) in nodes.iter().enumerate().rev() {
            if let Node::Apply(_, operands) = node
                && is_live[id]
                && !is_stored(id as NodeId)
            {
                for &operand in operands {
                    is_live[operand as usize] = true;
                }
            }
        }

        let mut body = Self::default();
        let mut sources = Vec::new();
        let mut moved = vec![0; nodes.len()];
        for (id, &node) in nodes.iter().enumerate().filter(|(id, _)| is_live[*id]) {
            moved[id] = body.nodes.len() as NodeId;
            body.nodes.push(match node {
                Node::Literal(_) => node,
                Node::Apply(formula, ids) if !is_stored(id as NodeId) => {
                    Node::Apply(formula, ids.map_each(|id| moved[id as usize]))
                }
                Node::Apply(..) | Node::Input(_) => {
                    sources.push(id as NodeId);
                    Node::Input(sources.len() - 1)
                }
            });
        }
        body.outputs = outputs.iter().map(|&id| moved[id as usize]).collect_vec();
        let renumbered = |check: &Check| Check {
            node: moved[check.node as usize],
            ..*check
        };
        body.checks = checks.iter().map(renumbered).collect_vec();
        (body, sources)
    }

    /// The formula of the last node, if that is an operation.
    pub fn last_formula(&self) -> Option<Formula> {
        match self.nodes.last()? {
            Node::Apply(formula, _) => Some(*formula),
            _ => None,
        }
    }
}
