//! The interpreter for scalar instructions.

use super::memory::{Memory, Plane, Planes, accumulate};
use super::{Forward, Halt, Reverse};
use crate::Precision;
use crate::primitive::elementary::Library;
use crate::primitive::{Op, Partial};
use crate::tape::program::Instruction;

/// The value of an operation and, if `active`, its slope in a.
#[inline(never)]
fn value_and_slope<T: Precision>(op: Op, a: T, b: T, active: bool) -> (T, T) {
    let y = op.value::<T, Library>(a, b);
    (
        y,
        if active {
            op.formula::<T, Library>(Partial::A, [a, b, y, y])
        } else {
            y
        },
    )
}

/// One partial from the table, at the point [a, b, y, da].
#[inline(never)]
pub(crate) fn partial<T: Precision>(op: Op, partial: Partial, point: [T; 4]) -> T {
    op.formula::<T, Library>(partial, point)
}

/// Evaluates one instruction as it is recorded.
#[inline]
pub(crate) fn evaluate<T: Precision>(instruction: Instruction, memory: &mut Memory<T>) -> T {
    let values = memory.plane(Plane::Value);
    let (a, b) = (
        values[instruction.a as usize],
        values[instruction.b as usize],
    );
    let y = match instruction.op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul | Op::Square => a * b,
        _ => evaluate_from_table(instruction, a, b, memory),
    };
    memory.plane_mut(Plane::Value)[instruction.out as usize] = y;
    y
}

#[inline(never)]
fn evaluate_from_table<T: Precision>(
    instruction: Instruction,
    a: T,
    b: T,
    memory: &mut Memory<T>,
) -> T {
    let op = instruction.op;
    let (y, slope) = value_and_slope(op, a, b, instruction.active != [false; 2]);
    memory.plane_mut(Plane::Slope)[instruction.out as usize] = slope;
    if op.is_watched() && op.is_tied(a, b) {
        memory.planes().note_ties(op, 1, (!y.is_zero()).into());
    }
    y
}

pub(crate) fn forward<T: Precision>(
    instructions: &[Instruction],
    planes: Planes<T>,
    sweep: Forward,
) -> Result<(), Halt> {
    match (sweep.value, sweep.tangent) {
        (true, false) => run_forward::<T, true, false>(instructions, planes, sweep.guarded),
        (true, true) => run_forward::<T, true, true>(instructions, planes, sweep.guarded),
        (false, _) => run_forward::<T, false, true>(instructions, planes, false),
    }
}

pub(crate) fn reverse<T: Precision>(
    instructions: &[Instruction],
    planes: Planes<T>,
    sweep: Reverse,
) {
    match (sweep.adjoint, sweep.second) {
        (true, false) => run_reverse::<T, true, false>(instructions, planes),
        (true, true) => run_reverse::<T, true, true>(instructions, planes),
        (false, _) => run_reverse::<T, false, true>(instructions, planes),
    }
}

fn run_forward<T: Precision, const VALUE: bool, const TANGENT: bool>(
    instructions: &[Instruction],
    planes: Planes<T>,
    guarded: bool,
) -> Result<(), Halt> {
    let (values, slopes, tangents) = (
        &planes[Plane::Value],
        &planes[Plane::Slope],
        &planes[Plane::Tangent],
    );
    for instruction in instructions {
        let Instruction {
            op,
            active,
            expected,
            ..
        } = *instruction;
        let [out, a, b] = [instruction.out, instruction.a, instruction.b].map(|slot| slot as usize);
        let (va, vb) = (values[a].get(), values[b].get());
        let (ta, tb) = if TANGENT {
            (tangents[a].get(), tangents[b].get())
        } else {
            (va, vb)
        };
        let (y, tangent) = match op {
            Op::Add => (va + vb, ta + tb),
            Op::Sub => (va - vb, ta - tb),
            Op::Mul | Op::Square => (va * vb, ta * vb + va * tb),
            Op::Neg => (-va, -ta),
            _ => {
                let (y, da) = if VALUE {
                    let (y, da) = value_and_slope(op, va, vb, active != [false; 2]);
                    slopes[out].set(da);
                    if guarded && expected == Some(y == T::zero()) {
                        return Err(Halt::Guard);
                    }
                    if op.is_watched() && op.is_tied(va, vb) {
                        planes.note_ties(op, 1, (!y.is_zero()).into());
                    }
                    (y, da)
                } else {
                    (values[out].get(), slopes[out].get())
                };
                let mut tangent = if TANGENT && active[0] {
                    da * ta
                } else {
                    T::zero()
                };
                if TANGENT && active[1] {
                    tangent += partial(op, Partial::B, [va, vb, y, da]) * tb;
                }
                (y, tangent)
            }
        };
        if VALUE {
            values[out].set(y);
        }
        if TANGENT {
            tangents[out].set(if active == [false; 2] {
                T::zero()
            } else {
                tangent
            });
        }
    }
    Ok(())
}

fn run_reverse<T: Precision, const ADJOINT: bool, const SECOND: bool>(
    instructions: &[Instruction],
    planes: Planes<T>,
) {
    let (values, slopes, tangents) = (
        &planes[Plane::Value],
        &planes[Plane::Slope],
        &planes[Plane::Tangent],
    );
    let (adjoints, seconds) = (&planes[Plane::Adjoint], &planes[Plane::Second]);
    for instruction in instructions.iter().rev() {
        let Instruction { op, active, .. } = *instruction;
        let [out, a, b] = [instruction.out, instruction.a, instruction.b].map(|slot| slot as usize);
        let g = adjoints[out].get();
        let h = if SECOND { seconds[out].get() } else { g };
        let tangent = |slot: usize| if SECOND { tangents[slot].get() } else { g };
        let push = |active: bool, slot: usize, adjoint: T, second: T| {
            if active && ADJOINT {
                accumulate(&adjoints[slot], adjoint);
            }
            if active && SECOND {
                accumulate(&seconds[slot], second);
            }
        };
        match op {
            Op::Add => {
                push(active[0], a, g, h);
                push(active[1], b, g, h);
            }
            Op::Sub => {
                push(active[0], a, g, h);
                push(active[1], b, -g, -h);
            }
            Op::Mul => {
                let (va, vb) = (values[a].get(), values[b].get());
                push(active[0], a, g * vb, h * vb + g * tangent(b));
                push(active[1], b, g * va, h * va + g * tangent(a));
            }
            Op::Square => {
                let (va, ta) = (values[a].get(), tangent(a));
                push(active[0], a, g * (va + va), h * (va + va) + g * (ta + ta));
            }
            Op::Neg => push(active[0], a, -g, -h),
            _ => {
                let da = slopes[out].get();
                let point = [values[a].get(), values[b].get(), values[out].get(), da];
                let bend = |along_a: Partial, along_b: Partial| {
                    let along = |which: Partial, active: bool, slot: usize| {
                        if SECOND && active && op.has(which) {
                            partial(op, which, point) * tangent(slot)
                        } else {
                            T::zero()
                        }
                    };
                    along(along_a, active[0], a) + along(along_b, active[1], b)
                };
                if active[0] {
                    push(true, a, g * da, h * da + g * bend(Partial::Aa, Partial::Ab));
                }
                if active[1] {
                    let db = partial(op, Partial::B, point);
                    push(true, b, g * db, h * db + g * bend(Partial::Ab, Partial::Bb));
                }
            }
        }
    }
}
