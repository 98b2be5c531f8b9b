//! The problems of `constrained.jsonl`, each a list of operations on registers.

use curvet::prelude::*;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Const,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Neg,
    Recip,
    Sqrt,
    Exp,
    Ln,
    Sin,
    Cos,
    Tan,
}

/// An operation, with its constant or the registers that it reads. It appends one to those that x fills.
#[derive(Clone, Copy, Deserialize)]
pub struct Step(pub Operation, pub f64, #[serde(default)] pub usize);

#[derive(Deserialize)]
pub struct Problem {
    pub name: String,
    pub start: Vec<f64>,
    lower: Vec<Option<f64>>,
    upper: Vec<Option<f64>>,
    pub steps: Vec<Step>,
    /// The registers of the objective, and then of each constraint.
    pub outputs: Vec<usize>,
    constraint_lower: Vec<Option<f64>>,
    constraint_upper: Vec<Option<f64>>,
    best: f64,
    pub ipopt_iterations: Option<u64>,
}

fn filled(limits: [&[Option<f64>]; 2]) -> [Vec<f64>; 2] {
    let open = [f64::NEG_INFINITY, f64::INFINITY];
    [0, 1].map(|side| {
        limits[side]
            .iter()
            .map(|it| it.unwrap_or(open[side]))
            .collect()
    })
}

impl Problem {
    pub fn all(bytes: &[u8]) -> serde_json::Result<Vec<Self>> {
        serde_json::Deserializer::from_slice(bytes)
            .into_iter()
            .collect()
    }

    pub fn bounds(&self) -> [Vec<f64>; 2] {
        filled([&self.lower, &self.upper])
    }

    pub fn limits(&self) -> [Vec<f64>; 2] {
        filled([&self.constraint_lower, &self.constraint_upper])
    }

    pub fn is_best(&self, value: f64) -> bool {
        value <= self.best + 1e-5 * self.best.abs().max(1.0)
    }

    pub fn registers<T: Real>(&self, x: &[T]) -> Vec<T> {
        let mut registers = x.to_vec();
        for &Step(operation, first, second) in &self.steps {
            let (a, b) = (|| registers[first as usize], || registers[second]);
            registers.push(match operation {
                Operation::Const => T::constant(first),
                Operation::Add => a() + b(),
                Operation::Sub => a() - b(),
                Operation::Mul => a() * b(),
                Operation::Div => a() / b(),
                Operation::Pow => a().powf(b()),
                Operation::Neg => -a(),
                Operation::Recip => a().recip(),
                Operation::Sqrt => a().sqrt(),
                Operation::Exp => a().exp(),
                Operation::Ln => a().ln(),
                Operation::Sin => a().sin(),
                Operation::Cos => a().cos(),
                Operation::Tan => a().tan(),
            });
        }
        registers
    }

    pub fn objective(&self, x: &[Var]) -> Var {
        self.registers(x)[self.outputs[0]]
    }

    pub fn constrained(&self) -> Constrained<'_> {
        let ([lower, upper], [least, most]) = (self.bounds(), self.limits());
        let constraints = |x: &[Var]| {
            let registers = self.registers(x);
            self.outputs[1..].iter().map(|&it| registers[it]).collect()
        };
        let problem = Constrained::new(|x| self.objective(x)).bounds(&lower, &upper);
        problem.subject_to(constraints, &least, &most)
    }
}
