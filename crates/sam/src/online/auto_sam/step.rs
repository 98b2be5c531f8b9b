//! One step of AutoSam, part by part. Checkpoints continue its arithmetic, so that must not change.

use std::mem::swap;

use super::AutoSam;
use super::running::Running;
use crate::linalg::vector::{combine, dot, flushed, largest, scattered, sum_over};
use crate::online::{finite_gradient, require_finite};
use crate::{Curvature, Error, Scalar};

/// The window grows by this much a step, so the average covers about the last fifth of the run.
const WINDOW_GROWTH: f64 = 0.2;
/// Added to each weight's relative gradient size, so that an idle weight's scale stays bounded.
const SCALE_FLOOR: f64 = 0.15;
/// The velocity is dropped when the cosine of its angle with the gradient is above this.
const TURNED: f64 = 0.7;
const MOST_HALVINGS: u32 = 40;

/// The next state while it is worked out. Only [`commit`](Self::commit) changes the old one.
pub(super) struct Step<'a, T> {
    old: &'a mut AutoSam<T>,
    run: Running,
    momentum: T,
    probes: bool,
    /// The look-ahead point, and in the end the next drift.
    ahead: &'a mut Vec<T>,
    /// The gradient, then P g, and in the end the next velocity.
    g: &'a mut Vec<T>,
    mean_square: &'a mut Vec<T>,
    root_scales: &'a mut Vec<T>,
    probe: &'a mut Vec<T>,
    image: &'a mut Vec<T>,
    w: &'a mut Vec<T>,
}

impl<'a, T: Scalar> Step<'a, T> {
    pub fn new(old: &'a mut AutoSam<T>, buffers: &'a mut [Vec<T>; 7]) -> Self {
        let [ahead, g, mean_square, root_scales, probe, image, w] = buffers;
        Self {
            run: old.running,
            momentum: T::narrowed(old.running.forgetting),
            probes: false,
            old,
            ahead,
            g,
            mean_square,
            root_scales,
            probe,
            image,
            w,
        }
    }

    pub fn take(
        mut self,
        problem: &mut (impl Curvature<Scalar = T> + ?Sized),
        w: &mut [T],
    ) -> Result<T, Error> {
        let (steps, momentum) = (self.old.steps, self.momentum);
        combine(self.ahead, w, &self.old.velocity, |w, v| w + momentum * v);
        let value = finite_gradient(steps, problem, self.ahead, self.g, self.run.is_probe_due())?;

        let is_first_slope = self.run.unit == 0.0;
        into_units(&mut self.run, value.widened(), self.g);
        if self.run.unit == 0.0 {
            self.old.average.copy_from_slice(w);
            self.old.steps += 1;
            return Ok(value);
        }
        self.probes = self.run.is_probe_due();
        self.learn_sizes();
        if self.probes {
            self.probe_curvature(problem, is_first_slope)?;
        }
        let (rate, is_outlier) = self.aim();
        let rate = self.descend(problem, value, rate, is_outlier)?;
        if steps % 4 == 3 && !is_first_slope {
            self.run
                .note_comparison(!problem.value(&self.old.average)?.le(&value));
        }
        self.coast(rate);
        require_finite(steps, "step", self.w)?;
        self.commit(w);
        Ok(value)
    }

    fn learn_sizes(&mut self) {
        self.run.age += 1.0;
        let share = T::narrowed(self.run.age.recip().max(0.001));
        combine(self.mean_square, &self.old.mean_square, self.g, |s, g| {
            flushed((T::one() - share) * s + share * g * g)
        });
    }

    /// Renews P, and takes one product with √P C √P.
    fn probe_curvature(
        &mut self,
        problem: &mut (impl Curvature<Scalar = T> + ?Sized),
        is_first: bool,
    ) -> Result<(), Error> {
        precondition(self.mean_square, self.root_scales);
        self.probe.copy_from_slice(&self.old.probe);
        if is_first {
            (self.probe.iter_mut().zip(scattered(0)))
                .for_each(|(u, entry)| *u = T::narrowed(entry));
        }
        combine(self.w, self.probe, self.root_scales, |u, root| u * root);
        problem.curvature_product_into(self.ahead, self.w, self.image)?;
        (self.image.iter_mut().zip(&*self.root_scales)).for_each(|(z, &root)| *z *= root);
        require_finite(self.old.steps, "curvature", self.image)?;
        follow_probe(&mut self.run, self.probe, self.image);
        Ok(())
    }

