//! Compiling a native kernel only once its work has been repeated enough to pay.

use std::sync::OnceLock;

use crate::native;

/// After this many runs, all that is quick to compile is compiled, so that warm calls allocate nothing.
pub(crate) const WARM_RUNS: usize = 32;

/// What is compiled when it falls due, for each precision. It is tried only once.
#[derive(Debug)]
pub(super) struct Lazy<Made>([OnceLock<Option<Made>>; 2]);

impl<Made> Default for Lazy<Made> {
    fn default() -> Self {
        Self([OnceLock::new(), OnceLock::new()])
    }
}

impl<Made> Lazy<Made> {
    #[inline(always)]
    pub fn get<T>(&self, is_due: bool, make: impl FnOnce() -> Option<Made>) -> Option<&Made> {
        let cell = &self.0[size_of::<T>() / size_of::<f64>()];
        if is_due {
            cell.get_or_init(|| native::is_available().then(make)?)
        } else {
            cell.get()?
        }
        .as_ref()
    }
}
