//! Mending an engine's derivatives at a special point, from a second engine at its neighbours.

use std::hash::Hasher;

use super::Precision;
use super::compiled::Goal;
use super::engine::{Engine, arguments};
use super::harmless::HarmlessCrowds;
use crate::derive::{CurvatureMatrix, Request};
use crate::list::{CollectVec, MapEach};
use crate::math::Error;
use crate::op::TieTrait;
use crate::special::domain::Domain;
use crate::special::ladder::{LimitVerdict, Sample, are_smooth};
use crate::special::quotients::{contradicts, line_through};
use crate::special::rates::{FIRST_LOOK, suspicion};
use crate::special::scout::{Place, Scout};
use crate::special::site::{Entries, Lead, Site, Suspicion, is_a_side};
use crate::special::{attempt, direction, irregular, moved};
use crate::trace::watch::Kinks;

/// What an engine keeps for special points. It takes no memory until it meets a tie.
#[derive(Default)]
pub(super) struct Surroundings<'a, T> {
    pub scout: Scout<T>,
    /// Until this visit ties are taken to change with x, as the last did, with no pass to find out.
    ties_move_until: u64,
    crowds: HarmlessCrowds,
    findings: Findings,
    /// The same closure in `f64`, whose tapes are those of the neighbours.
    pub neighbour: Option<Box<Engine<'a, f64>>>,
    pub limits_taken: u64,
}

/// What has been found out about one point, each part once it has been looked for.
#[derive(Default)]
struct Findings {
    /// The visit of the tapes that they hold for.
    visit: u64,
    /// Whether the path may be thin, and whether there are kinks that move.
    suspects: Option<[bool; 2]>,
    /// The point as a site, without its kinks and with them.
    sites: [Option<Option<Site>>; 2],
    /// Whether the first and the second derivatives agree with the neighbours' values.
    matches_values: [Option<bool>; 2],
}

pub(super) fn widened<T: Precision>(entries: &[T]) -> Vec<f64> {
    entries.iter().map(|entry| entry.widen()).collect()
}

impl<'a, T: Precision> Engine<'a, T> {
    pub fn set_domain(&mut self, domain: Domain) {
        for engine in self.residuals.iter_mut() {
            engine.set_domain(domain.clone());
        }
        self.surroundings.scout.domain = domain;
        self.surroundings.findings = Findings::default();
    }

