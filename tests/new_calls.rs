//! The fixed calls for bounds, constraints, loops, linear algebra, derivatives and training, as a user writes them.

use curvet::prelude::*;

type Outcome = Result<(), Box<dyn std::error::Error>>;
const INF: f64 = f64::INFINITY;

fn near(got: &[f64], want: &[f64], tolerance: f64) {
    let agrees = |(got, want): (&f64, &f64)| (got - want).abs() <= tolerance * want.abs().max(1.0);
    assert!(
        got.len() == want.len() && got.iter().zip(want).all(agrees),
        "{got:?} is not {want:?}"
    );
}

#[test]
fn bounds_on_a_minimum() -> Outcome {
    let mut f = Function::new(|x| (x[0] + 1.0).powi(2) + (x[1] - x[0] - 1.0).powi(2));
    let driver = Minimizer::default().bounds(&[0.0, -INF], &[INF, INF]);
    let solution = driver.minimize(&mut f, &[3.0, 3.0], Lbfgs::default())?;
    assert!(solution.converged() && solution.x()[0] == 0.0);
    near(solution.x(), &[0.0, 1.0], 1e-7);
    Ok(())
}

#[test]
fn bounds_on_a_fit() -> Outcome {
    let seen = [2.0, 1.25, 0.7, 0.4, 0.2, 0.08];
    let residuals = |b: &[Var]| -> Vec<Var> {
        let misfit = |(t, y): (u8, f64)| b[0] * (-b[1] * f64::from(t)).exp() + b[2] - y;
        (0..).zip(seen).map(misfit).collect()
    };
    let fitter = Fitter::default().bounds(&[-INF, -INF, 0.0], &[INF; 3]);
    let decay = fitter.fit(residuals, &[1.0, 1.0, 0.1])?;
    near(decay.parameters(), &[2.029462, 0.5365214, 0.0], 1e-6);
    Ok(())
}

#[test]
fn loops_that_are_recorded_once() -> Outcome {
    let mut power =
        Function::new(|x| dual::iterate(10, &[Var::constant(1.0)], |s| vec![s[0] * x[0]])[0]);
    assert_eq!(power.gradient(&[2.0])?, [5120.0]);

    let rows = [1.0, 2.0, 3.0, -4.0];
    let mut hinge = Function::new(|w| {
        let loss = |row: &[Var]| {
            let margin = w[0] * row[0] * row[1];
            vec![if margin > 0.0 {
                margin * margin
            } else {
                -margin
            }]
        };
        Array::new(2, 2, &rows).map_rows(loss).sum()
    });
    assert_eq!(hinge.gradient(&[1.0])?, [20.0]);
    assert_eq!(hinge.gradient(&[-1.0])?, [-290.0]);

    let mut horner = Function::new(|x| {
        let step = |s: &[Var], row: &[Var]| vec![s[0] * x[0] + row[0]];
        Array::column(&rows).fold_rows(&[Var::constant(0.0)], step)[0]
    });
    assert_eq!(horner.hessian_product(&[1.0], &[1.0])?, [10.0]);
    Ok(())
}

#[test]
fn linear_algebra() -> Outcome {
    let x = [4.0, 2.0, 2.0, 2.0];
    let mut f = Function::new(|x| Array::new(2, 2, x).ln_determinant());
    near(&f.gradient(&x)?, &[0.5, -0.5, -0.5, 1.0], 1e-14);

    let mut f = Function::new(|x| {
        Array::new(2, 2, x)
            .solve(Array::column(&[2.0, 0.0]))
            .get(0, 0)
    });
    near(&f.gradient(&x)?, &[-0.5, 0.5, 0.5, -0.5], 1e-14);

    // The lower factor, from the lower triangle.
    let mut f = Function::new(|x| Array::new(2, 2, x).cholesky().get(1, 1));
    near(&f.gradient(&x)?, &[0.125, 0.0, -0.5, 0.5], 1e-14);

    let mut f = Function::new(|x| {
        let lower = Array::new(2, 2, x).cholesky();
        lower.solve_lower(Array::column(&[2.0, 0.0])).squared_norm()
    });
    near(&[f.value(&x)?], &[2.0], 1e-14);
    Ok(())
}

#[test]
fn derivatives_inside_an_objective() -> Outcome {
    let mut f = Function::new(|p| dual::gradient_of(|u| p[0] * u[0].powi(3), &[p[1]])[0]);
    assert_eq!(f.gradient(&[0.0, 2.0])?, [12.0, 0.0]);

    let mut f = Function::new(|p| dual::hessian_of(|u| u[0].powi(4), p).get(0, 0));
    assert_eq!(f.hessian_product(&[1.0], &[1.0])?, [24.0]);

    // The root of u² − p, found from a guess and differentiated implicitly.
    let mut f =
        Function::new(|p| dual::root(|u| vec![u[0] * u[0] - p[0]], &[Var::constant(1.0)])[0]);
    near(&f.gradient(&[4.0])?, &[0.25], 1e-12);
    near(&f.hessian_product(&[1.0], &[1.0])?, &[-0.25], 1e-12);
    Ok(())
}

