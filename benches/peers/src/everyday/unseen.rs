//! Ten workloads of other kinds, which no pass is tuned on.

use std::array::from_fn;

use super::number::Number;
use super::walk::{Draw, Walk};
use super::{Model, print_head, print_row};

/// The likelihood of daily returns under GARCH(1, 1), with heavy tails.
struct Volatility(Vec<f64>);

impl Model for Volatility {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let c = T::constant;
        let [floor, shock, memory, freedom] = from_fn(|i| x[i].exp());
        let (mut variance, mut total) = (T::one(), T::zero());
        for &seen in &self.0 {
            let square = (c(seen) - x[4]).powi(2);
            total += variance.ln() + (freedom + c(1.0)) * (square / (freedom * variance)).ln_1p();
            variance = floor + shock * square + memory * variance;
        }
        total
    }
}

/// A factorization of scattered ratings.
struct Ratings(Vec<(usize, usize, f64)>);

const RANK: usize = 8;

impl Model for Ratings {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let mut total = T::constant(0.05) * x.iter().map(|&it| it * it).sum();
        for &(user, item, rating) in &self.0 {
            let guess: T = (0..RANK)
                .map(|k| x[RANK * user + k] * x[RANK * item + k])
                .sum();
            total += (guess - T::constant(rating)).powi(2);
        }
        total
    }
}

/// The price of an Asian option under Heston's model, by Monte Carlo.
struct Asian(Vec<f64>);

impl Model for Asian {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, dt) = (T::constant, 0.02_f64);
        let mut total = T::zero();
        for path in self.0.chunks(100) {
            let (mut price, mut variance, mut mean) = (x[0], x[1], T::zero());
            for shocks in path.chunks(2) {
                let spread = (variance.max(c(1e-4)) * c(dt)).sqrt();
                price *= (x[2] * c(dt) - c(0.5) * spread * spread + spread * c(shocks[0])).exp();
                variance += x[3] * (x[4] - variance) * c(dt) + x[5] * spread * c(shocks[1]);
                mean += price * c(dt);
            }
            total += (mean - c(1.0)).max(T::zero());
        }
        total * (-x[2]).exp()
    }
}

/// The likelihood of DNA on a tree, by Felsenstein's pruning. Each join names two earlier nodes.
struct Phylogeny {
    joins: Vec<[usize; 2]>,
    sites: Vec<Vec<usize>>,
}

impl Model for Phylogeny {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let c = T::constant;
        let kept: Vec<T> = x.iter().map(|it| (-it.exp()).exp()).collect();
        let (mut total, mut nodes) = (T::zero(), Vec::<[T; 4]>::new());
        for site in &self.sites {
            nodes.clear();
            nodes.extend((site.iter()).map(|&seen| from_fn(|base| c(f64::from(base == seen)))));
            for pair in &self.joins {
                let [left, right]: [[T; 4]; 2] = pair.map(|child| {
                    let mixed = c(0.25) * (c(1.0) - kept[child]) * nodes[child].into_iter().sum();
                    nodes[child].map(|own| kept[child] * own + mixed)
                });
                nodes.push(from_fn(|base| left[base] * right[base]));
            }
            total += nodes[nodes.len() - 1].into_iter().sum::<T>().ln();
        }
        total
    }
}

/// The mismatch of alternating power at the buses of a grid. A line has its ends and its admittance.
struct PowerGrid(Vec<([usize; 2], [f64; 2])>);

impl Model for PowerGrid {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (angles, volts) = x.split_at(x.len() / 2);
        let mut powers = vec![[T::zero(); 2]; angles.len()];
        for &([a, b], admittance) in &self.0 {
            let [g, s] = admittance.map(T::constant);
            let (sin, cos) = (angles[a] - angles[b]).sin_cos();
            let both = volts[a] * volts[b];
            for (bus, sin) in [(a, sin), (b, -sin)] {
                let own = volts[bus] * volts[bus];
                powers[bus][0] += g * own - both * (g * cos + s * sin);
                powers[bus][1] -= s * own + both * (g * sin - s * cos);
            }
        }
        powers.iter().map(|&[p, q]| p * p + q * q).sum()
    }
}

