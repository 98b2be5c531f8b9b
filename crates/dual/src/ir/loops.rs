//! Steps that run programs of their own: a loop, and the search for a root.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::linalg::LinearSystem;
use super::view::shared_bytes;
use super::{Kind, Program, Recording, Step, View, terms};
use crate::list::{CollectVec, MapEach};

/// Runs a body once for each trip.
///
/// Each operand of the step is dense, and goes with the argument or result of the body that has
/// its index. If there are several bodies, one more operand holds the number of each trip's.
#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub trips: usize,
    /// Whether the last row comes first.
    pub is_reversed: bool,
    pub bodies: Arc<Bodies>,
    pub inputs: Vec<Role>,
    pub outputs: Vec<Role>,
    /// Whether it chooses each trip's body by their guards, and writes the choices. A derivative
    /// reads them instead, so that it cannot take another path than the value did.
    pub chooses: bool,
}

/// How an operand of a loop meets its trips. Transposing keeps the role.
#[derive(Clone, Debug)]
pub(crate) enum Role {
    /// The operand passes from trip to trip. The n-th such input starts the n-th such output.
    State,
    /// Every trip reads it, or adds to it. Each body has a part of its own, in their order.
    Shared,
    /// Each trip has a row.
    Rows,
    /// Constant rows from this entry on, which take no slots.
    Table(Arc<Vec<f64>>, usize),
}

/// A recording for each path through the closure of a loop.
#[derive(Debug)]
pub(crate) struct Bodies {
    pub programs: Vec<Recording>,
    /// The most terms that a trip has.
    pub terms: usize,
    pub can_fail: bool,
    pub has_effects: bool,
    pub has_guards: bool,
    /// Whether a trip has a choice to make, if only in a loop of its own.
    pub has_choices: bool,
    own_bytes: usize,
    /// What has been made of them, since each column of a Jacobian asks for the same.
    derived: Mutex<FxHashMap<Vec<bool>, Arc<Bodies>>>,
}

/// Finds where some equations hold. The inputs are a guess, and then what the equations share.
#[derive(Debug)]
pub(crate) struct Root {
    /// The residuals and their Jacobian: one program each, with the unknowns in place of the guess.
    pub residuals: Arc<Bodies>,
    pub jacobian: Arc<Bodies>,
    /// The pattern of the entries that `jacobian` gives.
    pub system: Arc<LinearSystem>,
}

impl Bodies {
    pub fn new(programs: Vec<Recording>) -> Arc<Self> {
        let steps = || programs.iter().flat_map(|program| &program.steps);
        let sizes = programs.iter().map(|body| terms::count(body));
        Arc::new(Self {
            terms: sizes.map(|(a, b)| a.saturating_add(b)).max().unwrap_or(0),
            can_fail: steps().any(|step| step.can_fail()),
            has_effects: steps().any(|step| step.has_effects()),
            has_guards: steps().any(|step| step.has_guards()),
            has_choices: programs.len() > 1 || steps().any(|step| step.has_choices()),
            own_bytes: programs.iter().map(Self::bytes_for).sum(),
            derived: Mutex::default(),
            programs,
        })
    }

    /// The memory of one, with its plan. The plan shares the loops and roots within it.
    pub fn bytes_for(program: &Recording) -> usize {
        let inner = |step: &Step| match step.kind {
            Kind::Loop(_) | Kind::While(_) | Kind::Root(_) => step.bytes(),
            _ => 0,
        };
        let shared: usize = program.steps.iter().map(inner).sum();
        3 * (size_of::<Program>() + program.bytes().saturating_sub(shared)) + shared
    }

    /// What `make` gives for each program, which must depend on nothing but `key`.
    pub fn derived<E>(
        &self,
        key: Vec<bool>,
        make: impl FnMut(&Recording) -> Result<Recording, E>,
    ) -> Result<Arc<Self>, E> {
        let known = || self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bodies) = known().get(&key) {
            return Ok(bodies.clone());
        }
        let bodies = Self::new(self.programs.iter().map(make).collect::<Result<_, _>>()?);
        known().insert(key, bodies.clone());
        Ok(bodies)
    }

    /// One owner's share of the memory.
    pub fn bytes(self: &Arc<Self>) -> usize {
        let derived = self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        let total = self.own_bytes + derived.values().map(Self::bytes).sum::<usize>();
        total.div_ceil(Arc::strong_count(self))
    }
}

