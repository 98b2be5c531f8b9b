//! Tables that are read at a variable, with no guard on where.

use std::hash::{Hash, Hasher};
use std::panic::Location;

use rustc_hash::{FxHashMap, FxHasher};

use super::condition::select;
use super::current::{fail, with_recorder};
use super::real::Primitives;
use super::tag::Tag;
use super::{Array, Var};
use crate::ir::Kind;
use crate::ir::lookup::{Key, Lookup, around};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::Op;

/// The broken line through `knots` and `values`, at `x`. Outside the knots it keeps the value of the nearest.
///
/// Derivatives reach all three, and one recording serves every `x`. At a knot the slope is the mean of the two sides.
///
/// ```
/// use dual::{Function, interpolate};
///
/// let mut f = Function::new(|x| interpolate(x[0], &[0.0, 1.0, 3.0], &[1.0, 3.0, 9.0]));
/// assert_eq!((f.value(&[0.5])?, f.value(&[2.0])?), (2.0, 6.0));
/// assert_eq!(f.gradient(&[2.0])?, [3.0]);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// It gives [`Error::Shape`] unless the knots are finite and ascend strictly, with a value for each.
#[must_use]
#[track_caller]
pub fn interpolate<K: Into<Var> + Copy, V: Into<Var> + Copy>(
    x: impl Into<Var>,
    knots: &[K],
    values: &[V],
) -> Var {
    let (x, caller) = (x.into(), Location::caller());
    let (count, given) = (knots.len(), values.len());
    if count == 0 || count != given {
        let message = format!(
            "`interpolate` needs a value for each knot and at least one, but has {count} knots and {given} values"
        );
        fail(Error::shape(&message, caller));
    }
    let knot = |index: usize| knots[index].into();
    if x.tag == Tag::CONSTANT && knots.iter().all(|&it| it.into().tag == Tag::CONSTANT) {
        expect_order(count, &|index| knot(index).value, caller);
        let near = around(x.value, count, |index| knot(index).value);
        return broken_line(
            x,
            &near.map_each(knot),
            &near.map_each(|index| values[index].into()),
        );
    }
    let (table, is_new) = shared_row(knots, true);
    if is_new {
        expect_order(count, &|index| knot(index).value, caller);
        if count > 1 && knots.iter().any(|&it| it.into().tag != Tag::CONSTANT) {
            guard_order(table);
        }
    }
    let near = look_up(
        Key::NearestKnot,
        x,
        table,
        &[table, shared_row(values, false).0],
        3,
    );
    broken_line(x, &near[0].to_vec(), &near[1].to_vec())
}

impl Array {
    /// The row with this index, which is a whole number such as `x.floor()` gives. One recording
    /// serves every index.
    ///
    /// ```
    /// use dual::{Array, Function};
    ///
    /// let mut f = Function::new(|x| Array::new(2, 2, &x[1..]).row_at(x[0].floor()).sum());
    /// assert_eq!(f.gradient(&[1.5, 1.0, 2.0, 3.0, 4.0])?, [0.0, 0.0, 0.0, 1.0, 1.0]);
    /// # Ok::<(), dual::Error>(())
    /// ```
    ///
    /// Any other index gives [`Error::Shape`].
    #[track_caller]
    pub fn row_at(self, index: impl Into<Var>) -> Self {
        let index = index.into().detach();
        let is_a_row =
            index.at_least(0.0) & index.below(self.rows() as f64) & index.equals(index.floor());
        if is_a_row.number() == 0.0 {
            let (rows, columns, index) = (self.rows(), self.columns(), index.value);
            let message = format!("a {rows} x {columns} array has no row {index}");
            fail(Error::shape(&message, Location::caller()));
        }
        match Var::as_literal(index) {
            Some(index) => self.slice(index as usize..=index as usize, ..),
            None => {
                let table = [self.dense().placed()];
                look_up(
                    Key::Index,
                    index,
                    Self::row::<f64>(&[]),
                    &table,
                    self.columns(),
                )[0]
            }
        }
    }
}

