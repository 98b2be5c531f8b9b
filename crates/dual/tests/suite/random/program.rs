//! Random programs over vectors, which run on any kind of number.
//!
//! Each line is a loop over the lanes of earlier results, or the same thing as array nodes. That
//! gives the planner like-shaped work, with operands in order, reversed, strided or repeated.

use std::sync::LazyLock;

use dual::{Array, Dual, Real, ScalarPrimitive, Var, logsumexp, select};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

static CUSTOM: LazyLock<ScalarPrimitive> = LazyLock::new(|| {
    ScalarPrimitive::new("sine", f64::sin, f64::cos).with_second_order(|x| -x.sin())
});

/// Every primitive, with its argument moved into its domain. `$c` makes a constant, and `$near`
/// is told how far each kink or jump is.
macro_rules! elementwise {
    ($op:expr, $a:ident, $b:ident, $c:expr, $near:expr, $select:expr) => {{
        let (positive, unit) = (|| $a * $a + $c(0.5), || $c(0.8) * $a.tanh());
        match $op {
            0..6 => $a + $b,
            6..10 => $a - $b,
            10..17 => $a * $b,
            17 => $b / positive(),
            18 => -$a,
            19 => positive().recip(),
            20 => positive().sqrt(),
            21 => positive().cbrt(),
            22 => unit().exp(),
            23 => unit().exp2(),
            24 => unit().exp_m1(),
            25 => positive().ln(),
            26 => unit().ln_1p(),
            27 => positive().log2() + positive().log10(),
            28 => $a.sin(),
            29 => $a.cos(),
            30 => unit().tan(),
            31 => unit().asin() * unit().acos(),
            32 => $a.atan(),
            33 => unit().sinh() * unit().cosh(),
            34 => $a.tanh(),
            35 => $a.asinh(),
            36 => (positive() + $c(1.0)).acosh(),
            37 => unit().atanh(),
            38 => $a.sigmoid(),
            39 => $a.softplus(),
            40 => $a.erf() * $b.erfc(),
            41 => positive().ln_gamma(),
            42 => $a.powi(2),
            43 => unit().powi(3) + unit().powi(6) + unit().powi(19),
            44 => positive().powi(-2),
            45 => positive().powf($c(0.7)),
            46 => positive().powf($b.tanh()),
            47 => positive().hypot($b),
            48 => $b.atan2(positive()),
            49 => ($near($a), $a.abs()).1,
            50 => ($near($a), $a.relu()).1,
            51 => ($near($a - $b), $a.max($b)).1,
            52 => ($near($a - $b), $a.min($b)).1,
            53 => ($near($a.abs() - $c(0.5)), $a.clamp($c(-0.5), $c(0.5))).1,
            54 => {
                (
                    $near($a - $a.round()),
                    $b * $a.floor() + $a.ceil() - $a.trunc(),
                )
                    .1
            }
            55 => $a.ln_normal_cdf() * $b.sinc(),
            56 => unit().exprel() + positive().digamma() + positive().bessel_i0e(),
            57 => $b.x_ln_y(positive()),
            58 => positive().gamma_q($c(1.5) + $b.tanh()),
            59 => ($c(0.5) + $c(0.5) * unit()).beta_inc($c(1.5) + $b.tanh(), $c(2.0)),
            // The losing side is NaN.
            _ => {
                (
                    $near($a - $c(0.1)),
                    $select($a.above($c(0.1)), ($a + $c(0.2)).ln(), $b),
                )
                    .1
            }
        }
    }};
}
const ELEMENTWISE: u32 = 61;

/// Lane i of an earlier result is its entry `(start + i * stride) % len`.
#[derive(Clone, Copy, Debug)]
struct Operand {
    source: usize,
    start: usize,
    stride: usize,
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Elementwise(u32),
    Scaled(f64),
    Constants,
    Dot,
    Product,
    LogSumExp,
    CrossEntropy,
    MatrixVector,
    Branch,
    Recurrence,
    Custom,
}

#[derive(Clone, Copy, Debug)]
struct Line {
    kind: Kind,
    operands: [Operand; 2],
    lanes: usize,
    as_arrays: bool,
}

/// The lines of a model, whose results go on to the lines of a loss.
#[derive(Clone, Debug)]
pub struct Program {
    model: Vec<Line>,
    loss: Vec<Line>,
}

/// A number that programs run on. Only `Var` has arrays.
pub trait Number: Real {
    fn on_arrays(
        _kind: &dyn Fn(Array, Array) -> Array,
        _a: &[Self],
        _b: &[Self],
    ) -> Option<Vec<Self>> {
        None
    }
}

impl Number for f64 {}
impl Number for Dual<Dual> {}

impl Number for Var {
    fn on_arrays(
        kind: &dyn Fn(Array, Array) -> Array,
        a: &[Self],
        b: &[Self],
    ) -> Option<Vec<Self>> {
        Some(kind(Array::row(a), Array::row(b)).to_vec())
    }
}

/// Hears of every result, and of every distance from a kink or jump.
pub trait Watcher<T> {
    fn result(&self, _: T) {}
    fn distance(&self, _: T) {}
}

impl<T> Watcher<T> for () {}

