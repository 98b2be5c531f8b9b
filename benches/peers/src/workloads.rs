//! The objectives, as the plain loops that a user would write, for any `Float`.

use std::sync::LazyLock;

use num_traits::Float;

/// Numbers in (-1, 1) with no pattern. python_peers.py makes the same ones.
pub fn scattered(len: usize, seed: u32) -> Vec<f64> {
    (0..len)
        .map(|index| (index as f64 * index as f64 * 0.731 + f64::from(seed)).sin())
        .collect()
}

#[inline(always)]
pub fn constant<T: Float>(value: f64) -> T {
    T::from(value).expect("every float converts")
}

fn sum<T: Float>(terms: impl Iterator<Item = T>) -> T {
    terms
        .reduce(|total, term| total + term)
        .unwrap_or(T::zero())
}

pub static FEATURES: LazyLock<Vec<f64>> = LazyLock::new(|| scattered(20_000, 4));
pub static SIGNS: LazyLock<Vec<f64>> =
    LazyLock::new(|| scattered(1000, 5).into_iter().map(f64::signum).collect());

/// A tanh network with its softmax cross-entropy summed over one batch.
#[derive(Clone, Copy)]
pub struct Network {
    pub sizes: &'static [usize],
    pub batch: usize,
}

pub const PAPER: Network = Network {
    sizes: &[2, 10, 10, 4],
    batch: 10,
};

impl Network {
    pub fn classes(self) -> usize {
        self.sizes[self.sizes.len() - 1]
    }

    pub fn samples(self, batches: usize) -> (Vec<f64>, Vec<usize>) {
        let rows = batches * self.batch;
        (
            scattered(rows * self.sizes[0], 4),
            (0..rows).map(|row| row % self.classes()).collect(),
        )
    }

    fn loss<T: Float>(self, weights: &[T]) -> T {
        let (inputs, labels) = self.samples(1);
        sum(inputs
            .chunks(self.sizes[0])
            .zip(labels)
            .map(|(sample, label)| {
                let (mut units, mut rest): (Vec<T>, _) =
                    (sample.iter().map(|&x| constant(x)).collect(), weights);
                for (depth, &width) in self.sizes[1..].iter().enumerate() {
                    let below: Vec<T> = units
                        .iter()
                        .map(|&x| if depth == 0 { x } else { x.tanh() })
                        .collect();
                    let (matrix, bias) = (
                        rest.split_off(..below.len() * width).unwrap(),
                        rest.split_off(..width).unwrap(),
                    );
                    units = (0..width)
                        .map(|out| {
                            bias[out]
                                + sum(below
                                    .iter()
                                    .zip(matrix.chunks(width))
                                    .map(|(&x, row)| x * row[out]))
                        })
                        .collect();
                }
                sum(units.iter().map(|z| z.exp())).ln() - units[label]
            }))
    }
}

#[derive(Clone, Copy)]
pub enum Workload {
    Network(Network),
    Rosenbrock(usize),
    Logistic,
    Springs,
    LotkaVolterra,
    /// A branch on the sign of every input, taken at this many points in turn.
    Branch(usize),
    MinimalSurface,
    Mixture,
    Sinusoids,
}

impl Workload {
    pub fn named(name: &str) -> Self {
        match name {
            "paper" | "paper-step" => Self::Network(PAPER),
            "digits" => Self::Network(Network {
                sizes: &[64, 32, 10],
                batch: 32,
            }),
            "large" => Self::Network(Network {
                sizes: &[784, 512, 512, 10],
                batch: 256,
            }),
            "rosenbrock-1000" => Self::Rosenbrock(1000),
            "rosenbrock-100000" => Self::Rosenbrock(100_000),
            "logistic-loops" | "logistic-arrays" => Self::Logistic,
            "springs" => Self::Springs,
            "lotka-volterra" => Self::LotkaVolterra,
            "flipping-branch" => Self::Branch(2),
            "fresh-branches" => Self::Branch(16),
            "minimal-surface" => Self::MinimalSurface,
            "mixture" => Self::Mixture,
            "sinusoids" => Self::Sinusoids,
            _ => panic!("there is no workload {name}"),
        }
    }

