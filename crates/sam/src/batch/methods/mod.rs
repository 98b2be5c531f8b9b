//! The batch methods, and what they have in common.

pub(crate) mod bfgs;
pub(crate) mod conjugate_gradient;
pub(crate) mod lbfgs;
#[cfg(feature = "dense")]
pub(crate) mod levenberg_marquardt;
#[cfg(feature = "dense")]
pub(crate) mod newton;
pub(crate) mod newton_cg;
pub(crate) mod steepest_descent;

use std::borrow::Cow;

use crate::forecast::Forecaster;
use crate::linalg::vector::{combine, dot, minus, norm, or_one};
use crate::problem::bounds::ActiveSet;
use crate::problem::evaluator::{Calls, Evaluator, Point};
use crate::search::Line;
use crate::status::Halt;
use crate::{Error, LineSearch, Objective};

/// The first trial of a run, relative to the size of x. It is not round, so that stretching it never
/// lands exactly on the origin, which is often a maximum.
const FIRST_STEP: f64 = 0.23;

/// How often a direction is proposed again, with the variables held that bounds kept from following it.
const MOST_PROPOSALS: u32 = 4;

/// A batch method that can solve problems of type `P`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch method for `{P}`",
    note = "`Newton`, `NewtonCg` and `LevenbergMarquardt` need a `Curvature`, such as `sam::from_closures` makes",
    note = "online methods such as `Sam` do not run under `minimize`: call their `step`"
)]
pub trait Method<P: Objective + ?Sized>: Start {
    #[doc(hidden)]
    const CALLS: Option<Calls<P, P::Scalar>> = None;
}

/// Unnameable outside, which seals [`Method`].
pub trait Start {
    fn stepper(self, variables: usize) -> Result<Box<dyn Stepper>, Error>;
}

/// A method in mid-run.
pub trait Stepper: Forecaster {
    /// Puts a better point in `next`, or says that it found none.
    fn step(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
    ) -> Result<bool, Halt>;
    /// Hears of every step, whether this method found it or not. `active_set` has the variables that
    /// stayed on a bound.
    fn learn(&mut self, from: &Point, to: &Point, active_set: &ActiveSet);
}

/// The part of a line-search method that chooses where to look.
trait Direction {
    /// The fraction of the first slope that a Wolfe search may leave.
    const FLATNESS: f64;

    /// Writes a full step, or says that it has nothing better than steepest descent. The variables
    /// that `active_set` holds have a zero gradient here, and their entries of the step are ignored.
    fn propose(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        active_set: &ActiveSet,
        step: &mut [f64],
    ) -> Result<bool, Halt>;
    fn learn(&mut self, from: &Point, to: &Point, active_set: &ActiveSet);
    /// Drops what it has learned, after a proposal that led nowhere.
    fn forget(&mut self) {}
}

/// A direction and a line search, with steepest descent to fall back on.
struct Descent<D> {
    direction: D,
    search: LineSearch,
    step: Vec<f64>,
}

fn descent(
    direction: impl Direction + 'static,
    search: LineSearch,
    variables: usize,
) -> Box<dyn Stepper> {
    Box::new(Descent {
        direction,
        search,
        step: vec![0.0; variables],
    })
}

impl<D: Direction> Descent<D> {
    /// Has the direction propose a step that no bound is in the way of.
    fn propose(&mut self, evaluator: &mut dyn Evaluator, point: &Point) -> Result<bool, Halt> {
        let mut active_set = evaluator.bounds().active_set(&point.x, &point.gradient);
        let mut refused = Vec::new();
        for _ in 0..MOST_PROPOSALS {
            let free = projected(point, &active_set);
            if norm(&free.gradient) == 0.0 {
                break;
            }
            if !self
                .direction
                .propose(evaluator, &free, &active_set, &mut self.step)?
            {
                return Ok(false);
            }
            active_set.clear(&mut self.step);
            let blocked = evaluator.bounds().in_the_way(&point.x, &self.step);
            if blocked.is_empty() {
                break;
            }
            refused.extend(blocked.iter().map(|&index| (index, self.step[index])));
            active_set.hold(&blocked);
        }
        (evaluator.bounds()).land(&point.x, &point.gradient, &refused, &mut self.step);
        Ok(true)
    }

    fn search(
        &self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
        flatness: f64,
    ) -> Result<bool, Halt> {
        Line::new(evaluator, point, &self.step, next)
            .map_or(Ok(false), |mut line| self.search.run(&mut line, flatness))
    }
}

impl<D> Forecaster for Descent<D> {}

impl<D: Direction> Stepper for Descent<D> {
    fn step(
        &mut self,
        evaluator: &mut dyn Evaluator,
        point: &Point,
        next: &mut Point,
    ) -> Result<bool, Halt> {
        if self.propose(evaluator, point)? {
            if self.search(evaluator, point, next, D::FLATNESS)? {
                return Ok(true);
            }
            self.direction.forget();
        }
        let free = projected(
            point,
            &evaluator.bounds().active_set(&point.x, &point.gradient),
        );
        let steepness = norm(&free.gradient);
        let length = FIRST_STEP * extent(&point.x);
        combine(&mut self.step, &free.gradient, &free.gradient, |g, _| {
            -length * (g / steepness)
        });
        self.search(evaluator, point, next, D::FLATNESS.min(0.5))
    }

    fn learn(&mut self, from: &Point, to: &Point, active_set: &ActiveSet) {
        self.direction.learn(from, to, active_set);
    }
}

/// The point, with no gradient in the variables that are held.
fn projected<'a>(point: &'a Point, active_set: &ActiveSet) -> Cow<'a, Point> {
    let mut point = Cow::Borrowed(point);
    if !active_set.is_empty() {
        active_set.clear(&mut point.to_mut().gradient);
    }
    point
}

/// The only length that a point offers for a first step: its own, or 1 at the origin.
fn extent(x: &[f64]) -> f64 {
    or_one(norm(x))
}

/// A step s and the change y in the gradient over it.
struct Secant {
    step: Vec<f64>,
    change: Vec<f64>,
    /// s·y, which is positive.
    curvature: f64,
}

impl Secant {
    /// `None` unless f curves upward along the step, as a quasi-Newton update needs.
    fn between(from: &Point, to: &Point, active_set: &ActiveSet) -> Option<Self> {
        let (step, mut change) = (minus(&to.x, &from.x), minus(&to.gradient, &from.gradient));
        active_set.clear(&mut change);
        let curvature = dot(&step, &change);
        (curvature > 0.0 && curvature.is_normal()).then_some(Self {
            step,
            change,
            curvature,
        })
    }
}

/// An n by n matrix of this size takes 800 MB, and a factorization a few of them.
const MOST_DENSE_VARIABLES: usize = 10_000;

pub(super) fn admit_dense(variables: usize, alternative: &'static str) -> Result<(), Error> {
    if variables > MOST_DENSE_VARIABLES {
        return Err(Error::TooLarge {
            variables,
            limit: MOST_DENSE_VARIABLES,
            alternative,
        });
    }
    Ok(())
}

/// Gives a method its `line_search` setting.
macro_rules! line_search_setting {
    ($method:ty) => {
        impl $method {
            /// Sets the line search. The default is [`LineSearch::StrongWolfe`].
            pub fn line_search(mut self, search: LineSearch) -> Self {
                self.search = search;
                self
            }
        }
    };
}
use line_search_setting;
