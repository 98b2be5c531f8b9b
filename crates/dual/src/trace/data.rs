//! Numbers that a closure captures and its caller changes.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, Weak};

use super::current::with_recorder;
use super::{Array, Var};

/// Numbers that any closure can capture and the caller can change, with no new recording and no derivative.
///
/// A function sees each change at its next call, and records again only if the length has changed. A
/// clone is a handle to the same numbers, and either may be set from any thread.
///
/// ```
/// use dual::{Data, Function};
///
/// let target = Data::new(&[1.0]);
/// let mut f = Function::new(|x| (x[0] - target.at(0)).powi(2));
/// assert_eq!(f.gradient(&[0.0])?, [-2.0]);
/// target.set(&[5.0]);
/// assert_eq!((f.gradient(&[0.0])?, f.recordings()), (vec![-10.0], 1));
/// # Ok::<(), dual::Error>(())
/// ```
///
/// # Panics
/// [`get`](Self::get), [`at`](Self::at) and [`array`](Self::array) panic outside the closure of a function.
#[derive(Clone, Debug, Default)]
pub struct Data(Arc<Contents>);

#[derive(Debug, Default)]
pub(crate) struct Contents {
    values: RwLock<Arc<[f64]>>,
    /// Counts the changes, so that a function need not take the lock to find that there are none.
    version: AtomicU64,
}

/// Where a recording finds each [`Data`] that it knows, among its data.
#[derive(Default)]
pub(crate) struct DataPlaces {
    /// By the address of the contents, in ascending order.
    pub known: Arc<[(usize, Range<usize>)]>,
    /// Those that the closure read without their being known. It got constants, so it must run again.
    pub missed: Vec<Weak<Contents>>,
}

impl DataPlaces {
    pub fn len(&self) -> usize {
        self.known.last().map_or(0, |(_, span)| span.end)
    }
}

impl Data {
    /// Holds a copy of these numbers.
    #[must_use]
    pub fn new(values: &[f64]) -> Self {
        let data = Self::default();
        data.set(values);
        data
    }

    /// Replaces the numbers, all at once.
    pub fn set(&self, values: &[f64]) {
        let values = values.into();
        let mut held = self
            .0
            .values
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        *held = values;
        self.0.version.fetch_add(1, Ordering::Release);
    }

    /// The numbers, for use outside a closure.
    #[must_use]
    pub fn to_vec(&self) -> Vec<f64> {
        // Inside one they would be frozen into the tape.
        if super::current::try_with_recorder(|_| ()).is_some() {
            super::current::fail(crate::math::Error::Data(
                "a closure must read a `Data` by `get`, `at` or `array`, and not by `to_vec`",
            ));
        }
        self.snapshot().1.to_vec()
    }

    /// The numbers as variables with no derivative.
    #[must_use]
    pub fn get(&self) -> Vec<Var> {
        self.array().to_vec()
    }

    /// One of them. An index past the end is [`Error::Shape`](crate::Error::Shape).
    #[must_use]
    #[track_caller]
    pub fn at(&self, index: usize) -> Var {
        match self.in_slots() {
            Some(array) => array.get(0, index),
            None => (self.snapshot().1.get(index))
                .map_or_else(|| self.array().get(0, index), |&it| it.into()),
        }
    }

    /// The numbers as one row, at no cost for each.
    pub fn array(&self) -> Array {
        self.in_slots()
            .unwrap_or_else(|| Array::row(&self.snapshot().1))
    }

    fn in_slots(&self) -> Option<Array> {
        with_recorder(|recorder| {
            let places = &mut recorder.data_places;
            let Ok(place) = places
                .known
                .binary_search_by_key(&self.address(), |it| it.0)
            else {
                let handle = Arc::downgrade(&self.0);
                if !places
                    .missed
                    .last()
                    .is_some_and(|last| last.ptr_eq(&handle))
                {
                    places.missed.push(handle);
                }
                return Ok(None);
            };
            let span = places.known[place].1.clone();
            Ok(Some(Array::of_data(recorder, span)))
        })
    }

    /// `None` for one that lived only as long as a run of the closure, and so cannot change.
    pub(crate) fn of(handle: &Weak<Contents>) -> Option<Self> {
        handle.upgrade().map(Self)
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(crate) fn version(&self) -> u64 {
        self.0.version.load(Ordering::Acquire)
    }

    /// The numbers, with their version.
    pub(crate) fn snapshot(&self) -> (u64, Arc<[f64]>) {
        let held = self.0.values.read().unwrap_or_else(PoisonError::into_inner);
        (self.version(), held.clone())
    }
}
