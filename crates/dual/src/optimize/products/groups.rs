//! Joining dot products that share their vectors into products of matrices.

use rustc_hash::FxHashMap;

use super::dots::{DotProducts, VectorId};
use crate::list::{CollectVec, MapEach, sort_by_key};

/// A smaller product is quicker as scalar instructions.
const FEWEST_TERMS: usize = 144;

/// The dot product of each vector of one side with each of the other.
pub(super) struct Group {
    /// The stage that it follows.
    pub stage: u32,
    pub sides: [Vec<VectorId>; 2],
    /// With a row for each vector of the first side.
    pub dots: Vec<usize>,
}

impl Group {
    pub fn terms(&self, dots: &DotProducts) -> usize {
        self.dots.len() * dots.slots(self.sides[0][0]).len()
    }

    /// Calls `visit` on each side, the larger first, since the other may be among its rows.
    pub fn map_sides<R>(&self, visit: impl FnMut(usize) -> R) -> [R; 2] {
        let larger = usize::from(self.sides[1].len() > self.sides[0].len());
        let mut results = [larger, 1 - larger].map_each(visit);
        results.swap(0, larger);
        results
    }

    /// With its sides exchanged if need be, so that its results lie in the order that they were recorded.
    fn in_order(self, dots: &DotProducts) -> Self {
        let ([rows, columns], width) = (&self.sides, self.sides[1].len());
        let root = |index: usize| dots.list[self.dots[index]].root;
        if rows.len() == 1 || width == 1 || root(1) < root(width) {
            return self;
        }
        let column = |first: usize| self.dots[first..].iter().copied().step_by(width);
        Self {
            stage: self.stage,
            dots: (0..width).flat_map(column).collect_vec(),
            sides: [columns.clone(), rows.clone()],
        }
    }
}

/// The groups in order of stage, and within one the largest first.
pub(super) fn of(dots: &DotProducts, stages: &[u32]) -> Vec<Group> {
    let stage = |dot: usize| stages[dots.list[dot].root] - 1;
    let mut order = (0..dots.list.len()).collect_vec();
    sort_by_key(&mut order, |&dot| {
        u64::from(stage(dot)) << 32 | dots.list[dot].root as u64
    });
    let mut uses = vec![0_usize; dots.vectors.len()];
    let mut groups = Vec::new();
    for members in order.chunk_by(|&a, &b| stage(a) == stage(b)) {
        let vectors = || members.iter().flat_map(|&dot| dots.list[dot].vectors);
        vectors().for_each(|it| uses[it as usize] += 1);
        // Each dot product joins the row of whichever of its vectors is used more.
        let (mut rows, mut places) = (Vec::<Group>::new(), FxHashMap::default());
        for &dot in members {
            let [a, b] = dots.list[dot].vectors;
            let [shared, other] = if uses[a as usize] >= uses[b as usize] {
                [a, b]
            } else {
                [b, a]
            };
            let place = *places.entry(shared).or_insert(rows.len());
            if place == rows.len() {
                rows.push(Group {
                    stage: stage(dot),
                    sides: [vec![shared], Vec::new()],
                    dots: Vec::new(),
                });
            }
            rows[place].sides[1].push(other);
            rows[place].dots.push(dot);
        }
        vectors().for_each(|it| uses[it as usize] = 0);

        let (mut joined, mut places) = (Vec::<Group>::new(), FxHashMap::default());
        for row in rows {
            let place = *places.entry(row.sides[1].clone()).or_insert(joined.len());
            match joined.get_mut(place) {
                Some(group) => {
                    group.sides[0].push(row.sides[0][0]);
                    group.dots.extend(row.dots);
                }
                None => joined.push(row),
            }
        }
        joined.retain(|group| group.terms(dots) >= FEWEST_TERMS);
        sort_by_key(&mut joined, |group| u64::MAX - group.terms(dots) as u64);
        groups.extend(joined.into_iter().map(|group| group.in_order(dots)));
    }
    groups
}
