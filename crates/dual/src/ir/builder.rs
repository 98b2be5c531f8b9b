//! Building a body by computing with symbols.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::body::{Body, Check, Node, NodeId};
use crate::list::{CollectVec, MapEach};
use crate::op::{Formula, Number, Op};

/// Collects nodes, and makes each only once. Inputs are known by names of the caller's choosing.
pub(crate) struct Builder<Name> {
    graph: BodyGraph,
    names: RefCell<Vec<Name>>,
}

#[derive(Default)]
pub(crate) struct BodyGraph {
    nodes: RefCell<Vec<Node>>,
    is_active: RefCell<Vec<bool>>,
    ids: RefCell<FxHashMap<Node, NodeId>>,
}

/// A number whose operations add nodes to a graph.
#[derive(Clone, Copy)]
pub(crate) enum Symbol<'g> {
    Literal(f64),
    Node(&'g BodyGraph, NodeId),
}

/// A finished body, with the name of each input and whether it is active.
pub(crate) struct Built<Name> {
    pub body: Arc<Body>,
    pub inputs: Vec<(Name, bool)>,
}

impl BodyGraph {
    fn add(&self, node: Node, active: bool) -> NodeId {
        let mut nodes = self.nodes.borrow_mut();
        *self.ids.borrow_mut().entry(node).or_insert_with(|| {
            nodes.push(node);
            self.is_active.borrow_mut().push(active);
            nodes.len() as NodeId - 1
        })
    }

    pub fn id(&self, symbol: Symbol) -> NodeId {
        match symbol {
            Symbol::Literal(value) => self.add(Node::Literal(value.to_bits()), false),
            Symbol::Node(_, id) => id,
        }
    }

    pub fn len(&self) -> NodeId {
        self.nodes.borrow().len() as NodeId
    }

    pub fn node(&self, id: NodeId) -> Node {
        self.nodes.borrow()[id as usize]
    }

    pub fn is_active(&self, id: NodeId) -> bool {
        self.is_active.borrow()[id as usize]
    }

    pub fn symbol(&self, id: NodeId) -> Symbol<'_> {
        match self.node(id) {
            Node::Literal(bits) => Symbol::Literal(f64::from_bits(bits)),
            _ => Symbol::Node(self, id),
        }
    }
}

impl Symbol<'_> {
    pub fn of(formula: Formula, operands: [Self; 4]) -> Self {
        let used = &operands[..formula.arity()];
        let Some(graph) = used.iter().find_map(|operand| operand.graph()) else {
            return Self::Literal(
                formula.look_up(operands.map_each(|operand| operand.literal().unwrap_or(0.0))),
            );
        };
        if formula == Op::Scale.into() {
            for (factor, other) in [(used[0], used[1]), (used[1], used[0])] {
                match factor.literal() {
                    Some(1.0) => return other,
                    Some(-1.0) => return Self::apply(Op::Neg, [other; 4]),
                    _ => {}
                }
            }
        }
        let ids = [0, 1, 2, 3].map_each(|side| graph.id(*used.get(side).unwrap_or(&used[0])));
        let active =
            (0..used.len()).any(|side| formula.varies_with(side) && graph.is_active(ids[side]));
        Self::Node(graph, graph.add(Node::Apply(formula, ids), active))
    }

    fn literal(self) -> Option<f64> {
        match self {
            Self::Literal(value) => Some(value),
            Self::Node(..) => None,
        }
    }
}

impl<'g> Symbol<'g> {
    fn graph(self) -> Option<&'g BodyGraph> {
        match self {
            Self::Literal(_) => None,
            Self::Node(graph, _) => Some(graph),
        }
    }

    pub fn is_active(self) -> bool {
        matches!(self, Self::Node(graph, id) if graph.is_active(id))
    }
}

impl Number for Symbol<'_> {
    fn constant(value: f64) -> Self {
        Self::Literal(value)
    }

    fn apply(op: Op, operands: [Self; 4]) -> Self {
        Self::of(op.into(), operands)
    }
}

impl<Name: Clone + PartialEq> Builder<Name> {
    pub fn new() -> Self {
        Self {
            graph: BodyGraph::default(),
            names: RefCell::default(),
        }
    }

    pub fn graph(&self) -> &BodyGraph {
        &self.graph
    }

    pub fn input(&self, name: Name, active: bool) -> Symbol<'_> {
        let mut names = self.names.borrow_mut();
        let index = names
            .iter()
            .position(|known| *known == name)
            .unwrap_or_else(|| {
                names.push(name);
                names.len() - 1
            });
        Symbol::Node(&self.graph, self.graph.add(Node::Input(index), active))
    }

    /// The name of a node that is an input.
    pub fn name(&self, id: NodeId) -> Option<Name> {
        match self.graph.node(id) {
            Node::Input(index) => Some(self.names.borrow()[index].clone()),
            _ => None,
        }
    }

    /// Adds the nodes of a body, each operation by way of `apply`. Returns its outputs and checks.
    pub fn import<'g>(
        &'g self,
        body: &Body,
        mut input: impl FnMut(usize) -> Symbol<'g>,
        apply: fn(Formula, [Symbol<'g>; 4]) -> Symbol<'g>,
    ) -> (Vec<NodeId>, Vec<Check>) {
        let mut symbols: Vec<Symbol> = Vec::with_capacity(body.nodes.len());
        for node in &body.nodes {
            symbols.push(match *node {
                Node::Input(index) => input(index),
                Node::Literal(bits) => Symbol::Literal(f64::from_bits(bits)),
                Node::Apply(formula, ids) => {
                    apply(formula, ids.map_each(|id| symbols[id as usize]))
                }
            });
        }
        let moved = |id: NodeId| self.graph.id(symbols[id as usize]);
        let checks = body.checks.iter().map(|check| Check {
            node: moved(check.node),
            ..*check
        });
        (
            body.outputs.iter().map(|&id| moved(id)).collect_vec(),
            checks.collect_vec(),
        )
    }

    /// The body for these outputs and checks, and no more. Nodes that are `stored` become inputs.
    pub fn finish(
        &self,
        outputs: &[NodeId],
        checks: &[Check],
        stored: &[(NodeId, Name)],
    ) -> Built<Name> {
        let mut loads = vec![None; self.graph.len() as usize];
        for (id, name) in stored {
            loads[*id as usize] = Some(name);
        }
        let is_stored = |id: NodeId| loads[id as usize].is_some();
        let (body, sources) =
            Body::extract(&self.graph.nodes.borrow(), outputs, checks, &is_stored);
        let mut inputs = Vec::with_capacity(sources.len());
        for id in sources {
            let name = self.name(id).or_else(|| loads[id as usize].cloned());
            inputs.push((
                name.expect("it is an input or is stored"),
                self.graph.is_active(id),
            ));
        }
        Built {
            body: Arc::new(body),
            inputs,
        }
    }
}
