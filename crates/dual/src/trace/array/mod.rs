//! Matrices on the tape: making them, and reading them back.

mod elementwise;
#[cfg(any(feature = "nalgebra", feature = "ndarray"))]
mod foreign;
#[cfg(feature = "linalg")]
mod linalg;
mod rearrange;
mod reduce;

use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::Var;
use super::current::{fail, with_recorder};
use super::recorder::Recorder;
use super::tables::SMALLEST_TABLE;
use super::tag::Tag;
use crate::ir::loops::Role;
use crate::ir::{Grid, Input, Kind, Slot, Step, View, Write};
use crate::math::{Error, Format};
use crate::op::Op;
use crate::op::custom::{Call, VectorPrimitive};

/// A row-major matrix of [`Var`]s whose operations are single, vectorised steps of the tape.
///
/// Like a `Var`, it is a cheap handle, valid only inside the closure being recorded. Arithmetic is
/// elementwise, mixes with `Var` and `f64`, and broadcasts a single row or column. A shape that
/// does not fit ends the closure, and the function returns [`Error::Shape`].
///
/// ```
/// use dual::{Array, Function};
///
/// let features = [1.0, 2.0, 3.0, 4.0];
/// let mut f = Function::new(|w| {
///     let predictions = Array::new(2, 2, &features).matmul(Array::column(w));
///     (predictions - 1.0).squared_norm()
/// });
/// assert_eq!(f.gradient(&[1.0, 0.0])?, [12.0, 16.0]);
/// # Ok::<(), dual::Error>(())
/// ```
///
/// # Panics
/// Every operation panics outside the closure of a function.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Array {
    /// Where the entries are. It never repeats a slot, and lies within one array of the recording.
    grid: Grid,
    /// The table of constants that the grid lies in, if the array has no slots yet.
    table: Option<u32>,
    recording: u32,
    active: bool,
}

/// Ends the closure with a shape error.
#[cold]
#[track_caller]
fn misfit(message: String) -> ! {
    fail(Error::shape(&message, Location::caller()))
}

impl Array {
    /// A matrix from its entries, row by row. They are `Var`s, or `f64`s for a constant matrix.
    #[track_caller]
    pub fn new<E: Into<Var> + Copy>(rows: usize, columns: usize, entries: &[E]) -> Self {
        Self::row(entries).reshape(rows, columns)
    }

    /// A matrix of one row.
    pub fn row<E: Into<Var> + Copy>(entries: &[E]) -> Self {
        let len = entries.len();
        let vars = || entries.iter().map(|&entry| entry.into());
        let active = vars().any(|var: Var| var.tag.is_active());
        if vars().all(|var| var.tag == Tag::CONSTANT) {
            let values = vars().map(|var| var.value);
            return with_recorder(|recorder| {
                if len >= SMALLEST_TABLE {
                    return Ok(Self {
                        table: Some(recorder.table(values)?),
                        ..Self::over(recorder, Grid::dense(0, 1, len), false)
                    });
                }
                let start = recorder.array_constant(values.collect())?;
                Ok(Self::over(recorder, Grid::dense(start, 1, len), false))
            });
        }
        with_recorder(|recorder| {
            let first = vars().next().map_or(0, |var| var.tag.slot() as usize);
            let in_order = vars().zip(first..).all(|(var, slot)| {
                recorder.knows(var.tag.recording()) && var.tag.slot() as usize == slot
            });
            if in_order && recorder.is_in_an_array(first..first + len) {
                return Ok(Self::over(recorder, Grid::dense(first, 1, len), active));
            }
            let slots = vars()
                .map(|var| recorder.slot_of(var))
                .collect::<Result<_, _>>()?;
            Self::collect(recorder, slots, 1, len, active)
        })
    }

    /// A matrix of one column.
    pub fn column<E: Into<Var> + Copy>(entries: &[E]) -> Self {
        Self::new(entries.len(), 1, entries)
    }

