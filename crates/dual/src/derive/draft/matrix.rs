//! Matrices whose operations add to a draft, so that rules read as mathematics.

use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::Arc;

use super::{Care, Draft};
use crate::ir::linalg::{Linalg, LinearSystem, MatrixPart, Operation};
use crate::ir::{Grid, Input, Kind, Step, View, Write};
use crate::list::{CollectVec, MapEach};
use crate::op::Op;

/// Arithmetic is elementwise, and broadcasts a single row or column.
#[derive(Clone, Copy)]
pub(crate) struct DraftMatrix<'d> {
    pub(super) draft: &'d Draft,
    pub grid: Grid,
    pub active: bool,
}

impl Draft {
    /// A row of derivatives that have no terms.
    pub(super) fn zeros(&self, len: usize) -> DraftMatrix<'_> {
        let nothing = View::uniform(self.nothing().0 as usize, len);
        self.map(Op::Copy, vec![nothing.read(false)])
    }

    /// The outputs of a step that comes whole, which have these shapes.
    pub fn whole<'d>(
        &'d self,
        kind: Kind,
        inputs: &[DraftMatrix],
        shapes: impl IntoIterator<Item = (usize, usize)>,
    ) -> Vec<DraftMatrix<'d>> {
        let shapes = shapes.into_iter();
        let outputs: Vec<Grid> = shapes
            .map(|(rows, width)| self.array(rows, width))
            .collect_vec();
        let inputs = inputs.iter().map(|input| (input.grid, input.active));
        let step = Step::whole(kind, inputs, outputs.iter().copied());
        let active = step.is_active();
        self.push(step);
        (outputs.into_iter().map(|grid| self.matrix(grid, active))).collect_vec()
    }
}

impl<'d> DraftMatrix<'d> {
    pub fn input(self) -> Input {
        View::of_grid(self.grid).read(self.active)
    }

    pub(super) fn with(self, grid: Grid) -> Self {
        Self { grid, ..self }
    }

    pub(super) fn t(self) -> Self {
        self.with(self.grid.transposed())
    }

    pub(super) fn diagonal(self) -> Self {
        self.with(self.grid.diagonal())
    }

    /// This matrix's entries in consecutive slots, row by row, in the shape of `like`.
    pub(super) fn shaped(self, like: Grid) -> Self {
        let start = match self.grid.single_step() {
            Some(1) => self.grid.start,
            _ => self.unary(Op::Copy).grid.start,
        };
        self.with(Grid::dense(start, like.rows, like.columns))
    }

    /// Some consecutive entries of a dense row.
    pub(super) fn entries(self, first: usize, len: usize) -> Self {
        self.with(Grid::dense(self.grid.start + first, 1, len))
    }

    /// A matrix of ones with one entry, which broadcasts.
    pub(super) fn one(self) -> Self {
        (self.draft).matrix(Grid::dense(self.draft.one().0 as usize, 1, 1), false)
    }

    fn unary(self, op: Op) -> Self {
        self.draft.map(op, vec![self.input()]).shaped(self.grid)
    }

    fn binary(self, op: Op, other: Self) -> Self {
        let common = |a: usize, b: usize| if a == 1 { b } else { a };
        let rows = common(self.grid.rows, other.grid.rows);
        let columns = common(self.grid.columns, other.grid.columns);
        let inputs = [self, other].map_each(|it| it.with(it.grid.broadcast(rows, columns)).input());
        (self.draft.map(op, inputs.into())).shaped(Grid::dense(0, rows, columns))
    }

    /// A derivative from a kernel, whose -0 does not mean that it is absent.
    pub(super) fn present(self) -> Self {
        match self.draft.care {
            Care::Plain => self,
            Care::Masked => self - self.draft.zeros(1),
        }
    }

    pub(super) fn matmul(self, other: Self) -> Self {
        let out = self.draft.array(self.grid.rows, other.grid.columns);
        if out.len() > 0 {
            let factors = [self, other].map_each(|factor| (factor.grid, factor.active));
            (self.draft).push(Step::matmul(factors, None, out, Write::Set));
        }
        self.draft.matrix(out, self.active || other.active)
    }

    /// The first result of an operation on this matrix and some others.
    pub(super) fn apply(self, operation: Operation, others: &[Self]) -> Self {
        let solid = |it: &Self| {
            if it.grid.is_solid() {
                *it
            } else {
                it.shaped(it.grid)
            }
        };
        let inputs: Vec<Self> = [self].iter().chain(others).map(solid).collect_vec();
        let linalg = Linalg::new(operation, inputs.iter().map(|input| input.grid));
        let shapes = linalg.results();
        (self.draft).whole(Kind::Linalg(Arc::new(linalg)), &inputs, shapes)[0]
    }

    pub(super) fn solve(self, part: MatrixPart, right: Self) -> Self {
        self.apply(Operation::Solve(part), &[right])
    }

    /// The solution for a dense row, where this row has the entries of the system.
    pub(super) fn solve_sparse(
        self,
        system: &Arc<LinearSystem>,
        is_transposed: bool,
        right: Self,
    ) -> Self {
        let kind = Kind::Solve(system.clone(), is_transposed);
        (self.draft).whole(kind, &[self, right], [(1, right.grid.len())])[0]
    }

    /// A row of `len` sums. `places` gives the slot in it that each entry is added to.
    pub(super) fn summed(self, len: usize, places: impl FnOnce(Self) -> View) -> Self {
        let sums = self.with(self.draft.array(1, len));
        let out = places(sums).written(Write::Set);
        (self.draft).push(Step::operation(Op::Copy, vec![self.input()], out));
        sums
    }

    pub(super) fn take(self, part: MatrixPart) -> Self {
        match part {
            MatrixPart::Whole => self,
            _ => self.apply(Operation::Take(part), &[]),
        }
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {$(
        impl $op for DraftMatrix<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary(Op::$op, other)
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for DraftMatrix<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.unary(Op::Neg)
    }
}
