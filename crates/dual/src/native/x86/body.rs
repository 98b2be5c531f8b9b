//! The instructions of a body, with registers given out in one pass. When none is free, the value
//! that is needed last gives up its own.

use iced_x86::{Code, Instruction, MemoryOperand, Register};
use rustc_hash::FxHashMap;

use super::assembler::{Assembler, Fill, RegisterOrMemory};
use super::codes;
use super::frame::{FREE, Layout};
use crate::native::graph::{Address, Binary, MachineOp, ValueId};
use crate::op::Formula;

/// The function that evaluates a formula, and the formula of each call in turn.
#[derive(Clone, Copy)]
pub(super) struct Calls<'a> {
    pub function: usize,
    pub formulas: &'a [Formula],
}

/// Where a value can be read from when it is in no register.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Constant(u64),
    Entry(Address),
    Spill(usize),
}

const NEVER: ValueId = ValueId::MAX;

#[derive(Clone, Copy)]
struct ValueState {
    register: Option<usize>,
    home: Option<Home>,
    next_use: ValueId,
}

struct BodyEmitter<'a> {
    code: &'a mut Assembler,
    layout: &'a Layout<'a>,
    calls: Calls<'a>,
    /// Whether only some lanes are there.
    is_partial: bool,
    values: Vec<ValueState>,
    holders: Vec<Option<ValueId>>,
    /// A bit for each register that the current node needs.
    locked: u32,
    /// The value that each entry held when the trip began.
    loads: FxHashMap<Address, ValueId>,
    spills: usize,
    free_spills: Vec<usize>,
    now: ValueId,
    /// When each operand of the current node is used again.
    later: [(ValueId, ValueId); 4],
}

/// Emits one trip, or one vector of them. Returns how many places it needs for spills.
pub(super) fn emit(code: &mut Assembler, layout: &Layout, calls: Calls, is_partial: bool) -> usize {
    let nodes = &layout.listing.nodes;
    let unused = ValueState {
        register: None,
        home: None,
        next_use: NEVER,
    };
    let mut values = vec![unused; nodes.len()];
    let mut later = vec![[(NEVER, NEVER); 4]; nodes.len()];
    for (id, node) in nodes.iter().enumerate().rev() {
        let operands = node.as_ref().map_or(&[][..], MachineOp::operands);
        for (later, &operand) in later[id].iter_mut().zip(operands) {
            *later = (operand, values[operand as usize].next_use);
        }
        for &operand in operands.iter() {
            values[operand as usize].next_use = id as ValueId;
        }
    }
    let mut emitter = BodyEmitter {
        holders: vec![None; layout.registers(code.target, is_partial)],
        code,
        layout,
        calls,
        is_partial,
        values,
        locked: 0,
        loads: FxHashMap::default(),
        spills: 0,
        free_spills: Vec::new(),
        now: 0,
        later: [(NEVER, NEVER); 4],
    };
    for ((id, node), later) in (0..).zip(nodes).zip(later) {
        if let Some(node) = *node {
            (emitter.now, emitter.later, emitter.locked) = (id, later, 0);
            emitter.node(node);
        }
    }
    emitter.spills
}

