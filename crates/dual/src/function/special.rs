//! Mending an engine's derivatives at a special point, from a second engine at its neighbours.

use super::Precision;
use super::compiled::Goal;
use super::engine::{Engine, arguments};
use super::runner::Arguments;
use crate::derive::{CurvatureMatrix, Request};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::special::ladder::{ACCURACY, Ladder, LimitVerdict, Sample, are_smooth};
use crate::special::quotients::contradicts;
use crate::special::ties::{Place, Scout, Site};
use crate::special::{attempt, direction, irregular, largest_of, moved, sizes_of};

/// Enough to leave any thin path.
const FIRST_LOOK: f64 = 1.0 / 256.0;

/// What an engine keeps for special points. It takes no memory until it meets a tie.
pub(super) struct Surroundings<'a, T> {
    scout: Scout<T>,
    findings: Findings,
    /// The same closure in `f64`, whose tapes are those of the neighbours.
    pub neighbour: Option<Box<Engine<'a, f64>>>,
    pub limits_taken: u64,
}

/// What has been found out about one point.
#[derive(Default)]
struct Findings {
    /// The visit of the tapes that they hold for.
    visit: u64,
    /// Once it has been looked for: the point as a site, if its path is thin.
    site: Option<Option<Site>>,
    /// Whether the first and the second derivatives agree with the neighbours' values.
    matches_values: [Option<bool>; 2],
}

impl<T> Default for Surroundings<'_, T> {
    fn default() -> Self {
        Self {
            scout: Scout::default(),
            findings: Findings::default(),
            neighbour: None,
            limits_taken: 0,
        }
    }
}

fn widened<T: Precision>(entries: &[T]) -> Vec<f64> {
    entries.iter().map(|entry| entry.widen()).collect_vec()
}

impl<'a, T: Precision> Engine<'a, T> {
    /// Corrects `out`, the path's own answer, if the path is thin at x.
    #[cold]
    pub fn mend(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        let is_hessian = matches!(request, Request::Curvature(CurvatureMatrix::Hessian, _));
        if self.tapes.tapes[0].is_rolled() {
            let needs_neighbours = self.tapes.tapes[0].trace.has_conversions
                || (is_hessian && self.tapes.tally().has_near_miss);
            if !needs_neighbours && (self.findings().site.is_some() || self.ties_persist(x)) {
                self.findings().site = Some(None);
                return Ok(());
            }
            self.tapes.unroll(arguments(x, &self.data)?)?;
            *self.findings() = Findings::default();
            self.on_path(request, x, out)?;
        }
        if self.tapes.trace().has_conversions
            && !self.matches_values(x, 1 + usize::from(is_hessian))?
        {
            return Err(Error::DroppedDerivative);
        }
        // Dividing by rounding noise spoils second derivatives long before it spoils first ones.
        if is_hessian && self.tapes.tally().has_near_miss && !self.matches_values(x, 2)? {
            out.fill(T::nan());
            return Ok(());
        }
        self.take_limits(request, x, out)
    }

    fn findings(&mut self) -> &mut Findings {
        let (findings, visit) = (&mut self.surroundings.findings, self.tapes.visit);
        if findings.visit != visit {
            *findings = Findings {
                visit,
                ..Findings::default()
            };
        }
        findings
    }

    fn is_thin(&mut self, x: &[T]) -> bool {
        if self.findings().site.is_none() {
            self.findings().site = Some(self.find_site(x));
        }
        matches!(self.findings().site, Some(Some(_)))
    }

