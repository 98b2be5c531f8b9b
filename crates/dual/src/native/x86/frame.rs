//! All of a kernel but its body: the constants, the pointers, and the loop over its trips.
//!
//! It is called with the room, which starts with a pointer for each area, and the number of trips.

use iced_x86::Register::{
    EAX, EBP, EDX, ESI, R8, R9, R10, R11, R12, R13, R14, R15, RAX, RBP, RBX, RCX, RDI, RDX, RIP,
    RSI,
};
use iced_x86::{Code, Instruction, MemoryOperand, Register};
use rustc_hash::FxHashMap;

use super::LINE_BYTES;
use super::assembler::{Assembler, Fill, LANE_MASK, Target};
use super::body::{self, Calls};
use crate::kernel::loops::PARTIAL_SUMS;
use crate::list::{CollectVec, sort_by_key};
use crate::native::graph::{Access, Address, FinishedGraph, MachineOp};

const ROOM: Register = RBX;
/// The first lane of the vector, or the number of scalar trips that are left.
const TRIP: Register = RBP;
const PARTIAL: Register = RDX;

/// Registers for the most used pointers. Calls clobber the first list, and the second is
/// callee-saved.
pub(super) const FREE: [Register; 5] = [R8, R9, R10, R11, RDI];
const SAVED: [Register; 4] = [R12, R13, R14, R15];

/// The data starts with 32 bytes of ones and 32 of zeros, from which AVX2 loads its mask.
const MASK_EDGE: usize = 32;

pub(super) struct Assembled {
    pub bytes: Vec<u8>,
    pub entry: usize,
    pub room_bytes: usize,
}

/// Where things are while a kernel runs.
pub(super) struct Layout<'a> {
    pub listing: &'a FinishedGraph,
    /// The register that holds each area's pointer, if one does.
    pointers: Vec<Option<Register>>,
    constants: FxHashMap<u64, usize>,
    first_spill: usize,
    /// The entries that stay in the last registers from trip to trip.
    carried: Vec<Address>,
}

const MOST_CARRIED: usize = 6;

/// State is stored last, and it is what a trip waits for.
fn carried(listing: &FinishedGraph) -> Vec<Address> {
    let stores = listing
        .nodes
        .iter()
        .flatten()
        .filter_map(|node| match *node {
            MachineOp::Store(at, _) if listing.areas[at.area].access == Access::Carried => Some(at),
            _ => None,
        });
    stores.rev().take(MOST_CARRIED).collect_vec()
}

fn in_room(offset: usize) -> MemoryOperand {
    MemoryOperand::with_base_displ(ROOM, offset as i64)
}

impl Layout<'_> {
    /// How many registers a body may use as it likes.
    pub fn registers(&self, target: Target, is_partial: bool) -> usize {
        target.registers(is_partial) - self.carried.len()
    }

    pub fn carrier(&self, at: Address, target: Target) -> Option<usize> {
        let index = self.carried.iter().position(|&it| it == at)?;
        Some(self.registers(target, false) + index)
    }

    pub fn constant(&self, bits: u64) -> MemoryOperand {
        MemoryOperand::with_base_displ(RIP, self.constants[&bits] as i64)
    }

    pub fn spill(&self, index: usize, target: Target) -> MemoryOperand {
        in_room(self.first_spill + index * target.register_bytes())
    }

    pub fn fill(&self, at: Address, is_partial: bool) -> Fill {
        match self.listing.areas[at.area].access {
            Access::Fixed => Fill::Broadcast,
            _ if is_partial => Fill::Partial,
            _ => Fill::Whole,
        }
    }

    fn entry_bytes(&self, area: usize, target: Target) -> usize {
        if self.listing.areas[area].is_wide {
            size_of::<f64>()
        } else {
            target.number_bytes
        }
    }

    /// An entry for this trip. The operand holds until the next one is asked for.
    pub fn entry(&self, at: Address, code: &mut Assembler) -> MemoryOperand {
        let base = self.pointers[at.area].unwrap_or_else(|| {
            code.emit(Instruction::with2(
                Code::Mov_r64_rm64,
                RAX,
                in_room(8 * at.area),
            ));
            RAX
        });
        let bytes = self.entry_bytes(at.area, code.target);
        let (index, scale) = match (self.listing.areas[at.area].access, code.target.vector_bytes) {
            (Access::Fixed | Access::Carried, _) | (_, None) => (Register::None, 1),
            (Access::Partial, _) => (PARTIAL, bytes as u32),
            (Access::Rows { .. }, _) => (TRIP, bytes as u32),
        };
        let offset = (at.offset * bytes) as i64;
        MemoryOperand::with_base_index_scale_displ_size(base, index, scale, offset, 1)
    }
}