impl BodyEmitter<'_> {
    fn state(&mut self, id: ValueId) -> &mut ValueState {
        &mut self.values[id as usize]
    }

    fn dies(&self, id: ValueId) -> bool {
        self.later.contains(&(id, NEVER))
    }

    fn fill(&self, home: Home) -> Fill {
        match home {
            Home::Constant(_) => Fill::Broadcast,
            Home::Entry(at) => self.layout.fill(at, self.is_partial),
            Home::Spill(_) => Fill::Whole,
        }
    }

    /// The register that stands in for a home, if one does.
    fn carrier(&self, home: Home) -> Option<usize> {
        match home {
            Home::Entry(at) => self.layout.carrier(at, self.code.target),
            _ => None,
        }
    }

    fn memory(&mut self, home: Home) -> MemoryOperand {
        match home {
            Home::Constant(bits) => self.layout.constant(bits),
            Home::Entry(at) => self.layout.entry(at, self.code),
            Home::Spill(index) => self.layout.spill(index, self.code.target),
        }
    }

    /// Empties a register, and keeps its value in memory.
    fn evict(&mut self, register: usize) {
        let Some(id) = self.holders[register].take() else {
            return;
        };
        self.state(id).register = None;
        if self.state(id).home.is_none() {
            let index = self.free_spills.pop().unwrap_or(self.spills);
            self.spills = self.spills.max(index + 1);
            self.state(id).home = Some(Home::Spill(index));
            let place = self.memory(Home::Spill(index));
            self.code.store(place, register, Fill::Whole);
        }
    }

    /// An empty register, which stays so until the current node is done.
    fn take(&mut self) -> usize {
        let cheapness = |&register: &usize| match self.holders[register] {
            None => u64::MAX,
            Some(id) => {
                let state = self.values[id as usize];
                // One that is in memory already leaves for nothing.
                u64::from(state.next_use - self.now) << (2 * u32::from(state.home.is_some()))
            }
        };
        let unlocked = (0..self.holders.len()).filter(|register| self.locked >> register & 1 == 0);
        let register = (unlocked.clone().find(|&it| self.holders[it].is_none()))
            .or_else(|| unlocked.max_by_key(cheapness))
            .expect("a node needs few registers");
        self.evict(register);
        self.locked |= 1 << register;
        register
    }

    fn assign(&mut self, id: ValueId, register: usize) {
        (self.state(id).register, self.holders[register]) = (Some(register), Some(id));
    }

    fn copy_to(&mut self, register: usize, id: ValueId) {
        match *self.state(id) {
            ValueState {
                register: Some(own),
                ..
            } => self.code.copy(register, own),
            ValueState { home, .. } => {
                let home = home.expect("a live value is somewhere");
                if let Some(carrier) = self.carrier(home) {
                    return self.code.copy(register, carrier);
                }
                let (place, fill) = (self.memory(home), self.fill(home));
                self.code.load(register, place, fill);
            }
        }
    }

    fn fetch(&mut self, id: ValueId) -> usize {
        let register = self.state(id).register.unwrap_or_else(|| {
            let register = self.take();
            self.copy_to(register, id);
            self.assign(id, register);
            register
        });
        self.locked |= 1 << register;
        register
    }

    /// Gets a value ready to be the last operand, which may stay in memory. An entry that is needed
    /// again is better off in a register.
    fn source(&mut self, id: ValueId, is_bitwise: bool) -> Result<usize, Home> {
        match self.values[id as usize] {
            ValueState {
                register: None,
                home: Some(home),
                ..
            } if self.code.can_read(self.fill(home), is_bitwise)
                && self.carrier(home).is_none()
                && (self.dies(id) || self.fill(home) == Fill::Broadcast) =>
            {
                Err(home)
            }
            _ => Ok(self.fetch(id)),
        }
    }

    fn operand(&mut self, source: Result<usize, Home>) -> RegisterOrMemory {
        match source {
            Ok(register) => RegisterOrMemory::Register(register),
            Err(home) => RegisterOrMemory::Memory(MemoryOperand {
                is_broadcast: self.fill(home) == Fill::Broadcast && self.code.target.has_masks(),
                ..self.memory(home)
            }),
        }
    }

    /// Notes that the current node has read its operands, and frees those that are dead.
    fn release(&mut self) {
        for (id, next_use) in self.later.into_iter().filter(|it| it.0 != NEVER) {
            self.state(id).next_use = next_use;
            if next_use == NEVER {
                if let Some(register) = self.state(id).register.take() {
                    self.holders[register] = None;
                }
                if let Some(Home::Spill(index)) = self.state(id).home.take() {
                    self.free_spills.push(index);
                }
            }
        }
    }

    /// A register for the result of one instruction, which may be that of a dying operand.
    fn destination(&mut self) -> usize {
        let dying = self
            .later
            .iter()
            .filter(|it| it.0 != NEVER && it.1 == NEVER);
        let reused = dying
            .filter_map(|it| self.values[it.0 as usize].register)
            .next();
        reused.unwrap_or_else(|| self.take())
    }

    fn node(&mut self, node: MachineOp) {
        let result = match node {
            MachineOp::Constant(bits) => {
                self.state(self.now).home = Some(Home::Constant(bits));
                None
            }
            MachineOp::Load(at) => {
                self.state(self.now).home = Some(Home::Entry(at));
                self.loads.insert(at, self.now);
                None
            }
            MachineOp::Narrow(at) => {
                let to = self.take();
                let from = self.memory(Home::Entry(at));
                self.code.narrow(to, from);
                Some(to)
            }
            MachineOp::Binary(op, operands) => Some(self.binary(op, operands)),
            MachineOp::Sqrt(a) => {
                let (from, to) = (self.fetch(a), self.destination());
                self.code.sqrt(to, from);
                Some(to)
            }
            MachineOp::Shift(a, count) => {
                let (from, to) = (self.fetch(a), self.destination());
                self.code.shift(to, from, count);
                Some(to)
            }
            MachineOp::MulAdd(operands) => Some(self.multiply_add(operands)),
            MachineOp::Choose(test, [a, b, passed, failed]) => {
                let (a, failed) = (self.fetch(a), self.fetch(failed));
                let (b, passed) = (self.source(b, false), self.source(passed, true));
                let (to, b) = (self.take(), self.operand(b));
                self.code.compare(test, to, a, b);
                let passed = self.operand(passed);
                self.code.blend(to, passed, failed);
                Some(to)
            }
            MachineOp::Call(formula, operands) => Some(self.call(&operands[..formula.arity()])),
            MachineOp::CallIfAbove(_, operands) => Some(self.call_if_above(operands)),
            MachineOp::Store(at, id) => {
                self.store(at, id);
                None
            }
            MachineOp::AddWide(at, id) => {
                let (term, spare) = (self.fetch(id), self.take());
                let total = self.memory(Home::Entry(at));
                self.code.add_wide(total, term, spare);
                None
            }
        };
        self.release();
        if let Some(register) = result {
            self.assign(self.now, register);
        }
    }

    fn binary(&mut self, op: Binary, [mut a, mut b]: [ValueId; 2]) -> usize {
        let (codes, commutes, is_bitwise) = match op {
            Binary::Add => (codes::ADD, true, false),
            Binary::Sub => (codes::SUB, false, false),
            Binary::Mul => (codes::MUL, true, false),
            Binary::Div => (codes::DIV, false, false),
            Binary::Larger => (codes::MAX, false, false),
            Binary::Smaller => (codes::MIN, false, false),
            Binary::And => (codes::AND, true, true),
            Binary::Or => (codes::OR, true, true),
            Binary::Xor => (codes::XOR, true, true),
            Binary::AddBits => (codes::ADD_BITS, true, true),
        };
        if commutes && self.state(a).register.is_none() && self.state(b).register.is_some() {
            (a, b) = (b, a);
        }
        let first = self.fetch(a);
        let second = self.source(b, is_bitwise);
        let (to, second) = (self.destination(), self.operand(second));
        self.code.binary(codes, to, first, second);
        to
    }

    /// The instruction overwrites one of its operands, so it takes one that dies if it can.
    fn multiply_add(&mut self, [mut a, mut b, c]: [ValueId; 3]) -> usize {
        let is_spare =
            |it: &Self, id: ValueId| it.dies(id) && it.values[id as usize].register.is_some();
        if is_spare(self, b) || self.state(a).register.is_none() {
            (a, b) = (b, a);
        }
        if is_spare(self, a) && !is_spare(self, c) {
            let to = self.fetch(a);
            let factor = self.fetch(b);
            let term = self.source(c, false);
            let term = self.operand(term);
            self.code.binary(codes::MULTIPLY_ADD, to, factor, term);
            return to;
        }
        let spare = is_spare(self, c).then(|| self.fetch(c));
        let first = self.fetch(a);
        let second = self.source(b, false);
        let to = spare.unwrap_or_else(|| {
            let to = self.take();
            self.copy_to(to, c);
            to
        });
        let second = self.operand(second);
        self.code.binary(codes::ADD_PRODUCT, to, first, second);
        to
    }

    /// A call spoils every register. Its operands go in the first, and its result comes back there.
    fn call(&mut self, operands: &[ValueId]) -> usize {
        let first = self.state(operands[0]).register;
        for register in 0..self.holders.len() {
            let is_done = Some(register) == first && operands.len() == 1 && self.dies(operands[0]);
            if !is_done {
                self.evict(register);
            }
        }
        match first {
            Some(register) => self.code.copy(0, register),
            None => self.copy_to(0, operands[0]),
        }
        for (side, &operand) in operands.iter().enumerate().skip(1) {
            self.copy_to(side, operand);
        }
        self.call_next_formula();
        0
    }

    /// The rare call keeps every register on the stack, so that the usual way loses none.
    fn call_if_above(&mut self, [size, limit, operand, usual]: [ValueId; 4]) -> usize {
        const REGISTERS: usize = 16;
        const BYTES: i32 = (8 * (REGISTERS + FREE.len())).next_multiple_of(16) as i32;
        let [size, limit, operand] = [size, limit, operand].map(|id| self.fetch(id));
        let to = self.take();
        self.copy_to(to, usual);
        let [size, limit] = [size, limit].map(|it| self.code.register(it));
        let compare = codes::COMPARE_TO_FLAGS[self.code.target.number_bytes / 8];
        self.code.emit(Instruction::with2(compare, size, limit));
        let to_end = self.code.jump_ahead(Code::Jbe_rel32_64);
        let on_stack =
            |index: usize| MemoryOperand::with_base_displ(Register::RSP, 8 * index as i64);
        (self.code).emit(Instruction::with2(
            Code::Sub_rm64_imm32,
            Register::RSP,
            BYTES,
        ));
        (0..REGISTERS).for_each(|it| self.code.store(on_stack(it), it, Fill::Whole));
        for (index, it) in (REGISTERS..).zip(FREE) {
            (self.code).emit(Instruction::with2(Code::Mov_rm64_r64, on_stack(index), it));
        }
        self.code.copy(0, operand);
        self.call_next_formula();
        self.code.store(on_stack(to), 0, Fill::Whole);
        (0..REGISTERS).for_each(|it| self.code.load(it, on_stack(it), Fill::Whole));
        for (index, it) in (REGISTERS..).zip(FREE) {
            (self.code).emit(Instruction::with2(Code::Mov_r64_rm64, it, on_stack(index)));
        }
        (self.code).emit(Instruction::with2(
            Code::Add_rm64_imm32,
            Register::RSP,
            BYTES,
        ));
        self.code.land(to_end);
        to
    }

    fn call_next_formula(&mut self) {
        let (formula, later) = self
            .calls
            .formulas
            .split_first()
            .expect("each call has one");
        self.calls.formulas = later;
        let addresses = [
            (
                Register::RDI,
                std::ptr::from_ref(formula).expose_provenance(),
            ),
            (Register::RAX, self.calls.function),
        ];
        for (register, address) in addresses {
            (self.code).emit(Instruction::with2(
                Code::Mov_r64_imm64,
                register,
                address as u64,
            ));
        }
        (self.code).emit(Instruction::with1(Code::Call_rm64, Register::RAX));
    }

    fn store(&mut self, at: Address, id: ValueId) {
        let from = self.fetch(id);
        let home = Home::Entry(at);
        // What the entry held may still be needed.
        if let Some(&old) = self.loads.get(&at)
            && self.state(old).home == Some(home)
        {
            self.fetch(old);
            self.state(old).home = None;
        }
        if let Some(carrier) = self.carrier(home) {
            return self.code.copy(carrier, from);
        }
        let (place, fill) = (self.memory(home), self.fill(home));
        self.code.store(place, from, fill);
        if fill != Fill::Partial {
            self.state(id).home.get_or_insert(home);
        }
    }
}
