//! Writing out a recording with its products. All constants and arrays come before the instructions' slots.

use std::sync::Arc;

use super::dots::{DotProducts, VectorId};
use super::groups::Group;
use super::panels::{FactorPlace, PanelLayout};
use crate::ir::block::BlockBuilder;
use crate::ir::extract::relocated;
use crate::ir::instruction::Instruction;
use crate::ir::{Grid, LINE, Program, Recording, Slot, Step, View, Write};
use crate::list::{CollectVec, MapEach, sort_by_key};
use crate::op::Op;

const UNPLACED: Slot = Slot::MAX;

struct ProductEmitter<'a> {
    dots: &'a DotProducts<'a>,
    layout: &'a PanelLayout,
    program: Program,
    /// The new place of each slot.
    moved: Vec<Slot>,
    panel_starts: Vec<usize>,
    /// The slot of each dot product that has been computed, and whether it is active.
    sums: Vec<(Slot, bool)>,
    open_block: BlockBuilder,
    in_model: bool,
}

pub(super) fn emit(
    dots: &DotProducts,
    stages: &[u32],
    groups: &[Group],
    layout: &PanelLayout,
) -> Recording {
    let recorded = dots.recorded;
    let mut emitter = ProductEmitter {
        dots,
        layout,
        program: Program {
            slots: recorded.one as usize + 2,
            scalar_constants: Arc::default(),
            array_constants: Vec::new(),
            ..recorded.without_steps()
        },
        moved: vec![UNPLACED; recorded.slots],
        panel_starts: Vec::new(),
        sums: vec![(0, false); dots.list.len()],
        open_block: BlockBuilder::default(),
        in_model: false,
    };
    let is_kept = |&index: &usize| {
        dots.owner(index)
            .is_none_or(|dot| dots.list[dot].root == index)
    };
    let mut kept: Vec<usize> = (0..stages.len()).filter(is_kept).collect();
    sort_by_key(&mut kept, |&index| stages[index].into());
    emitter.place_arrays();
    let results = groups
        .iter()
        .map(|group| emitter.program.allocate(group.dots.len()).start)
        .collect_vec();
    emitter.place_constants(&kept, groups);

    let mut products = groups.iter().zip(&layout.factors).zip(results).peekable();
    let mut kept = kept.into_iter().peekable();
    let mut runs = dots.runs.iter().peekable();
    for (number, step) in recorded.steps.iter().enumerate() {
        emitter.end_block();
        emitter.in_model = step.in_model;
        if !step.is_block() {
            let moved = relocated(step, |slot| emitter.moved[slot as usize]);
            emitter.push(moved.expect("it is not a basic block"));
        } else if let Some([run, _]) = runs.next_if(|[_, steps]| steps.start == number) {
            while let Some(index) = kept.next_if(|index| run.contains(index)) {
                while let Some(((group, factors), start)) =
                    products.next_if(|it| it.0.0.stage < stages[index])
                {
                    emitter.product(group, factors, start);
                }
                emitter.instruction(index);
            }
        }
    }
    emitter.end_block();
    let listed =
        |view: &View| View::listing(view.slots().map(|it| emitter.moved[it]).collect_vec());
    emitter.program.results = recorded.results.iter().map(listed).collect_vec();
    Recording::new(emitter.program, "products")
}

