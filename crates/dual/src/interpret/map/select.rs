//! Choosing the passes that evaluate a body.
//!
//! A product stays unevaluated until it meets a sum, so signs and uniform factors cost nothing,
//! and most passes multiply and add. Everything but [`Op::Scale`] rounds where it would alone.
//! How a node rounds never depends on what else reads it, so all slices of a program agree exactly.

use smallvec::SmallVec;

use super::pass::{Monomial, Pass, Passes, TileRef};
use crate::ir::body::{Body, Node, NodeId};
use crate::ir::{Output, Pattern, Step, View, Write, merged};
use crate::list::{CollectVec, MapEach};
use crate::op::{Formula, Op, Partial};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ViewKind {
    Dense,
    Uniform,
    Scattered,
}

/// The cache key of a compiled map: all that the passes of a body depend on in its step.
#[derive(PartialEq, Eq, Hash)]
pub(in crate::interpret) struct MapSignature {
    inputs: Vec<ViewKind>,
    /// Each output's kind, and whether it is added to.
    outputs: Vec<(ViewKind, bool)>,
    /// Whether each output may share slots with another, if there are several.
    pub overlaps: Vec<bool>,
}

fn overlaps(outputs: &[Output]) -> Vec<bool> {
    let spans = merged(outputs.iter().map(|it| (it.view.span(), 0)).collect_vec());
    let group = |output: &Output| spans.partition_point(|(span, _)| span.end <= output.view.start);
    let mut members = vec![0; spans.len() + 1];
    for it in outputs.iter() {
        members[group(it)] += 1;
    }
    outputs
        .iter()
        .map(|it| members[group(it)] > 1)
        .collect_vec()
}

impl MapSignature {
    pub fn of(step: &Step) -> Self {
        let access = |view: &View| match view.pattern {
            Pattern::Dense => ViewKind::Dense,
            Pattern::Uniform => ViewKind::Uniform,
            _ => ViewKind::Scattered,
        };
        let outputs = step
            .outputs
            .iter()
            .map(|output| (access(&output.view), output.write == Write::Add));
        Self {
            inputs: step
                .inputs
                .iter()
                .map(|input| access(&input.view))
                .collect_vec(),
            outputs: outputs.collect_vec(),
            overlaps: match &step.outputs[..] {
                [] | [_] => Vec::new(),
                several => overlaps(several),
            },
        }
    }
}

struct Selection<'a> {
    body: &'a Body,
    signature: &'a MapSignature,
    /// How often each node is read. One that never is gets no pass.
    reads: Vec<u32>,
    /// The outputs of each node.
    outputs: Vec<SmallVec<[u32; 2]>>,
    /// What each node is so far.
    values: Vec<Option<Monomial>>,
    /// Where each node has been evaluated.
    places: Vec<Option<TileRef>>,
    passes: Vec<Pass>,
    temporaries: u32,
}

pub(super) fn select(body: &Body, signature: &MapSignature) -> Passes {
    let mut outputs = vec![SmallVec::new(); body.nodes.len()];
    for (&id, index) in body.outputs.iter().zip(0..) {
        outputs[id as usize].push(index);
    }
    let mut selection = Selection {
        outputs,
        body,
        signature,
        reads: count_reads(body),
        values: vec![None; body.nodes.len()],
        places: vec![None; body.nodes.len()],
        passes: Vec::new(),
        temporaries: 0,
    };
    for (id, node) in (0..).zip(&body.nodes) {
        if let Node::Apply(formula, operands) = *node
            && selection.reads[id as usize] > 0
            && selection.values[id as usize].is_none()
        {
            selection.values[id as usize] = selection.apply(id, formula, operands);
        }
        selection.check(id);
        selection.deliver(id);
    }
    Passes::new(selection.passes, selection.temporaries as usize)
}

