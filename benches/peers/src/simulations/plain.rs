//! The methods of `Ode` in plain `f64`, with a Jacobian by hand and none of its safeguards.

type State<const N: usize> = [f64; N];

fn plus<const N: usize, const S: usize>(
    y: State<N>,
    scale: f64,
    weights: [f64; S],
    stages: [State<N>; S],
) -> State<N> {
    std::array::from_fn(|i| y[i] + scale * (0..S).map(|s| weights[s] * stages[s][i]).sum::<f64>())
}

/// The next state, its error, and what estimates the largest eigenvalue.
fn dormand_prince<const N: usize>(
    f: &impl Fn(State<N>) -> State<N>,
    y: State<N>,
    h: f64,
) -> [State<N>; 4] {
    let a = f(y);
    let b = f(plus(y, h, [0.2], [a]));
    let c = f(plus(y, h, [3.0 / 40.0, 9.0 / 40.0], [a, b]));
    let d = f(plus(
        y,
        h,
        [44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
        [a, b, c],
    ));
    let weights = [
        19372.0 / 6561.0,
        -25360.0 / 2187.0,
        64448.0 / 6561.0,
        -212.0 / 729.0,
    ];
    let e = f(plus(y, h, weights, [a, b, c, d]));
    let weights = [
        9017.0 / 3168.0,
        -355.0 / 33.0,
        46732.0 / 5247.0,
        49.0 / 176.0,
        -5103.0 / 18656.0,
    ];
    let before = plus(y, h, weights, [a, b, c, d, e]);
    let g = f(before);
    let weights = [
        35.0 / 384.0,
        500.0 / 1113.0,
        125.0 / 192.0,
        -2187.0 / 6784.0,
        11.0 / 84.0,
    ];
    let next = plus(y, h, weights, [a, c, d, e, g]);
    let last = f(next);
    let weights = [
        71.0 / 57600.0,
        -71.0 / 16695.0,
        71.0 / 1920.0,
        -17253.0 / 339200.0,
        22.0 / 525.0,
        -1.0 / 40.0,
    ];
    let error = plus([0.0; N], h, weights, [a, c, d, e, g, last]);
    [
        next,
        error,
        plus(next, -1.0, [1.0], [before]),
        plus(last, -1.0, [1.0], [g]),
    ]
}

fn rodas<const N: usize>(
    f: &impl Fn(State<N>) -> State<N>,
    jacobian: [State<N>; N],
    y: State<N>,
    h: f64,
) -> [State<N>; 2] {
    let mut m: [State<N>; N] = std::array::from_fn(|i| {
        std::array::from_fn(|j| 4.0 * f64::from(i == j) - h * jacobian[i][j])
    });
    for pivot in 0..N {
        m[pivot][pivot] = m[pivot][pivot].recip();
        for row in pivot + 1..N {
            m[row][pivot] *= m[pivot][pivot];
            for column in pivot + 1..N {
                m[row][column] -= m[row][pivot] * m[pivot][column];
            }
        }
    }
    let solve = |mut x: State<N>| {
        for row in 1..N {
            x[row] -= (0..row).map(|it| m[row][it] * x[it]).sum::<f64>();
        }
        for row in (0..N).rev() {
            x[row] =
                (x[row] - (row + 1..N).map(|it| m[row][it] * x[it]).sum::<f64>()) * m[row][row];
        }
        x
    };
    let g = |point| f(point).map(|it| h * it);
    let a = solve(g(y));
    let b = solve(plus(g(plus(y, 1.0, [1.544], [a])), 1.0, [-5.6688], [a]));
    let point = plus(y, 1.0, [0.9466785280815826, 0.2557011698983284], [a, b]);
    let c = solve(plus(
        g(point),
        1.0,
        [-2.430093356833875, -0.2063599157091915],
        [a, b],
    ));
    let point = plus(
        y,
        1.0,
        [3.314825187068521, 2.896124015972201, 0.9986419139977817],
        [a, b, c],
    );
    let weights = [-0.1073529058151375, -9.594562251023355, -20.47028614809616];
    let d = solve(plus(g(point), 1.0, weights, [a, b, c]));
    let weights = [
        1.221224509226641,
        6.019134481288629,
        12.53708332932087,
        -0.687886036105895,
    ];
    let point = plus(y, 1.0, weights, [a, b, c, d]);
    let weights = [
        7.496443313967647,
        -10.24680431464352,
        -33.99990352819905,
        11.7089089320616,
    ];
    let e = solve(plus(g(point), 1.0, weights, [a, b, c, d]));
    let point = plus(point, 1.0, [1.0], [e]);
    let weights = [
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ];
    let error = solve(plus(g(point), 1.0, weights, [a, b, c, d, e]));
    [plus(point, 1.0, [1.0], [error]), error]
}

/// The state at each time after the first, to a relative tolerance of 1e-8.
pub fn solve<const N: usize>(
    f: impl Fn(State<N>) -> State<N>,
    jacobian: impl Fn(State<N>) -> [State<N>; N],
    mut y: State<N>,
    times: &[f64],
) -> Vec<State<N>> {
    let longest = (times[times.len() - 1] - times[0]) / 32.0;
    let (mut time, mut size, mut stiffness) = (times[0], longest / 16.0, 0_u32);
    let at_end = |&end: &f64| {
        while time < end {
            let (h, is_stiff) = (size.min(end - time), stiffness >= 12);
            let [next, error, points, rates] = if is_stiff {
                let [next, error] = rodas(&f, jacobian(y), y, h);
                [next, error, y, y]
            } else {
                dormand_prince(&f, y, h)
            };
            let weights: State<N> =
                std::array::from_fn(|i| 1.0 / (0.5e-8 * (y[i].abs() + next[i].abs()) + 1e-24));
            let norm = |it: State<N>| (0..N).map(|i| (it[i] * weights[i]).powi(2)).sum::<f64>();
            let error = norm(error) / N as f64;
            let factor = 0.9 * error.powf(if is_stiff { -0.125 } else { -0.1 });
            let proposed = h * if factor > 0.1 { factor.min(5.0) } else { 0.1 };
            let kept = if error <= 1.0 && h < size { size } else { 0.0 };
            if error <= 1.0 {
                (y, time) = (next, if h < size { end } else { time + h });
                let is_held_back = is_stiff || h * h * norm(rates) > 2.25 * norm(points);
                stiffness = stiffness.saturating_add_signed(if is_held_back { 1 } else { -1 });
            }
            size = proposed.max(kept).min(longest);
        }
        y
    };
    times[1..].iter().map(at_end).collect()
}