pub(super) fn assemble(listing: &FinishedGraph, target: Target, calls: Calls) -> Assembled {
    let mut data = [[u8::MAX; MASK_EDGE], [0; MASK_EDGE]].concat();
    let mut constants = FxHashMap::default();
    let mut uses = vec![0_usize; listing.areas.len()];
    for node in listing.nodes.iter().flatten() {
        match *node {
            MachineOp::Constant(bits) => {
                constants.insert(bits, data.len());
                data.extend(bits.to_le_bytes());
            }
            MachineOp::Load(at)
            | MachineOp::Narrow(at)
            | MachineOp::Store(at, _)
            | MachineOp::AddWide(at, _) => {
                uses[at.area] += 1;
            }
            _ => {}
        }
    }
    data.resize(data.len().next_multiple_of(LINE_BYTES), 0);

    let mut by_use: Vec<usize> = (0..uses.len()).filter(|&area| uses[area] > 0).collect_vec();
    sort_by_key(&mut by_use, |&area| u64::MAX - uses[area] as u64);
    let always_calls = (listing.nodes.iter()).any(|it| matches!(it, Some(MachineOp::Call(..))));
    let free = FREE.into_iter().filter(|_| !always_calls);
    let mut pointers = vec![None; uses.len()];
    for (area, it) in by_use.into_iter().zip(free.chain(SAVED)) {
        pointers[area] = Some(it);
    }
    let mut saved = vec![ROOM, TRIP];
    saved.extend(SAVED.iter().filter(|&&it| pointers.contains(&Some(it))));
    if saved.len().is_multiple_of(2) && !calls.formulas.is_empty() {
        saved.push(RCX); // A call needs the stack aligned.
    }
    let layout = Layout {
        listing,
        first_spill: (8 * pointers.len()).next_multiple_of(LINE_BYTES),
        pointers,
        constants,
        carried: match always_calls {
            false => carried(listing),
            true => Vec::new(),
        },
    };

    let entry = data.len();
    let mut code = Assembler::new(target, data);
    // Under indirect branch tracking, a call by address must land on this. Elsewhere it does nothing.
    code.emit(Ok(Instruction::with(Code::Endbr64)));
    for &it in saved.iter() {
        code.emit(Instruction::with1(Code::Push_r64, it));
    }
    code.emit(Instruction::with2(Code::Mov_r64_rm64, ROOM, RDI));
    for (area, pointer) in layout.pointers.iter().enumerate() {
        if let Some(pointer) = *pointer {
            code.emit(Instruction::with2(
                Code::Mov_r64_rm64,
                pointer,
                in_room(8 * area),
            ));
        }
    }
    let spills = match target.vector_bytes {
        None => in_turn(&mut code, &layout, calls),
        Some(bytes) => side_by_side(&mut code, &layout, calls, bytes / target.number_bytes),
    };
    for &it in saved.iter().rev() {
        code.emit(Instruction::with1(Code::Pop_r64, it));
    }
    code.emit(Ok(Instruction::with(Code::Retnq)));
    Assembled {
        bytes: code.finish(),
        entry,
        room_bytes: layout.first_spill + spills * target.register_bytes(),
    }
}