impl Line {
    fn random(generator: &mut Xoshiro256PlusPlus, sources: usize, lanes: usize) -> Self {
        let operands = [(); 2].map(|()| Operand {
            source: if generator.random_bool(0.5) {
                sources - 1
            } else {
                generator.random_range(0..sources)
            },
            start: [0, 0, 1, 5][generator.random_range(0..4)],
            stride: [1, 1, 1, 1, 0, 2, 7][generator.random_range(0..7)],
        });
        let structured = [
            Kind::Constants,
            Kind::Dot,
            Kind::Product,
            Kind::LogSumExp,
            Kind::CrossEntropy,
            Kind::MatrixVector,
            Kind::Branch,
            Kind::Recurrence,
            Kind::Custom,
        ];
        let kind = match generator.random_range(0..10) {
            0..6 => Kind::Elementwise(generator.random_range(0..ELEMENTWISE)),
            6 => Kind::Scaled(generator.random_range(-2.0..2.0)),
            _ => structured[generator.random_range(0..structured.len())],
        };
        Self {
            kind,
            operands,
            lanes: if generator.random_bool(0.85) {
                lanes
            } else {
                1
            },
            as_arrays: generator.random_bool(0.25),
        }
    }

    fn run<T: Number>(&self, results: &[Vec<T>], watcher: &impl Watcher<T>) -> Vec<T> {
        let [a, b]: [Vec<T>; 2] = self.operands.map(
            |Operand {
                 source,
                 start,
                 stride,
             }| {
                (0..self.lanes)
                    .map(|lane| results[source][(start + lane * stride) % results[source].len()])
                    .collect()
            },
        );
        let (c, near, share) = (
            T::constant,
            |distance| watcher.distance(distance),
            (self.lanes as f64).recip(),
        );
        let pairs = || a.iter().copied().zip(b.iter().copied());
        let either = |arrays: &dyn Fn(Array, Array) -> Array, scalars: &dyn Fn() -> Vec<T>| {
            self.as_arrays
                .then(|| T::on_arrays(arrays, &a, &b))
                .flatten()
                .unwrap_or_else(scalars)
        };
        match self.kind {
            Kind::Elementwise(op) => either(
                &|a, b| elementwise!(op, a, b, Array::from, |_: Array| (), Array::select),
                &|| {
                    pairs()
                        .map(|(a, b)| elementwise!(op, a, b, c, near, select))
                        .collect()
                },
            ),
            Kind::Scaled(factor) => a.iter().map(|&a| c(factor) * a + c(0.25)).collect(),
            Kind::Constants => a
                .iter()
                .zip(crate::scattered(self.lanes, 3))
                .map(|(&a, factor)| a * c(factor))
                .collect(),
            Kind::Dot => either(&|a, b| (a.dot(b) * share).into(), &|| {
                vec![pairs().map(|(a, b)| a * b).sum::<T>() * c(share)]
            }),
            Kind::Product => either(&|a, _| a.cos().product().into(), &|| {
                vec![a.iter().map(|a| a.cos()).product()]
            }),
            Kind::LogSumExp => either(&|a, _| a.softmax() + a.logsumexp(), &|| {
                let total = logsumexp(&a);
                a.iter().map(|&a| (a - total).exp() + total).collect()
            }),
            Kind::CrossEntropy => either(&|a, _| a.softmax_cross_entropy(0.0.into()), &|| {
                vec![logsumexp(&a) - a[0]]
            }),
            Kind::MatrixVector => {
                let width = self.lanes.min(3);
                let rows = self.lanes / width;
                either(
                    &|a, b| {
                        a.slice(.., ..rows * width)
                            .reshape(rows, width)
                            .matmul(b.slice(.., ..width).transpose())
                    },
                    &|| {
                        a.chunks_exact(width)
                            .map(|row| row.iter().zip(&b).map(|(&a, &b)| a * b).sum())
                            .collect()
                    },
                )
            }
            Kind::Branch => pairs()
                .inspect(|&(a, _)| near(a - c(0.9)))
                .map(|(a, b)| if a > c(0.9) { a - b } else { a * b })
                .collect(),
            Kind::Recurrence => {
                let mut state = b[0];
                let advance = |(a, b)| {
                    state = c(0.5) * state + a * b - c(0.25) * a;
                    state
                };
                pairs().map(advance).collect()
            }
            Kind::Custom => a.iter().take(3).map(|&a| CUSTOM.apply(a)).collect(),
        }
    }
}

impl Program {
    pub fn has_long_sequence(&self) -> bool {
        let is_sequence = |kind| matches!(kind, Kind::Recurrence | Kind::Product | Kind::LogSumExp);
        (self.model.iter().chain(&self.loss)).any(|line| line.lanes >= 64 && is_sequence(line.kind))
    }

    pub fn random(generator: &mut Xoshiro256PlusPlus) -> Self {
        // Now and then, more lanes than fit in a tile.
        let lanes = if generator.random_bool(0.002) {
            700
        } else {
            [1, 2, 4, 13, 13, 17, 21][generator.random_range(0..7)]
        };
        let lengths = [generator.random_range(1..7), generator.random_range(0..4)];
        let [model, loss] = lengths.map(|len| {
            (0..len)
                .map(|line| Line::random(generator, 2 + line, lanes))
                .collect()
        });
        Self { model, loss }
    }

    pub fn model<T: Number>(&self, x: &[T], data: &[T], watcher: &impl Watcher<T>) -> Vec<T> {
        run(&self.model, x, data, watcher)
    }

    pub fn loss<T: Number>(&self, outputs: &[T], data: &[T], watcher: &impl Watcher<T>) -> T {
        let terms = run(&self.loss, outputs, data, watcher);
        terms.iter().copied().sum::<T>() / T::constant(terms.len() as f64)
    }
}

/// The results of the last line and of one in the middle. Others may be dead.
fn run<T: Number>(lines: &[Line], inputs: &[T], data: &[T], watcher: &impl Watcher<T>) -> Vec<T> {
    let mut results = vec![data.to_vec(), inputs.to_vec()];
    for line in lines {
        let result = line.run(&results, watcher);
        result.iter().for_each(|&entry| watcher.result(entry));
        results.push(result);
    }
    [&results[results.len() - 1][..], &results[results.len() / 2]].concat()
}