fn count_reads(body: &Body) -> Vec<u32> {
    let mut reads = vec![0; body.nodes.len()];
    for id in body
        .outputs
        .iter()
        .chain(body.checks.iter().map(|check| &check.node))
    {
        reads[*id as usize] += 1;
    }
    for (id, node) in body.nodes.iter().enumerate().rev() {
        if let (Node::Apply(formula, operands), 1..) = (node, reads[id]) {
            for side in (0..4).filter(|&side| formula.reads(side)) {
                reads[operands[side] as usize] += 1;
            }
        }
    }
    reads
}

impl Selection<'_> {
    /// The dense output that this node sets or adds to.
    fn dense_output(&self, id: NodeId, is_added: bool) -> Option<TileRef> {
        let is_wanted =
            |&index: &u32| self.signature.outputs[index as usize] == (ViewKind::Dense, is_added);
        (self.outputs[id as usize].iter().copied().find(is_wanted)).map(TileRef::Output)
    }

    /// Where to evaluate a node: straight into its output if it has one.
    fn destination(&mut self, id: NodeId) -> TileRef {
        self.dense_output(id, false).unwrap_or_else(|| {
            self.temporaries += 1;
            TileRef::Scratch(self.temporaries - 1)
        })
    }

    fn combine(&mut self, out: TileRef, [a, b]: [Monomial; 2], is_added: bool) {
        let terms = if a.vector_count() >= b.vector_count() {
            [a, b]
        } else {
            [b, a]
        };
        self.passes.push(Pass::combine(out, terms, is_added));
    }

    /// A node that has been computed. An input is fetched when it is first needed.
    fn product(&mut self, id: NodeId) -> Monomial {
        let product =
            self.values[id as usize].unwrap_or_else(|| match self.body.nodes[id as usize] {
                Node::Literal(bits) => Monomial::literal(f64::from_bits(bits)),
                Node::Input(input) => match self.signature.inputs[input] {
                    ViewKind::Dense => Monomial::vector(TileRef::Input(input as u32)),
                    ViewKind::Uniform => Monomial {
                        uniforms: [Some(input as u32), None],
                        ..Monomial::literal(1.0)
                    },
                    ViewKind::Scattered => {
                        let out = self.destination(id);
                        self.passes.push(Pass::Gather { out, input });
                        Monomial::vector(out)
                    }
                },
                Node::Apply(..) => unreachable!("operands come first"),
            });
        *self.values[id as usize].insert(product)
    }

    /// A node as a vector.
    fn vector(&mut self, id: NodeId) -> TileRef {
        let product = self.product(id);
        if let Some(place) = product.vectors[0].filter(|_| product.is_bare() && product.scale > 0.0)
        {
            return place;
        }
        let place = self.places[id as usize].unwrap_or_else(|| {
            let out = self.destination(id);
            self.combine(out, [product, Monomial::NOTHING], false);
            out
        });
        self.places[id as usize] = Some(place);
        if !product.is_loose {
            self.values[id as usize] = Some(Monomial::vector(place));
        }
        place
    }

    /// Evaluates factors until the rest fit in one product. Unless that `is_loose`, the second must
    /// be a bare vector.
    fn multiply(&mut self, ids: [NodeId; 2], is_loose: bool) -> Monomial {
        let mut factors = ids.map_each(|id| self.product(id));
        loop {
            let [a, b] = factors;
            let mut orders = [(a, b), (b, a)]
                .into_iter()
                .filter(|(_, last)| is_loose || last.is_bare());
            if let Some(product) = orders.find_map(|(first, last)| first.times(last)) {
                return Monomial {
                    is_loose,
                    ..product
                };
            }
            let size = |it: Monomial| {
                (
                    !it.is_bare(),
                    it.vector_count(),
                    it.uniforms.iter().flatten().count(),
                )
            };
            let larger = ids[usize::from(size(b) > size(a))];
            let place = self.vector(larger);
            for side in (0..2).filter(|&side| ids[side] == larger) {
                factors[side] = Monomial::vector(place);
            }
        }
    }

    /// `None` if the node went straight into its only use.
    fn apply(&mut self, id: NodeId, formula: Formula, operands: [NodeId; 4]) -> Option<Monomial> {
        let [a, b, ..] = operands;
        Some(match (formula.op, formula.partial) {
            (Op::Copy, None) => self.product(a),
            (Op::Neg, None) => self.product(a).scaled(-1.0),
            (Op::Add, None) if a == b => self.product(a).scaled(2.0),
            (Op::Mul | Op::Square | Op::Scale, None) => {
                self.multiply([a, b], formula.op == Op::Scale)
            }
            (Op::Add | Op::Sub, None) => {
                let sign = if formula.op == Op::Sub { -1.0 } else { 1.0 };
                let terms = [self.product(a), self.product(b).scaled(sign)];
                if let (1, Some(out)) = (self.reads[id as usize], self.dense_output(id, true)) {
                    self.combine(out, terms, true);
                    return None;
                }
                let out = self.destination(id);
                self.combine(out, terms, false);
                Monomial::vector(out)
            }
            _ => Monomial::vector(self.evaluate(id, formula, operands)),
        })
    }

    fn evaluate(&mut self, id: NodeId, formula: Formula, operands: [NodeId; 4]) -> TileRef {
        let places =
            [0, 1, 2, 3].map_each(|side| formula.reads(side).then(|| self.vector(operands[side])));
        let out = self.destination(id);
        let filler = places.into_iter().flatten().next();
        let its_partial = Node::Apply(
            formula.op.with(Partial::A),
            [operands[0], operands[1], id, id],
        );
        let is_partial =
            |other: &usize| self.body.nodes[*other] == its_partial && self.reads[*other] > 0;
        let partial = (id as usize..self.body.nodes.len())
            .find(is_partial)
            .filter(|_| formula.partial.is_none());
        let partial = partial.map(|other| {
            let place = self.destination(other as NodeId);
            self.values[other] = Some(Monomial::vector(place));
            place
        });
        let operands = places.map_each(|place| place.or(filler).unwrap_or(out));
        self.passes.push(Pass::Evaluate {
            formula,
            out,
            partial,
            operands,
        });
        out
    }

    fn check(&mut self, id: NodeId) {
        for check in self.body.checks.iter().filter(|check| check.node == id) {
            if let Node::Apply(formula, [a, b, ..]) = self.body.nodes[id as usize] {
                let places = [id, a, b].map_each(|id| self.vector(id));
                self.passes.push(Pass::Check {
                    op: formula.op,
                    expected: check.expected,
                    places,
                });
            }
        }
    }

    /// Writes a node to the outputs that it has not reached yet.
    fn deliver(&mut self, id: NodeId) {
        let node = self.body.nodes[id as usize];
        if matches!(node, Node::Apply(..)) && self.values[id as usize].is_none() {
            return;
        }
        for output in self.outputs[id as usize]
            .clone()
            .into_iter()
            .map(|it| it as usize)
        {
            let (access, is_added) = self.signature.outputs[output];
            let mut product = self.product(id);
            let is_evaluated_first = match access {
                ViewKind::Dense => !is_added && !product.is_bare(),
                // A value's common factor stays inside, since without it the sum might overflow.
                ViewKind::Uniform => product.uniforms[0].is_some() && !product.is_loose,
                ViewKind::Scattered => product.vector_count() != 1,
            };
            if is_evaluated_first {
                product = Monomial::vector(self.vector(id));
            }
            let out = TileRef::Output(output as u32);
            match access {
                ViewKind::Dense if product.vectors[0] == Some(out) => {}
                ViewKind::Dense => self.combine(out, [product, Monomial::NOTHING], is_added),
                ViewKind::Uniform => self.passes.push(Pass::Reduce { output, product }),
                ViewKind::Scattered => self.passes.push(Pass::Scatter { output, product }),
            }
        }
    }
}
