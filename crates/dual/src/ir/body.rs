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

    /// The formula of the last node, if that is an operation.
    pub fn last_formula(&self) -> Option<Formula> {
        match self.nodes.last()? {
            Node::Apply(formula, _) => Some(*formula),
            _ => None,
        }
    }
}
