//! Adam in the eigenbases of each weight matrix's gradients, at a rate that it sets itself.
//!
//! docs/auto_soap.md gives the rule step by step, and what each part is worth.

mod bands;
mod pace;
mod saved;
mod side;
mod tile;

use self::bands::Band;
use self::pace::{Numbers, Probe};
use super::{Spare, finite_gradient, inherent_step, require_finite};
use crate::linalg::vector::{combine, dot};
use crate::{Error, Objective, Optimizer, Scalar, State};

/// About how many numbers the average and the tiles hold for each weight.
const NUMBERS_A_WEIGHT: usize = 10;

/// Training with no learning rate, schedule or horizon, for weights that make up matrices.
///
/// It is Adam in the eigenbases of each matrix's gradients, as in SOAP (Vyas and others, 2024). Now and
/// then it takes a second gradient on the same batch, and sets its rate from the curvature that shows.
/// **The result is the [`estimate`](Optimizer::estimate)**, a running average of the weights. Nothing depends
/// on the units of f, or on a constant added to it.
///
/// ```
/// use sam::Optimizer;
///
/// let mut valley = sam::from_gradient(|w: &[f64], g: &mut [f64]| {
///     g.copy_from_slice(&[101.0 * w[0] - 100.0 * w[1] - 1.0, 100.0 * (w[1] - w[0])]);
///     0.5 * (w[0] - 1.0).powi(2) + 50.0 * (w[0] - w[1]).powi(2)
/// });
/// let (mut optimizer, mut w) = (sam::AutoSoap::new(&[(1, 2)]), [0.0; 2]);
/// for _ in 0..300 {
///     optimizer.step(&mut valley, &mut w)?;
/// }
/// assert!((optimizer.estimate(&w)[1] - 1.0).abs() < 1e-4);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AutoSoap<T = f64> {
    shapes: Vec<(usize, usize)>,
    steps: u64,
    numbers: Numbers,
    /// Like the average, they are made at the first step.
    bands: Vec<Band<T>>,
    average: Vec<T>,
    spare: Spare<T, 3>,
}

impl<T: Scalar> AutoSoap<T> {
    /// For weights that are row-major matrices with these rows and columns, one after another.
    ///
    /// A layer's bias is best given as one more row of its matrix, and loose weights as one row.
    pub fn new(shapes: &[(usize, usize)]) -> Self {
        Self {
            shapes: shapes.to_vec(),
            steps: 0,
            numbers: Numbers::default(),
            bands: Vec::new(),
            average: Vec::new(),
            spare: Spare::default(),
        }
    }

