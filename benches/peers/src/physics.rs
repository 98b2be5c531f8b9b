//! A physics-informed network for Poisson's equation, with a Laplacian at each of many points.

use std::path::Path;

use dual::{Array, Function, Var, hessian_of};

use crate::seconds_a_call;

const SIZES: [usize; 4] = [2, 32, 32, 1];
const POINTS: usize = 1024;

fn network(layers: &[[Array; 2]], point: &[Var]) -> Var {
    let ([weights, bias], hidden) = layers.split_last().expect("it has layers");
    let last = (hidden.iter()).fold(Array::row(point), |below, &[weights, bias]| {
        below.affine(weights, bias).tanh()
    });
    last.affine(*weights, *bias).sum()
}

fn loss(mut weights: &[Var], points: &[f64]) -> Var {
    let mut take = |rows: usize, columns: usize| {
        Array::new(
            rows,
            columns,
            weights
                .split_off(..rows * columns)
                .expect("there are enough"),
        )
    };
    let layers: Vec<[Array; 2]> = SIZES
        .windows(2)
        .map(|it| [take(it[0], it[1]), take(1, it[1])])
        .collect();
    let misses = Array::new(POINTS, 2, points).map_rows(|point| {
        let curvatures = hessian_of(|point| network(&layers, point), point);
        vec![(curvatures.get(0, 0) + curvatures.get(1, 1) + point[0] * point[1]).powi(2)]
    });
    misses.mean()
}

/// Saves the case, its gradient and the time of one, for physics.py.
pub fn save_all(folder: &Path) -> std::io::Result<()> {
    let scattered =
        |len: usize, size: f64| Vec::from_iter((1..=len).map(|i| size * ((i * i) as f64).sin()));
    let count = SIZES.windows(2).map(|it| (it[0] + 1) * it[1]).sum();
    let (weights, points) = (
        [0.4, 0.401].map(|size| scattered(count, size)),
        scattered(2 * POINTS, 1.0),
    );
    let (mut f, mut gradient) = (
        Function::new(|weights| loss(weights, &points)),
        vec![0.0; count],
    );
    let mut call = |call: usize| _ = f.gradient_into(&weights[call % 2], &mut gradient).unwrap();
    (0..100).for_each(&mut call);
    let seconds = (0..5)
        .map(|_| seconds_a_call(&mut call))
        .fold(f64::MAX, f64::min);
    let case = serde_json::json!({
        "sizes": SIZES,
        "points": points,
        "weights": weights[0],
        "gradient": f.gradient(&weights[0]).unwrap(),
        "seconds": seconds,
    });
    std::fs::write(folder.join("physics.json"), case.to_string())
}
