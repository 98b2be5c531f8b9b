//! The step −(C + λ I)⁻¹ g in scaled variables, for the least λ that keeps it within a radius
//! (Moré and Sorensen, 1983).

use faer::Mat;

use super::sparse::{Factored, System};
use super::{Model, product};
use crate::linalg::dense::{Clock, cholesky, matrix, solve, solve_transposed};
use crate::linalg::flatness;
use crate::linalg::triangle::Triangle;
use crate::linalg::vector::{add_scaled, all_finite, dot, largest, norm};
use crate::problem::bounds::ActiveSet;
use crate::problem::evaluator::Evaluator;
use crate::status::Halt;

/// Newton's method for λ converges from below, in a step or so for each cluster of eigenvalues.
const MOST_DAMPINGS: u32 = 30;

/// A model in its free variables, each divided by its scale.
pub(in crate::batch) struct Subspace {
    variables: Vec<usize>,
    matrix: ReducedMatrix,
    gradient: Vec<f64>,
    /// The least damping at which the matrix is safely positive definite, and its step.
    least: (f64, Option<Damped>),
}

enum ReducedMatrix {
    Symmetric(Mat<f64>),
    /// R, with z as one more column.
    Root(Mat<f64>),
    /// A sparse system, which keeps a place for the variables that are held.
    Sparse(System),
}

#[derive(Clone)]
struct Damped {
    step: Vec<f64>,
    /// The damping that would shorten the step by its own length, to first order.
    stiffness: f64,
}

impl Subspace {
    /// The model of the variables that `active_set` leaves free, once the others have moved by `offset`.
    pub fn new(
        evaluator: &mut dyn Evaluator,
        model: &Model,
        active_set: &ActiveSet,
        scales: &[f64],
        offset: &[f64],
    ) -> Result<Self, Halt> {
        let epsilon = evaluator.epsilon();
        let (variables, matrix, gradient, least) = match model {
            Model::Symmetric {
                matrix: whole,
                gradient,
            } => {
                let free = active_set.free(scales.len());
                let mut moved = product(whole, offset);
                add_scaled(&mut moved, 1.0, gradient);
                let part = matrix(free.len(), free.len(), |row, column| {
                    whole[(free[row], free[column])] / scales[free[row]] / scales[free[column]]
                })?;
                let gradient = free
                    .iter()
                    .map(|&index| moved[index] / scales[index])
                    .collect();
                (free, ReducedMatrix::Symmetric(part), gradient, 0.0)
            }
            Model::Root(root) => {
                let mut z = product(&root.factor, offset);
                add_scaled(&mut z, 1.0, root.z());
                let echelon = root.echelon(evaluator, &z, active_set)?;
                let count = echelon.variables.len();
                let stretch = |column: usize| {
                    (echelon.variables.get(column))
                        .map_or(1.0, |&variable| echelon.lengths[column] / scales[variable])
                };
                let part = matrix(count, count + 1, |row, column| {
                    echelon.entry(row, column) * stretch(column)
                })?;
                let gradient = (0..count)
                    .map(|column| dot(part.col_as_slice(column), part.col_as_slice(count)))
                    .collect();
                // The least damping picks the shortest of the steps that fit equally well.
                let least = if echelon.rank < count {
                    flatness(epsilon).powi(2)
                } else {
                    0.0
                };
                (
                    echelon.variables,
                    ReducedMatrix::Root(part),
                    gradient,
                    least,
                )
            }
            Model::Sparse(sparse) => {
                let free = active_set.free(scales.len());
                let mut moved = sparse.gradient.clone();
                if largest(offset) > 0.0 {
                    add_scaled(&mut moved, 1.0, &sparse.bend(offset));
                }
                let gradient = free.iter().map(|&it| moved[it] / scales[it]).collect();
                let system = System::new(sparse.clone(), active_set, scales, epsilon);
                (free, ReducedMatrix::Sparse(system), gradient, 0.0)
            }
        };
        let mut subspace = Self {
            variables,
            matrix,
            gradient,
            least: (least, None),
        };
        subspace.find_least_damping(epsilon, &mut || evaluator.check_clock())?;
        Ok(subspace)
    }

    /// Twice what makes the matrix definite, so a downward curve counts about as an upward one would.
    fn find_least_damping(&mut self, epsilon: f64, clock: &mut Clock) -> Result<(), Halt> {
        let soundness = 100.0 * epsilon;
        self.least.1 = self.damped(self.least.0, soundness, clock)?;
        let size = match &self.matrix {
            _ if self.least.1.is_some() => return Ok(()),
            ReducedMatrix::Symmetric(matrix) | ReducedMatrix::Root(matrix) => matrix.norm_l2(),
            ReducedMatrix::Sparse(system) => system.size(),
        };
        if !size.is_finite() {
            return Ok(());
        }
        let mut failing = soundness;
        let mut enough = 1.01 * size.max(soundness);
        while enough > 1.5 * failing && enough.is_finite() {
            let middle = failing.sqrt() * enough.sqrt();
            match self.damped(middle, 0.0, clock)? {
                Some(_) => enough = middle,
                None => failing = middle,
            }
        }
        self.least = (2.0 * enough, self.damped(2.0 * enough, 0.0, clock)?);
        Ok(())
    }

