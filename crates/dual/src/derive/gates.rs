//! Keeping the losing side of a `select` out of a derivative that is written as a program.
//!
//! An adjoint that comes back through a select is structurally zero where the condition fails, but a
//! zero does not survive the NaN slopes of that side. So the condition travels with the adjoint as a
//! *gate*, and is applied only where it leaves that side. It costs what multiplying by it would.

use rustc_hash::FxHashMap;

use crate::ir::instruction::Instruction;
use crate::ir::{Kind, Program, Slot, View};
use crate::op::{Number, Op};

/// The conditions that an adjoint is yet to be held to, as a node in a tree of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Gate(u32);

impl Gate {
    pub const OPEN: Self = Self(0);
}

/// A derivative that counts only where its gate's conditions hold.
pub(crate) type Gated<N> = (N, Gate);

pub(crate) struct Gates<N> {
    /// The parent and the last condition of each gate but the open one. A parent comes first.
    nodes: Vec<(Gate, N)>,
    children: FxHashMap<(Gate, u32), Gate>,
}

impl<N: Copy> Gates<N> {
    pub fn new() -> Self {
        Self {
            nodes: Vec::new(),
            children: FxHashMap::default(),
        }
    }

    /// The gate with one more condition, which `name` identifies.
    pub fn narrowed(&mut self, gate: Gate, condition: N, name: u32) -> Gate {
        *self.children.entry((gate, name)).or_insert_with(|| {
            self.nodes.push((gate, condition));
            Gate(self.nodes.len() as u32)
        })
    }

    /// The gate without its last condition, and that condition. It must not be open.
    pub fn split(&self, gate: Gate) -> (Gate, N) {
        self.nodes[gate.0 as usize - 1]
    }

    /// The conditions that two gates share.
    fn common(&self, mut first: Gate, mut second: Gate) -> Gate {
        while first != second {
            (first, second) = (first.min(second), self.split(first.max(second)).0);
        }
        first
    }
}

impl<N: Number> Gates<N> {
    /// Applies the last condition.
    fn widened(&self, (derivative, gate): Gated<N>) -> Gated<N> {
        let (parent, condition) = self.split(gate);
        (N::binary(Op::Keep, derivative, condition), parent)
    }

    /// The sum, under the conditions that its terms share.
    pub fn sum(&self, earlier: Option<Gated<N>>, mut term: Gated<N>) -> Gated<N> {
        let Some(mut earlier) = earlier else {
            return term;
        };
        while earlier.1 != term.1 {
            if earlier.1 > term.1 {
                earlier = self.widened(earlier);
            } else {
                term = self.widened(term);
            }
        }
        (N::binary(Op::Add, earlier.0, term.0), term.1)
    }

    /// The derivative with all its conditions applied.
    pub fn applied(&self, mut gated: Gated<N>) -> N {
        while gated.1 != Gate::OPEN {
            gated = self.widened(gated);
        }
        gated.0
    }
}

/// The gate that all the terms of each scalar's adjoint share. Links add up an adjoint in place, so
/// they must know this before its first term.
pub(super) struct ScalarGates {
    pub tree: Gates<Slot>,
    /// By slot, and `None` until a term has reached it. It is empty if no scalar is selected.
    gates: Vec<Option<Gate>>,
}

impl ScalarGates {
    pub fn open() -> Self {
        Self {
            tree: Gates::new(),
            gates: Vec::new(),
        }
    }

    pub fn of(program: &Program) -> Self {
        let mut found = Self::open();
        let instructions = || program.steps.iter().flat_map(|step| step.instructions());
        if !instructions().any(|at| at.formula == Op::Keep.into() && at.active != 0) {
            return found;
        }
        found.gates = vec![Some(Gate::OPEN); program.slots];
        instructions().for_each(|at| found.gates[at.out as usize] = None);
        // Only scalar instructions hand a gate on.
        let others = (program.steps.iter()).filter(|step| !matches!(step.kind, Kind::Scalars(_)));
        let views = others.filter(|step| !step.saves_partials).flat_map(|step| {
            let active = step.inputs.iter().filter(|input| input.active);
            let outputs = step.outputs.iter().map(|output| &output.view);
            active.map(|input| &input.view).chain(outputs)
        });
        for slot in views.chain(&program.results).flat_map(View::touched) {
            if let Some(gate) = found.gates.get_mut(slot) {
                *gate = Some(Gate::OPEN);
            }
        }
        for at in instructions().rev() {
            if found.gates[at.out as usize].is_none() {
                continue;
            }
            let gate = found.below(at);
            for side in (0..4).filter(|&side| at.is_active(side)) {
                let shared = &mut found.gates[at.operands[side] as usize];
                *shared = Some(shared.map_or(gate, |shared| found.tree.common(shared, gate)));
            }
        }
        found
    }

    /// `None` if nothing that the outputs depend on reads the slot.
    pub fn of_slot(&self, slot: Slot) -> Option<Gate> {
        *self.gates.get(slot as usize).unwrap_or(&Some(Gate::OPEN))
    }

    /// The gate of the terms that an instruction hands to its operands.
    pub fn below(&mut self, at: &Instruction) -> Gate {
        let gate = self.of_slot(at.out).unwrap_or_default();
        if at.formula == Op::Keep.into() {
            self.tree.narrowed(gate, at.operands[1], at.operands[1])
        } else {
            gate
        }
    }
}
