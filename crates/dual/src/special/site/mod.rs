//! The driver for special points. It sees a function only through samples, so it serves every mode.

mod corners;
mod sizes;

use corners::PATIENCE;
pub(crate) use corners::is_a_side;
use sizes::{largest_term, zeros};

use super::ladder::{ACCURACY, Ladder, LimitVerdict, Sample};
use super::{direction, largest_of, moved};
use crate::list::{CollectVec, MapEach};
use crate::op::{NOISE, Tally, TieTrait};
pub(crate) use sizes::{Lead, UNKNOWN};

/// Some derivatives at a point, unless the function refuses it.
pub(crate) type Sampler<'a> = dyn FnMut(&[f64]) -> Option<Sample> + 'a;

/// A path that ends within this share of the variables is thin, if its ties are narrow and if not.
const THIN: [f64; 2] = [1.0 / 256.0, 1.0 / 524_288.0];
/// A variable that is this small beside its unit may be a zero, and values that change so little stay.
const NEGLIGIBLE: f64 = 1e-6;

/// What is known of a point whose ties may matter.
pub(crate) struct Suspicion {
    leads: Vec<Lead>,
    /// False if all its ties are wide, and so say nothing of the variables at zero.
    is_narrow: bool,
    /// Whether they may all be those of kinks that lie close together.
    may_be_kinks: bool,
}

impl Suspicion {
    pub fn new(leads: Vec<Lead>, ties: Tally, kinks_matter: bool) -> Self {
        Self {
            leads,
            is_narrow: kinks_matter || ties.has(TieTrait::Narrow),
            may_be_kinks: ties.branches > 0 && !ties.has(TieTrait::Shortcut),
        }
    }
}

/// A point whose derivatives must be checked against its neighbours'.
#[derive(Clone)]
pub(crate) struct Site {
    pub x: Vec<f64>,
    /// How far each variable moves in a unit step. Those that stay have 0.
    pub sizes: Vec<f64>,
    is_zero: Vec<bool>,
    /// The path and the ties that a neighbour must have left, within the step `thin`.
    path: u64,
    ties: Tally,
    thin: f64,
    /// How many lines must agree on a limit.
    lines: usize,
}

/// What the entries of a sample are.
#[derive(Clone, Copy)]
pub(crate) enum Entries<'a> {
    /// Derivatives of this order in the variables, in rows.
    Partials(usize),
    /// The outputs' slopes along a vector, or the product of their curvature with it.
    Slopes(&'a [f64]),
    Product(&'a [f64]),
}

impl Site {
    /// `None` if the ties at x turn out to be harmless. `gradient` samples that of some mixture of the outputs.
    pub fn survey(
        x: &[f64],
        mut suspicion: Suspicion,
        outputs: usize,
        gradient: &mut Sampler,
    ) -> Option<Self> {
        let terms = largest_term(x, &suspicion.leads, |_| true);
        for lead in suspicion
            .leads
            .iter_mut()
            .filter(|it| it.tie_rate > UNKNOWN)
        {
            // A scale as fine as the rounding of the ties comes from dividing by that.
            if lead.pure_rate * terms * NOISE > lead.tie_rate {
                lead.pure_rate = 0.0;
            }
        }
        let own = gradient(x)?;
        let is_zero = zeros(x, &suspicion, &own, gradient);
        let mut site = Self {
            x: x.to_vec(),
            sizes: Self::guess(x, &suspicion.leads, &is_zero),
            is_zero,
            path: own.path,
            ties: own.tally,
            lines: if suspicion.may_be_kinks || own.tally.branches == 0 {
                4
            } else {
                2
            },
            thin: THIN[usize::from(!suspicion.is_narrow)],
        };
        if suspicion.is_narrow {
            site.grow_zeros(&own, gradient);
            // A narrow band may be one on the square of a variable.
            site.thin *= if site.is_zero.contains(&true) {
                16.0
            } else {
                1.0
            };
        } else {
            site.sizes = site.sizes_where(|index| !site.is_zero[index]);
        }
        match site.sift_corners(&own, suspicion.may_be_kinks, gradient) {
            // The corner may be in some outputs only.
            Some(_) if outputs > 1 && !suspicion.may_be_kinks => site.lines = PATIENCE as usize,
            Some(has_limit) => site.sizes = site.sizes_where(|index| has_limit[index]),
            None => {}
        }
        site.sizes.iter().any(|&size| size > 0.0).then_some(site)
    }

    fn sizes_where(&self, moves: impl Fn(usize) -> bool) -> Vec<f64> {
        let size = |index| if moves(index) { self.sizes[index] } else { 0.0 };
        (0..self.x.len()).map(size).collect_vec()
    }

    fn has_left(&self, neighbour: &Sample) -> bool {
        neighbour.path != self.path
            || self.ties.branches == 0
            || self.ties.has(TieTrait::NearKink)
            || neighbour.tally.differs_from(self.ties)
    }

    fn sides(&self, line: u32, step: f64, sample: &mut Sampler) -> [Option<Sample>; 2] {
        let line = direction(&self.sizes, line);
        [step, -step].map_each(|step| sample(&moved(&self.x, step, &line)))
    }

    /// The neighbours at a step, or `None` if that is too short to leave the path, or is lost in rounding.
    fn rung(
        &self,
        own: &Sample,
        line: u32,
        step: f64,
        sample: &mut Sampler,
    ) -> Option<[Option<Sample>; 2]> {
        let sides = self.sides(line, step, sample);
        if step < NOISE && sides.iter().flatten().all(|side| side.is_near(own, NOISE)) {
            return None;
        }
        let stays = |side: &Sample| !self.has_left(side) || side.values == own.values;
        (!(sides.iter().flatten().any(stays) && own.is_mean_of(&sides, 1e-3))).then_some(sides)
    }

    /// Judges each entry of `own` by the neighbours'. `epsilons` are those of the two.
    pub fn verdicts(
        &self,
        own: &Sample,
        entries: Entries,
        epsilons: [f64; 2],
        sample: &mut Sampler,
    ) -> Vec<LimitVerdict> {
        let (n, sizes) = (self.x.len(), &self.sizes);
        let (order, gain) = match entries {
            Entries::Partials(order) => (order, 1.0),
            Entries::Slopes(v) | Entries::Product(v) => (
                1 + usize::from(matches!(entries, Entries::Product(_))),
                largest_of(v.iter().zip(sizes).map(|(v, size)| v / size)),
            ),
        };
        let weight = |entry: usize| match entries {
            Entries::Slopes(_) => 1.0,
            Entries::Partials(2) => sizes[entry % n] * sizes[entry / n % n],
            _ => sizes[entry % n],
        };
        let ladder = Ladder {
            own,
            epsilon: epsilons[0],
            accuracy: ACCURACY[order - 1].max(epsilons[1].powf(0.4 / order as f64)),
            weights: &(0..own.derivatives.len()).map(weight).collect_vec(),
            gain,
            lines: self.lines,
        };
        if self.rung(own, 0, self.thin, sample).is_none() {
            return vec![LimitVerdict::Kink; own.derivatives.len()];
        }
        ladder.confirmed_verdicts(&mut |line, step| self.rung(own, line, step, sample))
    }
}
