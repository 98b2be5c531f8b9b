//! Steady conduction in a unit square, whose edge is held at zero.

use curvet::prelude::*;

/// The temperature of each cell, row by row, given its conductivity and the heat put into it.
///
/// A face conducts as the mean of its two cells.
pub fn temperatures(side: usize, conductivities: &[Var], heat: &[f64]) -> Vec<Var> {
    let outflow = |u: &[Var], cell: usize| -> Var {
        let (row, column, own) = (cell / side, cell % side, conductivities[cell]);
        let neighbours = [
            (column > 0).then(|| cell - 1),
            (column + 1 < side).then(|| cell + 1),
            (row > 0).then(|| cell - side),
            (row + 1 < side).then(|| cell + side),
        ];
        let through = |neighbour: Option<usize>| match neighbour {
            Some(other) => 0.5 * (own + conductivities[other]) * (u[cell] - u[other]),
            None => 2.0 * own * u[cell],
        };
        neighbours.map(through).iter().sum()
    };
    solve_linear(
        |u| (0..u.len()).map(|cell| outflow(u, cell)).collect(),
        heat,
    )
}