    /// The number of rows.
    #[must_use]
    pub fn rows(self) -> usize {
        self.grid.rows
    }

    /// The number of columns.
    #[must_use]
    pub fn columns(self) -> usize {
        self.grid.columns
    }

    /// The number of entries.
    #[must_use]
    pub fn len(self) -> usize {
        self.grid.len()
    }

    /// Whether there are no entries.
    #[must_use]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// One entry.
    #[must_use]
    #[track_caller]
    pub fn get(self, row: usize, column: usize) -> Var {
        if row >= self.rows() || column >= self.columns() {
            misfit(format!(
                "a {} array has no entry ({row}, {column})",
                self.shape()
            ));
        }
        let array = self.placed();
        Self::record(&[array], |recorder| {
            Ok(recorder.var_at(array.grid.at(row, column), self.active))
        })
    }

    /// The entries, row by row.
    #[must_use]
    pub fn to_vec(self) -> Vec<Var> {
        let array = self.placed();
        Self::record(&[array], |recorder| {
            let mut entries = Vec::with_capacity(self.len());
            entries.extend(
                array
                    .grid
                    .slots()
                    .map(|slot| recorder.var_at(slot, self.active)),
            );
            Ok(entries)
        })
    }

    /// A function's inputs and data, each as a row.
    pub(crate) fn arguments(recorder: &Recorder) -> (Self, Self) {
        let inputs = recorder.program().inputs().len();
        let declared = recorder.data_places.len()..recorder.program().data().len();
        (
            Self::over(recorder, Grid::dense(0, 1, inputs), true),
            Self::of_data(recorder, declared),
        )
    }

    /// A part of the recording's data, as a row.
    pub(super) fn of_data(recorder: &Recorder, span: Range<usize>) -> Self {
        let start = recorder.program().data().start + span.start;
        Self::over(recorder, Grid::dense(start, 1, span.len()), false)
    }

    pub(crate) fn apply_custom(self, primitive: &VectorPrimitive) -> Self {
        let kind = Kind::Call(Arc::new(primitive.clone()), Call::Value);
        let input = self.dense().placed();
        Self::whole(kind, &[input], &[(1, primitive.outputs)], |_, _| {})[0]
    }

    /// This array with its entries in slots, which every step but a loop needs.
    pub(super) fn placed(self) -> Self {
        let Some(table) = self.table else {
            return self;
        };
        Self::record(&[self], |recorder| {
            let start = recorder.place_table(table)? + self.grid.start;
            Ok(Self::over(recorder, Grid { start, ..self.grid }, false))
        })
    }

    /// Where the entries are among the slots.
    fn place(self) -> Grid {
        assert!(self.table.is_none(), "a table is placed before it is read");
        self.grid
    }

    /// The entries as the operand of a step, row by row.
    fn input(self) -> Input {
        View::of_grid(self.place()).read(self.active)
    }

    pub(super) fn is_active(self) -> bool {
        self.active
    }

    /// This array as a constant, for a step that takes no derivative from it.
    pub(super) fn passive(self) -> Self {
        Self {
            active: false,
            ..self
        }
    }

    /// A dense array as the rows of a loop.
    pub(super) fn into_rows(self) -> (Role, Self) {
        let Some(table) = self.table else {
            return (Role::Rows, self);
        };
        Self::record(&[self], |recorder| {
            let values = recorder.tables.own[table as usize].values.clone();
            let nothing = Self::over(recorder, Grid::dense(0, 1, 0), false);
            Ok((Role::Table(values, self.grid.start), nothing))
        })
    }

    /// Replaces `out` by the values of a row, in the format `T`.
    pub(super) fn read_row<T: Format>(self, row: usize, out: &mut Vec<f64>) {
        Self::record(&[self], |recorder| {
            let value = |place: usize| match self.table {
                Some(table) => recorder.tables.own[table as usize].values[place],
                None => recorder.var_at(place, false).value,
            };
            let values = (0..self.columns()).map(|column| value(self.grid.at(row, column)));
            out.clear();
            out.extend(values.map(|value| T::widened(T::narrowed(value))));
            Ok(())
        });
    }