    /// Corrects `out`, the path's own answer, if x is a special point.
    #[cold]
    pub fn mend(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        let is_hessian = matches!(request, Request::Curvature(CurvatureMatrix::Hessian, _));
        if self.tapes.tapes[0].trace.has_conversions
            && !self.matches_values(x, 1 + usize::from(is_hessian))?
        {
            return Err(Error::DroppedDerivative);
        }
        // Dividing by rounding noise spoils second derivatives long before it spoils first ones.
        if is_hessian && self.tapes.tally().has(TieTrait::NearMiss) && !self.matches_values(x, 2)? {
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

    /// Whether the path may be thin at x, and if they matter, whether it has kinks there that move.
    fn screen(&mut self, x: &[T], kinks_matter: bool) -> Result<[bool; 2], Error> {
        let tally = self.tapes.tally();
        let has_suspects = tally.branches > 0 || (kinks_matter && tally.kinks > 0);
        if !has_suspects || !self.tapes.outputs().any(T::is_finite) {
            return Ok([false; 2]);
        } else if let Some([is_thin, has_kinks]) = self.findings().suspects {
            return Ok([is_thin, has_kinks && kinks_matter]);
        }
        let (at, crowd) = (arguments(x, &self.data)?, self.tapes.crowd());
        let Surroundings {
            scout,
            ties_move_until,
            crowds,
            ..
        } = &mut self.surroundings;
        if crowds.contains(crowd) && !(kinks_matter && tally.kinks > 0) {
            return Ok([false; 2]);
        }
        let visit = self.tapes.visit;
        let mut persists = |place| {
            let persists = visit >= *ties_move_until && scout.ties_persist(place, tally);
            if !persists && visit >= *ties_move_until {
                *ties_move_until = visit + 16;
            }
            persists
        };
        let place = self
            .tapes
            .fastest(at)
            .map(|path| Place::of(path, x, at.data));
        let suspects = match place {
            Some(_) if crowds.contains(crowd) => [false, true],
            Some(place) if persists(place) => [false; 2],
            Some(place) if tally.branches > 0 => {
                let found = scout.suspects(place);
                if found.has_moving_branch && self.tapes.mark_kinks(Kinks::Everywhere) {
                    self.go_to(x, Goal::Slopes)?;
                    return self.screen(x, kinks_matter);
                }
                let is_thin = !found.thin.is_empty();
                let is_telling = crowd != [None; 2] && !found.has_still_branch;
                if is_telling && (!is_thin || self.site(x, false)?.is_none()) {
                    self.surroundings.crowds.insert(crowd);
                }
                [is_thin, !found.kinks.is_empty()]
            }
            _ => [tally.branches > 0, tally.kinks > 0],
        };
        self.findings().suspects = Some(suspects);
        self.screen(x, kinks_matter)
    }

    /// The point as a site, unless its ties are harmless.
    fn site(&mut self, x: &[T], with_kinks: bool) -> Result<Option<Site>, Error> {
        if let Some(known) = &self.findings().sites[usize::from(with_kinks)] {
            return Ok(known.clone());
        }
        let at = arguments(x, &self.data)?;
        if self.tapes.can_unroll(at) {
            self.tapes.unroll(at)?;
        }
        let (tally, outputs) = (self.tapes.tally(), self.tapes.outputs().len());
        self.neighbour();
        let Surroundings {
            scout, neighbour, ..
        } = &mut self.surroundings;
        let neighbour = neighbour.as_deref_mut().expect("it has just been made");
        // A neighbour that does not fit must not pass for one that the closure refuses.
        if let Some(Err(error @ (Error::RecordingLimit { .. } | Error::Allocation { .. }))) =
            attempt(|| Some(neighbour.go_to(&widened(x), Goal::Slopes)))
        {
            return Err(error);
        }
        let (tape, origin) = (&self.tapes.tapes[0], widened(x));
        let suspicion = if tape.is_rolled() {
            let lead = Lead {
                moves: true,
                ..Lead::default()
            };
            Some(Suspicion::new(vec![lead; x.len()], tally, with_kinks))
        } else {
            let point = [x, arguments(x, &self.data)?.data];
            suspicion(scout, &tape.trace.executable, point, with_kinks, &mut |x| {
                let x = &neighbour.inside(&origin, x);
                attempt(|| {
                    neighbour.go_to(x, Goal::Values).ok()?;
                    neighbour
                        .tapes
                        .unroll(arguments(x, &neighbour.data).ok()?)
                        .ok()?;
                    Some(neighbour.tapes.trace().executable.clone())
                })
            })
        };
        let weights = (0..outputs).map(|index| irregular(0, index)).collect_vec();
        let mixture = Request::Vjp((outputs != 1).then_some(&weights[..]));
        let mut gradient = |x: &[f64]| neighbour.sample(mixture, [&origin, x], x.len());
        let site = suspicion.and_then(|it| Site::survey(&origin, it, outputs, &mut gradient));
        self.findings().sites[usize::from(with_kinks)] = Some(site.clone());
        Ok(site)
    }

    /// If the path at x is thin, what `look` finds at a neighbour on each side.
    pub fn beside_if_thin<R>(
        &mut self,
        x: &[T],
        look: impl Fn(&mut Engine<'a, f64>, &[f64]) -> Option<R>,
    ) -> Option<[Option<R>; 2]> {
        self.screen(x, false).ok().filter(|it| it[0])?;
        let line = direction(&self.site(x, false).ok()??.sizes, 0);
        let (neighbour, x) = (self.neighbour(), widened(x));
        Some([FIRST_LOOK, -FIRST_LOOK].map_each(|step| {
            let beside = neighbour.inside(&x, &moved(&x, step, &line));
            attempt(|| look(neighbour, &beside))
        }))
    }

    /// The second engine, with this one's settings and data.
    pub(super) fn neighbour(&mut self) -> &mut Engine<'a, f64> {
        let mut neighbour =
            (self.surroundings.neighbour.take()).unwrap_or_else(|| Box::new(self.with_precision()));
        // A loop that never ends at a neighbour must not take all that the limit allows.
        let (mut settings, tape) = (self.tapes.settings, &self.tapes.tapes[0]);
        let size = tape.rolled_operations.unwrap_or(tape.recorded().slots);
        settings.recording_limit =
            (settings.recording_limit).min(size.saturating_mul(1 << 12).max(1 << 28));
        neighbour.follow(&self.tapes, self.data.as_deref());
        neighbour.tapes.settings = settings;
        neighbour.tapes.rerolls_online &= self.tapes.rerolls_online;
        neighbour.tapes.mark_kinks(self.tapes.kinks);
        neighbour.surroundings.scout.domain = self.surroundings.scout.domain.clone();
        self.surroundings.neighbour.insert(neighbour)
    }

    fn take_limits(&mut self, request: Request<T>, x: &[T], out: &mut [T]) -> Result<(), Error> {
        let kinks = self.tapes.tapes[0].trace.kinks;
        let kinks_matter = match request {
            _ if kinks.inner_derivatives > 0 => true,
            Request::Curvature(CurvatureMatrix::GaussNewton, _) => kinks.found[1],
            _ => matches!(request, Request::Curvature(..)),
        };
        let [is_thin, has_kinks] = self.screen(x, kinks_matter)?;
        if !is_thin && !has_kinks {
            return Ok(());
        }
        let (vector, origin) = (widened(request.vector()), widened(x));
        let own = self.own_sample(request.with_vector(&vector), out);
        if !is_thin {
            let (neighbour, epsilon) = (self.neighbour(), T::epsilon().widen());
            let mut sample =
                |x: &[f64]| neighbour.sample(request.with_vector(&vector), [&origin, x], out.len());
            if is_a_side(&origin, &own, epsilon, &mut sample) {
                return Ok(());
            }
        }
        let Some(site) = self.site(x, has_kinks)? else {
            return Ok(());
        };
        let verdicts = self.verdicts(&site, request.with_vector(&vector), &own);
        let mut must_exist = false;
        if matches!(request, Request::Curvature(..)) && verdicts.contains(&LimitVerdict::Unknown) {
            // Unless f has a kink, a second derivative that cannot be found is not the path's own.
            let mut gradient = vec![T::zero(); x.len()];
            self.on_path(Request::Vjp(None), x, &mut gradient)?;
            let own = self.own_sample(Request::Vjp(None), &gradient);
            must_exist = is_thin && are_smooth(&self.verdicts(&site, Request::Vjp(None), &own));
        }
        let answers = || verdicts.iter().map(|it| it.replacement(must_exist));
        self.surroundings.limits_taken += u64::from(answers().any(|it| it.is_some()));
        for (out, answer) in out.iter_mut().zip(answers()) {
            *out = answer.map_or(*out, T::narrow);
        }
        Ok(())
    }

    /// An answer at the current point, with what it is a derivative of.
    fn own_sample(&self, request: Request<f64>, answer: &[T]) -> Sample {
        Sample {
            derivatives: widened(answer),
            values: request.subjects(self.tapes.outputs().map(T::widen).collect_vec()),
            tally: self.tapes.tally(),
            path: self.tapes.tapes[0].path.finish(),
            rounding: 0.0,
        }
    }

    fn verdicts(&mut self, site: &Site, request: Request<f64>, own: &Sample) -> Vec<LimitVerdict> {
        let entries = match request {
            Request::Jvp(v) => Entries::Slopes(v),
            Request::Vjp(_) => Entries::Partials(1),
            Request::Curvature(_, v) => Entries::Product(v),
        };
        let (neighbour, epsilons) = (self.neighbour(), [T::epsilon().widen(), f64::EPSILON]);
        site.verdicts(own, entries, epsilons, &mut |x| {
            neighbour.sample(request, [&site.x, x], own.derivatives.len())
        })
    }

    /// Whether the neighbours' values bear out the derivatives up to this order. They
    /// show whether a conversion to a plain float only chose a path, or dropped a derivative.
    fn matches_values(&mut self, x: &[T], order: usize) -> Result<bool, Error> {
        if let Some(known) = self.findings().matches_values[order - 1] {
            return Ok(known);
        }
        let (x, neighbour, mut matches) = (widened(x), self.neighbour(), true);
        // An error of low rank in the Hessian can all but vanish along one line.
        for seed in 0..if order == 1 { 1 } else { 3 } {
            let mut line = line_through(&x, T::epsilon().widen(), seed);
            let near = moved(&x, FIRST_LOOK, &line);
            for (at, inside) in neighbour.inside(&x, &near).into_iter().enumerate() {
                if inside != near[at] {
                    line[at] = (inside - x[at]) / FIRST_LOOK;
                }
            }
            matches = matches && neighbour.matches_along(&x, &line, order)?;
        }
        self.findings().matches_values[order - 1] = Some(matches);
        Ok(matches)
    }
}

impl Engine<'_, f64> {
    /// A neighbour of `origin`, with each move mirrored that would leave the bounds.
    fn inside(&self, origin: &[f64], x: &[f64]) -> Vec<f64> {
        let domain = &self.surroundings.scout.domain;
        (0..x.len())
            .map(|at| domain.mirrored(at, origin[at], x[at]))
            .collect_vec()
    }

    /// The path's own answer, which has `len` entries, at the neighbour x of `origin`.
    fn sample(
        &mut self,
        request: Request<f64>,
        [origin, x]: [&[f64]; 2],
        len: usize,
    ) -> Option<Sample> {
        let x = &self.surroundings.scout.domain.neighbour(origin, x)?;
        let mut answer = vec![0.0; len];
        attempt(|| self.on_path(request, x, &mut answer).ok())?;
        Some(self.own_sample(request, &answer))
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
            let there = moved(x, step, line);
            (self.inside(x, &there) == there).then_some(())?;
            attempt(|| self.go_to(&there, Goal::Values).ok())?;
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
