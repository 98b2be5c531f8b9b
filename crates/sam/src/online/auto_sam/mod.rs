//! Momentum that sets its own rate and forgetting factor from curvature products.
//!
//! docs/sam.md gives the rule step by step, and what each part is worth.

mod running;

use std::mem::swap;

use self::running::Running;
use super::state::Fields;
use super::{Spare, finite_gradient, fit_memory, inherent_step, require_finite};
use crate::linalg::vector::{combine, dot, flushed, largest, scattered, sum_over};
use crate::{Curvature, Error, Optimizer, Scalar, State};

/// The window grows by this much a step, so the average covers about the last fifth of the run.
const WINDOW_GROWTH: f64 = 0.2;
/// Added to each weight's relative gradient size, so that an idle weight's scale stays bounded.
const SCALE_FLOOR: f64 = 0.15;
/// The velocity is dropped when the cosine of its angle with the gradient is above this.
const TURNED: f64 = 0.7;
const MOST_HALVINGS: u32 = 40;

/// SAM with no learning rate, schedule or horizon.
///
/// It watches the curvature of each batch along one probe direction. Curvature that repeats from
/// batch to batch earns high momentum, and noisy curvature little. It keeps a running average of
/// the weights, and **the result is [`average`](Self::average)**, not the last weights. Nothing
/// depends on the units of f. Prefer Gauss-Newton products to the Hessian where there are both.
///
/// ```
/// let mut bowl = sam::from_closures(
///     |w: &[f64], g: &mut [f64]| {
///         g[0] = 1e6 * w[0];
///         5e5 * w[0] * w[0]
///     },
///     |_, v, cv| cv[0] = 1e6 * v[0],
/// );
/// let (mut optimizer, mut w) = (sam::AutoSam::default(), [1.0]);
/// for _ in 0..200 {
///     optimizer.step(&mut bowl, &mut w)?;
/// }
/// assert!(optimizer.average()[0].abs() < 1e-4);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoSam<T = f64> {
    steps: u64,
    running: Running,
    velocity: Vec<T>,
    /// The running mean of the velocity.
    drift: Vec<T>,
    average: Vec<T>,
    /// The running mean of g², in units.
    mean_square: Vec<T>,
    /// The square root of the diagonal preconditioner P.
    root_scales: Vec<T>,
    /// Tracks the leading eigenvector of √P C √P.
    probe: Vec<T>,
    spare: Spare<T, 7>,
}

const FIELDS: Fields<{ running::COUNT }, 6> = Fields {
    method: "auto_sam",
    numbers: Running::NAMES,
    vectors: [
        "velocity",
        "drift",
        "average",
        "mean_square",
        "root_scales",
        "probe",
    ],
};

/// The nearest finite number in the weights' format.
fn bounded<T: Scalar>(value: f64) -> T {
    T::narrowed(value).min(T::max_value()).max(T::min_value())
}

impl<T: Scalar> AutoSam<T> {
    /// The result: a running average of the weights. It is empty before the first step.
    #[must_use]
    pub fn average(&self) -> &[T] {
        if self.steps == 0 { &[] } else { &self.average }
    }

