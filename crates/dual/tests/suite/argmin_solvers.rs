//! A function under argmin's solvers.

use argmin::core::{CostFunction, Executor, Gradient, Hessian};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use argmin::solver::trustregion::{Steihaug, TrustRegion};
use dual::Function;

use crate::{Outcome, assert_near};

fn rosenbrock() -> Function<'static> {
    Function::new(|x| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2))
}

#[test]
fn the_traits_give_the_derivatives_in_both_precisions() -> Outcome {
    let (problem, x) = (rosenbrock().into_argmin(), vec![2.0, 1.0]);
    assert_eq!(problem.cost(&x)?, 901.0);
    assert_eq!(problem.gradient(&x)?, [2402.0, -600.0]);
    assert_eq!(problem.hessian(&x)?, [[4402.0, -800.0], [-800.0, 200.0]]);
    assert_eq!(problem.into_function().recordings(), 1);

    let single = rosenbrock().with_precision::<f32>().into_argmin();
    assert_eq!(single.gradient(&vec![2.0, 1.0])?, [2402.0, -600.0]);
    Ok(())
}

#[test]
fn solvers_of_first_and_second_order_find_the_minimum() -> Outcome {
    let start = vec![-1.2, 1.0];
    let lbfgs = LBFGS::new(MoreThuenteLineSearch::new(), 7);
    let run = Executor::new(rosenbrock().into_argmin(), lbfgs)
        .configure(|state| state.param(start.clone()).max_iters(200))
        .run()?;
    assert_near(&run.state.best_param.unwrap(), &[1.0, 1.0], 1e-6);

    let region = TrustRegion::new(Steihaug::new().with_max_iters(2));
    let run = Executor::new(rosenbrock().into_argmin(), region)
        .configure(|state| state.param(start).max_iters(200).target_cost(1e-20))
        .run()?;
    assert_near(&run.state.best_param.unwrap(), &[1.0, 1.0], 1e-6);
    Ok(())
}

#[test]
fn an_error_keeps_its_cause() {
    let problem = Function::new_with_data(|x, data| x[0] * data[0]).into_argmin();
    let error = problem.cost(&vec![1.0]).unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(dual::Error::Data(_))));
}
