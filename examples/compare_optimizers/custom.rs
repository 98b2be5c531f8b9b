//! Tasks whose model is written out in arrays. Each is scored by how far its loss on new samples is
//! above the least that the truth itself has.

use curvet::prelude::*;

use crate::tasks::Instance;
use common::{Generator, Outcome, generator, normal};

type Shapes = &'static [(usize, usize)];
/// From the weights' matrices, and a row for each sample.
type Model = fn(&[Array], Array) -> Array;
/// The mean loss, from the model's outputs and the same rows.
pub type Cost = fn(Array, Array) -> Var;

pub struct Definition {
    pub shapes: Shapes,
    pub width: usize,
    pub model: Model,
    pub cost: Cost,
}

type Scorer = Box<dyn Fn(&[f64]) -> Outcome<f64>>;

struct Custom {
    shapes: Shapes,
    start: Vec<f64>,
    function: Function<'static>,
    batches: Box<dyn FnMut() -> Vec<f64>>,
    /// On the held-out rows.
    excess: Scorer,
}

impl Definition {
    fn function(&self, cost: Cost) -> Function<'static> {
        let Self {
            shapes,
            width,
            model,
            ..
        } = *self;
        let rows = move |data: Array| data.reshape(data.len() / width, width);
        let outputs = move |weights: Array, data: Array| {
            let mut end = 0;
            let matrix = |&(rows, columns): &(usize, usize)| {
                end += rows * columns;
                weights
                    .slice(.., end - rows * columns..end)
                    .reshape(rows, columns)
            };
            vec![model(
                &Vec::from_iter(shapes.iter().map(matrix)),
                rows(data),
            )]
        };
        Function::composed_over_arrays(outputs, move |outputs, data| cost(outputs[0], rows(data)))
    }

    /// The score is `excess` on the `held_out` rows.
    pub fn instance(
        self,
        seed: u64,
        batch: impl FnMut(&mut Generator) -> Vec<f64> + 'static,
        scoring: (Vec<f64>, Cost),
    ) -> Outcome<Box<dyn Instance>> {
        self.scaled_instance(1.0, seed, batch, scoring)
    }

    /// With first weights of `scale` times their usual size.
    pub fn scaled_instance(
        self,
        scale: f64,
        seed: u64,
        mut batch: impl FnMut(&mut Generator) -> Vec<f64> + 'static,
        (held_out, excess): (Vec<f64>, Cost),
    ) -> Outcome<Box<dyn Instance>> {
        let (mut generator, mut start) = (generator(seed), Vec::new());
        for &(rows, columns) in self.shapes {
            let spread = scale * (2.0 / (rows + columns) as f64).sqrt();
            start.extend((0..rows * columns).map(|_| spread * normal(&mut generator)));
        }
        let mut scorer = self.function(excess);
        scorer.set_data(&held_out)?;
        Ok(Box::new(Custom {
            shapes: self.shapes,
            start,
            function: self.function(self.cost),
            batches: Box::new(move || batch(&mut generator)),
            excess: Box::new(move |w| Ok(scorer.clone().value(w)?)),
        }))
    }
}

impl Instance for Custom {
    fn start(&self) -> Vec<f64> {
        self.start.clone()
    }

    fn shapes(&self) -> Vec<(usize, usize)> {
        self.shapes.to_vec()
    }

    fn next_batch(&mut self, _: f64) -> Outcome<&mut dyn Curvature<Scalar = f64>> {
        self.function.set_data(&(self.batches)())?;
        Ok(self)
    }

    fn score(&self, w: &[f64]) -> Outcome<f64> {
        (self.excess)(w)
    }
}

impl Objective for Custom {
    type Scalar = f64;

    fn gradient_into(&mut self, w: &[f64], gradient: &mut [f64]) -> Result<f64, sam::Error> {
        Objective::gradient_into(&mut self.function, w, gradient)
    }

    fn value(&mut self, w: &[f64]) -> Result<f64, sam::Error> {
        Objective::value(&mut self.function, w)
    }
}

impl Curvature for Custom {
    fn curvature_product_into(
        &mut self,
        w: &[f64],
        v: &[f64],
        product: &mut [f64],
    ) -> Result<(), sam::Error> {
        (self.function.gauss_newton_product_into(w, v, product)).map_err(sam::Error::problem)
    }
}

/// A layer whose last row is its bias.
pub fn layer(inputs: Array, weights: Array) -> Array {
    let last = weights.rows() - 1;
    inputs.affine(weights.slice(..last, ..), weights.slice(last.., ..))
}

pub fn two_hidden_layers(w: &[Array], inputs: Array) -> Array {
    layer(layer(layer(inputs, w[0]).tanh(), w[1]).tanh(), w[2])
}

/// The targets are the last columns.
pub fn squared_error(outputs: Array, rows: Array) -> Var {
    let targets = rows.slice(.., rows.columns() - outputs.columns()..);
    0.5 * outputs.squared_distance(targets) / rows.rows() as f64
}

pub fn table(
    count: usize,
    generator: &mut Generator,
    row: impl Fn(&mut Generator) -> Vec<f64>,
) -> Vec<f64> {
    (0..count).flat_map(|_| row(generator)).collect()
}
