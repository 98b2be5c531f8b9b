//! The paths that the trips of a loop take while it is being recorded.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::interpret::routine::Routine;
use crate::interpret::{Backend, Executable, Extent, Halt};
use crate::ir::Kind;
use crate::ir::extract::Extracted;
use crate::ir::loops::Bodies;
use crate::trace::current::{fail, try_with_recorder, with_recorder};

/// A trip tries this many of the paths that others took before it is traced.
const RECENT_PATHS: usize = 16;

/// Whether a loop can be one step. Whoever asks where a NaN came from needs every operation on the
/// tape, and constants need no tape at all.
pub(super) fn can_roll() -> bool {
    try_with_recorder(|recorder| recorder.trace.locations.is_none()) == Some(true)
}

pub(super) struct KnownPaths<T> {
    pub paths: Vec<Extracted>,
    routines: Vec<Routine<T>>,
    recent: Vec<usize>,
    by_signature: FxHashMap<u64, usize>,
    pub bytes: usize,
}

impl<T: Backend> KnownPaths<T> {
    pub fn new() -> Self {
        Self {
            paths: Vec::new(),
            routines: Vec::new(),
            recent: Vec::new(),
            by_signature: FxHashMap::default(),
            bytes: 0,
        }
    }

    /// Runs a trip on the path that fits these arguments, which is traced if none does.
    pub fn run(&mut self, arguments: &[&[f64]], trace: impl FnOnce() -> Extracted) -> usize {
        let passes = |routine: &mut Routine<T>, extent| {
            for (index, values) in arguments.iter().enumerate() {
                routine.set(index, values.iter().map(|&value| T::narrowed(value)));
            }
            match routine.run(extent) {
                Err(Halt::Error(error)) => fail(*error),
                outcome => outcome.is_ok(),
            }
        };
        let mut fits = |&path: &usize| passes(&mut self.routines[path], Extent::Guarded);
        let path = match self.recent.iter().position(&mut fits) {
            Some(place) => self.recent.remove(place),
            None => {
                let new = trace();
                let signature = signature(&new);
                let twin = self.by_signature.get(&signature).copied().filter(fits);
                twin.unwrap_or_else(|| {
                    self.bytes += Bodies::bytes_for(&new.program);
                    with_recorder(|recorder| recorder.require(self.bytes));
                    self.routines.push(routine_for(&new));
                    self.paths.push(new);
                    let path = self.routines.len() - 1;
                    passes(&mut self.routines[path], Extent::Trusted);
                    self.by_signature.insert(signature, path);
                    path
                })
            }
        };
        self.recent.truncate(RECENT_PATHS - 1);
        self.recent.insert(0, path);
        path
    }

    /// The first result of a path's latest trip.
    pub fn state_after(&self, path: usize) -> impl Iterator<Item = f64> {
        self.routines[path].result(0).map(T::widened)
    }
}

/// A path that is ready to run, with what it captures.
fn routine_for<T: Backend>(path: &Extracted) -> Routine<T> {
    let mut routine = Routine::new(Executable::planned(&path.program));
    let first = path.program.arguments.len() - path.captures.len();
    with_recorder(|recorder| {
        for (index, slots) in (first..).zip(&path.captures) {
            routine.set(index, recorder.values(slots).map(T::narrowed));
        }
        Ok(routine)
    })
}

/// A hash that is equal for traces of one path. It only suggests a path, whose guards then decide.
pub(super) fn signature(path: &Extracted) -> u64 {
    let mut hasher = FxHasher::default();
    let program = &path.program;
    (&path.captures, program.slots).hash(&mut hasher);
    for it in program.scalar_constants.iter() {
        it.1.to_bits().hash(&mut hasher);
    }
    for step in &program.steps {
        if let Kind::Scalars(block) = &step.kind {
            for at in block.instructions().iter() {
                at.expected().hash(&mut hasher);
            }
        }
    }
    hasher.finish()
}
