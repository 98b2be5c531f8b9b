//! One expression applied to many lanes, a cache-sized tile at a time.

use super::loops::{self, Cells, map};
use super::pass::{Addend, Pass, Place, Product, TILE};
use super::rules;
use super::simd::vectorized;
use crate::Precision;
use crate::primitive::{Op, Partial};
use crate::sweep::memory::{Plane, Planes, accumulate};
use crate::sweep::{Forward, Halt, Reverse};
use crate::tape::layout::Layout;

/// An operand of a kernel.
#[derive(Clone, Debug)]
pub(crate) struct Leaf {
    pub layout: Layout,
    pub active: bool,
}

/// An expression, lowered to a list of passes for each kind of sweep.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    pub lanes: usize,
    pub out: usize,
    pub leaves: Vec<Leaf>,
    /// If the expression is a guard, the outcome that every lane must have.
    pub expected: Option<bool>,
    /// Whether `out` is one slot for the sum over all lanes.
    pub(super) is_summed: bool,
    pub(super) root: Op,
    pub(super) scratch: usize,
    pub(super) value: Vec<Pass>,
    pub(super) tangent: Vec<Pass>,
    pub(super) adjoint: Vec<Pass>,
    pub(super) second: Vec<Pass>,
}

impl Kernel {
    /// The operation, operands and activity of a recorded kernel, which has just one.
    pub fn single_operation(&self) -> (Op, [&Leaf; 2], [bool; 2]) {
        let leaves = [&self.leaves[0], &self.leaves[self.leaves.len() - 1]];
        let active = [
            leaves[0].active && self.root.has(Partial::A),
            leaves[1].active && self.root.has(Partial::B),
        ];
        (self.root, leaves, active)
    }

    /// Every listed slot, and one slot of every other operand.
    pub(super) fn operand_slots(&self) -> impl Iterator<Item = usize> {
        self.leaves.iter().flat_map(|leaf| {
            let count = if matches!(leaf.layout, Layout::Listed(_)) {
                self.lanes
            } else {
                self.lanes.min(1)
            };
            (0..count).map(|lane| leaf.layout.slot(lane))
        })
    }

    #[inline]
    fn tiles<'a, T>(
        &'a self,
        planes: &'a Planes<'a, T>,
    ) -> impl DoubleEndedIterator<Item = Tile<'a, T>> {
        (0..self.lanes.div_ceil(TILE)).map(move |index| {
            let first = index * TILE;
            Tile {
                planes,
                leaves: &self.leaves,
                first,
                len: TILE.min(self.lanes - first),
            }
        })
    }

    pub(super) fn forward<T: Precision>(
        &self,
        planes: Planes<T>,
        sweep: Forward,
    ) -> Result<(), Halt> {
        for (plane, is_swept) in [(Plane::Value, sweep.value), (Plane::Tangent, sweep.tangent)] {
            if self.is_summed && is_swept {
                planes[plane][self.out].set(T::neg_zero());
            }
        }
        for tile in self.tiles(&planes) {
            if sweep.value {
                tile.run(&self.value, None);
            }
            if let Some(expected) = self.expected.filter(|_| sweep.guarded) {
                let outcomes = tile.lanes(Place {
                    plane: Plane::Value,
                    offset: self.out,
                });
                if outcomes.iter().fold(false, |failed, lane| {
                    failed | (lane.get().is_zero() == expected)
                }) {
                    return Err(Halt::Guard);
                }
            }
            if sweep.tangent {
                tile.run(&self.tangent, None);
            }
        }
        Ok(())
    }

    pub(super) fn reverse<T: Precision>(&self, planes: Planes<T>, sweep: Reverse) {
        let passes = if sweep.second {
            &self.second
        } else {
            &self.adjoint
        };
        // Last tile first: the forward sweep left it in the cache.
        for tile in self.tiles(&planes).rev() {
            tile.run(passes, (!sweep.adjoint).then_some(Plane::Adjoint));
        }
    }
}

struct Tile<'a, T> {
    planes: &'a Planes<'a, T>,
    leaves: &'a [Leaf],
    first: usize,
    len: usize,
}