    /// If the path at x is thin, what `look` finds at a neighbour on each side.
    pub fn beside_if_thin<R>(
        &mut self,
        x: &[T],
        look: impl Fn(&mut Engine<'a, f64>, &[f64]) -> Option<R>,
    ) -> Option<[Option<R>; 2]> {
        if self.tapes.tally().is_empty() || !self.is_thin(x) {
            return None;
        }
        let line = direction(&self.findings().site.as_ref()?.as_ref()?.sizes, 0);
        let (neighbour, x) = (self.neighbour(), widened(x));
        Some(
            [FIRST_LOOK, -FIRST_LOOK]
                .map_each(|step| attempt(|| look(neighbour, &moved(&x, step, &line)))),
        )
    }

    fn ties_persist(&mut self, x: &[T]) -> bool {
        let (tally, data) = (self.tapes.tally(), self.data.as_deref().unwrap_or_default());
        let scout = &mut self.surroundings.scout;
        tally.is_empty()
            || (self.tapes.fastest(Arguments { x, data }))
                .is_some_and(|path| scout.ties_persist(Place { path, x, data }, tally))
    }

    fn find_site(&mut self, x: &[T]) -> Option<Site> {
        if self.ties_persist(x) {
            return None;
        }
        let (path, data) = (
            &self.tapes.trace().executable,
            self.data.as_deref().unwrap_or_default(),
        );
        let mut site = self.surroundings.scout.site(Place { path, x, data })?;
        let (neighbour, x) = (self.neighbour(), widened(x));
        // One shortcut can hide another, in variables that the first leaves alone.
        while attempt(|| neighbour.widen(&x, &mut site.sizes)) == Some(true) {}
        Some(site)
    }

    /// The second engine, with this one's settings and data.
    fn neighbour(&mut self) -> &mut Engine<'a, f64> {
        let mut neighbour = self
            .surroundings
            .neighbour
            .take()
            .unwrap_or_else(|| Box::new(self.with_precision()));
        // A loop that never ends at a neighbour must not take all that the limit allows.
        let mut settings = self.tapes.settings;
        let ample = (self.tapes.recorded().slots.saturating_mul(1 << 12)).max(1 << 28);
        settings.recording_limit = settings.recording_limit.min(ample);
        neighbour.follow(settings, self.data.as_deref());
        neighbour.tapes.rerolls_online = false;
        self.surroundings.neighbour.insert(neighbour)
    }

    fn take_limits(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        if !self.is_thin(x) {
            return Ok(());
        }
        let mut must_exist = false;
        if matches!(request, Request::Curvature(..)) {
            // Unless f has a kink, a second derivative that cannot be found is not the path's own.
            let mut gradient = vec![T::zero(); x.len()];
            self.on_path(Request::Vjp(None), x, &mut gradient)?;
            must_exist = are_smooth(&self.verdicts(Request::Vjp(None), x, &gradient, None));
        }
        let verdicts = self.verdicts(request, x, out, None);
        let mut answers: Vec<_> = verdicts
            .iter()
            .map(|verdict| verdict.replacement(must_exist))
            .collect_vec();
        let recorded = self.tapes.recorded();
        if verdicts.contains(&LimitVerdict::Kink) && !recorded.can_fail() && !recorded.has_choices()
        {
            // The kink may be an `abs` or `max` on the path, beside a shortcut that is smooth.
            let mut path = self.with_precision();
            path.tapes.hold_to(self.tapes.trace());
            let errors = self.verdicts(request, x, &vec![T::zero(); out.len()], Some(&mut path));
            for index in (0..out.len()).filter(|&index| verdicts[index] == LimitVerdict::Kink) {
                if let LimitVerdict::Limit { value, scale } = errors[index]
                    && value.abs() > ACCURACY[0] * scale.max(out[index].widen().abs())
                {
                    answers[index] = Some(out[index].widen() + value);
                }
            }
        }
        self.surroundings.limits_taken += u64::from(answers.iter().any(Option::is_some));
        for (out, answer) in out.iter_mut().zip(answers) {
            *out = answer.map_or(*out, T::constant);
        }
        Ok(())
    }

