//! A loop that runs until its state says so, and the derivatives of one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::FEWEST_LANES;
use super::loops::{Bodies, Loop, Role};

/// The last entries of the state, which each trip writes and none reads: whether the trip is
/// rejected, and whether another follows.
pub(crate) const FLAGS: usize = 2;

/// Slots cannot hold a row for each trip, since the count changes from run to run. So a derivative
/// is one step that takes the loop's own inputs, finds its trips again, and keeps their states itself.
///
/// Each [`Loop`] here gives only bodies and roles. The inputs of each start with those of the one
/// before, and the step has the inputs of the last.
#[derive(Clone, Debug)]
pub(crate) struct While {
    /// The same for a loop and all its derivatives, and for no other.
    pub id: u64,
    pub max_trips: usize,
    /// A rejected trip changes only this many entries at the end of the state. They have no
    /// derivative, so derivatives leave such a trip out.
    pub controls: usize,
    /// It takes the state, what is captured and active, and the rest. Alone, its outputs are the
    /// last state, and then the count and the last body.
    pub primal: Loop,
    /// With tangents, of any order. Its outputs are those of the step, less the primal state.
    pub forward: Option<Loop>,
    /// The reverse of the loop before it, with the inputs of that whose adjoints it gives.
    pub backward: Option<(Loop, Vec<bool>)>,
}

impl While {
    pub fn new(bodies: Arc<Bodies>, max_trips: usize, controls: usize) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            max_trips,
            controls,
            primal: Loop {
                // Its bodies are planned as those of any long loop.
                trips: FEWEST_LANES,
                is_reversed: false,
                bodies,
                inputs: vec![Role::State, Role::Shared, Role::Shared],
                outputs: vec![Role::State],
                chooses: false,
            },
            forward: None,
            backward: None,
        }
    }

    pub fn is_primal(&self) -> bool {
        self.forward.is_none() && self.backward.is_none()
    }

    /// The loop that goes from the first trip to the last.
    pub fn onward(&self) -> &Loop {
        self.forward.as_ref().unwrap_or(&self.primal)
    }

    pub fn passes(&self) -> [Option<&Loop>; 3] {
        let backward = self.backward.as_ref().map(|it| &it.0);
        [Some(&self.primal), self.forward.as_ref(), backward]
    }

    pub fn output_lengths(&self) -> Vec<usize> {
        match self.passes() {
            [_, _, Some(backward)] => backward.output_lengths(),
            [_, Some(forward), _] => forward.output_lengths().split_off(1),
            _ => vec![self.primal.output_lengths()[0], 2],
        }
    }

    /// How many terms it has in a run of modest length, for those who weigh costs.
    pub fn terms(&self) -> usize {
        (self.max_trips.min(64)).saturating_mul(self.onward().bodies.terms)
    }

    pub fn bytes(&self) -> usize {
        self.passes().into_iter().flatten().map(Loop::bytes).sum()
    }
}
