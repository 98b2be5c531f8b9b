//! Instructions for one precision and one width of register.

use iced_x86::{Code, Encoder, IcedError, Instruction, MemoryOperand, Register};

use super::codes::{self, Codes};
use crate::math::arithmetic::Test;

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub number_bytes: usize,
    /// `None` for scalars.
    pub vector_bytes: Option<usize>,
}

impl Target {
    pub fn register_bytes(self) -> usize {
        self.vector_bytes.unwrap_or(self.number_bytes)
    }

    pub fn has_masks(self) -> bool {
        self.vector_bytes == Some(64)
    }

    /// How many registers can hold values. The last of AVX2 may be a mask instead.
    pub fn registers(self, is_partial: bool) -> usize {
        if self.has_masks() {
            32
        } else {
            16 - usize::from(is_partial)
        }
    }
}

/// Which lanes of a register a place in memory fills.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fill {
    Whole,
    /// All, with one number.
    Broadcast,
    /// The lanes of the last trips, which do not fill a vector.
    Partial,
}

#[derive(Clone, Copy)]
pub(super) enum RegisterOrMemory {
    Register(usize),
    Memory(MemoryOperand),
}

/// What marks the lanes of the last trips, with AVX-512 and with AVX2.
pub(super) const LANE_MASK: (Register, Register) = (Register::K1, Register::YMM15);

pub(super) struct Assembler {
    pub target: Target,
    encoder: Encoder,
    len: usize,
}

impl Assembler {
    /// The code will follow these bytes.
    pub fn new(target: Target, data: Vec<u8>) -> Self {
        let mut encoder = Encoder::new(64);
        let len = data.len();
        encoder.set_buffer(data);
        Self {
            target,
            encoder,
            len,
        }
    }

    pub fn position(&self) -> usize {
        self.len
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.encoder.take_buffer()
    }

    pub fn emit(&mut self, instruction: Result<Instruction, IcedError>) {
        let encoded = instruction.and_then(|it| self.encoder.encode(&it, self.len as u64));
        self.len += encoded.expect("the operands suit the instruction");
    }

    /// A jump whose target [`land`](Self::land) will give.
    pub fn jump_ahead(&mut self, code: Code) -> usize {
        self.emit(Instruction::with_branch(code, 0));
        self.len
    }

    pub fn land(&mut self, jump: usize) {
        let mut bytes = self.encoder.take_buffer();
        bytes[jump - 4..jump].copy_from_slice(&((self.len - jump) as u32).to_le_bytes());
        self.encoder.set_buffer(bytes);
    }

    fn code(&self, codes: Codes) -> Code {
        let width = self.target.vector_bytes.map_or(0, |bytes| bytes / 32);
        codes[2 * width + self.target.number_bytes / 8]
    }

    pub fn register(&self, number: usize) -> Register {
        let first = match self.target.vector_bytes {
            None => Register::XMM0,
            Some(32) => Register::YMM0,
            Some(_) => Register::ZMM0,
        };
        first + number as u32
    }

    /// Whether an instruction can read such memory itself. Scalars have no bitwise instructions of
    /// their own, and those for vectors would read too far.
    pub fn can_read(&self, fill: Fill, is_bitwise: bool) -> bool {
        match (self.target.vector_bytes, fill) {
            (None, _) => !is_bitwise,
            (_, Fill::Broadcast) => self.target.has_masks(),
            (_, fill) => fill == Fill::Whole,
        }
    }

    pub fn load(&mut self, to: usize, from: MemoryOperand, fill: Fill) {
        let to = self.register(to);
        self.emit(match fill {
            Fill::Whole => Instruction::with2(self.code(codes::LOAD), to, from),
            Fill::Broadcast => Instruction::with2(self.code(codes::BROADCAST), to, from),
            Fill::Partial if self.target.has_masks() => {
                Instruction::with2(self.code(codes::LOAD), to, from).map(|mut load| {
                    load.set_op_mask(LANE_MASK.0);
                    load.set_zeroing_masking(true);
                    load
                })
            }
            Fill::Partial => {
                Instruction::with3(Code::VEX_Vmaskmovps_ymm_ymm_m256, to, LANE_MASK.1, from)
            }
        });
    }

