//! Momentum that sets its own rate and forgetting factor from curvature products.

use std::mem::swap;

use super::state::Fields;
use super::{Spare, finite_gradient, fit_memory, inherent_step, require_finite};
use crate::vector::{combine, dot, flushed, largest, scattered, sum_over};
use crate::{Curvature, Error, Optimizer, Scalar, State};

pub fn knob(i: usize, default: f64) -> f64 {
    static K: std::sync::LazyLock<Vec<Option<f64>>> = std::sync::LazyLock::new(|| {
        (0..40)
            .map(|i| {
                std::env::var(format!("K{i}"))
                    .ok()
                    .map(|v| v.parse().unwrap())
            })
            .collect()
    });
    K[i].unwrap_or(default)
}

/// SAM with no learning rate, schedule or horizon.
///
/// It watches the curvature of each batch along one probe direction. Curvature that repeats from
/// batch to batch earns high momentum, and noisy curvature little. Averaging takes the place of
/// annealing, so **the result is [`average`](Self::average)**, not the last weights. Nothing depends
/// on the units of f. Prefer Gauss-Newton products to the Hessian where there are both.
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
/// for _ in 0..100 {
///     optimizer.step(&mut bowl, &mut w)?;
/// }
/// assert!(optimizer.average()[0].abs() < 1e-6);
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AutoSam<T = f64> {
    steps: u64,
    running: Running,
    velocity: Vec<T>,
    /// The running mean of g², in units.
    mean_square: Vec<T>,
    /// The square root of the diagonal preconditioner P.
    root_scales: Vec<T>,
    /// Tracks the leading eigenvector of √P C √P.
    probe: Vec<T>,
    average: Vec<T>,
    spare: Spare<T, 6>,
}

/// The single numbers of the state.
#[derive(Clone, Copy, Debug, Default)]
struct Running {
    /// The size of the first nonzero gradient. Measured in it, squares stay in range.
    unit: f64,
    /// Steps since that gradient.
    age: f64,
    /// Running means of u·z and z·z, for the probe u and its product z, and their count.
    curvature: f64,
    curvature_square: f64,
    probes: f64,
    /// The running mean of g·Pg, after clipping.
    gradient_square: f64,
    /// The average reaches back about this many steps.
    window: f64,
    /// Grows while the weights beat their average.
    lag: f64,
    forgetting: f64,
}