#[test]
fn sparse_derivatives() -> Outcome {
    let sorted = |mut entries: Vec<(usize, usize, f64)>| {
        entries.sort_by_key(|&(row, column, _)| (row, column));
        entries
    };
    let mut f = VectorFunction::new(|x| vec![x[0] * x[2], 3.0 * x[1]]);
    let jacobian = f.sparse_jacobian(&[2.0, 1.0, 0.0])?;
    assert_eq!(
        sorted(jacobian.entries().collect()),
        [(0, 0, 0.0), (0, 2, 2.0), (1, 1, 3.0)]
    );

    let hessian = Function::new(|x| x[0] * x[2] + x[1]).sparse_hessian(&[1.0; 3])?;
    assert_eq!(
        sorted(hessian.entries().collect()),
        [(0, 2, 1.0), (2, 0, 1.0)]
    );
    Ok(())
}

#[test]
fn constraints() -> Outcome {
    let solution = Constrained::new(|x| x[0] + x[1])
        .bounds(&[-0.6, -INF], &[INF, INF])
        .subject_to(|x| vec![x[0] * x[0] + x[1] * x[1]], &[-INF], &[1.0])
        .minimize(&[2.0, 2.0])?;
    assert!(solution.converged() && solution.iterations() < 50);
    near(solution.x(), &[-0.6, -0.8], 1e-6);
    near(&[solution.value()], &[-1.4], 1e-6);
    // Signs follow the Lagrangian f + λ'c.
    near(solution.multipliers(), &[0.625], 1e-6);
    Ok(())
}

#[test]
fn matrices_without_a_learning_rate() -> Outcome {
    let mut f = Function::new(|w| {
        (w[0] - 1.0).powi(2) + 100.0 * (w[0] - w[1]).powi(2) + w[2] * w[2] + w[3] * w[3]
    });
    // The weights' row-major matrices, in order. A network's layer is one, with its bias as a row.
    let mut optimizer = AutoSoap::new(&[(2, 2)]);
    let mut w = [0.0; 4];
    for _ in 0..2000 {
        optimizer.step(&mut f, &mut w)?;
    }
    assert!(f.value(optimizer.estimate(&w))? < 1e-4);
    Ok(())
}

#[test]
fn a_report_names_the_branch_that_keeps_changing() -> Outcome {
    let line = line!() + 1;
    let step = |x: Var| if x.sin() > 0.0 { x * x } else { x };
    let mut f = Function::new(|x| x.iter().map(|&x| step(x)).sum());
    for call in 0..50 {
        f.gradient(&Vec::from_iter((0..40).map(|i| f64::from(call * i + 1))))?;
    }
    let report = f.report().to_string();
    assert!(report.contains(&format!("{}:{line}", file!())), "{report}");
    Ok(())
}

#[test]
fn a_loop_until_a_condition() -> Outcome {
    let mut power = Function::new(|x| {
        dual::iterate_while(50, &[1.0], |s| s[0].below(100.0), |s| vec![s[0] * x[0]])[0]
    });
    assert_eq!(
        [power.gradient(&[3.0])?, power.gradient(&[5.0])?],
        [[405.0], [75.0]]
    );
    assert_eq!(power.recordings(), 1);
    assert!(
        power.value(&[1.0]).is_err(),
        "the loop did not end within its 50 trips"
    );
    Ok(())
}

#[test]
fn differential_equations() -> Outcome {
    // Robertson's stiff kinetics. The answers are from SciPy's LSODA at a tolerance of 1e-12.
    let mut f = Function::new(|q| {
        let k = [0.04 * q[0].exp(), 3e7 * q[1].exp(), 1e4 * q[2].exp()];
        let rates = |_time: Var, y: &[Var]| {
            let (a, b, c) = (k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]);
            vec![c - a, a - b - c, b]
        };
        // A row for each time. The first time is the start.
        let states = dual::Ode::default().solve(rates, &[1.0, 0.0, 0.0], &[0.0, 40.0, 4e4]);
        states.get(1, 0) + states.get(2, 1).ln()
    });
    near(&[f.value(&[0.0; 3])?], &[-14.918751475], 1e-5);
    near(
        &f.gradient(&[0.0; 3])?,
        &[-0.85112329, -0.90786262, 0.81572868],
        1e-4,
    );
    let recordings = f.recordings();
    f.gradient(&[0.3, -0.2, 0.1])?;
    assert_eq!(f.recordings(), recordings);
    Ok(())
}

#[test]
fn a_linear_system_from_a_closure() -> Outcome {
    const N: usize = 20_000;
    let mut mean = Function::new(|k| {
        let ring = |u: &[Var]| {
            Vec::from_iter(
                (0..N).map(|i| (2.0 + k[0]) * u[i] - u[(i + 1) % N] - u[(i + N - 1) % N]),
            )
        };
        dual::solve_linear(ring, &vec![1.0; N]).iter().sum::<Var>() / N as f64
    });
    near(&mean.gradient(&[0.5])?, &[-4.0], 1e-10);
    near(&mean.hessian(&[0.5])?, &[16.0], 1e-10);
    Ok(())
}

#[test]
fn tables_are_read_with_no_new_recording() -> Outcome {
    let mut f = Function::new(|x| {
        let squares = Array::column(&[0.0, 1.0, 4.0, 9.0]);
        dual::interpolate(x[0], &[0.0, 1.0, 3.0], &x[1..]) + squares.row_at(x[0].floor()).sum()
    });
    assert_eq!(f.gradient(&[0.25, 1.0, 3.0, 9.0])?, [2.0, 0.75, 0.25, 0.0]);
    assert_eq!(f.value(&[2.5, 1.0, 3.0, 9.0])?, 7.5 + 4.0);
    assert_eq!(f.recordings(), 1);
    Ok(())
}