    pub fn store(&mut self, to: MemoryOperand, from: usize, fill: Fill) {
        let from = self.register(from);
        let code = self.code(codes::STORE);
        self.emit(match fill {
            Fill::Partial if self.target.has_masks() => {
                Instruction::with2(code, to, from).map(|store| masked(store, LANE_MASK.0))
            }
            Fill::Partial => {
                Instruction::with3(Code::VEX_Vmaskmovps_m256_ymm_ymm, to, LANE_MASK.1, from)
            }
            _ => Instruction::with2(code, to, from),
        });
    }

    pub fn copy(&mut self, to: usize, from: usize) {
        let code = self.code(codes::COPY);
        let to = self.register(to);
        let from = self.register(from);
        self.emit(Instruction::with2(code, to, from));
    }

    pub fn binary(&mut self, codes: Codes, to: usize, first: usize, second: RegisterOrMemory) {
        let (code, to, first) = (self.code(codes), self.register(to), self.register(first));
        self.emit(match second {
            RegisterOrMemory::Register(second) => {
                Instruction::with3(code, to, first, self.register(second))
            }
            RegisterOrMemory::Memory(second) => Instruction::with3(code, to, first, second),
        });
    }

    pub fn sqrt(&mut self, to: usize, from: usize) {
        if self.target.vector_bytes.is_none() {
            return self.binary(codes::SQRT, to, from, RegisterOrMemory::Register(from));
        }
        let code = self.code(codes::SQRT);
        let to = self.register(to);
        let from = self.register(from);
        self.emit(Instruction::with2(code, to, from));
    }

    pub fn shift(&mut self, to: usize, from: usize, count: i32) {
        let code = self.code(match count {
            0.. => codes::SHIFT_LEFT,
            _ => codes::SHIFT_RIGHT,
        });
        let (to, from) = (self.register(to), self.register(from));
        self.emit(Instruction::with3(code, to, from, count.abs()));
    }

    /// Compares for [`blend`](Self::blend). Without masks, the outcome goes to `to`.
    pub fn compare(&mut self, test: Test, to: usize, first: usize, second: RegisterOrMemory) {
        let predicate = match test {
            Test::Equal => 0x00,
            Test::Unordered => 0x03,
            Test::Less => 0x11,
            Test::LessOrEqual => 0x12,
        };
        let to = if self.target.has_masks() {
            Register::K2
        } else {
            self.register(to)
        };
        let code = self.code(codes::COMPARE);
        let first = self.register(first);
        self.emit(match second {
            RegisterOrMemory::Register(it) => {
                Instruction::with4(code, to, first, self.register(it), predicate)
            }
            RegisterOrMemory::Memory(it) => Instruction::with4(code, to, first, it, predicate),
        });
    }

    pub fn blend(&mut self, to: usize, passed: RegisterOrMemory, failed: usize) {
        let code = self.code(codes::BLEND);
        let to = self.register(to);
        let failed = self.register(failed);
        let blend = match (passed, self.target.has_masks()) {
            (RegisterOrMemory::Register(it), true) => {
                Instruction::with3(code, to, failed, self.register(it))
            }
            (RegisterOrMemory::Memory(it), true) => Instruction::with3(code, to, failed, it),
            (RegisterOrMemory::Register(it), false) => {
                Instruction::with4(code, to, failed, self.register(it), to)
            }
            (RegisterOrMemory::Memory(it), false) => Instruction::with4(code, to, failed, it, to),
        };
        self.emit(if self.target.has_masks() {
            blend.map(|blend| masked(blend, Register::K2))
        } else {
            blend
        });
    }

    /// Loads an `f64` as an `f32`.
    pub fn narrow(&mut self, to: usize, from: MemoryOperand) {
        let to = self.register(to);
        let convert = Code::VEX_Vcvtsd2ss_xmm_xmm_xmmm64;
        self.emit(Instruction::with2(Code::VEX_Vmovsd_xmm_m64, to, from));
        self.emit(Instruction::with3(convert, to, to, to));
    }

    /// Adds an `f32` to an `f64` in memory.
    pub fn add_wide(&mut self, total: MemoryOperand, term: usize, spare: usize) {
        let (term, spare) = (self.register(term), self.register(spare));
        let convert = Code::VEX_Vcvtss2sd_xmm_xmm_xmmm32;
        let add = codes::ADD[1];
        self.emit(Instruction::with3(convert, spare, term, term));
        self.emit(Instruction::with3(add, spare, spare, total));
        self.emit(Instruction::with2(Code::VEX_Vmovsd_m64_xmm, total, spare));
    }
}

fn masked(mut instruction: Instruction, mask: Register) -> Instruction {
    instruction.set_op_mask(mask);
    instruction
}