const FIELDS: Fields<9, 5> = Fields {
    method: "auto_sam",
    numbers: [
        "unit",
        "age",
        "curvature",
        "curvature_square",
        "probes",
        "gradient_square",
        "window",
        "lag",
        "forgetting",
    ],
    vectors: ["velocity", "mean_square", "root_scales", "probe", "average"],
};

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
        let (steps, mut run, c) = (self.steps, self.running, T::narrowed);
        fit_memory(
            steps,
            [
                &mut self.velocity,
                &mut self.mean_square,
                &mut self.root_scales,
                &mut self.probe,
                &mut self.average,
            ],
            w.len(),
        )?;
        let [ahead, g, next_square, next_scales, next_probe, next_w] = self.spare.sized(w.len());
        let momentum = c(run.forgetting);
        combine(ahead, w, &self.velocity, |w, v| w + momentum * v);
        let value = finite_gradient(steps, problem, ahead, g)?;
        if run.unit == 0.0 {
            run.unit = largest(g);
            if run.unit < T::min_positive_value().widened() {
                self.average.copy_from_slice(w);
                self.steps += 1;
                return Ok(value);
            }
            self.probe
                .iter_mut()
                .zip(scattered(0))
                .for_each(|(u, entry)| *u = c(entry));
            run.window = 1.0;
        }
        run.age += 1.0;
        let per_unit = c(run.unit.recip());
        g.iter_mut().for_each(|g| *g *= per_unit);
        let share = c(run.age.recip().max(knob(0, 0.001)));
        combine(next_square, &self.mean_square, g, |s, g| {
            flushed(s + share * (g * g - s))
        });
        require_finite(steps, "squared gradient", next_square)?;

        let probing = run.age <= 20.0 || run.age % knob(1, 5.0) == 0.0;
        if probing {
            next_scales
                .iter_mut()
                .zip(&*next_square)
                .for_each(|(root, s)| *root = s.sqrt());
            let typical = sum_over([next_scales; 3], |root, _, _| root) / w.len() as f64;
            let (per_typical, floor) = (c(typical.recip()).min(T::max_value()), c(knob(2, 0.1)));
            next_scales
                .iter_mut()
                .for_each(|root| *root = (*root * per_typical + floor).sqrt().recip());
            let shrink = c(dot(&self.probe, &self.probe).sqrt().recip());
            combine(next_w, &self.probe, next_scales, |u, root| {
                shrink * u * root
            });
            problem.curvature_product_into(ahead, next_w, next_probe)?;
            next_probe
                .iter_mut()
                .zip(&*next_scales)
                .for_each(|(z, &root)| *z = *z * per_unit * root);
            let (along, square) = (
                shrink.widened() * dot(&self.probe, next_probe),
                dot(next_probe, next_probe),
            );
            require_finite(steps, "curvature", &[square])?;
            run.probes += 1.0;
            let share = (2.0 / run.probes).clamp(knob(3, 0.02), 1.0);
            run.curvature += share * (along.abs() - run.curvature);
            run.curvature_square += share * (square - run.curvature_square);
            let (keep, pull) = if square > 0.0 {
                (
                    1.0 - share,
                    (share / run.curvature_square.sqrt()).copysign(along),
                )
            } else {
                (1.0, 0.0)
            };
            let (keep, pull) = (
                c(keep) * shrink,
                c(pull).min(T::max_value()).max(T::min_value()),
            );
            next_probe
                .iter_mut()
                .zip(&self.probe)
                .for_each(|(z, &u)| *z = flushed(keep * u + pull * *z));
        }
        let roots: &[T] = if probing {
            next_scales
        } else {
            &self.root_scales
        };

        let pull = sum_over([g, roots, roots], |g, root, _| (g * root).powi(2));
        let reach = sum_over([ahead; 3], |w, _, _| w * w).sqrt().max(1.0) * knob(4, 1e9);
        let (mut rate, mut forgetting) = (f64::INFINITY, 0.0);
        if run.curvature_square > 0.0 {
            rate = knob(5, 1.0) * run.curvature / run.curvature_square;
            forgetting = (run.curvature * run.curvature / run.curvature_square)
                .powf(knob(6, 1.0))
                .min(knob(7, 0.99));
        }
        let clip = if run.gradient_square > 0.0 {
            (knob(8, 2.0) * (run.gradient_square / pull).sqrt()).min(1.0)
        } else {
            1.0
        };
        run.gradient_square +=
            run.age.recip().max(knob(9, 0.01)) * (clip * clip * pull - run.gradient_square);
        rate = if pull > 0.0 {
            (rate * clip).min(reach / pull.sqrt()) * (run.age / knob(10, 10.0)).min(1.0)
        } else {
            0.0
        };

        let speed = sum_over([&self.velocity, roots, roots], |v, root, _| {
            (v / root).powi(2)
        });
        let turned = dot(g, &self.velocity) > knob(11, 0.7) * (pull * speed).sqrt();

        g.iter_mut()
            .zip(roots)
            .for_each(|(g, &root)| *g *= root * root);
        let mut tries = 0;
        loop {
            let rate_t = c(rate).min(T::max_value());
            combine(next_w, ahead, g, |y, g| y - rate_t * g);
            if rate == 0.0
                || knob(12, 1.0) == 0.0
                || problem.value(next_w)?
                    <= value + value.abs() * c(4.0) * T::epsilon()
                        - c(knob(13, 0.0) * rate * pull * run.unit)
            {
                break;
            }
            tries += 1;
            rate = if tries < 40 { rate * 0.5 } else { 0.0 };
        }
        require_finite(steps, "step", next_w)?;

        if run.age % knob(14, 4.0) == 0.0 {
            let lags = !problem.value(&self.average)?.le(&value);
            run.lag = (run.lag + if lags { 1.0 } else { -knob(15, 4.0) }).clamp(0.0, 10.0);
            if run.lag == 10.0 {
                run.window = (0.5 * run.window).max(1.0);
            }
        }

        let (momentum, rate) = (
            if turned { T::zero() } else { momentum },
            c(rate).min(T::max_value()),
        );
        self.velocity
            .iter_mut()
            .zip(&*g)
            .for_each(|(v, &g)| *v = flushed(momentum * *v - rate * g));
        w.copy_from_slice(next_w);
        let share = c(run.window.recip());
        self.average
            .iter_mut()
            .zip(&*w)
            .for_each(|(m, &w)| *m += share * (w - *m));
        run.window += knob(16, 0.1);
        run.forgetting = forgetting;
        swap(&mut self.mean_square, next_square);
        if probing {
            swap(&mut self.root_scales, next_scales);
            swap(&mut self.probe, next_probe);
        }
        (self.steps, self.running) = (steps + 1, run);
        Ok(value)
    }
}

impl<T: Scalar> Optimizer for AutoSam<T> {
    inherent_step!();

    fn estimate<'a>(&'a self, w: &'a [T]) -> &'a [T] {
        if self.steps == 0 { w } else { &self.average }
    }

    fn state(&self) -> State<T> {
        let Running {
            unit,
            age,
            curvature,
            curvature_square,
            probes,
            gradient_square,
            window,
            lag,
            forgetting,
        } = self.running;
        let numbers = [
            unit,
            age,
            curvature,
            curvature_square,
            probes,
            gradient_square,
            window,
            lag,
            forgetting,
        ];
        FIELDS.save(
            self.steps,
            numbers,
            [
                &self.velocity,
                &self.mean_square,
                &self.root_scales,
                &self.probe,
                &self.average,
            ],
        )
    }

    fn restore(&mut self, state: &State<T>) -> Result<(), Error> {
        let (
            steps,
            [
                unit,
                age,
                curvature,
                curvature_square,
                probes,
                gradient_square,
                window,
                lag,
                forgetting,
            ],
            [velocity, mean_square, root_scales, probe, average],
        ) = FIELDS.load(state)?;
        let running = Running {
            unit,
            age,
            curvature,
            curvature_square,
            probes,
            gradient_square,
            window,
            lag,
            forgetting,
        };
        *self = Self {
            steps,
            running,
            velocity,
            mean_square,
            root_scales,
            probe,
            average,
            spare: Spare::default(),
        };
        Ok(())
    }
}
