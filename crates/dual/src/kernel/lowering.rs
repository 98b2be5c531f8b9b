//! Differentiating an elementwise expression symbolically, into the passes of a [`Kernel`].
//!
//! Products are kept unevaluated until they meet a sum, so signs and constant factors cost
//! nothing, an addition passes its adjoint on without a loop, and most passes multiply and add.

use super::elementwise::{Kernel, Leaf};
use super::pass::{Addend, Pass, Place, Product, TILE, assign_tiles};
use crate::primitive::{Op, Partial};
use crate::sweep::memory::Plane;
use crate::tape::layout::Layout;

/// A node of an expression. Operands are indices of earlier nodes, and the last node is the root.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Node {
    Leaf(usize),
    Apply(Op, [usize; 2]),
}

struct Lowering<'a> {
    nodes: &'a [Node],
    leaves: &'a [Leaf],
    active: Vec<bool>,
    /// Whether a derivative formula reads the node's value and tangent.
    reread: Vec<bool>,
    /// The slots of nodes that outlive their tile.
    slots: Vec<Option<usize>>,
    /// The slot of the sum over all lanes, if that is the result.
    sum: Option<usize>,
    passes: Vec<Pass>,
    temporaries: usize,
}

impl Kernel {
    /// Lowers an expression whose results go to the slots from `out`, or whose sum goes to that one.
    /// `allocate` provides slots for one more vector, for the intermediate results that derivatives need.
    pub fn new(
        nodes: &[Node],
        leaves: Vec<Leaf>,
        lanes: usize,
        out: usize,
        is_summed: bool,
        mut allocate: impl FnMut() -> usize,
    ) -> Self {
        let mut lowering = Lowering {
            nodes,
            leaves: &leaves,
            active: Vec::with_capacity(nodes.len()),
            reread: vec![false; nodes.len()],
            slots: vec![None; nodes.len()],
            sum: is_summed.then_some(out),
            passes: Vec::new(),
            temporaries: 0,
        };
        lowering.find_activity();
        let Some(&Node::Apply(root, _)) = nodes.last() else {
            unreachable!("the root is an operation")
        };
        for (index, node) in nodes.iter().enumerate() {
            if let Node::Apply(op, _) = node {
                let kept =
                    lowering.reread[index] || (lowering.active[index] && !op.is_arithmetic());
                lowering.slots[index] = if index + 1 == nodes.len() && !is_summed {
                    Some(out)
                } else {
                    kept.then(&mut allocate)
                };
            }
        }
        let mut tiles = 0;
        let mut lower = |emit: fn(&mut Lowering)| {
            emit(&mut lowering);
            let mut passes = std::mem::take(&mut lowering.passes);
            tiles = tiles.max(assign_tiles(
                &mut passes,
                std::mem::take(&mut lowering.temporaries),
            ));
            passes
        };
        let (value, tangent) = (lower(|it| it.values()), lower(|it| it.tangents()));
        let (adjoint, second) = (
            lower(|it| it.adjoints(false)),
            lower(|it| it.adjoints(true)),
        );
        Self {
            lanes,
            out,
            leaves,
            expected: None,
            is_summed,
            root,
            scratch: tiles * TILE,
            value,
            tangent,
            adjoint,
            second,
        }
    }

    /// Whether a derivative flows through `op` of operands with this activity.
    pub fn flows(op: Op, active: [bool; 2]) -> [bool; 2] {
        [
            active[0] && op.has(Partial::A),
            active[1] && op.has(Partial::B),
        ]
    }
}