/// The blur of rays through spherical surfaces, each with a curvature and a gap before it.
struct Lens(Vec<[f64; 2]>);

impl Model for Lens {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let c = T::constant;
        let dot = |a: [T; 3], b: [T; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let mut total = T::zero();
        for &[across, up] in &self.0 {
            let (mut at, mut way) = ([across, up, 0.0].map(c), [0.0, 0.0, 1.0].map(c));
            for (surface, ratio) in x.chunks(2).zip([1.0 / 1.5, 1.5].into_iter().cycle()) {
                let (bend, ratio) = (surface[0], c(ratio));
                at[2] -= surface[1];
                let miss = bend * dot(at, at) - c(2.0) * at[2];
                let slope = way[2] - bend * dot(at, way);
                let cos_in = (slope * slope - bend * miss).sqrt();
                let length = miss / (slope + cos_in);
                at = from_fn(|k| at[k] + length * way[k]);
                let normal = [-bend * at[0], -bend * at[1], c(1.0) - bend * at[2]];
                let cos_out = (c(1.0) - ratio * ratio * (c(1.0) - cos_in * cos_in)).sqrt();
                way = from_fn(|k| ratio * way[k] + (cos_out - ratio * cos_in) * normal[k]);
            }
            let length = (c(10.0) - at[2]) / way[2];
            total += (at[0] + length * way[0]).powi(2) + (at[1] + length * way[1]).powi(2);
        }
        total
    }
}

/// Implicit steps of diffusion with a conductivity for each face, by the Thomas algorithm.
struct Diffusion(Vec<f64>);

impl Model for Diffusion {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let n = self.0.len();
        let faces: Vec<T> = x.iter().map(|it| it.exp()).collect();
        let mut heat: Vec<T> = self.0.iter().map(|&it| T::constant(it)).collect();
        let mut upper = vec![T::zero(); n];
        for _ in 0..50 {
            let (mut last_upper, mut last_heat) = (T::zero(), T::zero());
            for i in 0..n {
                let pivot = T::one() + faces[i] + faces[i + 1] - faces[i] * last_upper;
                upper[i] = faces[i + 1] / pivot;
                heat[i] = (heat[i] + faces[i] * last_heat) / pivot;
                (last_upper, last_heat) = (upper[i], heat[i]);
            }
            for i in (0..n - 1).rev() {
                let next = heat[i + 1];
                heat[i] += upper[i] * next;
            }
        }
        heat.iter().map(|&it| it * it).sum()
    }
}

/// Eight filters of 3 × 3 over an image, with a rectifier, pooling and a linear score.
struct Convolution(Vec<f64>);

const SIDE: usize = 34;

impl Model for Convolution {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let mut score = T::zero();
        for filter in x.chunks(11) {
            let mut pooled = T::zero();
            for row in 0..SIDE - 2 {
                for column in 0..SIDE - 2 {
                    let mut unit = filter[9];
                    for tap in 0..9 {
                        let pixel = self.0[SIDE * (row + tap / 3) + column + tap % 3];
                        unit += filter[tap] * T::constant(pixel);
                    }
                    pooled += unit.max(T::zero());
                }
            }
            score += filter[10] * pooled * T::constant(1e-3);
        }
        (-score).exp().ln_1p()
    }
}

/// The distance between two series by dynamic time warping. Its branches change on every call.
struct Warping(Vec<f64>);

impl Model for Warping {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let mut above: Vec<T> = Vec::new();
        for &own in x {
            let mut row: Vec<T> = Vec::with_capacity(self.0.len());
            for (j, &other) in self.0.iter().enumerate() {
                let diagonal = above.get(j.wrapping_sub(1));
                let before = [above.get(j), diagonal, row.last()].into_iter().flatten();
                let best = before.reduce(|a, b| if b < a { b } else { a });
                row.push((own - T::constant(other)).powi(2) + best.copied().unwrap_or(T::zero()));
            }
            above = row;
        }
        above[above.len() - 1]
    }
}

