//! Putting off the trees that nothing is waiting for.
//!
//! At its earliest level, what hangs off each step of a sequence has few others like it. At its
//! latest, it meets the same work of all the other steps.

use rustc_hash::FxHashMap;

use super::forest::{Forest, Origin, TreeRole, operands, sources};
use crate::ir::Slot;
use crate::list::{CollectVec, MapEach};

/// Deferring is not tried with fewer levels than this, which are no long sequence.
const FEWEST_LEVELS: u32 = 32;

impl Forest<'_> {
    fn is_root(&self, index: usize) -> bool {
        matches!(self.facts[index].role, TreeRole::Root | TreeRole::SumRoot)
    }

    /// Gives each root a level, last first. `choose` gets its index, and the latest that its readers
    /// allow. Guards stay early, since steps that can fail come after them.
    fn levels(&self, highest: u32, choose: impl Fn(usize, u32) -> u32) -> Vec<u32> {
        let last_of_side = |level: u32| {
            if level < self.first_loss_level {
                highest.min(self.first_loss_level - 1)
            } else {
                highest
            }
        };
        let mut levels: Vec<u32> = self
            .facts
            .iter()
            .map(|it| last_of_side(it.level))
            .collect_vec();
        let note_reader = |levels: &mut [u32], slot: Slot, level: u32| {
            if let Origin::Instruction(writer) = self.origin(slot) {
                let latest = &mut levels[writer as usize];
                *latest = (level - u32::from(self.is_root(writer as usize))).min(*latest);
            }
        };
        for &(level, step) in &self.arrays {
            for slot in sources(step) {
                note_reader(&mut levels, slot, level);
            }
        }
        for (index, at) in self.instructions.iter().enumerate().rev() {
            match self.facts[index].role {
                TreeRole::Dead => continue,
                _ if at.expected().is_some() => levels[index] = self.facts[index].level,
                _ if self.is_root(index) => levels[index] = choose(index, levels[index]),
                _ => {}
            }
            let level = levels[index];
            for slot in operands(at) {
                note_reader(&mut levels, slot, level);
            }
        }
        levels
    }

    pub(super) fn defer(&mut self) {
        let highest = self.facts.iter().map(|it| it.level).max().unwrap_or(0);
        if highest < FEWEST_LEVELS {
            return;
        }
        let latest = self.levels(highest, |_, latest| latest);
        let roots = || (0..self.facts.len()).filter(|&index| self.is_root(index));
        let groups = |index: usize| {
            [self.facts[index].level, latest[index]]
                .map_each(|level| (level, self.facts[index].shape))
        };
        let mut sizes = [(); 2].map_each(|()| FxHashMap::<(u32, u32), usize>::default());
        for [early, late] in roots().map(groups) {
            *sizes[0].entry(early).or_default() += 1;
            *sizes[1].entry(late).or_default() += 1;
        }
        let levels = self.levels(highest, |index, allowed| {
            let [early, late] = groups(index);
            // A sum is a step of its own at any level, and must not hold back its terms.
            let gains = || {
                self.facts[index].role == TreeRole::SumRoot
                    || sizes[1][&late] > 2 * sizes[0][&early]
            };
            if allowed == late.0 && early != late && gains() {
                late.0
            } else {
                early.0
            }
        });
        for (facts, level) in self.facts.iter_mut().zip(levels) {
            facts.level = level;
        }
    }
}
