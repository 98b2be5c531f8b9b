//! Special points for the drivers of forward mode, which can only run their closure again.

use super::signs::{self, Signs};
use crate::op::Tally;
use crate::special::attempt;
use crate::special::quotients::{contradicts, line_through};
use crate::special::site::{Lead, Suspicion};
use crate::trace::Real;
use crate::trace::body::without_a_trace;
use crate::trace::limits::{Expansion, beside, plain};

/// What a driver is to evaluate.
#[derive(Clone, Copy)]
pub(super) enum Query {
    /// The value, with this input moving.
    Along(Option<usize>),
    /// The derivatives up to this order.
    Order(usize),
}

/// A value, with its gradient and its Hessian as far as they were wanted.
pub(super) type TaylorTerms<T> = (T, [Vec<T>; 2]);

/// The derivative of this order.
#[inline]
pub(super) fn derivative<T: Real>(
    x: &[T],
    order: usize,
    mut jet: impl FnMut(&[T], Query) -> TaylorTerms<T>,
) -> Vec<T> {
    let (mut own, signs) = signs::watch::<T, _>(|| jet(x, Query::Order(order)));
    if signs.call_for_care(order) {
        return mend(x, order, own, signs, &mut jet);
    }
    std::mem::take(&mut own.1[order - 1])
}

#[cold]
pub(super) fn mend<T: Real>(
    x: &[T],
    order: usize,
    (value, orders): TaylorTerms<T>,
    signs: Signs,
    jet: &mut dyn FnMut(&[T], Query) -> TaylorTerms<T>,
) -> Vec<T> {
    let mut watched = |x: &[T], wanted| signs::watch::<T, _>(|| jet(x, wanted));
    let lead = |axis| Lead {
        moves: true,
        tie_rate: watched(x, Query::Along(Some(axis))).1.rate,
        pure_rate: 0.0,
    };
    let mut leads: Vec<Lead> = (0..x.len()).map(lead).collect();
    let mut ties_at = |axis: usize, step: f64| {
        let mut x = x.to_vec();
        x[axis] += T::constant(step);
        without_a_trace(T::IS_TAPED, || {
            watched(&x, Query::Along(Some(axis))).1.tally
        })
    };
    rate_by_exits(&plain(x), &mut leads, &mut ties_at);
    let suspicion = Suspicion::new(leads, signs.tally, signs.kinks_matter(order));
    let mut own = Expansion {
        values: vec![value],
        orders,
        tally: signs.tally,
        path: 0,
    };
    own.take_limits((x, order), suspicion, &mut |x, order| {
        let ((value, orders), signs) = watched(x, Query::Order(order));
        Expansion {
            values: vec![value],
            orders,
            tally: signs.tally,
            path: 0,
        }
    });
    if signs.has_conversions {
        let epsilon = T::peek(T::epsilon());
        let line = line_through(&plain(x), epsilon, 0);
        let along = |entries: &[f64]| entries.iter().zip(&line).map(|(a, b)| a * b).sum::<f64>();
        let [gradient, hessian] = own.orders.each_ref().map(|it| plain(it));
        let image: Vec<f64> = hessian.chunks(x.len().max(1)).map(along).collect();
        let claimed: [&[f64]; 2] = [&[along(&gradient)], &[along(&image)]];
        let mut values_at = |step| {
            attempt(|| {
                Some(vec![T::peek(
                    watched(&beside(x, step, &line), Query::Along(None)).0.0,
                )])
            })
        };
        if contradicts(
            &plain(&own.values),
            &claimed[..order],
            epsilon,
            &mut values_at,
        ) {
            own.orders[order - 1].fill(T::nan());
        }
    }
    std::mem::take(&mut own.orders[order - 1])
}

/// A tie such as x² + y² = 0 has no tangent. The steps along each axis that leave it give the units of
/// its variables instead, up to a factor that they share.
fn rate_by_exits(
    x: &[f64],
    leads: &mut [Lead],
    ties_at: &mut dyn FnMut(usize, f64) -> Option<Tally>,
) {
    let unrated = |&axis: &usize| x[axis] == 0.0 && leads[axis].tie_rate == 0.0;
    let unrated: Vec<usize> = (0..x.len()).filter(unrated).collect();
    let powers: Vec<i32> = (-1000..=200).step_by(4).collect();
    let exit = |&axis: &usize| {
        let ties = ties_at(axis, 0.0).filter(|it| it.branches > 0 && unrated.len() > 1)?;
        let stays = |power: &i32| {
            ties_at(axis, 2.0_f64.powi(*power)).is_some_and(|it| !it.differs_from(ties))
        };
        Some((*powers.get(powers.partition_point(stays))?, axis))
    };
    let mut exits: Vec<(i32, usize)> = unrated.iter().filter_map(exit).collect();
    exits.sort_unstable();
    for &(power, axis) in &exits {
        leads[axis].tie_rate = 2.0_f64.powi((exits[exits.len() / 2].0 - power).clamp(-200, 200));
    }
}
