//! Sweeps of the width of a loop's state, its period and the depth of a nest, to show any cliff.

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, figure, in_plain_values};

/// Each sweep does about this many operations.
const OPERATIONS: usize = 200_000;

/// A ring of coupled oscillators, with an entry of the state for each.
struct Width(usize);

impl Model for Width {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (mut state, mut next, n) = (x.to_vec(), x.to_vec(), self.0);
        for _ in 0..OPERATIONS / (7 * n) {
            for i in 0..n {
                let (own, beside) = (state[i], state[if i + 1 == n { 0 } else { i + 1 }]);
                next[i] = own + T::constant(1e-4) * (x[i] * beside - own * own * own);
            }
            std::mem::swap(&mut state, &mut next);
        }
        state.into_iter().sum()
    }
}

/// A recurrence whose trips have so many steps, of two kinds in an order that does not repeat.
struct Period(usize);

impl Model for Period {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, mut state) = (T::constant, [x[0], x[1]]);
        for _ in 0..OPERATIONS / (4 * self.0) {
            for step in 0..self.0 {
                let [a, b] = state;
                state = match step.count_ones() % 2 {
                    0 => [a + c(1e-4) * (b * x[2] - a), b],
                    _ => [a, b - c(1e-4) * (a + b * x[3])],
                };
            }
        }
        state[0] * state[1]
    }
}

/// A sum over so many nested loops of equal length.
struct Depth(u32);

impl Depth {
    fn within<T: Number>(x: &[T], depth: u32, side: usize, so_far: T) -> T {
        let term = |i: usize| match (depth, so_far + x[(i + 7 * depth as usize) % x.len()]) {
            (1, at) => (T::one() + at * at).recip(),
            (_, at) => Self::within(x, depth - 1, side, at),
        };
        (0..side).map(term).sum()
    }
}

impl Model for Depth {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let side = (OPERATIONS as f64 / 5.0).powf(1.0 / f64::from(self.0));
        Self::within(x, self.0, side.round() as usize, x[0])
    }
}

fn print_sweep<M: Model>(name: &str, sizes: &[usize], case: impl Fn(usize) -> (M, usize)) {
    let cost = |&size: &usize| {
        let (model, inputs) = case(size);
        in_plain_values(&model, &Walk::new(&Draw(31).normals(inputs, 0.5), None))
    };
    let costs: Vec<f64> = sizes.iter().map(cost).collect();
    let steps = costs
        .windows(2)
        .map(|pair| (pair[0] / pair[1]).max(pair[1] / pair[0]));
    let cells: Vec<String> = (sizes.iter().zip(&costs))
        .map(|(size, &cost)| format!("{size}: {}", figure(cost)))
        .collect();
    println!(
        "| {name} | {} | {} |",
        cells.join(", "),
        figure(steps.fold(1.0, f64::max))
    );
}

pub fn print_all() {
    println!("\n| sweep | size: gradient | largest step |\n|---|---|--:|");
    print_sweep(
        "width of the state",
        &[2, 6, 11, 12, 24, 48, 96, 256],
        |it| (Width(it), it),
    );
    print_sweep(
        "steps in a trip",
        &[2, 30, 250, 700, 1000, 2000, 4000],
        |it| (Period(it), 4),
    );
    print_sweep("depth of a nest", &[1, 2, 3, 4, 5, 6], |it| {
        (Depth(it as u32), 256)
    });
}
