//! Joining the passes of a map into kernels, so that what passes between them stays in registers.
//!
//! The passes run in phases, by turns interpreted and native. Gathers come first. Whatever depends on
//! its order comes last: checks, scatters, totals, and all but the first addition to outputs that
//! overlap.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pass::{KernelCall, Monomial, Pass, Passes, TileRef};
use crate::kernel::loops::PARTIAL_SUMS;
use crate::list::{MapEach, sort_by_key};
use crate::math::Format;
use crate::native::{self, Access, Address, Form, Graph, Kernel, Value};
use crate::op::Partial;

/// Scratch beyond this many tiles would take more memory than the limit allows for.
const MOST_TILES: usize = 1024;
/// A kernel walks through all its operands at once, where a pass takes them one by one. With more
/// than this many and little to do for each, that is slower.
const MOST_STREAMS: usize = 128;
const LAST_PHASE: usize = 1 << 30;

/// The areas that every kernel has before those of its places.
pub(super) const SPARE_AREAS: usize = 2;
const FACTORS: usize = 0;
const SUMS: usize = 1;

fn is_native(phase: usize) -> bool {
    phase % 2 == 1
}

/// Passes that write each temporary once, in order of phase.
struct Schedule {
    passes: Vec<(usize, Pass)>,
    temporaries: u32,
    /// The phase that writes each place.
    written: FxHashMap<TileRef, usize>,
    /// The last phase that reads it.
    read: FxHashMap<TileRef, usize>,
    sums: usize,
}

impl Schedule {
    fn of(passes: &Passes, overlaps: &[bool]) -> Self {
        let mut schedule = Self {
            passes: Vec::new(),
            temporaries: 0,
            written: FxHashMap::default(),
            read: FxHashMap::default(),
            sums: 0,
        };
        let mut current = vec![0; passes.tiles];
        let mut is_inline = FxHashMap::default();
        let mut has_overlapped = false;
        for mut pass in passes.list.iter().cloned() {
            pass.visit_places(|place, is_written| {
                if let TileRef::Scratch(tile) = place {
                    if is_written {
                        current[*tile as usize] = schedule.temporaries;
                        schedule.temporaries += 1;
                    }
                    *tile = current[*tile as usize];
                }
            });
            let is_first_to_overlap = !has_overlapped;
            has_overlapped |= pass
                .output()
                .is_some_and(|it| overlaps.get(it) == Some(&true));
            match pass {
                Pass::Combine {
                    out: out @ TileRef::Output(index),
                    terms,
                    is_added,
                } if overlaps.get(index as usize) == Some(&true) && !is_first_to_overlap => {
                    let term = TileRef::Scratch(schedule.temporaries);
                    schedule.temporaries += 1;
                    schedule.push(Pass::combine(term, terms, false), 1);
                    let terms = [Monomial::vector(term), Monomial::NOTHING];
                    schedule.push(Pass::combine(out, terms, is_added), LAST_PHASE);
                }
                Pass::Combine { .. } => schedule.push(pass, 1),
                Pass::Reduce { output, product } if product.vector_count() > 0 => {
                    let parts = PARTIAL_SUMS * schedule.sums;
                    schedule.sums += 1;
                    schedule.push(
                        Pass::Reduce {
                            output: parts,
                            product,
                        },
                        1,
                    );
                    let product = Monomial {
                        vectors: [None; 2],
                        ..product
                    };
                    schedule.push(
                        Pass::Total {
                            output,
                            product,
                            parts,
                        },
                        LAST_PHASE,
                    );
                }
                Pass::Evaluate {
                    formula, partial, ..
                } => {
                    let slope = partial.map(|_| formula.op.with(Partial::A));
                    let mut formulas = [formula].into_iter().chain(slope);
                    let is_inline = formulas.all(|it| {
                        *is_inline
                            .entry(it)
                            .or_insert_with(|| native::is_inline(it, Form::Vector))
                    });
                    schedule.push(pass, usize::from(is_inline));
                }
                Pass::Gather { .. } => schedule.push(pass, 0),
                _ => schedule.push(pass, LAST_PHASE),
            }
        }
        sort_by_key(&mut schedule.passes, |(phase, _)| *phase as u64);
        schedule
    }

    /// Adds a pass in the first phase of the kind of `earliest` that has its operands.
    fn push(&mut self, mut pass: Pass, earliest: usize) {
        let mut phase = earliest;
        pass.visit_places(|place, is_written| {
            if !is_written && let Some(&compiled) = self.written.get(place) {
                phase = phase.max(compiled + (compiled + earliest) % 2);
            }
        });
        pass.visit_places(|place, is_written| {
            let phases = if is_written {
                &mut self.written
            } else {
                &mut self.read
            };
            let last = phases.entry(*place).or_default();
            *last = phase.max(*last);
        });
        self.passes.push((phase, pass));
    }
}

