//! The loops over one tile that a map's body is compiled to.

use std::sync::Arc;

use crate::native::Kernel;
use crate::op::{Formula, Op};

/// Lanes per tile: enough to hide the cost of dispatch, few enough to stay in the L1 cache.
pub(in crate::interpret) const TILE: usize = 512;

/// A vector with an entry for each lane of the tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum TileRef {
    Scratch(u32),
    /// A dense operand of the step.
    Input(u32),
    Output(u32),
}

/// `scale * uniforms[0] * uniforms[1] * vectors[0] * vectors[1]`, in that order. Only the scale need be present.
#[derive(Clone, Copy, Debug)]
pub(super) struct Monomial {
    pub scale: f64,
    /// Inputs that are the same in every lane.
    pub uniforms: [Option<u32>; 2],
    pub vectors: [Option<TileRef>; 2],
    /// Whether it may take on more factors in any order, and so round otherwise than it would alone.
    pub is_loose: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Pass {
    /// The sum of two products, of which the first has the more vectors.
    Combine {
        out: TileRef,
        terms: [Monomial; 2],
        is_added: bool,
    },
    /// The sum of a product over all lanes.
    Reduce {
        output: usize,
        product: Monomial,
    },
    Gather {
        out: TileRef,
        input: usize,
    },
    /// Adds a product of one vector to the slots of an output.
    Scatter {
        output: usize,
        product: Monomial,
    },
    /// Evaluates a formula, and with `partial` also its partial derivative in the first operand.
    Evaluate {
        formula: Formula,
        out: TileRef,
        partial: Option<TileRef>,
        operands: [TileRef; 4],
    },
    /// Tallies the ties of a comparison and tests its outcome, given that and its two sides.
    Check {
        op: Op,
        expected: Option<bool>,
        places: [TileRef; 3],
    },
    /// Several passes in one loop of machine code, which reads and writes these places.
    Native {
        segment: Arc<KernelCall>,
        places: Vec<TileRef>,
    },
    /// The end of a `Reduce` whose partial sums a kernel has left at this place in the spare scratch.
    Total {
        output: usize,
        product: Monomial,
        parts: usize,
    },
}

/// A kernel, and what it needs in the spare scratch.
#[derive(Debug)]
pub(super) struct KernelCall {
    pub kernel: Kernel,
    /// The products whose uniform factors it reads, from this place on.
    pub factors: Vec<Monomial>,
    pub first_factor: usize,
    /// Where each of its partial sums starts.
    pub sums: Vec<usize>,
}

/// A compiled body.
#[derive(Debug)]
pub(super) struct Passes {
    pub list: Vec<Pass>,
    /// How many tiles of scratch they need.
    pub tiles: usize,
    /// How many entries come before the tiles.
    pub spare: usize,
}

impl Monomial {
    /// Adding it changes no number.
    pub const NOTHING: Self = Self::literal(-0.0);

    pub const fn literal(scale: f64) -> Self {
        Self {
            scale,
            uniforms: [None; 2],
            vectors: [None; 2],
            is_loose: false,
        }
    }

    pub fn vector(place: TileRef) -> Self {
        Self {
            vectors: [Some(place), None],
            ..Self::literal(1.0)
        }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self {
            scale: self.scale * factor,
            ..self
        }
    }

    pub fn vector_count(self) -> usize {
        self.vectors.iter().flatten().count()
    }

    /// Whether it is one vector, up to its sign.
    pub fn is_bare(self) -> bool {
        self.scale.abs() == 1.0 && self.uniforms[0].is_none() && self.vector_count() == 1
    }

    /// The two as one, if their factors fit in one.
    pub fn times(self, other: Self) -> Option<Self> {
        let mut vectors = self.vectors.into_iter().chain(other.vectors).flatten();
        let mut uniforms = self.uniforms.into_iter().chain(other.uniforms).flatten();
        let product = Self {
            scale: self.scale * other.scale,
            uniforms: [uniforms.next(), uniforms.next()],
            vectors: [vectors.next(), vectors.next()],
            is_loose: self.is_loose | other.is_loose,
        };
        (vectors.next().is_none() && uniforms.next().is_none()).then_some(product)
    }
}

impl Pass {
    pub fn combine(out: TileRef, terms: [Monomial; 2], is_added: bool) -> Self {
        Self::Combine {
            out,
            terms,
            is_added,
        }
    }

    /// The output that it may add to.
    pub fn output(&self) -> Option<usize> {
        match *self {
            Self::Combine {
                out: TileRef::Output(index),
                ..
            } => Some(index as usize),
            Self::Reduce { output, .. }
            | Self::Scatter { output, .. }
            | Self::Total { output, .. } => Some(output),
            _ => None,
        }
    }

    /// Visits the vectors that the pass reads, and then with `true` those that it writes. All of a
    /// kernel's count as read.
    pub fn visit_places(&mut self, mut visit: impl FnMut(&mut TileRef, bool)) {
        let mut read = |place: &mut TileRef| visit(place, false);
        let written = match self {
            Self::Combine { out, terms, .. } => {
                let vectors = terms.iter_mut().flat_map(|term| &mut term.vectors);
                vectors.flatten().for_each(read);
                [Some(out), None]
            }
            Self::Reduce { product, .. }
            | Self::Scatter { product, .. }
            | Self::Total { product, .. } => {
                return product.vectors.iter_mut().flatten().for_each(read);
            }
            Self::Gather { out, .. } => [Some(out), None],
            Self::Evaluate {
                out,
                partial,
                operands,
                ..
            } => {
                operands.iter_mut().for_each(&mut read);
                [Some(out), partial.as_mut()]
            }
            Self::Check { places, .. } => return places.iter_mut().for_each(read),
            Self::Native { places, .. } => return places.iter_mut().for_each(read),
        };
        for it in written.into_iter().flatten() {
            visit(it, true);
        }
    }

    fn visit_scratch(&mut self, mut visit: impl FnMut(&mut u32)) {
        self.visit_places(|place, _| {
            if let TileRef::Scratch(index) = place {
                visit(index);
            }
        });
    }
}

impl Passes {
    /// Gives each temporary a tile of scratch, reusing those that are dead.
    pub fn new(mut list: Vec<Pass>, temporaries: usize) -> Self {
        let mut last_use = vec![0; temporaries];
        for (index, pass) in list.iter_mut().enumerate() {
            pass.visit_scratch(|temporary| last_use[*temporary as usize] = index);
        }
        let mut tile_of = vec![None; temporaries];
        let mut busy_until = Vec::new();
        for (index, pass) in list.iter_mut().enumerate() {
            pass.visit_scratch(|temporary| {
                *temporary = *tile_of[*temporary as usize].get_or_insert_with(|| {
                    let free = busy_until
                        .iter()
                        .position(|&until| until < index)
                        .unwrap_or(busy_until.len());
                    busy_until.resize(busy_until.len().max(free + 1), 0);
                    busy_until[free] = last_use[*temporary as usize];
                    free as u32
                });
            });
        }
        Self {
            list,
            tiles: busy_until.len(),
            spare: 0,
        }
    }
}