    /// Moves `w` one step, and returns the value where the gradient was taken. The problem must
    /// keep one batch throughout the call. It fails as [`Sam::step`](crate::Sam::step) does.
    pub fn step(
        &mut self,
        problem: &mut (impl Curvature<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let (steps, mut run) = (self.steps, self.running);
        let memory = [
            &mut self.velocity,
            &mut self.drift,
            &mut self.average,
            &mut self.mean_square,
            &mut self.root_scales,
            &mut self.probe,
        ];
        fit_memory(steps, memory, w.len())?;
        let [
            ahead,
            g,
            next_square,
            next_scales,
            next_probe,
            image,
            next_w,
        ] = self.spare.sized(w.len());
        let momentum = T::narrowed(run.forgetting);
        combine(ahead, w, &self.velocity, |w, v| w + momentum * v);
        let value = finite_gradient(steps, problem, ahead, g)?;

        let is_first_slope = run.unit == 0.0;
        into_units(&mut run, value.widened(), g);
        if run.unit == 0.0 {
            self.average.copy_from_slice(w);
            self.steps += 1;
            return Ok(value);
        }
        run.age += 1.0;
        let share = T::narrowed(run.age.recip().max(0.001));
        combine(next_square, &self.mean_square, g, |s, g| {
            flushed((T::one() - share) * s + share * g * g)
        });

        let probes = run.is_probe_due();
        if probes {
            precondition(next_square, next_scales);
            next_probe.copy_from_slice(&self.probe);
            if is_first_slope {
                next_probe
                    .iter_mut()
                    .zip(scattered(0))
                    .for_each(|(u, entry)| *u = T::narrowed(entry));
            }
            combine(next_w, next_probe, next_scales, |u, root| u * root);
            problem.curvature_product_into(ahead, next_w, image)?;
            image
                .iter_mut()
                .zip(&*next_scales)
                .for_each(|(z, &root)| *z *= root);
            require_finite(steps, "curvature", image)?;
            follow_probe(&mut run, next_probe, image);
        }
        let roots: &[T] = if probes {
            next_scales
        } else {
            &self.root_scales
        };

        let pull = sum_over([g, roots, roots], |g, root, _| (g * root).powi(2));
        let speed = sum_over([&self.velocity, roots, roots], |v, root, _| {
            (v / root).powi(2)
        });
        let has_turned = dot(g, &self.velocity) > TURNED * (pull * speed).sqrt();
        let (rate, is_outlier) = run.rate(pull, dot(ahead, ahead).sqrt(), steps);
        let mut rate: T = bounded(rate);
        g.iter_mut()
            .zip(roots)
            .for_each(|(g, &root)| *g *= root * root);
        combine(next_w, ahead, g, |y, g| y - rate * g);

        // Most steps go unchecked, which saves a value.
        let must_check = probes || is_outlier || run.doubt > 0.0;
        let (ceiling, mut halvings) = (value + value.abs() * T::narrowed(4.0) * T::epsilon(), 0);
        run.doubt = (run.doubt - 1.0).max(0.0);
        while must_check && !rate.is_zero() && !problem.value(next_w)?.le(&ceiling) {
            (halvings, run.doubt) = (halvings + 1, 20.0);
            rate *= T::narrowed(if halvings < MOST_HALVINGS { 0.5 } else { 0.0 });
            combine(next_w, ahead, g, |y, g| y - rate * g);
        }
        if steps % 4 == 3 && !is_first_slope {
            run.note_comparison(!problem.value(&self.average)?.le(&value));
        }

        // From here on, g is the next velocity and `ahead` the next drift.
        let momentum = if has_turned { T::zero() } else { momentum };
        let (share, boost) = (T::narrowed(run.window.recip()), T::narrowed(run.boost()));
        g.iter_mut()
            .zip(&self.velocity)
            .for_each(|(g, &v)| *g = flushed(momentum * v - rate * *g));
        combine(ahead, &self.drift, g, |drift, v| {
            flushed(drift + share * (v - drift))
        });
        next_w
            .iter_mut()
            .zip(&*ahead)
            .for_each(|(w, &drift)| *w = flushed(*w + boost * drift));
        require_finite(steps, "step", next_w)?;

        w.copy_from_slice(next_w);
        self.average
            .iter_mut()
            .zip(&*w)
            .for_each(|(mean, &w)| *mean = flushed(*mean + share * (w - *mean)));
        swap(&mut self.velocity, g);
        swap(&mut self.drift, ahead);
        swap(&mut self.mean_square, next_square);
        if probes {
            swap(&mut self.root_scales, next_scales);
            swap(&mut self.probe, next_probe);
        }
        run.window += WINDOW_GROWTH;
        (self.steps, self.running) = (steps + 1, run);
        Ok(value)
    }
}

/// Divides the gradient by the unit, first restarting the estimates if they are stale. The unit
/// stays 0 until there has been a gradient.
fn into_units<T: Scalar>(run: &mut Running, value: f64, gradient: &mut [T]) {
    let per_unit: T = bounded(run.unit.recip());
    if run.is_stale(
        value,
        sum_over([gradient; 3], |g, _, _| (g * per_unit).powi(2)),
    ) {
        let size = largest(gradient);
        if size >= T::min_positive_value().widened() {
            run.restart(size);
        }
    }
    let per_unit: T = bounded(run.unit.recip());
    gradient.iter_mut().for_each(|g| *g *= per_unit);
}

/// √P, where P is the inverse of each weight's gradient size relative to the mean size.
fn precondition<T: Scalar>(mean_square: &[T], roots: &mut [T]) {
    combine(roots, mean_square, mean_square, |square, _| square.sqrt());
    let per_mean: T = bounded(roots.len() as f64 / sum_over([roots; 3], |size, _, _| size));
    roots
        .iter_mut()
        .for_each(|size| *size = (*size * per_mean + T::narrowed(SCALE_FLOOR)).sqrt().recip());
}

/// One step of an online power iteration, given the probe's image under √P C √P.
fn follow_probe<T: Scalar>(run: &mut Running, probe: &mut [T], image: &mut [T]) {
    let (length, size) = (
        dot(probe, probe).sqrt(),
        largest(image).max(T::min_positive_value().widened()),
    );
    let per_size: T = bounded(size.recip());
    image.iter_mut().for_each(|z| *z *= per_size);
    let (along, image_length) = (dot(probe, image) / length, dot(image, image).sqrt());
    let share = run.note_probe(along * size / length, image_length * size / length);
    if image_length > 0.0 {
        let (keep, pull): (T, T) = (
            bounded((1.0 - share) / length),
            bounded((share * size / length / run.spread).copysign(along)),
        );
        probe
            .iter_mut()
            .zip(&*image)
            .for_each(|(u, &z)| *u = flushed(keep * *u + pull * z));
    }
}

impl<T: Scalar> Optimizer for AutoSam<T> {
    inherent_step!();

    fn estimate<'a>(&'a self, w: &'a [T]) -> &'a [T] {
        if self.steps == 0 { w } else { &self.average }
    }

    fn state(&self) -> State<T> {
        FIELDS.save(
            self.steps,
            self.running.to_array(),
            [
                &self.velocity,
                &self.drift,
                &self.average,
                &self.mean_square,
                &self.root_scales,
                &self.probe,
            ],
        )
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        let (steps, numbers, [velocity, drift, average, mean_square, root_scales, probe]) =
            FIELDS.load(state)?;
        let running = Running::from_array(numbers);
        if !running.is_possible() {
            return Err(Error::State("its numbers are out of range".into()));
        }
        *self = Self {
            steps,
            running,
            velocity,
            drift,
            average,
            mean_square,
            root_scales,
            probe,
            spare: Spare::default(),
        };
        Ok(())
    }
}
