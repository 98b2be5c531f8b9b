//! Six workloads of GradBench, each written once as plain loops over any `Real`.

use dual::Real;

pub trait Model: Sync {
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T>;
}

fn num<T: Real>(value: f64) -> T {
    T::constant(value)
}

/// ln Σ e^x from its parts: the largest entry, then a shifted sum.
fn log_sum_exp<T: Real>(x: &[T]) -> T {
    let top = x[1..].iter().fold(x[0], |top, &x| top.max(x));
    top + x.iter().map(|&x| (x - top).exp()).sum::<T>().ln()
}

fn dot<T: Real>(a: [T; 3], b: [T; 3]) -> T {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross<T: Real>(a: [T; 3], b: [T; 3]) -> [T; 3] {
    [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i])
}

/// The rotation about `axis` by its length.
fn rotation<T: Real>(axis: [T; 3]) -> impl Fn([T; 3]) -> [T; 3] {
    let square = dot(axis, axis);
    let [cos, sin, rest] = if square == T::zero() {
        [T::one(), T::one(), num(0.5)]
    } else {
        let angle = square.sqrt();
        let (sin, cos) = angle.sin_cos();
        [cos, sin / angle, (T::one() - cos) / square]
    };
    move |p| {
        let (across, along) = (cross(axis, p), rest * dot(axis, p));
        [0, 1, 2].map(|i| cos * p[i] + sin * across[i] + along * axis[i])
    }
}

/// The log posterior of a Gaussian mixture with full precision matrices, up to a constant.
pub struct Gmm {
    pub d: usize,
    pub k: usize,
    pub points: Vec<f64>,
}

impl Model for Gmm {
    /// `x` holds the logits, means, log diagonals and strict lower triangles (column by column).
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T> {
        let Self { d, k, .. } = *self;
        let (logits, rest) = x.split_at(k);
        let (means, rest) = rest.split_at(k * d);
        let (logs, lower) = rest.split_at(k * d);
        let diagonals: Vec<T> = logs.iter().map(|q| q.exp()).collect();
        let offsets: Vec<T> = (0..k)
            .map(|c| logits[c] + logs[c * d..][..d].iter().copied().sum::<T>())
            .collect();
        let (mut centred, mut image) = (vec![T::zero(); d], vec![T::zero(); d]);
        let mut scores = vec![T::zero(); k];
        let mut total = T::zero();
        for point in self.points.chunks(d) {
            for c in 0..k {
                for j in 0..d {
                    centred[j] = num::<T>(point[j]) - means[c * d + j];
                    image[j] = diagonals[c * d + j] * centred[j];
                }
                let mut entries = &lower[c * d * (d - 1) / 2..];
                for j in 0..d {
                    let (column, later) = entries.split_at(d - 1 - j);
                    for (image, &entry) in image[j + 1..].iter_mut().zip(column) {
                        *image += entry * centred[j];
                    }
                    entries = later;
                }
                scores[c] = offsets[c] - num::<T>(0.5) * image.iter().map(|&y| y * y).sum::<T>();
            }
            total += log_sum_exp(&scores);
        }
        let prior: T = diagonals.iter().chain(lower).map(|&q| q * q).sum();
        let count = num::<T>((self.points.len() / d) as f64);
        vec![total - count * log_sum_exp(logits) - num::<T>(0.5) * prior]
    }
}

/// The residuals of bundle adjustment. Observation i sees point i mod m by camera i mod n.
pub struct Ba {
    pub cameras: usize,
    pub points: usize,
    pub pixels: Vec<f64>,
}

impl Ba {
    /// The inputs that one observation reads: 11 of a camera, 3 of a point, and its weight.
    pub fn block<T: Copy>(&self, x: &[T], i: usize) -> [T; 15] {
        let (points, weights) = (11 * self.cameras, 11 * self.cameras + 3 * self.points);
        let mut block = [x[weights + i]; 15];
        block[..11].copy_from_slice(&x[11 * (i % self.cameras)..][..11]);
        block[11..14].copy_from_slice(&x[points + 3 * (i % self.points)..][..3]);
        block
    }

    pub fn reprojection<T: Real>(block: &[T], pixel: [T; 2]) -> [T; 2] {
        let relative = [0, 1, 2].map(|i| block[11 + i] - block[3 + i]);
        let seen = rotation([block[0], block[1], block[2]])(relative);
        let flat = [seen[0] / seen[2], seen[1] / seen[2]];
        let radius = flat[0] * flat[0] + flat[1] * flat[1];
        let zoom = block[6] * (T::one() + radius * (block[9] + radius * block[10]));
        [0, 1].map(|i| block[14] * (zoom * flat[i] + block[7 + i] - pixel[i]))
    }

