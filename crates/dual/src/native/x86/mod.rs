//! Kernels for x86-64 with AVX2 or AVX-512, and the memory that they run from.
#![allow(unsafe_code)]

mod assembler;
mod body;
mod codes;
mod frame;

use memmap2::{Mmap, MmapMut};

use super::Span;
use super::graph::{Access, Area, Form, Graph, MachineOp};
use crate::kernel::simd::vector_bytes;
use crate::list::CollectVec;
use crate::math::Format;
use crate::op::Formula;

/// Every displacement must fit in 32 bits.
const MOST_ENTRIES: usize = 1 << 27;

const LINE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(64))]
struct CacheLine([usize; LINE_BYTES / size_of::<usize>()]);

/// Where a running kernel keeps its pointers, and the values that fit in no register.
#[derive(Debug, Default)]
pub(crate) struct Room(Vec<CacheLine>);

/// A compiled body, with the loop around it.
#[derive(Debug)]
pub(crate) struct Kernel {
    /// The kernel's constants and then its code. It is never writable once it is executable.
    mapping: Mmap,
    entry: usize,
    areas: Vec<Area>,
    number_bytes: usize,
    lines: usize,
    /// The code holds their addresses.
    _formulas: Vec<Formula>,
}

/// What a scalar kernel calls for a formula that is not inline.
extern "sysv64" fn look_up<T: Format>(formula: &Formula, a: T, b: T, c: T, d: T) -> T {
    formula.look_up([a, b, c, d])
}

impl Kernel {
    /// Whether the processor has AVX2, and the system grants executable memory.
    pub fn is_supported() -> bool {
        vector_bytes().is_some() && MmapMut::map_anon(1).and_then(MmapMut::make_exec).is_ok()
    }

    /// `None` if the processor has no AVX2, or the system refuses executable memory.
    pub fn compile<T: Format>(graph: Graph<T>) -> Option<Self> {
        let listing = graph.finish();
        let vector_bytes = vector_bytes()?;
        let called = |node: &Option<MachineOp>| match *node {
            Some(MachineOp::Call(formula, _) | MachineOp::CallIfAbove(formula, _)) => Some(formula),
            _ => None,
        };
        let formulas: Vec<Formula> = listing.nodes.iter().filter_map(called).collect_vec();
        // The checks in `run` bound the code's reach only if these hold.
        for area in &listing.areas {
            assert!(match (listing.form, area.access) {
                (Form::Scalar, access) => access != Access::Partial,
                (Form::Vector, _) if area.is_wide || !formulas.is_empty() => false,
                (Form::Vector, Access::Fixed) => !area.is_written,
                (Form::Vector, access) => [Access::LANES, Access::Partial].contains(&access),
            });
            if area.extent(2) > MOST_ENTRIES {
                return None;
            }
        }
        let target = assembler::Target {
            number_bytes: size_of::<T>(),
            vector_bytes: (listing.form == Form::Vector).then_some(vector_bytes),
        };
        let calls = body::Calls {
            function: (look_up::<T> as *const ()).expose_provenance(),
            formulas: &formulas,
        };
        let code = frame::assemble(&listing, target, calls);
        let mut mapping = MmapMut::map_anon(code.bytes.len()).ok()?;
        mapping.copy_from_slice(&code.bytes);
        Some(Self {
            mapping: mapping.make_exec().ok()?,
            entry: code.entry,
            areas: listing.areas,
            number_bytes: size_of::<T>(),
            lines: code.room_bytes.div_ceil(LINE_BYTES),
            _formulas: formulas,
        })
    }

    /// Runs this many trips, with the `span` of each area.
    ///
    /// # Panics
    /// If a span is too short or of the wrong kind.
    #[inline(always)]
    pub fn run<'a, T: Format + 'a>(
        &self,
        room: &mut Room,
        trips: usize,
        span: impl Fn(usize) -> Span<'a, T>,
    ) {
        assert!(size_of::<T>() == self.number_bytes && trips > 0);
        if room.0.len() < self.lines {
            room.0.resize(self.lines, CacheLine::default());
        }
        for (index, area) in self.areas.iter().enumerate() {
            let (start, len, bytes, is_suited) = match span(index) {
                Span::Own(it) => (it.as_ptr().cast(), it.len(), size_of::<T>(), !area.is_wide),
                Span::Wide(it) => (it.as_ptr().cast(), it.len(), 8, area.is_wide),
                Span::Table(it) => (it.as_ptr(), it.len(), 8, area.is_wide && !area.is_written),
            };
            assert!(is_suited && area.extent(trips) <= len);
            let first = match area.access {
                Access::Rows {
                    is_reversed: true, ..
                } => area.extent(trips) - area.reach,
                _ => 0,
            };
            room.0[index / 8].0[index % 8] = start.expose_provenance() + first * bytes;
        }
        // SAFETY: `assemble` put a function of this type at the entry, in instructions that the
        // processor has. It touches the room within `lines`, and each area within its extent, which
        // was just checked. It writes only to cells, and any bits are a valid float.
        unsafe {
            let function: extern "sysv64" fn(*mut CacheLine, usize) =
                std::mem::transmute(self.mapping.as_ptr().add(self.entry));
            function(room.0.as_mut_ptr(), trips);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::Address;

    #[test]
    fn every_kernel_starts_with_endbr64() {
        for form in [Form::Scalar, Form::Vector] {
            let graph = Graph::<f64>::new(form);
            let area = graph.area(Access::LANES, false);
            graph.store(Address { area, offset: 0 }, graph.constant(2.0));
            let kernel = Kernel::compile(graph);
            assert_eq!(kernel.is_some(), Kernel::is_supported());
            if let Some(kernel) = kernel {
                assert_eq!(
                    kernel.mapping[kernel.entry..][..4],
                    [0xF3, 0x0F, 0x1E, 0xFA]
                );
            }
        }
    }
}
