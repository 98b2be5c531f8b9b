//! The loops over one tile that an elementwise kernel is made of, and their scratch space.

use crate::primitive::{Op, Partial};
use crate::sweep::memory::Plane;

/// Lanes per tile: enough to hide the cost of dispatch, few enough to stay in the L1 cache.
pub(super) const TILE: usize = 512;

/// A place in a plane: where lane 0 lies, or in the scratch plane where every tile does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub plane: Plane,
    pub offset: usize,
}

/// `scale * uniform * vectors[0] * vectors[1]`, of which only the scale need be present.
#[derive(Clone, Copy, Debug)]
pub(super) struct Product {
    pub scale: f64,
    pub uniform: Option<Place>,
    pub vectors: [Option<Place>; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Addend {
    Nothing,
    Uniform(Place),
    Vector(Place),
}

/// One loop over a tile.
#[derive(Clone, Debug)]
pub(super) enum Pass {
    /// `out = product + addend`.
    MultiplyAdd {
        out: Place,
        product: Product,
        addend: Addend,
    },
    /// Adds the sum of the product over all lanes to one slot.
    Reduce { out: Place, product: Product },
    Gather {
        out: Place,
        plane: Plane,
        leaf: usize,
    },
    /// Adds a product of one vector to a leaf's slots.
    Scatter {
        product: Product,
        plane: Plane,
        leaf: usize,
    },
    Evaluate {
        op: Op,
        out: Place,
        slope: Option<Place>,
        operands: [Place; 2],
    },
    Differentiate {
        op: Op,
        partial: Partial,
        out: Place,
        point: [Place; 4],
    },
}

impl Product {
    pub const fn literal(scale: f64) -> Self {
        Self {
            scale,
            uniform: None,
            vectors: [None; 2],
        }
    }

    pub fn vector(place: Place) -> Self {
        Self {
            vectors: [Some(place), None],
            ..Self::literal(1.0)
        }
    }

    pub fn uniform(place: Place) -> Self {
        Self {
            uniform: Some(place),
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

    /// The product as something to add, if it is a single place with nothing to compute.
    pub fn as_addend(self) -> Option<Addend> {
        match (self.scale, self.uniform, self.vectors) {
            (1.0, Some(uniform), [None, _]) => Some(Addend::Uniform(uniform)),
            (1.0, None, [Some(vector), None]) => Some(Addend::Vector(vector)),
            _ => None,
        }
    }
}

impl Pass {
    /// Visits the vectors that the pass writes and reads.
    fn visit_places(&mut self, visit: impl FnMut(&mut Place)) {
        match self {
            Self::MultiplyAdd {
                out,
                product,
                addend,
            } => {
                let addend = if let Addend::Vector(addend) = addend {
                    Some(addend)
                } else {
                    None
                };
                product
                    .vectors
                    .iter_mut()
                    .flatten()
                    .chain(addend)
                    .chain([out])
                    .for_each(visit);
            }
            Self::Reduce { product, .. } | Self::Scatter { product, .. } => {
                product.vectors.iter_mut().flatten().for_each(visit)
            }
            Self::Gather { out, .. } => [out].into_iter().for_each(visit),
            Self::Evaluate { out, operands, .. } => {
                operands.iter_mut().chain([out]).for_each(visit)
            }
            Self::Differentiate { out, point, .. } => point.iter_mut().chain([out]).for_each(visit),
        }
    }
}

/// Gives each temporary a tile of scratch, reusing those that are dead, and counts the tiles.
pub(super) fn assign_tiles(passes: &mut [Pass], temporaries: usize) -> usize {
    let mut last_use = vec![0; temporaries];
    for (index, pass) in passes.iter_mut().enumerate() {
        pass.visit_places(|place| {
            if place.plane == Plane::Scratch {
                last_use[place.offset] = index;
            }
        });
    }
    let mut tile_of = vec![None; temporaries];
    let mut busy_until: Vec<usize> = Vec::new();
    for (index, pass) in passes.iter_mut().enumerate() {
        pass.visit_places(|place| {
            if place.plane != Plane::Scratch {
                return;
            }
            let tile = *tile_of[place.offset].get_or_insert_with(|| {
                let free = busy_until
                    .iter()
                    .position(|&until| until < index)
                    .unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(free + 1), 0);
                busy_until[free] = last_use[place.offset];
                free
            });
            place.offset = tile * TILE;
        });
    }
    busy_until.len()
}