    pub fn penalty<T: Real>(weight: T) -> T {
        T::one() - weight * weight
    }
}

impl Model for Ba {
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T> {
        let mut residuals = Vec::with_capacity(self.pixels.len() / 2 * 3);
        for (i, pixel) in self.pixels.chunks(2).enumerate() {
            let block = self.block(x, i);
            residuals.extend(Self::reprojection(&block, [num(pixel[0]), num(pixel[1])]));
            residuals.push(Self::penalty(block[14]));
        }
        residuals
    }
}

/// The loss of stacked LSTM layers with diagonal weights, predicting the next row of bits.
pub struct Lstm {
    pub width: usize,
    /// The hidden values and then the cells, for each layer.
    pub state: Vec<f64>,
    pub bits: Vec<f64>,
}

impl Model for Lstm {
    /// `x` holds four rows of weights and four of biases for each layer, then three rows more.
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T> {
        let b = self.width;
        let (layers, ends) = x.split_at(x.len() - 3 * b);
        let mut state: Vec<T> = self.state.iter().map(|&s| num(s)).collect();
        let mut signal = vec![T::zero(); b];
        let mut total = T::zero();
        for (now, next) in self.bits.chunks(b).zip(self.bits.chunks(b).skip(1)) {
            for i in 0..b {
                signal[i] = num::<T>(now[i]) * ends[i];
            }
            for (p, state) in layers.chunks(8 * b).zip(state.chunks_mut(2 * b)) {
                let (hidden, cell) = state.split_at_mut(b);
                for i in 0..b {
                    let gate = |g: usize, z: T| z * p[g * b + i] + p[(4 + g) * b + i];
                    let keep = gate(0, signal[i]).sigmoid();
                    let admit = gate(1, hidden[i]).sigmoid();
                    let emit = gate(2, signal[i]).sigmoid();
                    cell[i] = cell[i] * keep + admit * gate(3, hidden[i]).tanh();
                    hidden[i] = emit * cell[i].tanh();
                    signal[i] = hidden[i];
                }
            }
            for i in 0..b {
                signal[i] = signal[i] * ends[b + i] + ends[2 * b + i];
            }
            let normaliser = (signal.iter().map(|y| y.exp()).sum::<T>() + 2.0).ln();
            for i in 0..b {
                total += num::<T>(next[i]) * (signal[i] - normaliser);
            }
        }
        vec![-total / num::<T>((self.bits.len() - b) as f64)]
    }
}

/// The sum of the final state of y0' = x0, yi' = xi y(i-1), by classical Runge-Kutta.
pub struct Ode {
    pub steps: usize,
}

impl Ode {
    fn solve<T: Real>(&self, x: &[T]) -> Vec<T> {
        let (n, h) = (x.len(), 2.0 / self.steps as f64);
        let mut y = vec![T::zero(); n];
        let mut k = [(); 4].map(|()| y.clone());
        for _ in 0..self.steps {
            k.iter_mut().for_each(|k| k[0] = x[0]);
            for i in 1..n {
                k[0][i] = x[i] * y[i - 1];
            }
            for (stage, reach) in [(1, h / 2.0), (2, h / 2.0), (3, h)] {
                let (before, after) = k.split_at_mut(stage);
                let (last, new) = (&before[stage - 1][..n], &mut after[0][..n]);
                for i in 1..n {
                    new[i] = x[i] * (y[i - 1] + num::<T>(reach) * last[i - 1]);
                }
            }
            for i in 0..n {
                let slope = k[0][i] + num::<T>(2.0) * (k[1][i] + k[2][i]) + k[3][i];
                y[i] += num::<T>(h / 6.0) * slope;
            }
        }
        y
    }
}

impl Model for Ode {
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T> {
        vec![self.solve(x).into_iter().sum()]
    }
}

pub struct Lse;

impl Model for Lse {
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T> {
        vec![log_sum_exp(x)]
    }
}

/// The sum of each point's squared distance from its nearest centre.
pub struct Kmeans {
    pub d: usize,
    pub points: Vec<f64>,
}

impl Model for Kmeans {
    fn outputs<T: Real>(&self, x: &[T]) -> Vec<T> {
        let nearest = |point: &[f64]| {
            let distance = |centre: &[T]| {
                let gaps = centre.iter().zip(point).map(|(&c, &p)| c - p);
                gaps.map(|gap| gap * gap).sum::<T>()
            };
            x.chunks(self.d).map(distance).fold(T::infinity(), T::min)
        };
        vec![self.points.chunks(self.d).map(nearest).sum()]
    }
}