impl Lowering<'_> {
    /// A node's operation, its operands, and which of them carry a derivative into it.
    fn operation(&self, index: usize) -> Option<(Op, [usize; 2], [bool; 2])> {
        let Node::Apply(op, operands) = self.nodes[index] else {
            return None;
        };
        Some((
            op,
            operands,
            Kernel::flows(op, operands.map(|operand| self.active[operand])),
        ))
    }

    fn find_activity(&mut self) {
        for (index, node) in self.nodes.iter().enumerate() {
            let Some((op, operands, flows)) = self.operation(index) else {
                self.active
                    .push(matches!(*node, Node::Leaf(leaf) if self.leaves[leaf].active));
                continue;
            };
            self.active.push(flows[0] || flows[1]);
            for side in 0..2 {
                self.reread[operands[side]] |= match op {
                    Op::Add | Op::Sub | Op::Neg | Op::Copy => false,
                    Op::Mul => flows[1 - side],
                    _ => flows[0] || flows[1],
                };
            }
        }
    }

    fn temporary(&mut self) -> Place {
        self.temporaries += 1;
        Place {
            plane: Plane::Scratch,
            offset: self.temporaries - 1,
        }
    }

    /// A leaf or a kept node, in one plane.
    fn read(&mut self, index: usize, plane: Plane) -> Product {
        let Node::Leaf(leaf) = self.nodes[index] else {
            return Product::vector(Place {
                plane,
                offset: self.slots[index].expect("reread nodes are kept"),
            });
        };
        match self.leaves[leaf].layout {
            Layout::Dense(offset) => Product::vector(Place { plane, offset }),
            Layout::Uniform(offset) => Product::uniform(Place { plane, offset }),
            _ => {
                let out = self.temporary();
                self.passes.push(Pass::Gather { out, plane, leaf });
                Product::vector(out)
            }
        }
    }

    /// Evaluates a product into `out`, or wherever is cheapest.
    fn store(&mut self, product: Product, out: Option<Place>) -> Place {
        if let Some(Addend::Vector(place)) = product.as_addend()
            && out.is_none_or(|out| out == place)
        {
            return place;
        }
        let out = out.unwrap_or_else(|| self.temporary());
        self.passes.push(Pass::MultiplyAdd {
            out,
            product,
            addend: Addend::Nothing,
        });
        out
    }

    fn evaluated(&mut self, product: Product) -> Product {
        if product.as_addend().is_some() {
            product
        } else {
            Product::vector(self.store(product, None))
        }
    }

    fn times(&mut self, mut left: Product, mut right: Product) -> Product {
        while left.vector_count() + right.vector_count() > 2
            || (left.uniform.is_some() && right.uniform.is_some())
        {
            let larger = if left.vector_count() + usize::from(left.uniform.is_some())
                >= right.vector_count() + usize::from(right.uniform.is_some())
            {
                &mut left
            } else {
                &mut right
            };
            *larger = Product::vector(self.store(*larger, None));
        }
        let mut vectors = left.vectors.into_iter().chain(right.vectors).flatten();
        Product {
            scale: left.scale * right.scale,
            uniform: left.uniform.or(right.uniform),
            vectors: [vectors.next(), vectors.next()],
        }
    }

    /// Evaluates a sum into `out`, or into a temporary.
    fn plus(&mut self, left: Product, right: Product, out: Option<Place>) -> Product {
        let (product, other) = if right.as_addend().is_some() {
            (left, right)
        } else {
            (right, left)
        };
        let addend = self
            .evaluated(other)
            .as_addend()
            .expect("it was just evaluated");
        let out = out.unwrap_or_else(|| self.temporary());
        self.passes.push(Pass::MultiplyAdd {
            out,
            product,
            addend,
        });
        Product::vector(out)
    }

    fn total(&mut self, terms: [Option<Product>; 2], out: Option<Place>) -> Option<Product> {
        match terms {
            [Some(left), Some(right)] => Some(self.plus(left, right, out)),
            [left, right] => left.or(right),
        }
    }

    /// The value pass rounds exactly where the scalar operations would.
    fn values(&mut self) {
        let mut values: Vec<Option<Product>> = vec![None; self.nodes.len()];
        for index in 0..self.nodes.len() {
            let Some((op, operands, _)) = self.operation(index) else {
                continue;
            };
            let place = |plane| self.slots[index].map(|offset| Place { plane, offset });
            let (out, slope) = (
                place(Plane::Value),
                place(Plane::Slope).filter(|_| self.active[index]),
            );
            let mut operand = |side: usize| {
                let node = operands[side];
                let mut value = values[node].unwrap_or_else(|| self.read(node, Plane::Value));
                if !op.is_arithmetic() {
                    value = Product::vector(self.store(value, None));
                } else if matches!(op, Op::Mul | Op::Square) {
                    value = self.evaluated(value);
                }
                *values[node].insert(value)
            };
            let (a, b) = (operand(0), operand(1));
            let value = match op {
                Op::Add => self.plus(a, b, out),
                Op::Sub => self.plus(a, b.scaled(-1.0), out),
                Op::Mul | Op::Square => self.times(a, b),
                Op::Neg => a.scaled(-1.0),
                Op::Copy => a,
                _ => {
                    let operands = [self.store(a, None), self.store(b, None)];
                    let out = out.unwrap_or_else(|| self.temporary());
                    self.passes.push(Pass::Evaluate {
                        op,
                        out,
                        slope,
                        operands,
                    });
                    Product::vector(out)
                }
            };
            values[index] = Some(if out.is_some() {
                Product::vector(self.store(value, out))
            } else {
                value
            });
        }
        if let Some(mut terms) = values.pop().flatten().filter(|_| self.sum.is_some()) {
            // A common factor stays inside, since without it the sum might overflow.
            if terms.uniform.is_some() {
                terms = Product::vector(self.store(terms, None));
            }
            self.add_up(Plane::Value, Some(terms));
        }
    }

    fn add_up(&mut self, plane: Plane, terms: Option<Product>) {
        self.passes
            .extend(self.sum.zip(terms).map(|(offset, product)| Pass::Reduce {
                out: Place { plane, offset },
                product,
            }));
    }

    /// One partial derivative of a node.
    fn partial(&mut self, index: usize, partial: Partial) -> Product {
        let (op, operands, _) = self.operation(index).expect("leaves have no partials");
        match (op, partial) {
            (Op::Sub, Partial::B) | (Op::Neg, _) => Product::literal(-1.0),
            (Op::Mul, Partial::A) => self.read(operands[1], Plane::Value),
            (Op::Mul, Partial::B) => self.read(operands[0], Plane::Value),
            (Op::Square, Partial::A) => self.read(operands[0], Plane::Value).scaled(2.0),
            (Op::Square, _) => Product::literal(2.0),
            (Op::Add | Op::Sub | Op::Mul | Op::Copy, _) => Product::literal(1.0),
            (_, Partial::A) => self.read(index, Plane::Slope),
            _ => {
                let mut vector = |node, plane| {
                    let product = self.read(node, plane);
                    self.store(product, None)
                };
                let a = vector(operands[0], Plane::Value);
                let b = if operands[1] == operands[0] {
                    a
                } else {
                    vector(operands[1], Plane::Value)
                };
                let point = [
                    a,
                    b,
                    vector(index, Plane::Value),
                    vector(index, Plane::Slope),
                ];
                let out = self.temporary();
                self.passes.push(Pass::Differentiate {
                    op,
                    partial,
                    out,
                    point,
                });
                Product::vector(out)
            }
        }
    }

    /// The sum over a node's active operands of one of `partials` times the operand's tangent.
    fn chain(
        &mut self,
        index: usize,
        partials: [Partial; 2],
        tangents: &[Option<Product>],
        out: Option<Place>,
    ) -> Option<Product> {
        let (op, operands, flows) = self.operation(index)?;
        let terms = [0, 1].map(|side| {
            (flows[side] && op.has(partials[side])).then(|| {
                let known = tangents.get(operands[side]).copied().flatten();
                let tangent = known.unwrap_or_else(|| self.read(operands[side], Plane::Tangent));
                let slope = self.partial(index, partials[side]);
                self.times(tangent, slope)
            })
        });
        self.total(terms, out)
    }

    fn tangents(&mut self) {
        let mut tangents = vec![None; self.nodes.len()];
        for index in 0..self.nodes.len() {
            let kept = self.slots[index].filter(|_| {
                self.reread[index] || (index + 1 == self.nodes.len() && self.sum.is_none())
            });
            let out = kept.map(|offset| Place {
                plane: Plane::Tangent,
                offset,
            });
            let tangent = self.chain(index, [Partial::A, Partial::B], &tangents, out);
            tangents[index] = tangent.map(|tangent| {
                if out.is_some() {
                    Product::vector(self.store(tangent, out))
                } else {
                    tangent
                }
            });
        }
        self.add_up(Plane::Tangent, tangents.pop().flatten());
    }

    /// Adds to a node's adjoint: in memory for a leaf, in `pending` otherwise.
    fn deliver(
        &mut self,
        index: usize,
        plane: Plane,
        terms: [Option<Product>; 2],
        pending: &mut [Option<Product>],
    ) {
        let Node::Leaf(leaf) = self.nodes[index] else {
            let arriving = self.total(terms, None);
            pending[index] = self.total([pending[index], arriving], None);
            return;
        };
        match self.leaves[leaf].layout {
            Layout::Dense(offset) => {
                let out = Place { plane, offset };
                let add = |product| Pass::MultiplyAdd {
                    out,
                    product,
                    addend: Addend::Vector(out),
                };
                self.passes.extend(terms.into_iter().flatten().map(add));
            }
            Layout::Uniform(offset) => {
                let out = Place { plane, offset };
                self.passes.extend(
                    terms
                        .into_iter()
                        .flatten()
                        .map(|product| Pass::Reduce { out, product }),
                );
            }
            _ => {
                let Some(mut product) = self.total(terms, None) else {
                    return;
                };
                if product.vector_count() != 1 {
                    product = Product::vector(self.store(product, None));
                }
                self.passes.push(Pass::Scatter {
                    product,
                    plane,
                    leaf,
                });
            }
        }
    }

    /// The reverse sweep, in dual numbers if `with_second`.
    fn adjoints(&mut self, with_second: bool) {
        let root = self.nodes.len() - 1;
        let (mut adjoints, mut seconds) = (vec![None; root + 1], vec![None; root + 1]);
        let mut seed = |plane| match self.sum {
            Some(offset) => Product::uniform(Place { plane, offset }),
            None => self.read(root, plane),
        };
        adjoints[root] = Some(seed(Plane::Adjoint));
        seconds[root] = with_second.then(|| seed(Plane::Second));
        for index in (0..=root).rev() {
            let (Some((_, operands, flows)), Some(adjoint)) =
                (self.operation(index), adjoints[index])
            else {
                continue;
            };
            for side in (0..2).filter(|&side| flows[side]) {
                let slope = self.partial(index, [Partial::A, Partial::B][side]);
                let term = self.times(adjoint, slope);
                self.deliver(
                    operands[side],
                    Plane::Adjoint,
                    [Some(term), None],
                    &mut adjoints,
                );
                if let Some(second) = seconds[index] {
                    let partials = [[Partial::Aa, Partial::Ab], [Partial::Ab, Partial::Bb]][side];
                    let bend = self.chain(index, partials, &[], None);
                    let terms = [
                        Some(self.times(second, slope)),
                        bend.map(|bend| self.times(bend, adjoint)),
                    ];
                    self.deliver(operands[side], Plane::Second, terms, &mut seconds);
                }
            }
        }
    }
}
