//! L D L' of a symmetric indefinite matrix, with its inertia, by the multifrontal method.
//!
//! faer gives the order and the tree of fronts. Its own factorizations cannot leave a pivot that is
//! too small for a later front, and without that neither the solution nor the inertia can be trusted.
//! Nor can a deadline interrupt them.

use faer::sparse::linalg::cholesky::SymbolicCholeskyRaw;

use super::factors::Factors;
use super::front::{Front, Tally};
use super::order::analyse;
use super::{Columns, admit};
use crate::Error;
use crate::linalg::dense::Clock;
use crate::linalg::vector::or_one;
use crate::status::Halt;

/// Rounds of scaling the rows towards one size (Ruiz, 2001).
const BALANCINGS: usize = 3;

/// The fronts of a pattern, each after its children.
#[derive(Debug)]
pub(crate) struct Tree(pub(super) Vec<Node>);

#[derive(Debug)]
pub(super) struct Node {
    /// The front's variables. Those that it should eliminate come first.
    pub variables: Vec<usize>,
    pub own: usize,
    pub parent: Option<usize>,
    /// The column and the place of each entry of the matrix that goes into it.
    entries: Vec<(usize, usize)>,
}

/// What a front leaves for its parent. Its first variables are those that it could not eliminate.
struct Contribution {
    variables: Vec<usize>,
    delayed: usize,
    /// The lower triangle, by columns.
    entries: Vec<f64>,
}

/// How the inertia differs from what was wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// A zero eigenvalue, or too few negative ones.
    Singular,
    TooManyNegatives,
}

impl Tree {
    pub fn of(lower: &Columns) -> Result<Self, Error> {
        let symbolic = analyse(lower)?;
        let (order, places) = symbolic.perm().expect("it was given an order").arrays();
        let SymbolicCholeskyRaw::Supernodal(supernodes) = symbolic.raw() else {
            // With no work to share, as in a diagonal matrix, faer makes no supernodes.
            return Ok(Self::of_one_front_each(lower));
        };
        let (begins, ends) = (supernodes.supernode_begin(), supernodes.supernode_end());
        let node_of = |place: usize| ends.partition_point(|&end| end <= place);
        let node = |index: usize| {
            let own = begins[index]..ends[index];
            let below = supernodes.supernode(index).pattern();
            let all = own.clone().chain(below.iter().copied());
            Node {
                variables: all.map(|place| order[place]).collect(),
                own: own.len(),
                parent: below.first().map(|&place| node_of(place)),
                entries: Vec::new(),
            }
        };
        let mut nodes: Vec<Node> = (0..supernodes.n_supernodes()).map(node).collect();
        for (entry, (row, column, _)) in lower.entries().enumerate() {
            nodes[node_of(places[row].min(places[column]))]
                .entries
                .push((column, entry));
        }
        Ok(Self(nodes))
    }

    fn of_one_front_each(diagonal: &Columns) -> Self {
        let node = |column: usize| Node {
            variables: vec![column],
            own: 1,
            parent: None,
            entries: diagonal.span(column).map(|entry| (column, entry)).collect(),
        };
        Self((0..diagonal.width()).map(node).collect())
    }

    /// Factors a matrix that should have a negative eigenvalue for each row from `first_constraint`
    /// on, and otherwise positive ones. A pivot may be `threshold` times the rest of its column.
    pub fn factor(
        &self,
        lower: &Columns,
        first_constraint: usize,
        threshold: f64,
        clock: &mut Clock,
    ) -> Result<Result<Factors, Flaw>, Halt> {
        let mut factors = Factors::new(balancing(lower));
        let mut tally = Tally {
            threshold,
            first_constraint,
            pivots: Vec::with_capacity(lower.height),
            negatives: 0,
            is_singular: false,
        };
        let mut waiting: Vec<Vec<Contribution>> = self.0.iter().map(|_| Vec::new()).collect();
        let mut front = Front::default();
        let mut places = vec![0; lower.height];
        let wanted = lower.height - first_constraint;
        for (index, node) in self.0.iter().enumerate() {
            let children = std::mem::take(&mut waiting[index]);
            let delayed = children.iter().flat_map(|it| &it.variables[..it.delayed]);
            front.variables.clear();
            // Its own go first, since they may make pivots of those that were delayed.
            let (own, below) = node.variables.split_at(node.own);
            (front.variables).extend(own.iter().chain(delayed).chain(below));
            admit(factors.lower.len() + front.size() * front.size() / 2)?;
            front.clear();
            (front.variables.iter().enumerate()).for_each(|(place, &it)| places[it] = place);
            for &(column, entry) in &node.entries {
                let row = lower.rows[entry];
                let scales = &factors.scales;
                let scaled = lower.values[entry] * scales[row] * scales[column];
                front.add(places[row], places[column], scaled);
            }
            children
                .into_iter()
                .for_each(|it| it.add_to(&mut front, &places));

            let candidates = front.size() - below.len();
            front.eliminate(candidates, &mut tally, clock)?;
            if tally.negatives > wanted {
                return Ok(Err(Flaw::TooManyNegatives));
            } else if tally.is_singular || (node.parent.is_none() && front.done < candidates) {
                return Ok(Err(Flaw::Singular));
            }
            let columns = (0..front.done).map(|it| &front.column(it)[it + 1..]);
            factors.keep(&front.variables, node.parent, columns);
            if let Some(parent) = node.parent {
                waiting[parent].push(Contribution::of(&front, candidates));
            }
        }
        factors.pivots = tally.pivots;
        Ok((tally.negatives == wanted)
            .then_some(factors)
            .ok_or(Flaw::Singular))
    }
}

fn balancing(lower: &Columns) -> Vec<f64> {
    let mut scales = vec![1.0; lower.height];
    for _ in 0..BALANCINGS {
        let mut sizes = vec![0.0_f64; lower.height];
        lower.entries().for_each(|(row, column, entry)| {
            let size = (entry * scales[row] * scales[column]).abs();
            (sizes[row], sizes[column]) = (sizes[row].max(size), sizes[column].max(size));
        });
        (scales.iter_mut().zip(sizes)).for_each(|(scale, size)| *scale /= or_one(size).sqrt());
    }
    scales
}

impl Contribution {
    fn of(front: &Front, candidates: usize) -> Self {
        let left = front.size() - front.done;
        let mut entries = Vec::with_capacity(left * (left + 1) / 2);
        (front.done..front.size())
            .for_each(|it| entries.extend_from_slice(&front.column(it)[it..]));
        Self {
            variables: front.variables[front.done..].to_vec(),
            delayed: candidates - front.done,
            entries,
        }
    }

    fn add_to(mut self, front: &mut Front, places: &[usize]) {
        (self.variables.iter_mut()).for_each(|variable| *variable = places[*variable]);
        let mut entries = self.entries.iter();
        for (index, &column) in self.variables.iter().enumerate() {
            for (&row, &entry) in self.variables[index..].iter().zip(&mut entries) {
                front.add(row, column, entry);
            }
        }
    }
}
