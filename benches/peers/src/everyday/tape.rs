//! The simple tape: it records on every call, one node with its partials for each operation.
//!
//! It has no comparisons to check, no second order, and no care for infinities.

use std::cell::Cell;
use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::number::Number;

const MOST_NODES: usize = 1 << 22;

/// Index 0 is a constant, and has no node.
#[derive(Clone, Copy)]
pub struct Taped {
    value: f64,
    index: u32,
}

#[derive(Clone, Copy)]
struct Node {
    parents: [u32; 2],
    partials: [f64; 2],
}

/// The thread's nodes, the index of the next, and how many there is room for.
struct Cursor {
    nodes: Cell<*mut Node>,
    len: Cell<u32>,
    room: Cell<u32>,
}

thread_local! {
    static CURSOR: Cursor = const {
        Cursor { nodes: Cell::new(std::ptr::null_mut()), len: Cell::new(0), room: Cell::new(0) }
    };
}

#[inline(always)]
fn node(value: f64, parents: [u32; 2], partials: [f64; 2]) -> Taped {
    if parents[0] | parents[1] == 0 {
        return Taped { value, index: 0 };
    }
    // SAFETY: the cursor lives as long as the thread.
    let cursor = unsafe { &*CURSOR.with(std::ptr::from_ref) };
    let index = cursor.len.get();
    assert!(index < cursor.room.get(), "the tape is full");
    // A constant's term goes to the node itself, so that no one slot is a bottleneck.
    let parent = |it: u32| if it == 0 { index } else { it };
    let parents = [parent(parents[0]), parent(parents[1])];
    // SAFETY: `room` is 0 unless a tape has lent that many nodes.
    unsafe { (cursor.nodes.get().add(index as usize)).write(Node { parents, partials }) };
    cursor.len.set(index + 1);
    Taped { value, index }
}

/// It reserves its memory once, of which only the pages in use are touched.
pub struct Tape {
    inputs: Vec<Taped>,
    nodes: Vec<Node>,
    adjoints: Vec<f64>,
    pub operations: usize,
}

impl Tape {
    pub fn new() -> Self {
        Self {
            inputs: Vec::new(),
            nodes: Vec::with_capacity(MOST_NODES),
            adjoints: vec![0.0; MOST_NODES],
            operations: 0,
        }
    }

    pub fn gradient(&mut self, f: impl FnOnce(&[Taped]) -> Taped, x: &[f64], out: &mut [f64]) {
        let (first, nodes) = (1 + x.len(), self.nodes.as_mut_ptr());
        self.inputs.clear();
        (self.inputs).extend(
            x.iter()
                .zip(1..)
                .map(|(&value, index)| Taped { value, index }),
        );
        CURSOR.with(|cursor| {
            cursor.nodes.set(nodes);
            cursor.len.set(first as u32);
            cursor.room.set(MOST_NODES as u32);
        });
        let result = f(&self.inputs);
        let end = CURSOR.with(|cursor| {
            cursor.room.set(0);
            cursor.len.get() as usize
        });
        self.adjoints[result.index as usize] = 1.0;
        let adjoints = self.adjoints.as_mut_ptr();
        for index in (first..end).rev() {
            // SAFETY: these nodes have just been written, and every index is below the room.
            unsafe {
                let (adjoint, Node { parents, partials }) =
                    (*adjoints.add(index), *nodes.add(index));
                if adjoint != 0.0 {
                    *adjoints.add(parents[0] as usize) += partials[0] * adjoint;
                    *adjoints.add(parents[1] as usize) += partials[1] * adjoint;
                    *adjoints.add(index) = 0.0;
                }
            }
        }
        out.copy_from_slice(&self.adjoints[1..first]);
        self.adjoints[..first].fill(0.0);
        self.operations = end - first;
    }
}

macro_rules! operator {
    ($op:ident $method:ident $assign:ident $assign_method:ident |$a:pat_param, $b:pat_param, $y:pat_param| $partials:expr) => {
        impl $op for Taped {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                let value = self.value.$method(other.value);
                let ($a, $b, $y) = (self.value, other.value, value);
                node(value, [self.index, other.index], $partials)
            }
        }

        impl $assign for Taped {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                *self = self.$method(other);
            }
        }
    };
}

operator!(Add add AddAssign add_assign |_, _, _| [1.0, 1.0]);
operator!(Sub sub SubAssign sub_assign |_, _, _| [1.0, -1.0]);
operator!(Mul mul MulAssign mul_assign |a, b, _| [b, a]);
operator!(Div div DivAssign div_assign |_, b, y| [1.0 / b, -y * (1.0 / b)]);

impl Neg for Taped {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        node(-self.value, [self.index, 0], [-1.0, 0.0])
    }
}

impl PartialEq for Taped {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl PartialOrd for Taped {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.value.partial_cmp(&other.value)
    }
}

impl Sum for Taped {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.reduce(Add::add).unwrap_or(Self::zero())
    }
}

/// Each method with its slope, in its operand `a` and its result `y`.
macro_rules! slopes {
    (|$a:ident, $y:ident| $($method:ident($($name:ident: $type:ty)?) $slope:expr;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $name: $type)?) -> Self {
            let ($a, $y) = (self.value, Number::$method(self.value $(, $name)?));
            let _ = $a;
            node($y, [self.index, 0], [$slope, 0.0])
        }
    )*};
}

impl Number for Taped {
    #[inline(always)]
    fn constant(value: f64) -> Self {
        Self { value, index: 0 }
    }

    fn max(self, other: Self) -> Self {
        if self >= other { self } else { other }
    }

    fn min(self, other: Self) -> Self {
        if self <= other { self } else { other }
    }

    slopes! { |a, y|
        powi(n: i32) f64::from(n) * a.powi(n - 1);
        recip() -y * y;
        sqrt() 0.5 / y;
        exp() y;
        ln() 1.0 / a;
        ln_1p() 1.0 / (1.0 + a);
        ln_gamma() digamma(a);
        sin() a.cos();
        cos() -a.sin();
    }
}

fn digamma(mut x: f64) -> f64 {
    const SERIES: [f64; 6] = [
        1.0 / 12.0,
        -1.0 / 120.0,
        1.0 / 252.0,
        -1.0 / 240.0,
        1.0 / 132.0,
        -691.0 / 32760.0,
    ];
    let mut shift = 0.0;
    while x < 10.0 {
        (shift, x) = (shift + 1.0 / x, x + 1.0);
    }
    let inverse = 1.0 / x;
    let tail = (SERIES.iter().rev()).fold(0.0, |sum, term| (sum + term) * (inverse * inverse));
    x.ln() - 0.5 * inverse - shift - tail
}