    /// Judges `own` by the neighbours' answers, less those of `path` at the same places.
    fn verdicts(
        &mut self,
        request: Request<T>,
        x: &[T],
        own: &[T],
        mut path: Option<&mut Engine<'a, f64>>,
    ) -> Vec<LimitVerdict> {
        let (point, vector) = (widened(x), widened(request.vector()));
        let (request, count) = (request.with_vector(&vector), own.len());
        let outputs: Vec<f64> = self.tapes.outputs().map(T::widen).collect_vec();
        let own = Sample::new(widened(own), request.subjects(outputs));
        self.neighbour();
        let Surroundings {
            scout,
            findings:
                Findings {
                    site: Some(Some(site)),
                    ..
                },
            neighbour: Some(neighbour),
            ..
        } = &mut self.surroundings
        else {
            unreachable!("only a thin path is judged");
        };
        let answer = |engine: &mut Engine<f64>, x: &[f64]| {
            let mut derivatives = vec![0.0; count];
            attempt(|| engine.on_path(request, x, &mut derivatives).ok())?;
            Some(Sample::new(
                derivatives,
                request.subjects(engine.tapes.outputs().collect_vec()),
            ))
        };
        let place = Place {
            path: &self.tapes.trace().executable,
            x,
            data: self.data.as_deref().unwrap_or_default(),
        };
        let largest = |entries: &[f64]| largest_of(entries.iter().copied());
        let (order, reach) = match request {
            Request::Jvp(v) => (1, largest(v)),
            Request::Vjp(_) => (1, 1.0),
            Request::Curvature(_, v) => (2, largest(v)),
        };
        let ladder = Ladder {
            own: &own,
            epsilon: T::epsilon().widen(),
            accuracy: ACCURACY[order - 1],
            moving: if matches!(request, Request::Jvp(_)) {
                &[]
            } else {
                &site.sizes
            },
            gain: reach / largest(&site.sizes).powi(order as i32),
        };
        ladder.confirmed_verdicts(&mut |line, step| {
            let line = &direction(&site.sizes, line);
            scout.leaves(place, site, step, line).then(|| {
                [step, -step].map_each(|step| {
                    let x = moved(&point, step, line);
                    let mut sample = answer(neighbour, &x)?;
                    if let Some(path) = &mut path {
                        let on_path = answer(path, &x)?.derivatives;
                        for (true_, own) in sample.derivatives.iter_mut().zip(on_path) {
                            *true_ -= own;
                        }
                    }
                    Some(sample)
                })
            })
        })
    }

    /// Whether the neighbours' values bear out the derivatives up to this order. They
    /// show whether a conversion to a plain float only chose a path, or dropped a derivative.
    fn matches_values(&mut self, x: &[T], order: usize) -> Result<bool, Error> {
        if let Some(known) = self.findings().matches_values[order - 1] {
            return Ok(known);
        }
        let x = widened(x);
        let (sizes, neighbour) = (sizes_of(&x, T::epsilon().widen()), self.neighbour());
        let mut matches = true;
        // An error of low rank in the Hessian can all but vanish along one line.
        for seed in 0..if order == 1 { 1 } else { 3 } {
            let mut line = direction(&sizes, seed);
            for (index, entry) in line
                .iter_mut()
                .enumerate()
                .filter(|&(index, _)| x[index] != 0.0)
            {
                *entry = entry.copysign(irregular(!seed, index) - 0.625);
            }
            matches = matches && neighbour.matches_along(&x, &line, order)?;
        }
        self.findings().matches_values[order - 1] = Some(matches);
        Ok(matches)
    }
}

impl Engine<'_, f64> {
    /// Sets moving the variables behind the ties of a neighbour of x, and says if any were new.
    fn widen(&mut self, x: &[f64], sizes: &mut [f64]) -> Option<bool> {
        let x = &moved(x, FIRST_LOOK, &direction(sizes, 0));
        self.go_to(x, Goal::Values).ok()?;
        let (path, data) = (&self.tapes.trace().executable, self.data.as_deref()?);
        let has_ties = !self.tapes.tally().is_empty();
        Some(
            has_ties
                && self
                    .surroundings
                    .scout
                    .widen(Place { path, x, data }, sizes),
        )
    }

    fn matches_along(&mut self, x: &[f64], line: &[f64], order: usize) -> Result<bool, Error> {
        self.go_to(x, Goal::Values)?;
        let values: Vec<f64> = self.tapes.outputs().collect_vec();
        let mut along_line = |request, len| {
            let mut out = vec![0.0; len];
            self.on_path(request, x, &mut out)?;
            self.take_limits(request, x, &mut out).map(|()| out)
        };
        let mut claimed = vec![along_line(Request::Jvp(line), values.len())?];
        if order == 2 {
            let image = along_line(Request::Curvature(CurvatureMatrix::Hessian, line), x.len())?;
            claimed.push(vec![image.iter().zip(line).map(|(a, b)| a * b).sum()]);
        }
        let claimed: Vec<&[f64]> = claimed.iter().map(Vec::as_slice).collect_vec();
        let mut values_at = |step| {
            attempt(|| self.go_to(&moved(x, step, line), Goal::Values).ok())?;
            Some(self.tapes.outputs().collect_vec())
        };
        Ok(!contradicts(
            &values,
            &claimed,
            f64::EPSILON,
            &mut values_at,
        ))
    }
}
