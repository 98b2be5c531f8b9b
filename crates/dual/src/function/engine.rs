//! The derivatives of a recorded closure, as sequences of sweeps.

use std::fmt;

use super::special::Surroundings;
use super::tapes::{Closure, Settings, Tapes};
use crate::error::expect_length;
use crate::kernel::loops::copy_checked;
use crate::sweep::Reverse;
use crate::sweep::careful::{Careful, Lanes, lanes_of};
use crate::sweep::memory::Plane;
use crate::{Error, Precision};

/// Which matrix a second-order product multiplies by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Matrix {
    Hessian,
    GaussNewton,
}

/// A derivative that one pass over the tape gives.
#[derive(Clone, Copy)]
pub(super) enum Request<'r, T> {
    /// J v.
    Forward(&'r [T]),
    /// J' u, or with no u the gradient.
    Back(Option<&'r [T]>),
    /// H v or G v.
    Curvature(Matrix, &'r [T]),
}

impl<'r, T> Request<'r, T> {
    pub fn vector(self) -> &'r [T] {
        match self {
            Self::Forward(v) | Self::Curvature(_, v) => v,
            Self::Back(u) => u.unwrap_or_default(),
        }
    }

    pub fn with_vector<U>(self, vector: &[U]) -> Request<'_, U> {
        match self {
            Self::Forward(_) => Request::Forward(vector),
            Self::Back(u) => Request::Back(u.map(|_| vector)),
            Self::Curvature(matrix, _) => Request::Curvature(matrix, vector),
        }
    }
}

impl Request<'_, f64> {
    /// What the answer's entries are derivatives of, given the outputs: one each, or one for all.
    pub fn subjects(self, outputs: Vec<f64>) -> Vec<f64> {
        let Self::Back(Some(u)) = self else {
            return outputs;
        };
        let terms = u.iter().zip(outputs).filter(|(u, _)| **u != 0.0);
        vec![terms.map(|(u, output)| u * output).sum()]
    }
}

pub(super) struct Engine<'a, T> {
    pub tapes: Tapes<'a, T>,
    takes_data: bool,
    /// Only for a model and a loss: a closure of x and y side by side, whose gradient in x is
    /// J(x)' times the loss's gradient at the model's outputs for y. Its slope in y is G.
    pub split: Option<Closure<'a>>,
    /// Only for a sum of squares: the residuals alone, which are recorded if their Jacobian is needed.
    pub residuals: Option<Box<Self>>,
    /// `None` until a function that takes data is given some.
    pub data: Option<Vec<T>>,
    pub surroundings: Surroundings<'a, T>,
}

impl<'a, T: Precision> Engine<'a, T> {
    pub fn new(closure: Closure<'a>, takes_data: bool, split: Option<Closure<'a>>) -> Self {
        Self {
            tapes: Tapes::new(closure, Settings::default()),
            takes_data,
            split,
            residuals: None,
            surroundings: Surroundings::default(),
            data: (!takes_data).then(Vec::new),
        }
    }

