//! The workloads that the field compares its tools on, each at two sizes. field.py times JAX on the
//! same inputs, and checks its results against ours.

mod workloads;

use dual::{Function, VectorFunction, forward};

use self::workloads::{Ba, Gmm, Kmeans, Lse, Lstm, Model, Ode};
use super::Row;
use crate::workloads::scattered;

/// Enough calls for any tape to be planned.
const WARM_UP: usize = 34;

pub const ROWS: &[(&str, super::Model)] = &[
    ("gmm-2-5", |row| gmm(row, 2, 5)),
    ("gmm-10-25", |row| gmm(row, 10, 25)),
    ("ba-31843", |row| ba(row, 49, 7776, 31_843)),
    ("ba-182072", |row| ba(row, 161, 48_126, 182_072)),
    ("lstm-2-1024", |row| lstm(row, 2, 1024)),
    ("lstm-4-4096", |row| lstm(row, 4, 4096)),
    ("ode-1000", |row| {
        gradient(row, &Ode { steps: 10 }, &unit(1000, 1))
    }),
    ("ode-10000", |row| {
        gradient(row, &Ode { steps: 10 }, &unit(10_000, 1))
    }),
    ("lse-10000", |row| gradient(row, &Lse, &unit(10_000, 1))),
    ("lse-640000", |row| gradient(row, &Lse, &unit(640_000, 1))),
    ("kmeans-10", |row| kmeans(row, 10)),
    ("kmeans-100", |row| kmeans(row, 100)),
];

fn between(low: f64, high: f64, len: usize, seed: u32) -> Vec<f64> {
    let spread = |it: f64| low + (high - low) * (0.5 + 0.5 * it);
    scattered(len, seed).into_iter().map(spread).collect()
}

fn unit(len: usize, seed: u32) -> Vec<f64> {
    between(0.0, 1.0, len, seed)
}

/// `derivative` writes this many numbers.
fn race(
    row: &Row,
    model: &impl Model,
    x: &[f64],
    len: usize,
    mut derivative: impl FnMut(&[f64], &mut [f64]),
) {
    let mut out = vec![0.0; len];
    row.race(
        x,
        WARM_UP,
        |x| model.outputs(x),
        |x| derivative(x, &mut out),
    );
    derivative(x, &mut out);
    row.save("point", x);
    row.save("answer", &out);
}

fn gradient(row: &Row, model: &impl Model, x: &[f64]) {
    let mut f = Function::new(|x| model.outputs(x)[0]);
    race(row, model, x, x.len(), |x, out| {
        f.gradient_into(x, out).unwrap();
    });
}

fn gmm(row: &Row, d: usize, k: usize) {
    let points = between(-2.0, 2.0, 1000 * d, 1);
    row.save("data", &points);
    let x = [
        scattered(k, 2),
        unit(k * d, 3),
        scattered(k * d * (d + 1) / 2, 4),
    ];
    gradient(row, &Gmm { d, k, points }, &x.concat());
}

fn lstm(row: &Row, layers: usize, length: usize) {
    let lstm = Lstm {
        width: 14,
        state: unit(28 * layers, 1),
        bits: unit(14 * length, 2).into_iter().map(f64::round).collect(),
    };
    row.save("data", &[&lstm.state[..], &lstm.bits].concat());
    gradient(row, &lstm, &unit(14 * (8 * layers + 3), 3));
}

/// The gradient and then H 1, which is the Hessian's diagonal here.
fn kmeans(row: &Row, centres: usize) {
    let kmeans = Kmeans {
        d: 8,
        points: unit(8000, 1),
    };
    row.save("data", &kmeans.points);
    let (x, ones) = (unit(8 * centres, 2), vec![1.0; 8 * centres]);
    let mut f = Function::new(|x| kmeans.outputs(x)[0]);
    race(row, &kmeans, &x, 2 * x.len(), |x, out| {
        let (gradient, diagonal) = out.split_at_mut(x.len());
        f.hessian_product_into(x, &ones, diagonal).unwrap();
        f.gradient_into(x, gradient).unwrap();
    });
}

/// The 31 entries of the Jacobian for each observation, from one small tape of 128 observations.
fn ba(row: &Row, cameras: usize, points: usize, seen: usize) {
    const BATCH: usize = 128;
    let ba = Ba {
        cameras,
        points,
        pixels: between(-500.0, 500.0, 2 * seen, 1),
    };
    row.save(
        "data",
        &[&[cameras as f64, points as f64], &ba.pixels[..]].concat(),
    );
    let mut x = between(-0.2, 0.2, 11 * cameras, 2);
    (x.chunks_mut(11)).for_each(|camera| (camera[5], camera[6]) = (-10.0, 450.0));
    x.extend(between(-2.0, 2.0, 3 * points, 3));
    x.extend(unit(seen, 4));

    let mut f = VectorFunction::new_with_data(|x, pixels| {
        let pairs = x.chunks(15).zip(pixels.chunks(2));
        (pairs.flat_map(|(block, pixel)| Ba::reprojection(block, [pixel[0], pixel[1]]))).collect()
    });
    let seeds = [[1.0, 0.0], [0.0, 1.0]].map(|seed| seed.repeat(BATCH));
    let (mut blocks, mut rows) = (vec![0.0; 15 * BATCH], vec![0.0; 15 * BATCH]);
    race(row, &ba, &x, 31 * seen, |x, out| {
        let groups = out.chunks_mut(31 * BATCH).zip(ba.pixels.chunks(2 * BATCH));
        for (group, (out, pixels)) in groups.enumerate() {
            let len = pixels.len() / 2;
            let (blocks, rows) = (&mut blocks[..15 * len], &mut rows[..15 * len]);
            for (i, block) in blocks.chunks_mut(15).enumerate() {
                block.copy_from_slice(&ba.block(x, group * BATCH + i));
                out[31 * i + 30] = forward::derivative(Ba::penalty, block[14]);
            }
            f.set_data(pixels).unwrap();
            for (axis, seed) in seeds.iter().enumerate() {
                (f.transposed_product_into(blocks, &seed[..2 * len], rows)).unwrap();
                for (out, row) in out.chunks_mut(31).zip(rows.chunks(15)) {
                    out[15 * axis..][..15].copy_from_slice(row);
                }
            }
        }
    });
}
