//! The programs that carry a derivative through a whole step, each drafted once.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::derive::Direction;
use crate::derive::draft::{Care, extended, rule_of};
use crate::interpret::executable::Executable;
use crate::interpret::machine::Machine;
use crate::ir::linalg::Linalg;
use crate::ir::{Allowance, Kind, Recording, Step};
use crate::math::Error;
use crate::op::custom::Call;

/// More kinds of step than this are rare, and are worked out again each time.
const MOST_RULES: usize = 256;

/// The rules that have been needed, and memory to run them in.
#[derive(Default)]
pub(super) struct Rules {
    pub known: KnownRules,
    pub double: Machine<f64>,
    /// For a loop in single precision, which must take the trips that its value took.
    pub single: Machine<f32>,
}

/// The rules made so far. Each holds its step's kind, so that nothing else gets the addresses in its key.
#[derive(Default)]
pub(super) struct KnownRules(FxHashMap<RuleKey, (Kind, Executable<Recording>)>);

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Call([usize; 2], Call),
    Linalg(Arc<Linalg>),
    /// The address of what the step shares, and whether it is a transposed solve.
    Shared(usize, bool),
}

pub(super) type Flags = SmallVec<[bool; 16]>;

/// The cache key of a rule: all that it depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct RuleKey {
    identity: Identity,
    direction: Direction,
    active: Flags,
    /// Which operands bring a derivative.
    seeded: Flags,
    /// For jets, which arguments of the rule have a tangent.
    moving: Option<Flags>,
}

impl RuleKey {
    pub fn new(step: &Step, direction: Direction, seeded: Flags, moving: Option<Flags>) -> Self {
        Self {
            identity: match &step.kind {
                Kind::Call(primitive, call) => Identity::Call(primitive.identity(), *call),
                Kind::Linalg(it) => Identity::Linalg(it.clone()),
                Kind::Solve(it, is_transposed) => {
                    Identity::Shared(Arc::as_ptr(it).addr(), *is_transposed)
                }
                Kind::While(it) => Identity::Shared(Arc::as_ptr(it).addr(), false),
                Kind::Root(it) => Identity::Shared(Arc::as_ptr(it).addr(), false),
                _ => unreachable!("other steps come in terms or in trips"),
            },
            active: step.inputs.iter().map(|input| input.active).collect(),
            direction,
            seeded,
            moving,
        }
    }

    fn draft(&self, step: &Step, care: Care) -> Result<Recording, Error> {
        let rule = rule_of(step, self.direction, &self.seeded, care)?;
        let Some(moving) = &self.moving else {
            return Ok(rule);
        };
        let all = vec![true; rule.results.len()];
        let flags = [moving, &all[..], &all];
        extended(&rule, Direction::Forward, flags, care, Allowance::UNLIMITED)
    }
}

impl Rules {
    pub fn bytes(&self) -> usize {
        self.double.bytes() + self.single.bytes()
    }
}

impl KnownRules {
    pub fn get(
        &mut self,
        key: RuleKey,
        step: &Step,
        care: Care,
    ) -> Result<&Executable<Recording>, Error> {
        use std::collections::hash_map::Entry;
        if self.0.len() >= MOST_RULES {
            self.0.clear();
        }
        let (_, rule) = match self.0.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let rule = Executable::new(entry.key().draft(step, care)?);
                entry.insert((step.kind.clone(), rule))
            }
        };
        Ok(rule)
    }
}