    /// Moves `w` one step, and returns the value before it. The problem must keep one batch throughout
    /// the call.
    ///
    /// # Errors
    /// [`Error::Shapes`], or as for [`Sam::step`](crate::Sam::step).
    pub fn step(
        &mut self,
        problem: &mut (impl Objective<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        self.prepare(w)?;
        let value = finite_gradient(self.steps, problem, w, &mut self.spare.0[0], false)?;
        let mut numbers = self.numbers.ticked();
        let mut fall = 0.0;
        if numbers.is_probe_due() {
            let [gradient, back, _] = &mut self.spare.0;
            combine(back, &self.average, w, |average, w| average - w);
            fall = dot(gradient, back);
        }
        let pull = self.look(&numbers);
        if pull > 0.0 && numbers.is_probe_due() {
            numbers.note_probe(
                pull,
                self.probe(problem, w, [pull, fall], numbers.reach(pull))?,
            );
        }
        // Nothing can fail from here on: a step is at most some multiple of the rate.
        self.steps += 1;
        if numbers.time == 1.0 {
            self.average.copy_from_slice(w);
            if pull == 0.0 {
                return Ok(value);
            }
        }
        self.advance(w, &numbers.plan(pull));
        self.numbers = numbers;
        Ok(value)
    }

    /// The number of weights.
    fn len(&self) -> usize {
        let sizes = self
            .shapes
            .iter()
            .map(|(rows, columns)| rows.saturating_mul(*columns));
        sizes.fold(0, usize::saturating_add)
    }

    /// The root mean square of weights that keep signals at their size, which is 1 / √rows in a matrix.
    fn natural_size(&self) -> f64 {
        let filled = self.shapes.iter().filter(|(rows, _)| *rows > 0);
        (filled.map(|&(_, columns)| columns as f64).sum::<f64>() / self.len() as f64).sqrt()
    }

    fn prepare(&mut self, w: &[T]) -> Result<(), Error> {
        let found = w.len();
        let expected = self.len();
        if found != expected {
            return Err(Error::Shapes { found, expected });
        }
        self.spare.sized(found)?;
        if self.average.len() != found {
            // The tiles are many small allocations, so the system is asked for them all at once.
            (Vec::<T>::new().try_reserve_exact(found.saturating_mul(NUMBERS_A_WEIGHT)))
                .map_err(|_| Error::TooManyWeights { weights: found })?;
            (self.bands, self.average) = (bands::of_shapes(&self.shapes), w.to_vec());
        }
        Ok(())
    }

    /// Takes the gradient into the bases, and returns g'P g. For a probe, it becomes P g.
    fn look(&mut self, numbers: &Numbers) -> f64 {
        let (share, probes) = (numbers.square_share(), numbers.is_probe_due());
        bands::for_each(
            &mut self.bands,
            [&mut self.spare.0[0]],
            #[inline(always)]
            |band, [gradient]| {
                for tile in &mut band.tiles {
                    tile.look(gradient, band.stride, share, probes, &mut band.bench);
                }
            },
        );
        bands::tiles(&self.bands).map(|tile| tile.sight.pull).sum()
    }

    fn probe(
        &mut self,
        problem: &mut (impl Objective<Scalar = T> + ?Sized),
        w: &[T],
        [pull, fall]: [f64; 2],
        reach: f64,
    ) -> Result<Probe, Error> {
        let size = (dot(w, w) / w.len() as f64).sqrt();
        require_finite(self.steps, "size of the weights", &[size])?;
        // Any nearer, and rounding would hide the change.
        let reach = reach.max(100.0 * T::epsilon().widened() * size);
        let [direction, nearby, gradient] = &mut self.spare.0;
        let length = T::narrowed(reach);
        combine(nearby, w, direction, |w, d| w - length * d);
        let value = problem.gradient_into(nearby, gradient)?;
        let change = (pull - dot(gradient, direction)).abs();
        let is_usable = value.is_finite() && change.is_finite();
        let sights = || bands::tiles(&self.bands).map(|tile| tile.sight);
        let (echo, last): (f64, f64) = (
            sights().map(|it| it.echo).sum(),
            sights().map(|it| it.last_pull).sum(),
        );
        Ok(Probe {
            // The edge of the domain counts as a steep wall.
            curvature: if is_usable { change } else { 16.0 * pull } / reach,
            coherence: if last > 0.0 {
                ((echo / pull) * (echo / last)).min(1.0)
            } else {
                0.0
            },
            fall,
            size: size.max(self.natural_size()),
        })
    }

    fn advance(&mut self, w: &mut [T], plan: &pace::Plan) {
        bands::for_each(
            &mut self.bands,
            [w, &mut self.average],
            #[inline(always)]
            |band, [w, average]| {
                for tile in &mut band.tiles {
                    tile.advance([w, average], band.stride, plan, &mut band.bench);
                }
            },
        );
    }
}

impl<T: Scalar> Optimizer for AutoSoap<T> {
    inherent_step!();

    /// A running average of the weights, or `w` before the first step.
    fn estimate<'a>(&'a self, w: &'a [T]) -> &'a [T] {
        if self.steps == 0 { w } else { &self.average }
    }

    fn state(&self) -> State<T> {
        self.save()
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        self.loaded(state).map(|loaded| *self = loaded)
    }
}