impl ProductEmitter<'_> {
    fn place_arrays(&mut self) {
        let (dots, program) = (self.dots, &mut self.program);
        for slot in 0..dots.recorded.slots {
            if slot < program.one as usize + 2 {
                self.moved[slot] = slot as Slot;
            } else if dots.writer(slot as Slot).is_none() && dots.constant(slot as Slot).is_none() {
                // Arrays keep their places in a cache line.
                program.slots += slot.wrapping_sub(program.slots) % LINE;
                self.moved[slot] = program.allocate(1).start as Slot;
            }
        }
        for (start, values) in dots
            .recorded
            .array_constants
            .iter()
            .filter(|it| !it.1.is_empty())
        {
            program
                .array_constants
                .push((self.moved[*start] as usize, values.clone()));
        }
        for panel in &self.layout.panels {
            let start = program.allocate(panel.rows.len() * panel.width).start;
            self.panel_starts.push(start);
            if panel.is_constant {
                let column = |index| panel.rows.iter().map(move |&row| dots.slots(row)[index]);
                let values = (0..panel.width)
                    .flat_map(column)
                    .filter_map(|slot| dots.constant(slot));
                program
                    .array_constants
                    .push((start, Arc::new(values.collect())));
            }
        }
    }

    /// Gives a slot to each constant that is still read as a scalar.
    fn place_constants(&mut self, kept: &[usize], groups: &[Group]) {
        let dots = self.dots;
        let mut place = |slot: Slot| {
            if self.moved[slot as usize] == UNPLACED
                && let Some(value) = dots.constant(slot)
            {
                let new = self.program.allocate(1).start as Slot;
                self.moved[slot as usize] = new;
                Arc::make_mut(&mut self.program.scalar_constants).push((new, value));
            }
        };
        for &index in kept {
            match dots.owner(index) {
                Some(dot) => dots.list[dot].bias.iter().for_each(|it| place(it.0)),
                None => dots.instructions[index]
                    .operands
                    .into_iter()
                    .for_each(&mut place),
            }
        }
        for (group, factors) in groups.iter().zip(&self.layout.factors) {
            for (vectors, factor) in group.sides.iter().zip(factors) {
                if let FactorPlace::InPanel { missing, .. } = factor {
                    vectors
                        .iter()
                        .flat_map(|&it| &dots.slots(it)[missing.clone()])
                        .for_each(|&it| place(it));
                }
            }
        }
        let arrays = dots.recorded.steps.iter().filter(|step| !step.is_block());
        let views = arrays.flat_map(|step| &step.inputs).map(|it| &it.view);
        views
            .chain(&dots.recorded.results)
            .flat_map(View::touched)
            .for_each(|it| place(it as Slot));
    }

    fn end_block(&mut self) {
        let (block, in_model) = (self.open_block.finish(), self.in_model);
        (self.program.steps).extend(block.map(|step| Step { in_model, ..step }));
    }

    fn push(&mut self, step: Step) {
        self.end_block();
        self.program.steps.push(Step {
            in_model: self.in_model,
            ..step
        });
    }

    fn instruction(&mut self, index: usize) {
        let at = self.dots.instructions[index];
        let out = self.program.slots as Slot;
        let new = match self
            .dots
            .owner(index)
            .map(|dot| (&self.dots.list[dot], self.sums[dot]))
        {
            Some((dot, sum)) => {
                let Some((bias, active)) = dot.bias else {
                    self.moved[at.out as usize] = sum.0;
                    return;
                };
                let op = if dot.is_subtracted { Op::Sub } else { Op::Add };
                Instruction::new(op, out, [(self.moved[bias as usize], active), sum])
            }
            None => {
                // Only the carry of a long sum can be unplaced, and no plan reads that.
                let moved = |slot: Slot| {
                    Some(self.moved[slot as usize])
                        .filter(|&it| it != UNPLACED)
                        .unwrap_or(0)
                };
                Instruction {
                    out,
                    operands: at.operands.map_each(moved),
                    ..*at
                }
            }
        };
        self.moved[at.out as usize] = self.program.allocate(1).start as Slot;
        self.open_block.push(new);
        if self.open_block.is_full() {
            self.end_block();
        }
    }

    /// A factor with a row for each vector, and whether it is active.
    fn factor(&mut self, vectors: &[VectorId], factor: &FactorPlace) -> (Grid, bool) {
        let dots = self.dots;
        let active = vectors.iter().any(|&it| dots.vectors[it as usize].active);
        let (panel, rows, missing) = match factor {
            FactorPlace::InPlace(grid) => return (*grid, active),
            FactorPlace::InPanel {
                panel,
                rows,
                missing,
            } => (*panel, rows, missing),
        };
        let (height, columns) = (
            self.layout.panels[panel].rows.len(),
            dots.slots(vectors[0]).len(),
        );
        let grid = Grid {
            start: self.panel_starts[panel] + rows.start,
            rows: rows.len(),
            columns,
            row_step: 1,
            column_step: height,
        };
        let at_once = if rows.len() == height { columns } else { 1 };
        for first in missing.clone().step_by(at_once) {
            let column = |index| {
                vectors
                    .iter()
                    .map(move |&it| dots.slots(it)[index] as usize)
            };
            let entries = (first..columns.min(first + at_once)).flat_map(column);
            let from = View::listing(entries.map(|slot| self.moved[slot]).collect());
            let to = View::dense(grid.at(0, first)..grid.at(0, first) + from.lanes);
            self.push(Step::operation(
                Op::Copy,
                vec![from.read(active)],
                to.written(Write::Set),
            ));
        }
        (grid, active)
    }

    fn product(&mut self, group: &Group, factors: &[FactorPlace; 2], start: usize) {
        let [left, (right, active)] =
            group.map_sides(|side| self.factor(&group.sides[side], &factors[side]));
        let out = Grid::dense(start, left.0.rows, right.rows);
        self.push(Step::matmul(
            [left, (right.transposed(), active)],
            None,
            out,
            Write::Set,
        ));
        for (&dot, slot) in group.dots.iter().zip(start..) {
            self.sums[dot] = (slot as Slot, left.1 || active);
        }
    }
}
