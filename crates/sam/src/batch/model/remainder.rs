//! The part of the Hessian that a Gauss-Newton matrix leaves out, learned from the steps taken
//! (Dennis, Gay and Welsch, 1981). Without it, large residuals make convergence linear.

use faer::Mat;

use super::{Model, product};
use crate::linalg::dense::matrix;
use crate::linalg::vector::{add_scaled, dot, minus, scale};
use crate::problem::evaluator::Point;
use crate::status::Halt;

/// The remainder is not estimated for more variables than this: a run has too few steps to learn
/// it.
const MOST_VARIABLES: usize = super::sparse::ALWAYS_DENSE;
/// While a step removes more than this share of f, the residuals may be vanishing.
const BRISK_DECREASE: f64 = 0.2;

/// An estimate S of H − C.
pub(in crate::batch) struct Remainder {
    matrix: Mat<f64>,
    /// Whether C + S foretold the last step much better than C did.
    is_trusted: bool,
    pending: Option<PendingStep>,
}

/// A step s, waiting for C at its far end.
struct PendingStep {
    step: Vec<f64>,
    /// The change in the gradient, and C s at the near end.
    change: Vec<f64>,
    bend: Vec<f64>,
}

impl Remainder {
    pub fn new(variables: usize) -> Option<Self> {
        (variables <= MOST_VARIABLES).then(|| Self {
            matrix: Mat::zeros(variables, variables),
            is_trusted: false,
            pending: None,
        })
    }

    /// Hears of a step that lowered f by `decrease`, and the model at its start.
    pub fn note_step(&mut self, model: &Model, from: &Point, to: &Point, decrease: f64) {
        let step = minus(&to.x, &from.x);
        let miss = model.predicted_decrease(&step) - decrease;
        let corrected = miss - 0.5 * dot(&step, &product(&self.matrix, &step));
        // A plain model that is all but exact is also the better conditioned one.
        let (material, allowed) = if self.is_trusted {
            (1e-4 * decrease, (1.5 * miss.abs()).max(0.1 * decrease))
        } else {
            (1e-2 * decrease, 0.5 * miss.abs())
        };
        self.is_trusted = decrease < BRISK_DECREASE * from.value.abs()
            && miss.abs() > material
            && corrected.abs() < allowed;
        self.pending = Some(PendingStep {
            change: minus(&to.gradient, &from.gradient),
            bend: model.bend(&step),
            step,
        });
    }

    /// Stops using S, until it proves itself again.
    pub fn distrust(&mut self) {
        self.is_trusted = false;
    }

    /// Learns from the last step, given the model at its end. Returns that with S, if S is trusted.
    pub fn correct(&mut self, model: &Model, gradient: &[f64]) -> Result<Option<Model>, Halt> {
        if let Some(secant) = self.pending.take() {
            self.learn(model, secant);
        }
        if !self.is_trusted {
            return Ok(None);
        }
        let count = gradient.len();
        let matrix = matrix(count, count, |row, column| {
            model.entry(row, column) + self.matrix[(row, column)]
        })?;
        let gradient = gradient.to_vec();
        Ok(Some(Model::Symmetric { matrix, gradient }))
    }

    /// The least change to S after which the mean of C over the step, plus S, explains the step.
    fn learn(&mut self, model: &Model, secant: PendingStep) {
        let PendingStep { step, change, bend } = secant;
        let mut wanted = change.clone();
        add_scaled(&mut wanted, -0.5, &bend);
        add_scaled(&mut wanted, -0.5, &model.bend(&step));
        let curvature = dot(&step, &change);
        let known = product(&self.matrix, &step);
        // S shrinks with the residuals.
        let share = (dot(&step, &wanted) / dot(&step, &known)).abs().min(1.0);
        self.matrix *= faer::Scale(share);
        if curvature > 0.0 {
            let mut unit = change;
            scale(&mut unit, curvature.recip());
            add_scaled(&mut wanted, -share, &known);
            let along = dot(&wanted, &step);
            add_scaled(&mut wanted, -0.5 * along, &unit);
            for index in 0..step.len() {
                let column = self.matrix.col_as_slice_mut(index);
                add_scaled(column, unit[index], &wanted);
                add_scaled(column, wanted[index], &unit);
            }
        }
        if !self.matrix.is_all_finite() {
            self.matrix.fill(0.0);
        }
    }
}