    /// `None` unless the damped matrix is definite, with pivots above `soundness` of its diagonal.
    fn damped(
        &self,
        damping: f64,
        soundness: f64,
        clock: &mut Clock,
    ) -> Result<Option<Damped>, Halt> {
        let (count, own) = match &self.matrix {
            ReducedMatrix::Symmetric(own) | ReducedMatrix::Root(own) => (self.variables.len(), own),
            ReducedMatrix::Sparse(system) => {
                let factored = system.factor(damping, soundness, clock)?;
                return Ok(factored.and_then(|it| self.sparse_step(&it, system.len())));
            }
        };
        let mut factor = matrix(count, own.ncols(), |row, column| own[(row, column)])?;
        let (upper, mut step) = if matches!(self.matrix, ReducedMatrix::Root(_)) {
            if damping > 0.0 {
                let mut triangle = Triangle::starting_from(factor)?;
                for row in 0..count {
                    let entry = |column| if column == row { damping.sqrt() } else { 0.0 };
                    triangle.push((0..=count).map(entry), clock)?;
                }
                factor = triangle.finish(clock)?;
            }
            (factor.get(.., ..count), factor.col_as_slice(count).to_vec())
        } else {
            (0..count).for_each(|index| factor[(index, index)] += damping);
            let is_definite = cholesky(&mut factor, clock)?;
            let is_sound = |i: usize| factor[(i, i)].powi(2) > soundness * own[(i, i)];
            if !(is_definite && (0..count).all(is_sound)) {
                return Ok(None);
            }
            let mut half_solved = self.gradient.clone();
            solve_transposed(factor.transpose(), &mut half_solved);
            (factor.transpose(), half_solved)
        };
        solve(upper, &mut step);
        step.iter_mut().for_each(|entry| *entry = -*entry);
        let length = norm(&step);
        let mut unit: Vec<f64> = step.iter().map(|entry| entry / length).collect();
        solve_transposed(upper, &mut unit);
        let stiffness = norm(&unit).powi(-2);
        Ok(all_finite(&step).then_some(Damped { step, stiffness }))
    }

    fn sparse_step(&self, factored: &Factored, len: usize) -> Option<Damped> {
        let mut gradient = vec![0.0; len];
        (self.variables.iter().zip(&self.gradient)).for_each(|(&at, &it)| gradient[at] = it);
        let whole = factored.best_step(&gradient);
        let length = norm(&whole);
        let unit: Vec<f64> = whole.iter().map(|entry| entry / length).collect();
        all_finite(&whole).then(|| Damped {
            step: self.variables.iter().map(|&it| whole[it]).collect(),
            stiffness: dot(&unit, &factored.roughly(&unit)).recip(),
        })
    }

    /// Whether the step with no damping is sound.
    pub fn is_definite(&self) -> bool {
        self.least.0 == 0.0
    }

    /// The length of the scaled gradient.
    pub fn steepness(&self) -> f64 {
        norm(&self.gradient)
    }

    /// Writes the free variables' step, of about this scaled length at most. False if there is none.
    pub fn step_within(
        &self,
        evaluator: &mut dyn Evaluator,
        radius: f64,
        scales: &[f64],
        step: &mut [f64],
    ) -> Result<bool, Halt> {
        let (mut damping, Some(mut damped)) = self.least.clone() else {
            return Ok(false);
        };
        // A sparse factorization costs more than a step that is cut a little short loses.
        let slack = if matches!(self.matrix, ReducedMatrix::Sparse(_)) {
            0.25
        } else {
            0.01
        };
        for _ in 0..MOST_DAMPINGS {
            let excess = norm(&damped.step) / radius - 1.0;
            if excess <= slack {
                break;
            }
            damping = (damping + damped.stiffness * excess).max(1.01 * damping);
            match self.damped(damping, 0.0, &mut || evaluator.check_clock())? {
                Some(shorter) => damped = shorter,
                None => break,
            }
        }
        let length = norm(&damped.step);
        let share = if length > 1.01 * radius {
            radius / length
        } else {
            1.0
        };
        for (&variable, entry) in self.variables.iter().zip(damped.step) {
            step[variable] = share * entry / scales[variable];
        }
        Ok(true)
    }
}
