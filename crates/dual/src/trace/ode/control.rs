//! Trying a step, judging it and sizing the next, with no branch but on the method.
//!
//! Each entry's error is measured against its own size, so no tolerance has units. The same test
//! applies to a *probe*: one tangent, along a disturbance of the start and of all that the rates capture.
//! Without it a state at rest would take steps far too long for its derivatives.

use num_traits::Float;

use super::methods::{Attempt, dormand_prince, rodas};
use super::probe::{disturbance, finite};
use super::{OdeMethod, Rates};
use crate::list::{CollectVec, MapEach};
use crate::special::irregular;
use crate::trace::Var;
use crate::trace::condition::{Condition, select};
use crate::trace::inner::InnerPath;
use crate::trace::loops::TripOutcome;
use crate::trace::real::Primitives;

/// The problem is stiff once this many more explicit steps have been held back by stability than not.
pub(super) const STIFF: f64 = 12.0;
/// The probe's error may be this many times the state's, so that it seldom sets the step.
const LOOSER: f64 = 32.0;
/// Crossing a jump takes some steps that are too short to show in the time, and a pole takes more than this.
const MOST_TINY_STEPS: f64 = 2000.0;

/// By [`Progress::failure`].
pub(super) const REASONS: [&str; 3] = [
    "it has taken its `max_steps`, as it will if the rates keep jumping back and forth",
    "the solution blows up there, or its rates are not finite",
    "the rates jump there at a moment that depends on variables, which derivatives would miss: smooth the \
     jump, or solve up to that moment and again from it",
];

/// The state of the loop over steps. Only `y` and `time` have derivatives.
pub(super) struct Progress {
    pub y: Vec<Var>,
    pub time: Var,
    /// What rounding has left out of the time, so that a step may be shorter than its last digit.
    lost_time: Var,
    probe: Vec<Var>,
    // A rejected step changes only the fields from here on.
    /// The error that is allowed to each entry of `y`, and then of the probe, however small it is.
    floors: Vec<Var>,
    step_size: Var,
    pub stiffness: Var,
    tiny_steps: Var,
    pub failure: Var,
}

impl Progress {
    pub fn of(state: &[Var]) -> Self {
        let n = (state.len() - 6) / 4;
        let rest = state[n + 1..].iter().map(|it| it.detach()).collect_vec();
        let [step_size, stiffness, tiny_steps, failure] =
            [1, 2, 3, 4].map_each(|it| rest[3 * n + it]);
        Self {
            y: state[..n].to_vec(),
            time: state[n],
            lost_time: rest[0],
            probe: rest[1..=n].to_vec(),
            floors: rest[n + 1..=3 * n].to_vec(),
            step_size,
            stiffness,
            tiny_steps,
            failure,
        }
    }

    pub fn flattened(&self) -> Vec<Var> {
        let last = [
            self.step_size,
            self.stiffness,
            self.tiny_steps,
            self.failure,
        ];
        [
            &self.y[..],
            &[self.time, self.lost_time],
            &self.probe,
            &self.floors,
            &last,
        ]
        .concat()
    }

    pub fn controls(&self) -> usize {
        self.floors.len() + 4
    }
}

pub(super) struct Controller<'a> {
    pub rates: &'a Rates<'a>,
    pub method: OdeMethod,
    pub tolerance: f64,
    pub absolute_tolerance: f64,
    pub longest: Var,
    pub first_time: Var,
    /// From the first time to the last: its length and its sign.
    pub span: Var,
    pub direction: Var,
    pub times_move: bool,
}

/// One entry of the state or of the probe, over a step.
struct EntryChange {
    before: Var,
    after: Var,
    error: Var,
    /// The inverse of the error that it is allowed.
    weight: Var,
}

fn sum_of_squares(terms: impl Iterator<Item = Var>) -> Var {
    let squares = terms.map(|it| it * it);
    squares
        .reduce(|a, b| a + b)
        .expect("the state is not empty")
}

