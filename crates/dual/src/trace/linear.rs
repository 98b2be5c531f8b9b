//! Linear systems that are given by a closure which applies their matrix.

use std::panic::Location;
use std::sync::Arc;

use num_traits::Float;

use super::body::{expect_width, without_a_trace};
use super::current::{fail, with_recorder};
use super::inner::InnerPath;
use super::limits::plain;
use super::root::root;
use super::var::variables;
use super::{Array, Var};
use crate::derive::draft::Care;
use crate::ir::Kind;
use crate::ir::linalg::LinearSystem;
use crate::ir::terms::{self, Piece};
use crate::kernel::simd::require_factorizations;
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::Op;
use crate::special::along;

/// The u with `apply(u)` = `right`, for a closure that is linear in u but for any constant terms.
///
/// The matrix is found from the closure, with its pattern, and factored once for the value and all
/// derivatives at a point. It may be sparse or dense, and symmetric or not. The solution is
/// differentiated implicitly, to any order, by `right` and by whatever the closure captures.
///
/// ```
/// use dual::{Function, Var, solve_linear};
///
/// let mut f = Function::new(|k| {
///     let springs = |u: &[Var]| vec![k[0] * u[0] + (u[0] - u[1]), u[1] - u[0]];
///     solve_linear(springs, &[0.0, 1.0])[1]
/// });
/// assert!((f.value(&[2.0])? - 1.5).abs() < 1e-14);
/// assert!((f.gradient(&[2.0])?[0] + 0.25).abs() < 1e-14);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// The errors are [`Error::NotLinear`], [`Error::Singular`], and [`Error::Shape`] unless the closure
/// gives as many numbers as `right` has.
///
/// # Panics
/// Outside the closure of a function.
#[must_use]
#[track_caller]
pub fn solve_linear<E: Into<Var> + Copy>(
    apply: impl Fn(&[Var]) -> Vec<Var>,
    right: &[E],
) -> Vec<Var> {
    solve(&apply, &variables(right))
}

type LinearClosure<'a> = dyn Fn(&[Var]) -> Vec<Var> + 'a;

#[track_caller]
fn solve(apply: &LinearClosure, right: &[Var]) -> Vec<Var> {
    let (caller, n) = (Location::caller(), right.len());
    let image = |u: &[Var]| {
        let image = apply(u);
        expect_width([image.len(), n], caller, || {
            format!(
                "the closure of `solve_linear` gave {} numbers for a right side of {n}",
                image.len()
            )
        });
        image
    };
    let path = InnerPath::of(&mut |u| image(u), &vec![Var::constant(0.0); n]);
    let is_proven = is_affine_by_construction(&path);
    if !is_proven && is_curved(&image, &plain(&path.outputs)) {
        fail(Error::NotLinear(caller));
    }
    let (pattern, entries) = path.jacobian_with(Care::Plain);
    let misses = |image: &[Var]| right.iter().zip(image).map(|(b, it)| b - it).collect_vec();
    let rest = misses(&path.outputs);
    let solution = solved(&LinearSystem::new(pattern), Array::row(&entries), &rest);
    // For a singular matrix the step gives NaN in every entry.
    if solution.first().is_some_and(|it| it.detach().is_nan())
        && entries.iter().chain(&rest).all(|it| it.value.is_finite())
    {
        fail(Error::Singular(caller));
    }
    match is_proven {
        true => solution,
        // Other values of what it captures may bend it, and a root is right even then.
        false => root(|u| misses(&image(u)), &solution),
    }
}

/// The solution of a system with these entries. It is NaN if the matrix is singular.
#[track_caller]
pub(super) fn solved(system: &Arc<LinearSystem>, entries: Array, right: &[Var]) -> Vec<Var> {
    require_factorizations().unwrap_or_else(|error| fail(error));
    let inputs = [entries, Array::row(right)].map_each(Array::placed);
    Array::whole(
        Kind::Solve(system.clone(), false),
        &inputs,
        &[(1, right.len())],
        |_, _| {},
    )[0]
    .to_vec()
}

/// Whether the inputs meet only sums, and factors that do not depend on them.
fn is_affine_by_construction(path: &InnerPath) -> bool {
    with_recorder(|recorder| {
        let segment = recorder.segment(path.marks);
        let (first, mut is_affine) = (segment.slots.start, true);
        let mut varies = vec![false; segment.slots.len()];
        varies[..path.inputs().len()].fill(true);
        terms::visit::<false>(segment.steps, |piece| {
            let has_inputs = |slot: usize| varies.get(slot.wrapping_sub(first)) == Some(&true);
            match piece {
                Piece::Term(term) => {
                    let [a, b] = [0, 1].map_each(|side| has_inputs(term.operands[side] as usize));
                    is_affine &= match term.formula.op {
                        Op::Add | Op::Sub | Op::CompensatedAdd | Op::CompensatedSub => true,
                        Op::Neg | Op::Copy => true,
                        Op::Mul => !(a && b),
                        Op::Div | Op::Keep => !b,
                        _ => !(a || b),
                    };
                    varies[term.out as usize - first] |= a || b;
                }
                Piece::Whole(step) => {
                    is_affine &= !step
                        .inputs
                        .iter()
                        .flat_map(|it| it.view.span())
                        .any(has_inputs);
                }
            }
        });
        Ok(is_affine)
    })
}

/// Whether the closure's values at -v, 0, v and 2 v are not on a line.
fn is_curved(apply: &LinearClosure, at_zero: &[f64]) -> bool {
    let at = |share: f64| {
        let u = (0..at_zero.len()).map(|index| Var::constant(share * along(3, index)));
        without_a_trace(true, || {
            plain(&InnerPath::of(&mut |u| apply(u), &u.collect_vec()).outputs)
        })
    };
    let [Some(behind), Some(ahead), Some(twice)] = [-1.0, 1.0, 2.0].map_each(at) else {
        return false;
    };
    let tolerance = Var::epsilon().value.sqrt();
    (0..at_zero.len()).any(|index| {
        let four = [behind[index], at_zero[index], ahead[index], twice[index]];
        let allowed = tolerance * four.iter().map(|it| it.abs()).sum::<f64>();
        let bends = |it: &[f64]| (it[0] - 2.0 * it[1] + it[2]).abs() > allowed;
        four.iter().any(|it| it.is_finite() != four[0].is_finite()) || four.windows(3).any(bends)
    })
}