    /// Records a step with solid inputs, and outputs of these shapes. `prepare` sees their slots first.
    #[track_caller]
    pub(super) fn whole(
        kind: Kind,
        inputs: &[Self],
        shapes: &[(usize, usize)],
        prepare: impl FnOnce(&mut Recorder, &[Grid]),
    ) -> Vec<Self> {
        let location = Location::caller();
        Self::record(inputs, |recorder| {
            let mut outputs = Vec::with_capacity(shapes.len());
            for &(rows, columns) in shapes {
                let start = recorder.array_slots(rows.saturating_mul(columns))?.start;
                recorder.note_location(start, location);
                outputs.push(Grid::dense(start, rows, columns));
            }
            let inputs = inputs.iter().map(|input| (input.place(), input.active));
            let step = Step::whole(kind, inputs, outputs.iter().copied());
            let active = step.is_active();
            prepare(recorder, &outputs);
            if outputs.iter().any(|grid| grid.len() > 0) {
                recorder.push(step)?;
            }
            let array = |grid| Self::over(recorder, grid, active);
            Ok(outputs.into_iter().map(array).collect())
        })
    }

    fn over(recorder: &Recorder, grid: Grid, active: bool) -> Self {
        Self {
            grid,
            table: None,
            recording: recorder.id,
            active,
        }
    }

    fn shape(self) -> String {
        format!("{} x {}", self.rows(), self.columns())
    }

    /// Gives `action` the recording, if the operands belong to it.
    fn record<R>(operands: &[Self], action: impl FnOnce(&mut Recorder) -> Result<R, Error>) -> R {
        with_recorder(|recorder| {
            if operands
                .iter()
                .any(|operand| !recorder.knows(operand.recording))
            {
                return Err(Error::ForeignVariable);
            }
            action(recorder)
        })
    }

    /// Records the step that `build` makes for a new dense result. An empty result needs none.
    #[track_caller]
    fn push(
        operands: &[Self],
        (rows, columns): (usize, usize),
        active: bool,
        build: impl FnOnce(&mut Recorder, Grid) -> Result<Step, Error>,
    ) -> Self {
        let location = Location::caller();
        Self::record(operands, |recorder| {
            let array = Self::push_onto(recorder, (rows, columns), active, build)?;
            recorder.note_location(array.grid.start, location);
            Ok(array)
        })
    }

    fn push_onto(
        recorder: &mut Recorder,
        (rows, columns): (usize, usize),
        active: bool,
        build: impl FnOnce(&mut Recorder, Grid) -> Result<Step, Error>,
    ) -> Result<Self, Error> {
        let out = Grid::dense(
            recorder.array_slots(rows.saturating_mul(columns))?.start,
            rows,
            columns,
        );
        if out.len() > 0 {
            let step = build(recorder, out)?;
            recorder.push(step)?;
        }
        Ok(Self::over(recorder, out, active))
    }

    /// A new array with the contents of these slots. Scalar results enter arrays only here, in a
    /// list that the planner can update when it moves them.
    pub(super) fn collect(
        recorder: &mut Recorder,
        slots: Vec<Slot>,
        rows: usize,
        columns: usize,
        active: bool,
    ) -> Result<Self, Error> {
        Self::push_onto(recorder, (rows, columns), active, |_, out| {
            Ok(operation(
                Op::Copy,
                vec![View::listing(slots).read(active)],
                View::of_grid(out),
            ))
        })
    }
}

/// The map that applies `op` to its operands.
fn operation(op: Op, inputs: Vec<Input>, out: View) -> Step {
    Step::operation(op, inputs, out.written(Write::Set))
}

impl From<Var> for Array {
    fn from(entry: Var) -> Self {
        Self::row(&[entry])
    }
}

impl From<f64> for Array {
    fn from(entry: f64) -> Self {
        Self::row(&[entry])
    }
}
