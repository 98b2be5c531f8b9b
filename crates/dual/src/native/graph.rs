//! The straight-line body of a kernel: loads, machine operations and stores.

use std::cell::RefCell;
use std::marker::PhantomData;

use rustc_hash::FxHashMap;

use super::Value;
use crate::kernel::loops::PARTIAL_SUMS;
use crate::list::CollectVec;
use crate::math::Format;
use crate::math::arithmetic::Test;
use crate::op::Formula;

pub(super) type ValueId = u32;

/// How the trips of a kernel run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// One after another, so that each may read what the last one stored.
    Scalar,
    /// Side by side, in the lanes of vectors. Such a body makes no calls.
    Vector,
}

/// How the trips meet an area of memory. One that is stored to must overlap no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Every trip meets the same place. Vector kernels can only read there.
    Fixed,
    /// As `Fixed`, for entries that each trip reads and then writes. Only in scalar kernels.
    Carried,
    /// Each in a row of its own. Vectors need rows of one entry, in order.
    Rows { width: usize, is_reversed: bool },
    /// Trip i meets entry i modulo [`PARTIAL_SUMS`]. Only in vector kernels.
    Partial,
}

impl Access {
    pub const LANES: Self = Self::Rows {
        width: 1,
        is_reversed: false,
    };
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Area {
    pub access: Access,
    /// Whether it holds `f64`, whatever the kernel computes in.
    pub is_wide: bool,
    pub is_written: bool,
    /// One past the highest offset that the body names.
    pub reach: usize,
}

impl Area {
    /// How many entries this many trips need. There must be one at least.
    #[inline(always)]
    pub fn extent(&self, trips: usize) -> usize {
        self.reach.saturating_add(match self.access {
            _ if self.reach == 0 => 0,
            Access::Fixed | Access::Carried => 0,
            Access::Rows { width, .. } => width.saturating_mul(trips - 1),
            Access::Partial => PARTIAL_SUMS - 1,
        })
    }
}

/// An entry of an area, counted from where the trip meets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub area: usize,
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// The first if it is the larger, and otherwise the second, NaN or not.
    Larger,
    Smaller,
    And,
    Or,
    Xor,
    /// Adds the bits as whole numbers.
    AddBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum MachineOp {
    /// Bits in the kernel's format.
    Constant(u64),
    /// What the entry held when the trip began.
    Load(Address),
    /// As `Load`, of an `f64` that is rounded to `f32`.
    Narrow(Address),
    Binary(Binary, [ValueId; 2]),
    Sqrt(ValueId),
    /// Moves the bits left, or right by a negative count.
    Shift(ValueId, i32),
    MulAdd([ValueId; 3]),
    /// The third if the first two pass the test, and otherwise the fourth.
    Choose(Test, [ValueId; 4]),
    /// The table's own code for a formula.
    Call(Formula, [ValueId; 4]),
    /// The formula of the third if the first is above the second, which is rare, and otherwise the fourth.
    CallIfAbove(Formula, [ValueId; 4]),
    Store(Address, ValueId),
    /// Adds an `f32` to an `f64`.
    AddWide(Address, ValueId),
}

impl MachineOp {
    pub fn operands(&self) -> &[ValueId] {
        match self {
            Self::Constant(_) | Self::Load(_) | Self::Narrow(_) => &[],
            Self::Sqrt(id) | Self::Shift(id, _) | Self::Store(_, id) | Self::AddWide(_, id) => {
                std::slice::from_ref(id)
            }
            Self::Binary(_, ids) => ids,
            Self::MulAdd(ids) => ids,
            Self::Choose(_, ids) | Self::Call(_, ids) | Self::CallIfAbove(_, ids) => ids,
        }
    }
}

/// Collects a body that computes in `T`, and makes each of its values only once.
pub(crate) struct Graph<T> {
    form: Form,
    parts: RefCell<Parts>,
    format: PhantomData<T>,
}

#[derive(Default)]
struct Parts {
    areas: Vec<Area>,
    nodes: Vec<MachineOp>,
    ids: FxHashMap<MachineOp, ValueId>,
    /// The last store to each address, and the value that it stores.
    stores: FxHashMap<Address, (ValueId, ValueId)>,
}

/// A finished body. It stores to no address twice.
pub(super) struct FinishedGraph {
    pub form: Form,
    pub areas: Vec<Area>,
    /// `None` for those that nothing needs.
    pub nodes: Vec<Option<MachineOp>>,
}

impl<T: Format> Graph<T> {
    pub fn new(form: Form) -> Self {
        Self {
            form,
            parts: RefCell::default(),
            format: PhantomData,
        }
    }

