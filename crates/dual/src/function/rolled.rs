//! Tapes whose very long loops were followed and not recorded, so that they exist only as plans.

use super::compiled::Goal;
use super::runner::{Arguments, Vector};
use super::tape::Tier;
use super::tapes::Tapes;
use super::{Planning, Precision};
use crate::interpret::{Extent, Halt};
use crate::math::Error;

/// About what a recorded operation takes with its value, its derivative and its mask.
const BYTES_AN_OPERATION: usize = 56;

impl<T: Precision> Tapes<'_, T> {
    /// Plans a new tape, and runs it toward a goal. Says whether it is still a plan after that.
    #[cold]
    pub(super) fn start_rolled(
        &mut self,
        at: Arguments<T>,
        goal: Goal,
        vector: Option<Vector<T>>,
    ) -> Result<bool, Error> {
        let can_unroll = self.can_unroll(at);
        self.plan(at, !can_unroll || self.settings.planning == Planning::Eager);
        if self.tapes[0].tier != Tier::Planned {
            let outcome = self.unroll(at);
            self.tapes
                .retain(|tape| !tape.is_rolled() || tape.tier == Tier::Planned);
            return outcome.map(|()| false);
        }
        // The plan rounds in its own way, and may take a guard for failed where the closure did not.
        let extent = if can_unroll {
            Extent::Guarded
        } else {
            Extent::Trusted
        };
        match self.advance(goal, vector, at, extent) {
            Ok(()) => Ok(self.tapes[0].tier == Tier::Planned),
            Err(Halt::Guard) => self.unroll(at).map(|()| false),
            Err(Halt::Error(error)) => Err(*error),
        }
    }

    /// Whether all the operations of the current tape are likely to fit in memory.
    pub(super) fn can_unroll(&self, at: Arguments<T>) -> bool {
        let operations = self.tapes[0].rolled_operations.unwrap_or(0);
        operations.saturating_mul(BYTES_AN_OPERATION) <= self.allowance(at)
    }

    /// Makes sure that the current tape has all its operations, if need be by recording it again.
    /// After that no loop is followed, since the same need is likely to return.
    #[inline]
    pub(super) fn unroll(&mut self, at: Arguments<T>) -> Result<(), Error> {
        if !self.tapes[0].is_rolled() {
            return Ok(());
        } else if !self.can_unroll(at) {
            return Err(self.left(at).exceeded());
        }
        self.tapes.retain(|tape| !tape.is_rolled());
        self.cache.clear();
        self.rerolls_online = false;
        self.record(at)
    }
}
