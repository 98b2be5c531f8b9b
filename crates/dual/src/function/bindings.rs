//! The [`Data`] that a closure has been seen to read, and their copies at the head of a function's data.
//!
//! A recording's data must be laid out before it starts. So a run that meets one that is not known is
//! given constants, and is then thrown away for another.

use std::ops::Range;
use std::sync::Arc;

use super::Precision;
use super::engine::Engine;
use crate::math::Error;
use crate::trace::data::{Data, DataPlaces};

/// Each run may take a new path to another `Data`, but only one that makes them has no end of them.
const MOST_DISCOVERIES: usize = 64;

#[derive(Clone, Default)]
pub(super) struct Bindings {
    /// In the order of their addresses, each with the version that has been copied.
    bound: Vec<(Data, Option<u64>)>,
    places: Arc<[(usize, Range<usize>)]>,
    /// Those that the last run of the closure read, and that are not yet bound.
    pub missed: Vec<Data>,
}

impl Bindings {
    pub fn places(&self) -> DataPlaces {
        DataPlaces {
            known: self.places.clone(),
            missed: Vec::new(),
        }
    }

    /// How many numbers they take.
    pub fn len(&self) -> usize {
        self.places.last().map_or(0, |(_, span)| span.end)
    }

    /// The same layout, with nothing copied yet.
    pub fn stale(&self) -> Self {
        let mut stale = self.clone();
        stale.bound.iter_mut().for_each(|it| it.1 = None);
        stale
    }

    #[inline]
    pub fn have_changed(&self) -> bool {
        (self.bound.iter()).any(|(data, copied)| Some(data.version()) != *copied)
    }
}

impl<T: Precision> Engine<'_, T> {
    /// Copies what has changed. The tapes go if that changes the layout.
    #[cold]
    pub fn refresh(&mut self) {
        let (bindings, Some(own)) = (&mut self.tapes.bindings, &mut self.data) else {
            return;
        };
        let mut fits = bindings.bound.len() == bindings.places.len();
        for ((data, copied), (_, span)) in bindings.bound.iter_mut().zip(&*bindings.places) {
            if fits && Some(data.version()) != *copied {
                let (version, values) = data.snapshot();
                (fits, *copied) = (values.len() == span.len(), Some(version));
                (own[span.clone()].iter_mut().zip(&*values))
                    .for_each(|(own, &it)| *own = T::narrow(it));
            }
        }
        if !fits {
            let (mut head, mut places) = (Vec::new(), Vec::new());
            for (data, copied) in &mut bindings.bound {
                let (version, values) = data.snapshot();
                places.push((data.address(), head.len()..head.len() + values.len()));
                head.extend(values.iter().map(|&it| T::narrow(it)));
                *copied = Some(version);
            }
            own.splice(..bindings.len(), head);
            bindings.places = places.into();
            self.tapes.forget();
        }
        self.tapes.forget_data();
    }

    fn bind(&mut self, more: impl Iterator<Item = Data>) {
        let bound = &mut self.tapes.bindings.bound;
        bound.extend(more.map(|data| (data, None)));
        crate::list::sort_by_key(bound, |it| it.0.address() as u64);
        bound.dedup_by_key(|it| it.0.address());
        self.refresh();
    }

    /// Does work that may run the closure, and again if that met some `Data` for the first time.
    #[inline(always)]
    pub fn with_bindings<R>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> Result<R, Error>,
    ) -> Result<R, Error> {
        for _ in 0..MOST_DISCOVERIES {
            match work(self) {
                Err(_) if !self.tapes.bindings.missed.is_empty() => {
                    let missed = std::mem::take(&mut self.tapes.bindings.missed);
                    self.bind(missed.into_iter());
                }
                outcome => return outcome,
            }
        }
        Err(Error::Data(
            "the closure reads a new `Data` on every run: make each outside it, once",
        ))
    }

    /// Takes all the data of the engine that this one serves, as that has it.
    pub fn follow_data<U: Precision>(&mut self, bindings: &Bindings, data: &[U]) {
        self.data.get_or_insert_default();
        if !bindings.bound.is_empty() {
            self.bind(bindings.bound.iter().map(|it| it.0.clone()));
        }
        let (own, places) = (
            self.data.get_or_insert_default(),
            &self.tapes.bindings.places,
        );
        let convert = |datum: &U| T::narrow(datum.widen());
        for (address, span) in &*bindings.places {
            let mine = &places[places.partition_point(|it| it.0 < *address)].1;
            (own[mine.clone()].iter_mut().zip(&data[span.clone()]))
                .for_each(|(own, it)| *own = convert(it));
        }
        own.truncate(self.tapes.bindings.len());
        own.extend(data[bindings.len()..].iter().map(convert));
        self.tapes.forget_data();
    }
}