    pub fn with_precision<U: Precision>(&self) -> Engine<'a, U> {
        Engine {
            tapes: Tapes::new(self.tapes.closure.clone(), self.tapes.settings),
            takes_data: self.takes_data,
            split: self.split.clone(),
            surroundings: Surroundings::default(),
            residuals: (self.residuals.as_ref()).map(|engine| Box::new(engine.with_precision())),
            data: self.data.as_ref().map(|data| {
                data.iter()
                    .map(|datum| U::constant(datum.widen()))
                    .collect()
            }),
        }
    }

    pub fn set_data(&mut self, data: &[T]) -> Result<(), Error> {
        if !self.takes_data {
            return Err(Error::Data(
                "this function takes no data: make it with a `_with_data` constructor",
            ));
        }
        (self.tapes.valid.data, self.tapes.valid.values) = (false, false);
        data.clone_into(self.data.get_or_insert_default());
        Ok(())
    }

    /// Takes the settings and data of the engine that this one serves.
    pub fn follow<U: Precision>(&mut self, settings: Settings, data: Option<&[U]>) {
        self.tapes.settings = settings;
        if let Some(data) = data.filter(|_| self.takes_data) {
            (self.tapes.valid.data, self.tapes.valid.values) = (false, false);
            let own = self.data.get_or_insert_default();
            own.clear();
            own.extend(data.iter().map(|datum| T::constant(datum.widen())));
        }
    }

    #[cfg(feature = "sam")]
    pub fn residuals(&mut self) -> Option<&mut Self> {
        let residuals = self.residuals.as_deref_mut()?;
        residuals.follow(self.tapes.settings, self.data.as_deref());
        Some(residuals)
    }

    pub fn reset(&mut self) {
        self.tapes.forget();
        self.residuals.iter_mut().for_each(|engine| engine.reset());
        self.surroundings
            .neighbour
            .iter_mut()
            .for_each(|engine| engine.reset());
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

    pub fn go_to(&mut self, x: &[T], direction: Option<&[T]>) -> Result<(), Error> {
        let Some(data) = &self.data else {
            return Err(Error::Data(
                "this function takes data: call `set_data` first",
            ));
        };
        self.tapes.go_to(x, data, direction)
    }

    /// The current tape at `x`, ready for careful sweeps.
    pub fn careful<const WIDTH: usize>(&self, x: &[T]) -> Result<Careful<'_, T, WIDTH>, Error> {
        Careful::new(
            self.tapes.recorded(),
            x,
            self.data.as_deref().unwrap_or_default(),
        )
    }

    /// The outputs of the current tape, in one plane.
    pub fn outputs(&mut self, plane: Plane) -> impl ExactSizeIterator<Item = T> {
        let (program, memory) = self.tapes.current(0);
        program
            .outputs
            .iter()
            .map(move |&slot| memory.plane(plane)[slot as usize])
    }

    pub fn first_output(&mut self) -> T {
        self.outputs(Plane::Value)
            .next()
            .expect("a scalar function has one output")
    }

    /// Copies the inputs' entries of a plane, and says whether all are finite.
    fn read_inputs(&mut self, plane: Plane, out: &mut [T]) -> bool {
        copy_checked(out, self.tapes.current(0).1.plane(plane))
    }

    #[inline]
    pub fn derive(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        self.on_path(request, x, out)?;
        if !self.tapes.tally().is_empty() || self.tapes.recorded().has_conversions {
            self.mend(request, x, out)?;
        }
        Ok(())
    }

    /// The derivative of the path that the closure takes at x.
    #[inline]
    pub fn on_path(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        match request {
            Request::Forward(v) => self.push_forward(x, v, out),
            Request::Back(u) => self.pull_back(x, u, out),
            Request::Curvature(matrix, v) => self.curvature(matrix, x, v, out),
        }
    }

    fn push_forward(&mut self, x: &[T], v: &[T], out: &mut [T]) -> Result<(), Error> {
        expect_length("v", v.len(), x.len())?;
        self.go_to(x, Some(v))?;
        let tangents = self.outputs(Plane::Tangent);
        expect_length("out", out.len(), tangents.len())?;
        out.iter_mut()
            .zip(tangents)
            .for_each(|(out, tangent)| *out = tangent);
        if !out.iter().all(|entry| entry.is_finite()) {
            settle(
                &self
                    .careful(x)?
                    .push_forward(|index| lanes_of([v[index]]))?,
                out,
            );
        }
        Ok(())
    }

    fn pull_back(&mut self, x: &[T], u: Option<&[T]>, out: &mut [T]) -> Result<(), Error> {
        expect_length("out", out.len(), x.len())?;
        self.go_to(x, None)?;
        let one = [T::one()];
        let weights = u.unwrap_or(&one);
        expect_length("u", weights.len(), self.tapes.recorded().outputs.len())?;
        if u.is_some() || !self.tapes.valid.gradient {
            self.seed_adjoints(weights);
            let (program, memory) = self.tapes.current(1);
            T::sweep_reverse(
                program,
                0..program.steps.len(),
                memory.planes(),
                Reverse::ADJOINT,
            )?;
            self.tapes.valid.gradient = u.is_none();
        }
        if !self.read_inputs(Plane::Adjoint, out) {
            settle(
                self.careful(x)?
                    .pull_back(|index| lanes_of([weights[index]]))?,
                out,
            );
        }
        Ok(())
    }

    fn seed_adjoints(&mut self, weights: &[T]) {
        self.tapes.valid.gradient = false;
        let (program, memory) = self.tapes.current(0);
        memory.clear(Plane::Adjoint, program);
        let adjoints = memory.plane_mut(Plane::Adjoint);
        for (&slot, &weight) in program.outputs.iter().zip(weights) {
            adjoints[slot as usize] += weight;
        }
    }

    /// H v or G v. They differ only in whether the model's steps are swept at second order.
    fn curvature(&mut self, matrix: Matrix, x: &[T], v: &[T], out: &mut [T]) -> Result<(), Error> {
        if matrix == Matrix::GaussNewton && self.split.is_none() {
            return Err(Error::NotComposed);
        }
        expect_length("v", v.len(), x.len())?;
        expect_length("out", out.len(), x.len())?;
        self.go_to(x, Some(v))?;
        let adjoint = !self.tapes.valid.gradient;
        if adjoint {
            self.seed_adjoints(&[T::one()]);
        }
        let (program, memory) = self.tapes.current(1);
        let flat_steps = if matrix == Matrix::Hessian {
            0
        } else {
            program.model_steps
        };
        memory.clear(Plane::Second, program);
        let planes = memory.planes();
        T::sweep_reverse(
            program,
            flat_steps..program.steps.len(),
            planes,
            Reverse {
                adjoint,
                second: true,
            },
        )?;
        T::sweep_reverse(
            program,
            0..flat_steps,
            planes.with_second_as_adjoint(),
            Reverse::ADJOINT,
        )?;
        self.tapes.valid.gradient |= matrix == Matrix::Hessian;
        if !self.read_inputs(Plane::Second, out) {
            let flat_steps = if matrix == Matrix::Hessian {
                0
            } else {
                self.tapes.recorded().model_steps
            };
            settle(
                self.careful(x)?
                    .curvature(flat_steps, |index| lanes_of([v[index]]))?,
                out,
            );
        }
        Ok(())
    }
}

/// Writes the results of a careful sweep as plain numbers.
fn settle<T: Precision>(results: &[Lanes<T, 1>], out: &mut [T]) {
    for (out, result) in out.iter_mut().zip(results) {
        *out = result.map_or(T::zero(), |[result]| result);
    }
}

/// A clone shares the closure and starts with no tapes.
impl<T: Precision> Clone for Engine<'_, T> {
    fn clone(&self) -> Self {
        self.with_precision()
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
