//! What is worked out once for a pattern, and may outlive a run.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use super::Columns;
use super::frontal::Tree;
use crate::Error;

/// What the factors of all matrices with one pattern share.
#[derive(Debug)]
pub(crate) struct Order {
    /// The matrix's pattern, with no values.
    pattern: Columns,
    pub tree: Tree,
    /// Whether J has been tested for a direction so faint that J'J loses it, and has shown one.
    pub is_tested: AtomicBool,
    pub needs_qr: AtomicBool,
}

/// The order of the last pattern. A problem of `curvet`'s holds one, and it is not public API.
#[derive(Clone, Debug, Default)]
pub struct KeptOrder(Arc<Mutex<Option<Arc<Order>>>>);

impl KeptOrder {
    /// The last one again, unless the pattern has changed.
    pub(crate) fn of(&self, lower: &Columns) -> Result<Arc<Order>, Error> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept.as_ref().filter(|it| it.pattern.has_pattern_of(lower)) {
            return Ok(known.clone());
        }
        let order = Order {
            pattern: Columns {
                values: Vec::new(),
                ..lower.clone()
            },
            tree: Tree::of(lower)?,
            is_tested: AtomicBool::new(false),
            needs_qr: AtomicBool::new(false),
        };
        Ok(kept.insert(Arc::new(order)).clone())
    }
}
