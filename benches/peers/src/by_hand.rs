//! Gradients written by hand in plain loops. Run in dual numbers, they give H v.

use num_traits::Float;

use crate::workloads::{FEATURES, Network, SIGNS, TIME_STEP, Workload, constant, runge_kutta};

/// Overwrites `g`. `samples` is a network's batch.
pub fn gradient<T: Float>(
    workload: Workload,
    samples: &(Vec<f64>, Vec<usize>),
    x: &[T],
    g: &mut [T],
) {
    let c = constant::<T>;
    g.fill(T::zero());
    match workload {
        Workload::Network(network) => backpropagate(network, samples, x, g),
        Workload::Rosenbrock(_) => {
            for (g, w) in g[1..].iter_mut().zip(x.windows(2)) {
                *g = c(200.0) * (w[1] - w[0] * w[0]);
            }
            for (g, w) in g.iter_mut().zip(x.windows(2)) {
                *g = *g - c(400.0) * w[0] * (w[1] - w[0] * w[0]) - c(2.0) * (c(1.0) - w[0]);
            }
        }
        Workload::Logistic => {
            for (row, &sign) in FEATURES.chunks(20).zip(&*SIGNS) {
                let margin = c(sign)
                    * row
                        .iter()
                        .zip(x)
                        .fold(T::zero(), |sum, (&a, &w)| sum + c(a) * w);
                let pull = c(-sign) / (c(1.0) + margin.exp());
                g.iter_mut()
                    .zip(row)
                    .for_each(|(g, &a)| *g = *g + pull * c(a));
            }
        }
        Workload::Springs => {
            for (i, j) in (0..100).flat_map(|i| (0..i).map(move |j| (3 * i, 3 * j))) {
                let gap = [0, 1, 2].map(|axis| x[i + axis] - x[j + axis]);
                let pull =
                    c(2.0) - c(2.0) / (gap[0] * gap[0] + gap[1] * gap[1] + gap[2] * gap[2]).sqrt();
                for (axis, gap) in gap.into_iter().enumerate() {
                    (g[i + axis], g[j + axis]) =
                        (g[i + axis] + pull * gap, g[j + axis] - pull * gap);
                }
            }
        }
        Workload::LotkaVolterra => predator_prey(x, g),
        _ => panic!("this workload has no hand-written gradient"),
    }
}

fn predator_prey<T: Float>(p: &[T], g: &mut [T]) {
    let c = constant::<T>;
    let mut path = vec![runge_kutta(p, [c(2.0), c(1.0)])];
    for step in 1..1000 {
        path.push(runge_kutta(p, path[step - 1].1));
    }
    let mut adjoint = [T::zero(); 2];
    for (stages, next) in path.into_iter().rev() {
        adjoint[0] = adjoint[0] + c(2.0) * (next[0] - c(1.0));
        let (of_next, mut of_stage) = (adjoint, [T::zero(); 2]);
        for (stage, weight, share) in [(3, 1.0, 0.0), (2, 2.0, 1.0), (1, 2.0, 0.5), (0, 1.0, 0.5)] {
            let [a, b] = [0, 1].map(|i| {
                c(weight * TIME_STEP / 6.0) * of_next[i] + c(share * TIME_STEP) * of_stage[i]
            });
            let ([prey, hunters], of_meetings) = (stages[stage], p[3] * b - p[1] * a);
            g.iter_mut()
                .zip([
                    a * prey,
                    -a * prey * hunters,
                    -b * hunters,
                    b * prey * hunters,
                ])
                .for_each(|(g, term)| *g = *g + term);
            of_stage = [
                p[0] * a + of_meetings * hunters,
                of_meetings * prey - p[2] * b,
            ];
            adjoint = [0, 1].map(|i| adjoint[i] + of_stage[i]);
        }
    }
}

fn backpropagate<T: Float>(
    network: Network,
    (inputs, labels): &(Vec<f64>, Vec<usize>),
    weights: &[T],
    g: &mut [T],
) {
    let mut units: Vec<Vec<T>> = network
        .sizes
        .iter()
        .map(|&size| vec![T::zero(); size])
        .collect();
    let last = units.len() - 1;
    for (sample, &label) in inputs.chunks(network.sizes[0]).zip(labels) {
        units[0]
            .iter_mut()
            .zip(sample)
            .for_each(|(unit, &x)| *unit = constant(x));
        let mut offset = 0;
        for layer in 1..=last {
            let [below, above] = units.get_disjoint_mut([layer - 1, layer]).unwrap();
            above.copy_from_slice(
                &weights[offset + below.len() * network.sizes[layer]..][..network.sizes[layer]],
            );
            for (&x, row) in below.iter().zip(weights[offset..].chunks(above.len())) {
                above
                    .iter_mut()
                    .zip(row)
                    .for_each(|(sum, &w)| *sum = *sum + x * w);
            }
            above
                .iter_mut()
                .for_each(|z| *z = if layer < last { z.tanh() } else { z.exp() });
            offset += (below.len() + 1) * above.len();
        }
        // From here on, each layer's units are replaced by their errors.
        let total = units[last].iter().fold(T::zero(), |total, &z| total + z);
        units[last]
            .iter_mut()
            .enumerate()
            .for_each(|(class, z)| *z = *z / total - constant(f64::from(class == label)));
        for layer in (1..=last).rev() {
            let [below, errors] = units.get_disjoint_mut([layer - 1, layer]).unwrap();
            offset -= (below.len() + 1) * errors.len();
            let rows = weights[offset..]
                .chunks(errors.len())
                .zip(g[offset..].chunks_mut(errors.len()));
            for (x, (row, slopes)) in below.iter_mut().chain([&mut T::one()]).zip(rows) {
                slopes
                    .iter_mut()
                    .zip(&*errors)
                    .for_each(|(slope, &error)| *slope = *slope + *x * error);
                if layer > 1 {
                    *x = (T::one() - *x * *x)
                        * row
                            .iter()
                            .zip(&*errors)
                            .fold(T::zero(), |sum, (&w, &error)| sum + w * error);
                }
            }
        }
    }
}