/// Passes that give the same bits as these, unless there is nothing to join. `overlaps` says which
/// outputs share slots with another.
pub(super) fn lower<T: Format>(passes: &Passes, overlaps: &[bool]) -> Option<Passes> {
    let schedule = Schedule::of(passes, overlaps);
    let phases = || schedule.passes.chunk_by(|a, b| a.0 == b.0);
    if !phases().any(|phase| is_native(phase[0].0) && phase.len() > 1) {
        return None;
    }
    let is_operand = |place: &&TileRef| !matches!(place, TileRef::Scratch(_));
    let operands = schedule.read.keys().filter(is_operand).count();
    if operands > MOST_STREAMS && passes.list.len() <= 2 * operands {
        return None;
    }
    let mut list = Vec::new();
    let first_factor = PARTIAL_SUMS * schedule.sums;
    let mut factors = 0;
    for phase in phases() {
        if !is_native(phase[0].0) {
            list.extend(phase.iter().map(|(_, pass)| pass.clone()));
            continue;
        }
        let graph = Graph::<T>::new(Form::Vector);
        let mut writer = Writer::new(&graph, first_factor);
        for (number, pass) in phase {
            writer.pass(pass, |place| schedule.read.get(&place) > Some(number));
        }
        let Writer {
            places,
            factors: own,
            sums,
            ..
        } = writer;
        factors = factors.max(own.len());
        let segment = KernelCall {
            kernel: Kernel::compile(graph)?,
            first_factor,
            factors: own,
            sums,
        };
        list.push(Pass::Native {
            segment: Arc::new(segment),
            places,
        });
    }
    let lowered = Passes {
        spare: (first_factor + factors).next_multiple_of(PARTIAL_SUMS),
        ..Passes::new(list, schedule.temporaries as usize)
    };
    (lowered.tiles <= MOST_TILES).then_some(lowered)
}

/// Writes the passes of one phase into a graph.
struct Writer<'g, T> {
    graph: &'g Graph<T>,
    first_factor: usize,
    values: FxHashMap<TileRef, Value<'g, T>>,
    places: Vec<TileRef>,
    factors: Vec<Monomial>,
    factor_values: FxHashMap<(u64, [Option<u32>; 2]), Value<'g, T>>,
    sums: Vec<usize>,
}

impl<'g, T: Format> Writer<'g, T> {
    fn new(graph: &'g Graph<T>, first_factor: usize) -> Self {
        assert_eq!(graph.area(Access::Fixed, false), FACTORS);
        assert_eq!(graph.area(Access::Partial, false), SUMS);
        Self {
            graph,
            first_factor,
            values: FxHashMap::default(),
            places: Vec::new(),
            factors: Vec::new(),
            factor_values: FxHashMap::default(),
            sums: Vec::new(),
        }
    }

    /// Each place is loaded or stored to once, so it needs no looking up.
    fn address(&mut self, place: TileRef) -> Address {
        self.places.push(place);
        let area = self.graph.area(Access::LANES, false);
        Address { area, offset: 0 }
    }

    fn vector(&mut self, place: TileRef) -> Value<'g, T> {
        self.values.get(&place).copied().unwrap_or_else(|| {
            let value = self.graph.load(self.address(place));
            self.values.insert(place, value);
            value
        })
    }

    fn factor(&mut self, product: Monomial) -> Value<'g, T> {
        if product.uniforms[0].is_none() {
            return self.graph.constant(product.scale);
        }
        let key = (product.scale.to_bits(), product.uniforms);
        *self.factor_values.entry(key).or_insert_with(|| {
            self.factors.push(product);
            let offset = self.first_factor + self.factors.len() - 1;
            self.graph.load(Address {
                area: FACTORS,
                offset,
            })
        })
    }

    fn times_vectors(&mut self, factor: Value<'g, T>, product: Monomial) -> Value<'g, T> {
        let vectors = product.vectors.into_iter().flatten();
        vectors.fold(factor, |value, place| value * self.vector(place))
    }

    fn pass(&mut self, pass: &Pass, is_read_later: impl Fn(TileRef) -> bool) {
        let graph = self.graph;
        let define = |writer: &mut Self, place: TileRef, value| {
            writer.values.insert(place, value);
            if matches!(place, TileRef::Output(_)) || is_read_later(place) {
                graph.store(writer.address(place), value);
            }
        };
        match *pass {
            Pass::Combine {
                out,
                terms,
                is_added,
            } => {
                let [first, second] = terms.map_each(|term| {
                    let factor = self.factor(term);
                    self.times_vectors(factor, term)
                });
                if is_added {
                    graph.accumulate(self.address(out), first + second)
                } else {
                    define(self, out, first + second)
                }
            }
            Pass::Reduce {
                output: offset,
                product,
            } => {
                let term = self.times_vectors(graph.constant(1.0), product);
                graph.accumulate(Address { area: SUMS, offset }, term);
                self.sums.push(offset);
            }
            Pass::Evaluate {
                formula,
                out,
                partial,
                operands,
            } => {
                let unread = graph.constant(0.0);
                let mut sides = [unread; 4];
                for side in (0..4).filter(|&side| formula.reads(side)) {
                    sides[side] = self.vector(operands[side]);
                }
                let value = native::evaluate(formula, sides);
                define(self, out, value);
                if let Some(partial) = partial {
                    let slope = formula.op.with(Partial::A);
                    let point = [sides[0], sides[1], value, value];
                    define(self, partial, native::evaluate(slope, point));
                }
            }
            _ => unreachable!("the rest are interpreted"),
        }
    }
}
