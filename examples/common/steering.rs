//! Predictive control: a car follows a winding road, within the limits of its pedal, wheel and tyres.

use curvet::prelude::*;

/// Where the car is (east, north), its heading and its speed.
pub type State<T> = [T; 4];

/// Seconds between decisions.
pub const INTERVAL: f64 = 0.1;
const AXLES: f64 = 2.7;
/// The most acceleration, steering angle and sideways acceleration.
const LIMITS: [f64; 3] = [2.0, 0.4, 4.0];
/// The pedal, the wheel and the state that they lead to.
const STAGE: usize = 6;

pub const START: State<f64> = [0.0, 1.0, 0.0, 8.0];

/// The state one interval later, by the midpoint rule.
pub fn advance<T: Real>(state: State<T>, pedal: T, wheel: T) -> State<T> {
    let rates = |[_, _, heading, speed]: State<T>| {
        let (sin, cos) = heading.sin_cos();
        [speed * cos, speed * sin, speed * wheel.tan() / AXLES, pedal]
    };
    let moved = |rates: State<T>, time: f64| [0, 1, 2, 3].map(|it| state[it] + rates[it] * time);
    moved(rates(moved(rates(state), 0.5 * INTERVAL)), INTERVAL)
}

/// The plan for so many intervals from the state in `now`. Its first two variables are what to do next.
pub fn plan(horizon: usize, now: &Data) -> Constrained<'_> {
    let cost = |stage: &[Var]| {
        let (off_road, too_fast) = (stage[3] - 4.0 * (stage[2] / 8.0).sin(), stage[5] - 10.0);
        off_road.powi(2) + 0.5 * too_fast.powi(2) + 0.1 * stage[0].powi(2) + stage[1].powi(2)
    };
    let motion = |x: &[Var]| {
        let (mut state, mut gaps) = ([0, 1, 2, 3].map(|it| now.at(it)), Vec::new());
        for stage in x.chunks(STAGE) {
            let expected = advance(state, stage[0], stage[1]);
            state = [2, 3, 4, 5].map(|it| stage[it]);
            gaps.extend((0..4).map(|it| state[it] - expected[it]));
        }
        gaps
    };
    let sideways = |stage: &[Var]| stage[5].powi(2) * stage[1].tan() / AXLES;
    let mut upper = [f64::INFINITY; STAGE];
    upper[..2].copy_from_slice(&LIMITS[..2]);
    let (zeros, grip) = (vec![0.0; 4 * horizon], [LIMITS[2]]);
    Constrained::new(move |x| x.chunks(STAGE).map(cost).sum())
        .bounds(&upper.map(|it| -it).repeat(horizon), &upper.repeat(horizon))
        .subject_to(motion, &zeros, &zeros)
        .subject_to(
            move |x| x.chunks(STAGE).map(sideways).collect(),
            &[-grip[0]].repeat(horizon),
            &grip.repeat(horizon),
        )
}

/// The plan that touches neither pedal nor wheel.
pub fn coasting(horizon: usize, mut state: State<f64>) -> Vec<f64> {
    let stage = |_| {
        state = advance(state, 0.0, 0.0);
        [0.0; 2].into_iter().chain(state)
    };
    (0..horizon).flat_map(stage).collect()
}

/// The state after the plan's first interval, and the rest of the plan with its last controls held.
pub fn follow(plan: &[f64], state: State<f64>) -> (State<f64>, Vec<f64>) {
    let last = &plan[plan.len() - STAGE..];
    let end = advance([2, 3, 4, 5].map(|it| last[it]), last[0], last[1]);
    (
        advance(state, plan[0], plan[1]),
        [&plan[STAGE..], &last[..2], &end].concat(),
    )
}