impl<'a, T: Precision> Tile<'a, T> {
    #[inline(always)]
    fn lanes(&self, place: Place) -> Cells<'a, T> {
        let first = if place.plane == Plane::Scratch {
            0
        } else {
            self.first
        };
        &self.planes[place.plane][place.offset + first..][..self.len]
    }

    #[inline(always)]
    fn single(&self, place: Place) -> &'a std::cell::Cell<T> {
        &self.planes[place.plane][place.offset]
    }

    #[inline(always)]
    fn factor(&self, product: &Product) -> T {
        let scale = T::constant(product.scale);
        product
            .uniform
            .map_or(scale, |uniform| scale * self.single(uniform).get())
    }

    /// Runs the passes, except those that write to `finished`, a plane that is already complete.
    fn run(&self, passes: &[Pass], finished: Option<Plane>) {
        vectorized(
            #[inline(always)]
            || {
                for pass in passes {
                    self.run_pass(pass, finished);
                }
            },
        );
    }

    #[inline(always)]
    fn run_pass(&self, pass: &Pass, finished: Option<Plane>) {
        match *pass {
            Pass::MultiplyAdd {
                out: Place { plane, .. },
                ..
            }
            | Pass::Reduce {
                out: Place { plane, .. },
                ..
            }
            | Pass::Scatter { plane, .. }
                if Some(plane) == finished => {}
            Pass::MultiplyAdd {
                out,
                ref product,
                addend,
            } => self.multiply_add(out, product, addend),
            Pass::Reduce { out, ref product } => {
                let total = match product.vectors {
                    [Some(x), Some(y)] => loops::dot(self.lanes(x), self.lanes(y)),
                    [Some(x), None] => loops::sum(self.lanes(x)),
                    _ => T::constant(self.len as f64),
                };
                accumulate(self.single(out), self.factor(product) * total);
            }
            Pass::Gather { out, plane, leaf } => {
                loops::gather(
                    self.lanes(out),
                    &self.planes[plane],
                    &self.leaves[leaf].layout,
                    self.first,
                );
            }
            Pass::Scatter {
                ref product,
                plane,
                leaf,
            } => {
                let tile = self.lanes(product.vectors[0].expect("it was stored as a vector"));
                loops::scatter(
                    tile,
                    self.factor(product),
                    &self.planes[plane],
                    &self.leaves[leaf].layout,
                    self.first,
                );
            }
            Pass::Evaluate {
                op,
                out,
                slope,
                operands: [a, b],
            } => {
                rules::evaluate(
                    op,
                    self.lanes(out),
                    slope.map(|slope| self.lanes(slope)),
                    self.lanes(a),
                    self.lanes(b),
                );
                if op.is_watched() {
                    self.tally_ties(op, [out, a, b].map(|place| self.lanes(place)));
                }
            }
            Pass::Differentiate {
                op,
                partial,
                out,
                point,
            } => {
                rules::differentiate(
                    op,
                    partial,
                    self.lanes(out),
                    point.map(|place| self.lanes(place)),
                );
            }
        }
    }

    #[inline(always)]
    fn tally_ties(&self, op: Op, [outcomes, a, b]: [Cells<T>; 3]) {
        let pairs = || a.iter().zip(b).map(|(a, b)| (a.get(), b.get()));
        // A loop for each rule, so that it vectorises.
        let has_ties = match op {
            Op::NearLess | Op::NearLessOrEqual => {
                pairs().fold(false, |found, (a, b)| found | Op::NearLess.is_tied(a, b))
            }
            Op::Atan2 => pairs().any(|(a, b)| op.is_tied(a, b)),
            _ => pairs().fold(false, |found, (a, b)| found | Op::ExactLess.is_tied(a, b)),
        };
        if has_ties {
            let tied = pairs()
                .zip(outcomes)
                .filter(|&((a, b), _)| op.is_tied(a, b));
            let (ties, that_hold) = tied.fold((0, 0), |(ties, that_hold), (_, outcome)| {
                (ties + 1, that_hold + u32::from(!outcome.get().is_zero()))
            });
            self.planes.note_ties(op, ties, that_hold);
        }
    }

    #[inline(always)]
    fn multiply_add(&self, out: Place, product: &Product, addend: Addend) {
        let (in_place, out, k) = (out, self.lanes(out), self.factor(product));
        let vectors = (
            product.vectors[0].map(|x| self.lanes(x)),
            product.vectors[1].map(|y| self.lanes(y)),
        );
        macro_rules! loops {
            ($($extra:expr)?, |$($z:ident)?| $addend:expr) => {
                match vectors {
                    (Some(x), Some(y)) => map(out, [x, y, $($extra)?], |[x, y, $($z)?]| k * x * y + $addend),
                    (Some(x), None) => map(out, [x, $($extra)?], |[x, $($z)?]| k * x + $addend),
                    _ => map(out, [$($extra)?], |[$($z)?]| k + $addend),
                }
            };
        }
        match addend {
            // Its own loop, since the compiler's overlap check must see that the two are one.
            Addend::Vector(z) if z == in_place => loops!(out, |z| z),
            Addend::Vector(z) => loops!(self.lanes(z), |z| z),
            Addend::Uniform(_) | Addend::Nothing => {
                let c = if let Addend::Uniform(c) = addend {
                    self.single(c).get()
                } else {
                    T::neg_zero()
                };
                loops!(, | | c);
            }
        }
    }
}
