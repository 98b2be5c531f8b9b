//! Where the factors of the products lie in memory.
//!
//! A factor is read in place if it is a regular part of an argument. Otherwise it is copied to a *panel*,
//! which holds vectors as its rows and is stored by columns. Later factors use its rows again, and
//! may lengthen them, so a triangular nest copies each entry once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::dots::{DotProducts, VectorId};
use super::groups::Group;
use crate::ir::{Grid, Slot};
use crate::list::{CollectVec, MapEach};

/// A copy pays if each of its entries takes part in this many multiplications.
const FEWEST_USES: usize = 4;

pub(super) struct Panel {
    /// The longest vector of each row.
    pub rows: Vec<VectorId>,
    pub width: usize,
    pub is_constant: bool,
    copies: usize,
    uses: usize,
}

pub(super) enum FactorPlace {
    /// Among the slots of the recording.
    InPlace(Grid),
    InPanel {
        panel: usize,
        rows: Range<usize>,
        /// The columns of those rows that must be copied first.
        missing: Range<usize>,
    },
}

pub(super) struct PanelLayout {
    pub panels: Vec<Panel>,
    /// Those of each group.
    pub factors: Vec<[FactorPlace; 2]>,
    /// The panel and the row of the latest vector to start with each two slots. One would not tell a
    /// matrix from its transpose.
    starts: FxHashMap<[Slot; 2], (usize, usize)>,
}

fn head(dots: &DotProducts, vector: VectorId) -> [Slot; 2] {
    [0, 1].map_each(|index| dots.slots(vector)[index])
}

/// The vectors as a matrix whose entries all differ, if they are one within an argument.
fn in_place(dots: &DotProducts, vectors: &[VectorId]) -> Option<Grid> {
    let first = dots.slots(vectors[0]);
    let argument = (dots.recorded.arguments.iter()).find(|it| it.contains(&(first[0] as usize)))?;
    let step_to = |slot: Slot| {
        slot.checked_sub(first[0])
            .filter(|&it| it > 0)
            .map(|it| it as usize)
    };
    let (rows, columns, column_step) = (vectors.len(), first.len(), step_to(first[1])?);
    let row_step = vectors.get(1).map_or(Some(columns * column_step), |&it| {
        step_to(dots.slots(it)[0])
    })?;
    let grid = Grid {
        start: first[0] as usize,
        rows,
        columns,
        row_step,
        column_step,
    };
    let entries = vectors.iter().flat_map(|&it| dots.slots(it));
    let is_apart = row_step >= columns * column_step || column_step >= rows * row_step;
    (is_apart
        && grid.start + grid.extent() <= argument.end
        && grid.slots().eq(entries.map(|&it| it as usize)))
    .then_some(grid)
}

impl PanelLayout {
    pub fn of(dots: &DotProducts, groups: &[Group]) -> Self {
        let mut layout = Self {
            panels: Vec::new(),
            factors: Vec::new(),
            starts: FxHashMap::default(),
        };
        for group in groups {
            let factors =
                group.map_sides(|side| layout.place(dots, &group.sides[side], group.terms(dots)));
            layout.factors.push(factors);
        }
        layout
    }

    fn place(&mut self, dots: &DotProducts, vectors: &[VectorId], uses: usize) -> FactorPlace {
        if let Some(grid) = in_place(dots, vectors) {
            return FactorPlace::InPlace(grid);
        }
        let len = dots.slots(vectors[0]).len();
        let (number, first, held) = self.holding(dots, vectors).unwrap_or_else(|| {
            for (row, &vector) in vectors.iter().enumerate().rev() {
                self.starts
                    .insert(head(dots, vector), (self.panels.len(), row));
            }
            let is_constant = vectors
                .iter()
                .all(|&it| dots.vectors[it as usize].is_constant);
            self.panels.push(Panel {
                rows: vectors.to_vec(),
                width: 0,
                is_constant,
                copies: 0,
                uses: 0,
            });
            (self.panels.len() - 1, 0, 0)
        });
        let (panel, rows) = (&mut self.panels[number], first..first + vectors.len());
        if held < len {
            panel.rows[rows.clone()].copy_from_slice(vectors);
            panel.width = len;
        }
        panel.uses += uses;
        let missing = if panel.is_constant {
            len..len
        } else {
            held..len
        };
        panel.copies += missing.len() * rows.len();
        FactorPlace::InPanel {
            panel: number,
            rows,
            missing,
        }
    }

    /// The panel whose rows start as these vectors do, the first such row, and how many columns it holds.
    fn holding(&self, dots: &DotProducts, vectors: &[VectorId]) -> Option<(usize, usize, usize)> {
        let &(number, first) = self.starts.get(&head(dots, vectors[0]))?;
        let (panel, len) = (&self.panels[number], dots.slots(vectors[0]).len());
        // Rows grow only past all the others, so that no slot is written within a span that has been read.
        let held = len.min(panel.width);
        let agrees = |(&old, &new): (&VectorId, &VectorId)| {
            old == new || dots.slots(old).starts_with(&dots.slots(new)[..held])
        };
        let rows = panel.rows.get(first..first + vectors.len())?;
        ((held == len || !panel.is_constant) && rows.iter().zip(vectors).all(agrees))
            .then_some((number, first, held))
    }

    /// Whether the copies for each group pay.
    pub fn pays(&self) -> impl Iterator<Item = bool> + use<> {
        let pays = |factor: &FactorPlace| match *factor {
            FactorPlace::InPanel { panel, .. } => {
                self.panels[panel].uses >= FEWEST_USES * self.panels[panel].copies
            }
            FactorPlace::InPlace(_) => true,
        };
        self.factors
            .iter()
            .map(|it| it.iter().all(pays))
            .collect_vec()
            .into_iter()
    }
}