    /// The points that calls take in turn, and a direction.
    pub fn inputs(self) -> (Vec<Vec<f64>>, Vec<f64>) {
        let (len, size, center) = match self {
            Self::Network(network) => (
                network
                    .sizes
                    .windows(2)
                    .map(|pair| (pair[0] + 1) * pair[1])
                    .sum(),
                (network.sizes[0] as f64).powf(-0.5),
                0.0,
            ),
            Self::Rosenbrock(len) => (len, 1.0, 0.0),
            Self::Logistic => (20, 1.0, 0.0),
            Self::Springs => (300, 1.0, 0.0),
            Self::LotkaVolterra => (4, 0.1, 1.0),
            Self::Branch(_) => (1000, 1.0, 0.0),
            Self::MinimalSurface => (2500, 1.0, 0.0),
            Self::Mixture | Self::Sinusoids => (15, 1.0, 0.0),
        };
        let count = if let Self::Branch(count) = self {
            count
        } else {
            2
        };
        let point = |seed| {
            scattered(len, seed)
                .iter()
                .map(|x| center + size * x)
                .collect()
        };
        ((1..=count as u32).map(point).collect(), scattered(len, 3))
    }

    pub fn value<T: Float>(self, x: &[T]) -> T {
        let c = constant::<T>;
        let valley = |w: &[T]| c(100.0) * (w[1] - w[0] * w[0]).powi(2) + (c(1.0) - w[0]).powi(2);
        match self {
            Self::Network(network) => network.loss(x),
            Self::Rosenbrock(_) => sum(x.windows(2).map(valley)),
            Self::Logistic => sum(FEATURES.chunks(20).zip(&*SIGNS).map(|(row, &sign)| {
                (c(-sign) * sum(row.iter().zip(x).map(|(&a, &w)| c(a) * w)))
                    .exp()
                    .ln_1p()
            })),
            Self::Springs => {
                let spring = |i: usize, j: usize| {
                    (sum((0..3).map(|axis| (x[3 * i + axis] - x[3 * j + axis]).powi(2))).sqrt()
                        - c(1.0))
                    .powi(2)
                };
                sum((0..100).flat_map(|i| (0..i).map(move |j| spring(i, j))))
            }
            Self::LotkaVolterra => {
                let mut state = [c(2.0), c(1.0)];
                sum((0..1000).map(|_| {
                    state = runge_kutta(x, state).1;
                    (state[0] - c(1.0)).powi(2)
                }))
            }
            // With two points the branches only flip. With sixteen, no kept tape ever fits.
            Self::Branch(_) => sum(x.windows(2).map(|w| {
                if w[0] > T::zero() {
                    valley(w)
                } else {
                    (w[0] * w[1]).powi(2)
                }
            })),
            Self::MinimalSurface => {
                let cells = (0..49).flat_map(|row| (0..49).map(move |column| 50 * row + column));
                sum(cells.map(|at| {
                    (c(1.0) + (x[at + 1] - x[at]).powi(2) + (x[at + 50] - x[at]).powi(2)).sqrt()
                }))
            }
            Self::Mixture => {
                let parts: Vec<[T; 3]> = x
                    .chunks(3)
                    .map(|p| [p[0].exp(), p[1], p[2].exp()])
                    .collect();
                -sum(FEATURES[..1000].iter().map(|&y| {
                    sum(parts.iter().map(|&[weight, mean, width]| {
                        weight / width * (c(-0.5) * ((c(y) - mean) / width).powi(2)).exp()
                    }))
                    .ln()
                }))
            }
            Self::Sinusoids => sum(FEATURES[..2000].chunks(2).map(|sample| {
                (sum(x
                    .chunks(3)
                    .map(|p| p[0] * (p[1] * c(9.0 * sample[0]) + p[2]).sin()))
                    - c(sample[1]))
                .powi(2)
            })),
        }
    }
}

pub const TIME_STEP: f64 = 0.01;

/// One step of the predator-prey equations: the four states that it looks at, and the next.
#[inline(always)]
pub fn runge_kutta<T: Float>(p: &[T], state: [T; 2]) -> ([[T; 2]; 4], [T; 2]) {
    let rates = |[prey, hunters]: [T; 2]| {
        let meetings = prey * hunters;
        [
            p[0] * prey - p[1] * meetings,
            p[3] * meetings - p[2] * hunters,
        ]
    };
    let ahead =
        |rates: [T; 2], time: f64| [0, 1].map(|i| state[i] + constant::<T>(time) * rates[i]);
    let (mut stages, mut k) = ([state; 4], [rates(state); 4]);
    for (stage, share) in [(1, 0.5), (2, 0.5), (3, 1.0)] {
        stages[stage] = ahead(k[stage - 1], share * TIME_STEP);
        k[stage] = rates(stages[stage]);
    }
    (
        stages,
        ahead(
            [0, 1].map(|i| k[0][i] + constant::<T>(2.0) * (k[1][i] + k[2][i]) + k[3][i]),
            TIME_STEP / 6.0,
        ),
    )
}