/// The loop of a scalar kernel. Returns how many places it needs for spills.
fn in_turn(code: &mut Assembler, layout: &Layout, calls: Calls) -> usize {
    code.emit(Instruction::with2(Code::Mov_r64_rm64, TRIP, RSI));
    let carriers = (layout.registers(code.target, false)..).zip(&layout.carried);
    for (register, &at) in carriers.clone() {
        let entry = layout.entry(at, code);
        code.load(register, entry, Fill::Whole);
    }
    let top = code.position();
    let spills = body::emit(code, layout, calls, false);
    for (index, area) in layout.listing.areas.iter().enumerate() {
        if let (Access::Rows { width, is_reversed }, 1..) = (area.access, area.reach) {
            let bytes = (width * layout.entry_bytes(index, code.target)) as i32;
            let step = if is_reversed { -bytes } else { bytes };
            code.emit(match layout.pointers[index] {
                Some(pointer) => Instruction::with2(Code::Add_rm64_imm32, pointer, step),
                None => Instruction::with2(Code::Add_rm64_imm32, in_room(8 * index), step),
            });
        }
    }
    code.emit(Instruction::with1(Code::Dec_rm64, TRIP));
    code.emit(Instruction::with_branch(Code::Jne_rel32_64, top as u64));
    for (register, &at) in carriers {
        let entry = layout.entry(at, code);
        code.store(entry, register, Fill::Whole);
    }
    spills
}

/// The loop over whole vectors, and then the body again under a mask for the lanes that are left.
fn side_by_side(code: &mut Assembler, layout: &Layout, calls: Calls, lanes: usize) -> usize {
    code.emit(Instruction::with2(Code::Xor_r32_rm32, EBP, EBP));
    code.emit(Instruction::with2(Code::Xor_r32_rm32, EDX, EDX));
    code.emit(Instruction::with2(Code::Mov_r64_rm64, RCX, RSI));
    code.emit(Instruction::with2(
        Code::And_rm64_imm8,
        RCX,
        -(lanes as i32),
    ));
    let to_rest = code.jump_ahead(Code::Je_rel32_64);

    let top = code.position();
    let whole = body::emit(code, layout, calls, false);
    code.emit(Instruction::with2(Code::Add_rm64_imm8, TRIP, lanes as i32));
    code.emit(Instruction::with2(Code::Mov_r32_rm32, EDX, EBP));
    code.emit(Instruction::with2(
        Code::And_rm32_imm8,
        EDX,
        PARTIAL_SUMS as i32 - 1,
    ));
    code.emit(Instruction::with2(Code::Cmp_r64_rm64, TRIP, RCX));
    code.emit(Instruction::with_branch(Code::Jb_rel32_64, top as u64));

    code.land(to_rest);
    code.emit(Instruction::with2(Code::Sub_r64_rm64, RSI, RCX));
    let to_end = code.jump_ahead(Code::Je_rel32_64);
    if code.target.has_masks() {
        code.emit(Instruction::with2(Code::Mov_r32_imm32, EAX, -1));
        code.emit(Instruction::with3(
            Code::VEX_Bzhi_r32_rm32_r32,
            EAX,
            EAX,
            ESI,
        ));
        code.emit(Instruction::with2(Code::VEX_Kmovw_kr_r32, LANE_MASK.0, EAX));
    } else {
        let edge = MemoryOperand::with_base_displ(RIP, MASK_EDGE as i64);
        let mask = MemoryOperand::with_base_index_scale(RAX, RSI, code.target.number_bytes as u32);
        code.emit(Instruction::with2(Code::Lea_r64_m, RAX, edge));
        code.emit(Instruction::with1(Code::Neg_rm64, RSI));
        code.emit(Instruction::with2(
            Code::VEX_Vmovups_ymm_ymmm256,
            LANE_MASK.1,
            mask,
        ));
    }
    let partial = body::emit(code, layout, calls, true);
    code.land(to_end);
    code.emit(Ok(Instruction::with(Code::VEX_Vzeroupper)));
    whole.max(partial)
}
