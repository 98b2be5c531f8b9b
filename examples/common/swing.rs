//! Swinging up a pole on a cart with the least effort, by multiple shooting.

use curvet::prelude::*;

pub const DURATION: f64 = 2.0;
pub const POLE_LENGTH: f64 = 0.5;
/// The cart's place, the pole's angle from hanging, their rates, and the force until the next knot.
pub const KNOT: usize = 5;
const FINISH: [f64; 4] = [1.0, std::f64::consts::PI, 0.0, 0.0];

fn rates<T: Real>([_, angle, speed, spin]: [T; 4], force: T) -> [T; 4] {
    let [cart, bob, length, gravity] = [1.0, 0.3, POLE_LENGTH, 9.81].map(T::constant);
    let (sin, cos) = angle.sin_cos();
    let push =
        (force + bob * sin * (length * spin * spin + gravity * cos)) / (cart + bob * sin * sin);
    [speed, spin, push, -(push * cos + gravity * sin) / length]
}

/// The state after a time under one force, by two steps of the classical Runge-Kutta method.
pub fn advance<T: Real>(state: [T; 4], force: T, time: f64) -> [T; 4] {
    (0..2).fold(state, |state, _| {
        let ahead = |rates: [T; 4], share: f64| {
            [0, 1, 2, 3].map(|it| state[it] + T::constant(0.5 * share * time) * rates[it])
        };
        let first = rates(state, force);
        let second = rates(ahead(first, 0.5), force);
        let third = rates(ahead(second, 0.5), force);
        let fourth = rates(ahead(third, 1.0), force);
        let sum = |it: usize| first[it] + T::constant(2.0) * (second[it] + third[it]) + fourth[it];
        ahead([0, 1, 2, 3].map(sum), 1.0 / 6.0)
    })
}

/// The problem over so many intervals, and a start that moves at an even pace with no force.
pub fn swing_up(intervals: usize, most_force: f64) -> (Constrained<'static>, Vec<f64>) {
    let time = DURATION / intervals as f64;
    let effort = move |knots: &[Var]| {
        knots
            .chunks(KNOT)
            .map(|knot| time * knot[4] * knot[4])
            .sum()
    };
    // Each interval's simulation must end where the next begins.
    let gaps = move |knots: &[Var]| -> Vec<Var> {
        let gap = |pair: &[Var]| {
            let end = advance([pair[0], pair[1], pair[2], pair[3]], pair[4], time);
            [0, 1, 2, 3].map(|it| end[it] - pair[KNOT + it])
        };
        knots
            .windows(2 * KNOT)
            .step_by(KNOT)
            .flat_map(gap)
            .collect()
    };
    let mut upper =
        [2.0, f64::INFINITY, f64::INFINITY, f64::INFINITY, most_force].repeat(intervals + 1);
    let mut lower: Vec<f64> = upper.iter().map(|limit| -limit).collect();
    for limits in [&mut lower, &mut upper] {
        limits[..4].fill(0.0);
        limits[KNOT * intervals..][..4].copy_from_slice(&FINISH);
    }
    let guess = |knot: usize| {
        let share = knot as f64 / intervals as f64;
        [share * FINISH[0], share * FINISH[1], 0.0, 0.0, 0.0]
    };
    let closed = vec![0.0; 4 * intervals];
    let problem = Constrained::new(effort).bounds(&lower, &upper);
    (
        problem.subject_to(gaps, &closed, &closed),
        (0..=intervals).flat_map(guess).collect(),
    )
}
