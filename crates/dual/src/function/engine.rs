//! A closure with its data, and the derivatives of the path that it takes.

use std::fmt;

use super::compiled::Goal;
use super::purity::{Purity, Question};
use super::runner::Arguments;
use super::special::Surroundings;
use super::tapes::{Closure, Settings, Tapes};
use super::{Demand, Precision};
use crate::derive::{CurvatureMatrix, Request};
use crate::math::Error;
use crate::math::error::expect_length;
use crate::trace::watch::Kinks;

pub(super) struct Engine<'a, T> {
    pub tapes: Tapes<'a, T>,
    takes_data: bool,
    /// Only for a model and a loss: a closure of x and y side by side, whose gradient in x is
    /// J(x)' times the loss's gradient at the model's outputs for y. Its slope in y is G.
    pub split: Option<Closure<'a>>,
    /// Only for a sum of squares: the residuals alone, which are recorded if their Jacobian is needed.
    pub residuals: Option<Box<Self>>,
    /// What it has copied from each `Data`, and then what it was given. `None` until a function that
    /// takes data is given some.
    pub data: Option<Vec<T>>,
    pub surroundings: Surroundings<'a, T>,
    pub demand: Demand,
}

impl<'a, T: Precision> Engine<'a, T> {
    pub fn new(closure: Closure<'a>, takes_data: bool, split: Option<Closure<'a>>) -> Self {
        Self {
            tapes: Tapes::new(closure, Settings::default()),
            takes_data,
            split,
            residuals: None,
            surroundings: Surroundings::default(),
            demand: Demand::OneCall,
            data: (!takes_data).then(Vec::new),
        }
    }

