//! The neo-Hookean energy of a mesh of tetrahedra, by the displacements of its nodes.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Solid {
    corners: Vec<[usize; 4]>,
    shape: Vec<[[f64; 3]; 3]>,
    volume: Vec<f64>,
}

impl Model for Solid {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, mut energy) = (T::constant, T::zero());
        for ((corners, shape), &volume) in self.corners.iter().zip(&self.shape).zip(&self.volume) {
            let (mut f, mut stretch) = ([[T::zero(); 3]; 3], T::zero());
            for i in 0..3 {
                f[i][i] = T::one();
                for k in 0..3 {
                    let edge = x[3 * corners[k + 1] + i] - x[3 * corners[0] + i];
                    for j in 0..3 {
                        f[i][j] += edge * c(shape[k][j]);
                    }
                }
                stretch += f[i][0] * f[i][0] + f[i][1] * f[i][1] + f[i][2] * f[i][2];
            }
            let det = f[0][0] * (f[1][1] * f[2][2] - f[1][2] * f[2][1])
                - f[0][1] * (f[1][0] * f[2][2] - f[1][2] * f[2][0])
                + f[0][2] * (f[1][0] * f[2][1] - f[1][1] * f[2][0]);
            let log = det.ln();
            energy += c(volume) * (c(0.5) * (stretch - c(3.0)) - log + c(2.0) * log * log);
        }
        energy
    }
}

#[inline(always)]
fn cofactors(a: [[f64; 3]; 3]) -> ([[f64; 3]; 3], f64) {
    let minor = |i: usize, j: usize| {
        a[(i + 1) % 3][(j + 1) % 3] * a[(i + 2) % 3][(j + 2) % 3]
            - a[(i + 1) % 3][(j + 2) % 3] * a[(i + 2) % 3][(j + 1) % 3]
    };
    let all = [
        [minor(0, 0), minor(0, 1), minor(0, 2)],
        [minor(1, 0), minor(1, 1), minor(1, 2)],
        [minor(2, 0), minor(2, 1), minor(2, 2)],
    ];
    (
        all,
        a[0][0] * all[0][0] + a[0][1] * all[0][1] + a[0][2] * all[0][2],
    )
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    const SIDE: usize = 10;
    let (names, mut nodes) = (draw.shuffled(SIDE.pow(3)), vec![[0.0; 3]; SIDE.pow(3)]);
    let place = |i: usize| [i % SIDE, i / SIDE % SIDE, i / SIDE / SIDE];
    for (i, &name) in names.iter().enumerate() {
        nodes[name] = place(i).map(|it| it as f64 + draw.between(-0.15, 0.15));
    }
    let mut all = Vec::new();
    for i in (0..names.len()).filter(|&i| place(i).iter().all(|&it| it + 1 < SIDE)) {
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let [a, b, c] = order.map(|axis| SIDE.pow(axis));
            all.push([i, i + a, i + a + b, i + a + b + c].map(|it| names[it]));
        }
    }
    let mut model = Solid {
        corners: Vec::new(),
        shape: Vec::new(),
        volume: Vec::new(),
    };
    for corners in draw.shuffled(all.len()).into_iter().map(|i| all[i]) {
        let (minors, det) = cofactors(
            [1, 2, 3].map(|k| [0, 1, 2].map(|i| nodes[corners[k]][i] - nodes[corners[0]][i])),
        );
        model.corners.push(corners);
        model.shape.push(minors.map(|row| row.map(|it| it / det)));
        model.volume.push(det.abs() / 6.0);
    }
    let start: Vec<f64> = nodes
        .iter()
        .flat_map(|p| [0.02 * p[2] * p[2], 0.05 * p[0], -0.03 * p[2]])
        .collect();
    (model, Walk::new(&start, Some(1.0)))
}