    /// Turns g into P g, and drops a velocity that points uphill. Returns the rate, and whether g
    /// is an outlier.
    fn aim(&mut self) -> (T, bool) {
        let roots: &[T] = if self.probes {
            self.root_scales
        } else {
            &self.old.root_scales
        };
        let velocity = &self.old.velocity;
        let pull = sum_over([self.g, roots, roots], |g, root, _| (g * root).powi(2));
        let speed = sum_over([velocity, roots, roots], |v, root, _| (v / root).powi(2));
        if dot(self.g, velocity) > TURNED * (pull * speed).sqrt() {
            self.momentum = T::zero();
        }
        let (rate, is_outlier) =
            self.run
                .rate(pull, dot(self.ahead, self.ahead).sqrt(), self.old.steps);
        (self.g.iter_mut().zip(roots)).for_each(|(g, &root)| *g *= root * root);
        (bounded(rate), is_outlier)
    }

    /// Steps along −P g, and halves the rate of a suspect step until f does not rise. Returns the rate.
    fn descend(
        &mut self,
        problem: &mut (impl Curvature<Scalar = T> + ?Sized),
        value: T,
        mut rate: T,
        is_outlier: bool,
    ) -> Result<T, Error> {
        combine(self.w, self.ahead, self.g, |y, g| y - rate * g);
        // Most steps go unchecked, which saves a value.
        let must_check = self.probes || is_outlier || self.run.doubt > 0.0;
        let ceiling = value + value.abs() * T::narrowed(4.0) * T::epsilon();
        let mut halvings = 0;
        self.run.doubt = (self.run.doubt - 1.0).max(0.0);
        while must_check && !rate.is_zero() && !problem.value(self.w)?.le(&ceiling) {
            (halvings, self.run.doubt) = (halvings + 1, 20.0);
            rate *= T::narrowed(if halvings < MOST_HALVINGS { 0.5 } else { 0.0 });
            combine(self.w, self.ahead, self.g, |y, g| y - rate * g);
        }
        Ok(rate)
    }

    /// Works out the next velocity and drift, and adds the drift to the step.
    fn coast(&mut self, rate: T) {
        let [share, boost] = [self.run.window.recip(), self.run.boost()].map(T::narrowed);
        let momentum = self.momentum;
        (self.g.iter_mut().zip(&self.old.velocity))
            .for_each(|(g, &v)| *g = flushed(momentum * v - rate * *g));
        combine(self.ahead, &self.old.drift, self.g, |drift, v| {
            flushed(drift + share * (v - drift))
        });
        (self.w.iter_mut().zip(&*self.ahead))
            .for_each(|(w, &drift)| *w = flushed(*w + boost * drift));
    }

    fn commit(mut self, w: &mut [T]) {
        let old = self.old;
        let share = T::narrowed(self.run.window.recip());
        w.copy_from_slice(self.w);
        (old.average.iter_mut().zip(&*w))
            .for_each(|(mean, &w)| *mean = flushed(*mean + share * (w - *mean)));
        swap(&mut old.velocity, self.g);
        swap(&mut old.drift, self.ahead);
        swap(&mut old.mean_square, self.mean_square);
        if self.probes {
            swap(&mut old.root_scales, self.root_scales);
            swap(&mut old.probe, self.probe);
        }
        self.run.window += WINDOW_GROWTH;
        (old.steps, old.running) = (old.steps + 1, self.run);
    }
}

/// The nearest finite number in the weights' format.
fn bounded<T: Scalar>(value: f64) -> T {
    T::narrowed(value).min(T::max_value()).max(T::min_value())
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
    let length = dot(probe, probe).sqrt();
    let size = largest(image).max(T::min_positive_value().widened());
    let per_size: T = bounded(size.recip());
    image.iter_mut().for_each(|z| *z *= per_size);
    let along = dot(probe, image) / length;
    let image_length = dot(image, image).sqrt();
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