/// A river's flow from a store of snow and one of soil, which melt and spill past thresholds. Its
/// branches change on every call. A day has its rain, its temperature and the flow that was seen.
struct Runoff(Vec<[f64; 3]>);

impl Model for Runoff {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (mut snow, mut soil, mut total) = (T::one(), T::one(), T::zero());
        for day in &self.0 {
            let [rain, warmth, seen] = day.map(T::constant);
            if warmth < x[0] {
                snow += rain;
            } else {
                let melt = snow * (T::one() - (x[1] * (x[0] - warmth)).exp());
                snow -= melt;
                soil += rain + melt;
            }
            let mut flow = x[2] * soil;
            if soil > x[3] {
                flow += x[4] * (soil - x[3]);
            }
            soil -= flow;
            total += (flow - seen).powi(2);
        }
        total
    }
}

fn phylogeny(draw: &mut Draw, leaves: usize) -> Phylogeny {
    let mut roots: Vec<usize> = (0..leaves).collect();
    let join = |node| {
        let pair = from_fn(|_| roots.swap_remove(draw.below(roots.len())));
        roots.push(node);
        pair
    };
    Phylogeny {
        joins: (leaves..2 * leaves - 1).map(join).collect(),
        sites: Vec::from_iter((0..200).map(|_| (0..leaves).map(|_| draw.below(4)).collect())),
    }
}

pub fn print_all() {
    let draw = &mut Draw(22);
    let at = |start: &[f64]| Walk::new(start, None);
    print_head();
    let returns = Volatility(draw.normals(5000, 1.0));
    print_row("volatility", (returns, at(&[-2.3, -2.3, -0.25, 1.8, 0.0])));
    let ratings = (0..10_000).map(|_| (draw.below(300), 300 + draw.below(200), draw.normal()));
    let ratings = Ratings(ratings.collect());
    print_row("ratings", (ratings, at(&draw.normals(500 * RANK, 0.5))));
    let asian = Asian(draw.normals(200 * 100, 1.0));
    print_row("asian", (asian, at(&[1.0, 0.09, 0.03, 2.0, 0.09, 0.3])));
    print_row("phylogeny", (phylogeny(draw, 24), at(&[-1.5; 46])));
    let line = |from: usize| {
        let ends = [from % 1000, (from + 1 + draw.below(30)) % 1000];
        (ends, [draw.between(0.5, 2.0), draw.between(-9.0, -3.0)])
    };
    let grid = PowerGrid((0..3000).map(line).collect());
    let start = [draw.normals(1000, 0.1), vec![1.0; 1000]].concat();
    print_row("power", (grid, at(&start)));
    let lens = Lens(Vec::from_iter(
        (0..500).map(|_| from_fn(|_| draw.between(-1.0, 1.0))),
    ));
    print_row("lens", (lens, at(&[0.03, 0.5, -0.02, 0.4].repeat(3))));
    let rod = Diffusion(draw.normals(200, 1.0));
    print_row("diffusion", (rod, at(&draw.normals(201, 0.5))));
    let image = Convolution(draw.normals(SIDE * SIDE, 1.0));
    print_row("convolution", (image, at(&draw.normals(88, 0.4))));
    let series = Warping(draw.normals(120, 1.0));
    print_row("warping", (series, at(&draw.normals(120, 1.0))));
    let day = |day: u32| {
        let warmth = 8.0 * (f64::from(day) / 58.1).sin() + 3.0 * draw.normal();
        [draw.normal().exp(), warmth, draw.between(0.0, 4.0)]
    };
    let river = Runoff((0..7300).map(day).collect());
    print_row("runoff", (river, at(&[0.5, 0.02, 0.05, 20.0, 0.2])));
}