    pub fn with_precision<U: Precision>(&self) -> Engine<'a, U> {
        let mut tapes = Tapes::new(self.tapes.closure.clone(), self.tapes.settings);
        tapes.bindings = self.tapes.bindings.stale();
        Engine {
            tapes,
            takes_data: self.takes_data,
            split: self.split.clone(),
            surroundings: Surroundings::default(),
            demand: self.demand,
            residuals: (self.residuals.as_ref()).map(|engine| Box::new(engine.with_precision())),
            data: self
                .data
                .as_ref()
                .map(|data| data.iter().map(|datum| U::narrow(datum.widen())).collect()),
        }
    }

    pub fn write_data(&mut self, append: &mut dyn FnMut(&mut Vec<T>)) -> Result<(), Error> {
        if !self.takes_data {
            return Err(Error::Data(
                "this function takes no data: make it with a `_with_data` constructor",
            ));
        }
        self.tapes.forget_data();
        let own = self.data.get_or_insert_default();
        own.truncate(self.tapes.bindings.len());
        append(own);
        Ok(())
    }

    /// Takes the settings and data of the engine that this one serves.
    pub fn follow<U: Precision>(&mut self, tapes: &Tapes<U>, data: Option<&[U]>) {
        self.tapes.settings = tapes.settings;
        if let Some(data) = data.filter(|data| self.takes_data || !data.is_empty()) {
            self.follow_data(&tapes.bindings, data);
        }
    }

    #[cfg(feature = "sam")]
    pub fn residuals(&mut self) -> Option<&mut Self> {
        let residuals = self.residuals.as_deref_mut()?;
        residuals.follow(&self.tapes, self.data.as_deref());
        residuals.tapes.purity.is_lost |= self.tapes.purity.is_lost;
        Some(residuals.begin(Question::Other))
    }

    /// Starts a call from outside, which no tape may answer unless the closure is thought to be pure.
    #[inline]
    pub fn begin(&mut self, question: Question) -> &mut Self {
        if self.tapes.purity.is_lost {
            self.forget_helpers();
        }
        if self.tapes.bindings.have_changed() {
            self.refresh();
        }
        self.tapes.purity.pending = Some(question).filter(|_| !self.tapes.settings.assumes_purity);
        self
    }

    /// Checks the tape that is right at x, if one is kept, and doubts the rest.
    pub fn confirm(&mut self, x: &[T]) -> Result<(), Error> {
        let mut outcome = Ok(());
        if self.tapes.settings.assumes_purity {
            return outcome;
        }
        if let Some(residuals) = &mut self.residuals {
            residuals.follow(&self.tapes, self.data.as_deref());
            outcome = residuals.confirm(x);
        }
        self.surroundings
            .neighbour
            .iter_mut()
            .for_each(|it| it.reset());
        if self.tapes.tapes.is_empty() || self.tapes.purity.is_lost {
            return outcome;
        }
        self.tapes.doubt();
        let goal = self.goal_for_values();
        match self.begin(Question::Other).go_to(x, goal) {
            Err(Error::Impure) => Err(Error::Impure),
            // Any other error is for a call at x to give.
            _ => outcome,
        }
    }

    pub fn reset(&mut self) {
        self.tapes.forget();
        self.tapes.purity = Purity::default();
        self.forget_helpers();
    }

    #[cold]
    fn forget_helpers(&mut self) {
        for engine in self.residuals.iter_mut() {
            engine.reset();
        }
        for engine in self.surroundings.neighbour.iter_mut() {
            engine.reset();
        }
    }

    pub fn recordings(&self) -> u64 {
        self.tapes.recordings
            + self
                .residuals
                .as_ref()
                .map_or(0, |engine| engine.recordings())
            + self
                .surroundings
                .neighbour
                .as_ref()
                .map_or(0, |engine| engine.recordings())
    }

    pub fn limits_taken(&self) -> u64 {
        self.surroundings.limits_taken
            + self
                .residuals
                .as_ref()
                .map_or(0, |engine| engine.limits_taken())
    }

    /// Goes to a point, with a goal of values or of slopes.
    #[inline]
    pub fn compute_values(&mut self, x: &[T], goal: Goal) -> Result<(), Error> {
        self.find(x, goal, None)?;
        if self.tapes.needs_double() {
            self.values_in_double(x)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn find(&mut self, x: &[T], goal: Goal, vector: Option<&[T]>) -> Result<bool, Error> {
        self.with_bindings(
            #[inline(always)]
            |engine| {
                engine
                    .tapes
                    .go_to(arguments(x, &engine.data)?, goal, vector)
            },
        )
    }

    /// What a call for the outputs computes.
    #[inline]
    pub fn goal_for_values(&self) -> Goal {
        if self.demand >= Demand::FirstOrder {
            Goal::Slopes
        } else {
            Goal::Values
        }
    }

    #[inline]
    pub fn first_output(&self) -> T {
        self.tapes
            .outputs()
            .next()
            .expect("a scalar function has one output")
    }

    #[inline]
    pub fn compute_derivative(
        &mut self,
        request: Request<T>,
        x: &[T],
        out: &mut [T],
    ) -> Result<(), Error> {
        self.on_path(request, x, out)?;
        if self.tapes.needs_double() {
            self.derivative_in_double(request, x, out)?;
        } else if self.tapes.needs_care() {
            self.mend(request, x, out)?;
        }
        Ok(())
    }

    /// The derivative of the path that the closure takes at x. It is taken in plain arithmetic, and
    /// only if that is not finite, again with masks.
    pub fn on_path(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        if matches!(request, Request::Curvature(CurvatureMatrix::GaussNewton, _))
            && self.split.is_none()
        {
            return Err(Error::NotComposed);
        }
        match request {
            Request::Curvature(CurvatureMatrix::Hessian, _) => {
                self.tapes.mark_kinks(Kinks::Everywhere)
            }
            Request::Curvature(..) => self.tapes.mark_kinks(Kinks::InTheLoss),
            _ => false,
        };
        if let Request::Jvp(v) | Request::Curvature(_, v) = request {
            expect_length("v", v.len(), x.len())?;
        }
        if !matches!(request, Request::Jvp(_)) {
            expect_length("out", out.len(), x.len())?;
        }
        let goal = match request {
            Request::Vjp(None) if self.demand < Demand::SecondOrder => Goal::LoneGradient,
            _ => Goal::of(request),
        };
        let (first_goal, vector) = match request {
            // Only the path knows how many outputs there are to weigh.
            Request::Vjp(Some(_)) => (Goal::Slopes, None),
            Request::Vjp(None) => (goal, None),
            _ => (goal, Some(request.vector())),
        };
        let is_run = self.find(x, first_goal, vector)? && first_goal == goal;
        let at = arguments(x, &self.data)?;
        if let Request::Vjp(Some(u)) = request {
            expect_length("u", u.len(), self.tapes.outputs().len())?;
        }
        if let Request::Jvp(_) = request {
            expect_length("out", out.len(), self.tapes.outputs().len())?;
        }
        if self.tapes.answer((request, goal), is_run, at, out)? {
            self.tapes.tapes[0].masked_in_a_row = 0;
        } else {
            self.tapes.answer_masked(request, at, out)?;
        }
        Ok(())
    }
}

#[inline]
pub(super) fn arguments<'a, T>(
    x: &'a [T],
    data: &'a Option<Vec<T>>,
) -> Result<Arguments<'a, T>, Error> {
    match data {
        Some(data) => Ok(Arguments { x, data }),
        None => Err(Error::Data(
            "this function takes data: call `set_data` first",
        )),
    }
}

/// A clone shares the closure, and what has been compiled so far.
impl<T: Precision> Clone for Engine<'_, T> {
    fn clone(&self) -> Self {
        let mut clone = self.with_precision();
        clone.tapes.share(&self.tapes);
        clone.residuals.clone_from(&self.residuals);
        clone
    }
}

impl<T> fmt::Debug for Engine<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("takes_data", &self.takes_data)
            .field("settings", &self.tapes.settings)
            .field("recordings", &self.tapes.recordings)
            .finish_non_exhaustive()
    }
}