    pub(super) fn form(&self) -> Form {
        self.form
    }

    /// A new area of `T`, or if `is_wide` of `f64`. They are numbered in order.
    pub fn area(&self, access: Access, is_wide: bool) -> usize {
        let areas = &mut self.parts.borrow_mut().areas;
        areas.push(Area {
            access,
            is_wide,
            is_written: false,
            reach: 0,
        });
        areas.len() - 1
    }

    #[inline(never)]
    pub(super) fn add(&self, node: MachineOp) -> Value<'_, T> {
        let Parts { nodes, ids, .. } = &mut *self.parts.borrow_mut();
        let id = *ids.entry(node).or_insert_with(|| {
            nodes.push(node);
            nodes.len() as ValueId - 1
        });
        Value { graph: self, id }
    }

    pub(super) fn node(&self, id: ValueId) -> MachineOp {
        self.parts.borrow().nodes[id as usize]
    }

    pub(super) fn has_calls(&self) -> bool {
        (self.parts.borrow().nodes.iter())
            .any(|node| matches!(node, MachineOp::Call(..) | MachineOp::CallIfAbove(..)))
    }

    pub fn has_stores(&self) -> bool {
        self.parts.borrow().areas.iter().any(|area| area.is_written)
    }

    #[inline(never)]
    pub fn constant(&self, value: f64) -> Value<'_, T> {
        self.add(MachineOp::Constant(match size_of::<T>() {
            8 => value.to_bits(),
            _ => (value as f32).to_bits().into(),
        }))
    }

    /// Notes that an entry is used, and says whether it is wider than `T`.
    fn touch(&self, at: Address, is_written: bool) -> bool {
        let area = &mut self.parts.borrow_mut().areas[at.area];
        area.reach = area.reach.max(at.offset + 1);
        area.is_written |= is_written;
        area.is_wide && size_of::<T>() < size_of::<f64>()
    }

    pub fn load(&self, at: Address) -> Value<'_, T> {
        let stored = self.parts.borrow().stores.get(&at).copied();
        match (stored, self.touch(at, false)) {
            (Some((_, id)), _) => Value { graph: self, id },
            (None, true) => self.add(MachineOp::Narrow(at)),
            (None, false) => self.add(MachineOp::Load(at)),
        }
    }

    pub fn store(&self, at: Address, value: Value<T>) {
        assert!(!self.touch(at, true), "a wide entry is only added to");
        let Parts { nodes, stores, .. } = &mut *self.parts.borrow_mut();
        stores.insert(at, (nodes.len() as ValueId, value.id));
        nodes.push(MachineOp::Store(at, value.id));
    }

    /// Adds to an entry, in its own precision.
    pub fn accumulate(&self, at: Address, term: Value<T>) {
        if self.touch(at, true) {
            (self.parts.borrow_mut().nodes).push(MachineOp::AddWide(at, term.id));
        } else {
            self.store(at, self.load(at) + term);
        }
    }

    pub(super) fn finish(self) -> FinishedGraph {
        let parts = self.parts.into_inner();
        let mut is_live: Vec<bool> = (parts.nodes.iter())
            .map(|node| matches!(node, MachineOp::AddWide(..)))
            .collect_vec();
        for &(store, _) in parts.stores.values() {
            is_live[store as usize] = true;
        }
        for (id, node) in parts.nodes.iter().enumerate().rev() {
            if is_live[id] {
                for &operand in node.operands().iter() {
                    is_live[operand as usize] = true;
                }
            }
        }
        let nodes = parts.nodes.into_iter().zip(is_live);
        FinishedGraph {
            form: self.form,
            areas: parts.areas,
            nodes: nodes.map(|(node, live)| live.then_some(node)).collect_vec(),
        }
    }
}