#[track_caller]
fn look_up(key: Key, x: Var, knots: Array, tables: &[Array], width: usize) -> Vec<Array> {
    let inputs = [&[Array::from(x).passive(), knots.passive()], tables].concat();
    let kind = Kind::Lookup(Lookup {
        key,
        is_transposed: false,
    });
    let rows = Array::whole(kind, &inputs, &vec![(1, width); tables.len()], |_, _| {});
    let own = |(row, table): (Array, &Array)| {
        if table.is_active() {
            row
        } else {
            row.passive()
        }
    };
    rows.into_iter().zip(tables).map(own).collect_vec()
}

/// The line near the middle one of three knots. Written with a kink, it is right at that knot at every order.
#[track_caller]
fn broken_line(x: Var, knots: &[Var], values: &[Var]) -> Var {
    let offset = x - knots[1];
    let [before, after] = [(0, Op::AtMost), (2, Op::AtLeast)].map_each(|(side, half)| {
        let width = knots[side] - knots[1];
        let is_an_end = width.detach().equals(0.0);
        let part = Var::apply_op(half, offset, 0.0.into());
        let rise = Var::apply_op(
            Op::Fade,
            part / select(is_an_end, 1.0, width),
            values[side] - values[1],
        );
        let is_elsewhere = (part.detach() - offset.detach()).abs().above(0.0);
        Var::apply_op(Op::Keep, rise, (!(is_an_end | is_elsewhere)).number())
    });
    values[1] + before + after
}

fn expect_order(count: usize, knot: &dyn Fn(usize) -> f64, caller: &Location) {
    let complaint = |index: usize| match knot(index) {
        own if !own.is_finite() => Some(format!("knot {index} is {own}")),
        own if index > 0 && own <= knot(index - 1) => {
            Some(format!("knot {index} is {own}, after {}", knot(index - 1)))
        }
        _ => None,
    };
    if let Some(complaint) = (0..count).find_map(complaint) {
        let message =
            format!("the knots of `interpolate` must be finite and ascend, but {complaint}");
        fail(Error::shape(&message, caller));
    }
}

/// Sends a replay whose knots are out of order back to the closure, which then says so.
fn guard_order(knots: Array) {
    let (knots, count) = (knots.passive(), knots.columns());
    let widths = knots.slice(.., 1..) - knots.slice(.., ..count - 1);
    _ = (1.0 - widths.above(0.0) * widths.below(f64::INFINITY)).sum() == 0.0;
}

/// The tables of a recording, so that one which is read many times is stored once.
#[derive(Default)]
pub(super) struct SharedRows {
    /// Each with its entries and the digest of a few of them.
    rows: Vec<(Array, Vec<Var>, u64)>,
    by_digest: FxHashMap<u64, Vec<usize>>,
}

impl SharedRows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn truncate(&mut self, len: usize) {
        for (_, _, digest) in self.rows.drain(len..) {
            self.by_digest.get_mut(&digest).and_then(Vec::pop);
        }
    }
}

/// A row of these entries with slots of its own, and whether it is new. Knots are kept apart from
/// values, since their order is checked once.
fn shared_row<E: Into<Var> + Copy>(entries: &[E], are_knots: bool) -> (Array, bool) {
    let identity = |var: Var| (var.tag, var.value.to_bits());
    let vars = || entries.iter().map(|&it| it.into());
    let mut hasher = FxHasher::default();
    (vars().step_by(entries.len().div_ceil(16))).for_each(|var| identity(var).hash(&mut hasher));
    let digest = hasher.finish() << 1 | u64::from(are_knots);
    let known = with_recorder(|recorder| {
        let SharedRows { rows, by_digest } = &recorder.shared_rows;
        let mut candidates = by_digest
            .get(&digest)
            .into_iter()
            .flatten()
            .map(|&it| &rows[it]);
        let is_same = |own: &[Var]| {
            own.len() == entries.len()
                && own
                    .iter()
                    .zip(vars())
                    .all(|(&a, b)| identity(a) == identity(b))
        };
        Ok(candidates.find(|it| is_same(&it.1)).map(|it| it.0))
    });
    let row = known.unwrap_or_else(|| Array::row(entries).placed());
    if known.is_none() {
        with_recorder(|recorder| {
            let SharedRows { rows, by_digest } = &mut recorder.shared_rows;
            by_digest.entry(digest).or_default().push(rows.len());
            rows.push((row, vars().collect(), digest));
            recorder.spend(entries.len() * size_of::<Var>())
        });
    }
    (row, known.is_none())
}