impl Controller<'_> {
    pub fn start(&self, y: &[Var], time: Var) -> Progress {
        let zero = Var::constant(0.0);
        let own = |(&y, change): (&Var, Var)| if Var::is_passive(y) { zero } else { change };
        Progress {
            probe: y.iter().zip(disturbance(y, 1)).map(own).collect_vec(),
            floors: vec![zero; 2 * y.len()],
            y: y.to_vec(),
            time,
            lost_time: zero,
            step_size: self.longest.min(self.span) / 16.0,
            stiffness: zero,
            tiny_steps: zero,
            failure: zero,
        }
    }

    /// Tries one step toward the time `end`.
    pub fn attempt(&self, mut at: Progress, end: Var) -> TripOutcome {
        let (n, now, zero) = (at.y.len(), at.time.detach(), Var::constant(0.0));
        at.time = if self.times_move { at.time } else { now };
        // The moments between the times stay where they are, so only the first and the last step stretch.
        let remaining = (end - at.time) - at.lost_time;
        let is_last = at.step_size.at_least(remaining.detach().abs());
        let free = self.direction * at.step_size;
        let h = select(
            is_last,
            remaining,
            if self.times_move {
                free + (now - at.time)
            } else {
                free
            },
        );
        let (length, whole) = (h.detach().abs(), free + at.lost_time);
        let later = now + whole;
        let is_tiny = at
            .step_size
            .at_most(16.0 * Var::epsilon() * now.abs().max(Var::epsilon() * self.span));

        let (step, tangents) = self.step(&at, h);
        let start = InnerPath::of(&mut |y| (self.rates)(now, y), &at.y);
        let changes = self.changes(&at, (&step, &tangents), &start, length);
        // Zero times infinity is NaN, which rejects the step.
        let overflow = (changes[..n].iter().map(|it| 0.0 * it.after)).reduce(|a, b| a + b);
        let error = sum_of_squares(changes.iter().map(|it| it.error * it.weight)) / n as f64
            + overflow.unwrap_or(zero);
        let is_accepted = error.at_most(1.0);
        let order = if step.damping.is_some() { 4.0 } else { 5.0 };
        let factor = (0.9 * error.powf(-0.5 / order)).max(0.1).min(5.0);

        let has_ended = is_last & is_accepted;
        let tiny_steps = select(is_tiny & !has_ended, at.tiny_steps + 1.0, 0.0);
        // A step that was cut short to meet a time says nothing against the longer one.
        let step_size = select(has_ended, at.step_size, 0.0)
            .max(length * factor)
            .min(self.longest);
        let growth = select(is_tiny, 1.0, step_size / at.step_size);
        let is_stable = if step.damping.is_some() {
            true.into()
        } else {
            is_tiny
        };
        let floor = |(change, &floor)| self.floor(change, floor, [is_accepted, is_stable], growth);
        let mut next = Progress {
            time: select(is_last, end, later),
            lost_time: select(is_last, 0.0, whole - (later - now)),
            probe: tangents[..n].to_vec(),
            floors: changes.iter().zip(&at.floors).map(floor).collect_vec(),
            step_size,
            stiffness: at.stiffness,
            failure: tiny_steps.above(MOST_TINY_STEPS).number(),
            tiny_steps,
            y: step.next,
        };
        if let (Some([points, rates]), OdeMethod::Automatic) = (&step.differences, self.method) {
            // Their ratio estimates the largest eigenvalue. The method is stable up to 3.3 over that.
            let weighed = |entries: &[Var], scale: Var| {
                sum_of_squares(
                    entries
                        .iter()
                        .zip(&changes)
                        .map(|(entry, it)| scale * entry * it.weight),
                )
            };
            let is_held_back = weighed(rates, length).above(weighed(points, 1.5.into()));
            let count = select(is_accepted, select(is_held_back, 1.0, -1.0), 0.0);
            next.stiffness = (at.stiffness + count).max(0.0);
        }
        if let Some(setting) = start.switch_setting(&at.probe) {
            let has_jumped = is_accepted & self.has_jumped([&at, &next], setting, length);
            next.failure = select(has_jumped, 2.0, next.failure);
        }
        TripOutcome {
            goes_on: !has_ended & next.failure.equals(0.0),
            is_rejected: !is_accepted,
            next: next.flattened(),
        }
    }

    /// A step of the method that is due, and the probe's tangents of its result and of its error.
    fn step(&self, at: &Progress, h: Var) -> (Attempt, Vec<Var>) {
        let method = match self.method {
            OdeMethod::Automatic if at.stiffness >= STIFF => rodas,
            OdeMethod::Implicit => rodas,
            _ => dormand_prince,
        };
        // As inputs they are not among what the step captures, so the probe leaves them alone.
        let (n, mut attempt) = (at.y.len(), None);
        let inputs = [&at.y[..], &[at.time, h][..2 * usize::from(self.times_move)]].concat();
        let mut run = |inputs: &[Var]| {
            let [time, h] = inputs[n..].try_into().unwrap_or([at.time, h]);
            let own: &Attempt = attempt.insert(method(self.rates, time, &inputs[..n], h));
            [&own.next[..], &own.error].concat()
        };
        let tangents = InnerPath::of(&mut run, &inputs).slopes(&at.probe, true);
        (attempt.expect("it has run"), tangents)
    }

    /// The change of each entry of the state, and then of the probe. `start` is the path of the first rates.
    fn changes(
        &self,
        at: &Progress,
        (step, tangents): (&Attempt, &[Var]),
        start: &InnerPath,
        length: Var,
    ) -> Vec<EntryChange> {
        let n = at.y.len();
        // In a sudden transition the probe is huge, since it moves the moment. Its errors stay when it has shrunk again.
        let pace = (1e3 * length / (at.time.detach() - self.first_time).abs())
            .min(1.0)
            .max(1e-4);
        let of_probe = (LOOSER * self.tolerance * pace).max(16.0 * Var::epsilon());
        let parts = [
            (
                &at.y,
                &step.next[..],
                &step.error[..],
                self.tolerance.into(),
            ),
            (&at.probe, &tangents[..n], &tangents[n..], of_probe),
        ];
        let (mut changes, mut allowances) = (Vec::new(), Vec::<Var>::new());
        let rounding = 64.0 * Var::epsilon() * length;
        for (before, after, errors, tolerance) in parts {
            let before = before.iter().map(|it| it.detach()).collect_vec();
            // An entry whose terms cancel, as at a node of a symmetric field, is nothing but their rounding.
            let jitter = before
                .iter()
                .enumerate()
                .map(|(index, it)| irregular(2, index) * it);
            let terms = start.slopes(&jitter.collect_vec(), false);
            for index in 0..n {
                let (before, after) = (before[index], after[index].detach());
                let size = before.abs() + after.abs();
                let noise = rounding * terms[index].abs();
                let noise = step.damping.as_ref().map_or(noise, |it| noise / it[index]);
                let least = allowances
                    .get(index)
                    .map_or(Var::min_positive_value() + self.absolute_tolerance, |it| {
                        LOOSER * it
                    });
                let allowed = 0.5 * tolerance * size + at.floors[changes.len()] + noise + least;
                allowances.push(allowed);
                changes.push(EntryChange {
                    // Only the last stage has reached an entry that is still zero.
                    weight: select(size.equals(0.0), 0.0, allowed.recip()),
                    error: errors[index].detach(),
                    before,
                    after,
                });
            }
        }
        changes
    }

    /// An entry that has decayed to the rounding of its own peak is followed no further.
    ///
    /// One that starts from zero may rise as a power of the time, with the same relative error at every
    /// step size. A rejected step that is stable, or roughly right, then shows how fast it will rise, and its floor
    /// stays in proportion to the step until it does.
    fn floor(
        &self,
        change: &EntryChange,
        floor: Var,
        [is_accepted, is_stable]: [Condition; 2],
        growth: Var,
    ) -> Var {
        let reached = self.tolerance * finite(change.after).abs();
        let is_telling = change.error.abs().at_most(0.5 * change.after.abs()) | is_stable;
        let share = select(
            is_accepted,
            Var::epsilon(),
            select(is_telling & change.before.equals(0.0), 0.01, 0.0),
        );
        let is_still_zero = select(is_accepted, change.after, change.before).equals(0.0);
        floor.max(share * reached) * select(is_still_zero, growth, 1.0)
    }

    /// Whether a switch that moves with the variables has turned between two points, and some rate has
    /// changed by more than its slopes there explain.
    fn has_jumped(&self, ends: [&Progress; 2], setting: Var, length: Var) -> Condition {
        let n = ends[0].y.len();
        let end = InnerPath::of(&mut |y| (self.rates)(ends[1].time.detach(), y), &ends[1].y);
        let has_turned = !setting.equals(end.switch_setting(&ends[1].probe).unwrap_or_default());
        let [before, after] = ends.map_each(|at| {
            let inputs = [&at.y[..], &[at.time]].concat();
            let path = InnerPath::of(&mut |at| (self.rates)(at[n], &at[..n]), &inputs);
            let rates = path.outputs.iter().map(|it| it.detach()).collect_vec();
            let slopes = path.slopes(&[&rates[..], &[1.0.into()]].concat(), false);
            let reach = 4.0 * (length + Var::epsilon() * at.time.detach().abs());
            let own = |(rate, slope): (Var, Var)| {
                (
                    rate,
                    reach * slope.abs() + self.tolerance.sqrt() * rate.abs(),
                )
            };
            rates.into_iter().zip(slopes).map(own).collect_vec()
        });
        let jumps = before
            .iter()
            .zip(after)
            .map(|(a, b)| (a.0 - b.0).abs().above(a.1 + b.1));
        has_turned & jumps.fold(false.into(), |any, it| any | it)
    }
}