impl Role {
    pub fn is_state(&self) -> bool {
        matches!(self, Self::State)
    }

    /// Where a trip's entries start in an operand, given their number and the body's offset.
    #[inline(always)]
    pub fn start(&self, row: usize, width: usize, offset: usize) -> usize {
        match self {
            Self::State => 0,
            Self::Shared => offset,
            Self::Rows => row * width,
            Self::Table(_, first) => first + row * width,
        }
    }
}

impl Loop {
    /// One trip that shares all its operands: a call of a body.
    #[cfg(feature = "linalg")]
    pub fn once(bodies: Arc<Bodies>, chooses: bool) -> Self {
        let first = &bodies.programs[0];
        Self {
            trips: 1,
            is_reversed: false,
            inputs: vec![Role::Shared; first.arguments.len()],
            outputs: vec![Role::Shared; first.results.len()],
            bodies,
            chooses,
        }
    }

    pub fn has_choices(&self) -> bool {
        self.bodies.programs.len() > 1
    }

    /// The input and the output of each part of the state.
    pub fn states(&self) -> impl Iterator<Item = (usize, usize)> {
        let [inputs, outputs] = [&self.inputs, &self.outputs]
            .map_each(|roles| (0..roles.len()).filter(|&index| roles[index].is_state()));
        inputs.zip(outputs)
    }

    /// Where the last outputs start, if they are rows of each part of the state before each trip.
    pub fn kept_states(&self) -> Option<usize> {
        let count = self.states().count();
        let programs = &self.bodies.programs;
        let first = self
            .outputs
            .len()
            .checked_sub(count)
            .filter(|_| count > 0)?;
        let is_kept = |((input, _), output): ((usize, usize), usize)| {
            let is_same = |body: &Recording| {
                body.results[output] == View::dense(body.arguments[input].clone())
            };
            matches!(self.outputs[output], Role::Rows) && programs.iter().all(is_same)
        };
        self.states().zip(first..).all(is_kept).then_some(first)
    }

    /// How many slots each output has, with the choices last.
    pub fn output_lengths(&self) -> Vec<usize> {
        let programs = &self.bodies.programs;
        let len = |(index, role): (usize, &Role)| {
            let mut widths = programs.iter().map(|body| body.results[index].lanes);
            match role {
                Role::Shared => widths.sum(),
                Role::State => widths.next().unwrap_or(0),
                _ => self.trips.saturating_mul(widths.next().unwrap_or(0)),
            }
        };
        let choices = (self.chooses && self.has_choices()).then_some(self.trips);
        let lengths = self.outputs.iter().enumerate().map(len);
        lengths.chain(choices).collect_vec()
    }

    /// Where each body's part of each shared input and output starts.
    pub fn offsets(&self) -> Vec<Offsets> {
        let mut next = Offsets {
            inputs: vec![0; self.inputs.len()],
            outputs: vec![0; self.outputs.len()],
        };
        let of_body = |body: &Recording| {
            let own = next.clone();
            for (offset, span) in next.inputs.iter_mut().zip(&body.arguments) {
                *offset += span.len();
            }
            for (offset, view) in next.outputs.iter_mut().zip(&body.results) {
                *offset += view.lanes;
            }
            own
        };
        self.bodies.programs.iter().map(of_body).collect_vec()
    }

    /// The rows in the order of the trips.
    #[inline(always)]
    pub fn row(&self, trip: usize) -> usize {
        if self.is_reversed {
            self.trips - 1 - trip
        } else {
            trip
        }
    }

    pub fn bytes(&self) -> usize {
        let table = |role: &Role| match role {
            Role::Table(values, _) => shared_bytes(values),
            _ => 0,
        };
        self.bodies.bytes() + self.inputs.iter().map(table).sum::<usize>()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Offsets {
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}
