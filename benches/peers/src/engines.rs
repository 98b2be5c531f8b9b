//! Each Rust engine in its best idiom.

use std::hint::black_box;

use dual::{Array, Function, Precision};
use nn::{Activation, BatchLoss, Loss, Mlp};
use sam::{GradientDescent, Optimizer, Sam};

use crate::by_hand;
use crate::workloads::{FEATURES, Network, PAPER, SIGNS, Workload};

/// Calls take a count, which chooses the point.
pub trait Engine {
    fn gradient(&mut self, call: usize);
    /// A gradient and a second-order product.
    fn second(&mut self, call: usize);
    /// Named results at the second point.
    fn results(&mut self) -> Vec<(&'static str, Vec<f64>)>;
    fn steps_a_call(&self) -> usize {
        1
    }
}

pub fn engine(name: &str, workload_name: &str) -> Box<dyn Engine> {
    let workload = Workload::named(workload_name);
    let (points, direction) = workload.inputs();
    match (name, workload) {
        ("echidna", _) => Box::new(Echidna {
            workload,
            points,
            direction,
            tape: None,
            adjoints: Vec::new(),
            duals: Default::default(),
        }),
        ("hand", _) => {
            let samples = if let Workload::Network(network) = workload {
                network.samples(1)
            } else {
                Default::default()
            };
            let (plain, duals) = (
                direction.clone(),
                [(); 2].map(|()| vec![Default::default(); direction.len()]),
            );
            Box::new(ByHand {
                workload,
                samples,
                points,
                direction,
                plain,
                duals,
            })
        }
        _ if workload_name == "paper-step" => Box::new(Steps {
            loss: batch_loss(PAPER),
            samples: PAPER.samples(SCAN_STEPS),
            points,
            w: direction,
        }),
        (_, Workload::Network(network)) if workload_name == "large" => {
            Box::new(Curvet::of_network::<f32>(network))
        }
        (_, Workload::Network(network)) => Box::new(Curvet::of_network::<f64>(network)),
        _ if workload_name == "logistic-arrays" => Box::new(Curvet::new(
            workload,
            Function::new(|w| {
                let margins = Array::new(1000, 20, &FEATURES).matmul(Array::column(w))
                    * Array::column(&SIGNS);
                (-margins).softplus().sum()
            }),
        )),
        _ => Box::new(Curvet::new(
            workload,
            Function::new(move |x| workload.value(x)),
        )),
    }
}

fn batch_loss<T: Precision>(network: Network) -> BatchLoss<T> {
    BatchLoss::new(
        &Mlp::new(network.sizes, Activation::Tanh)
            .unwrap()
            .with_precision(),
        Loss::cross_entropy().summed(),
    )
    .unwrap()
}

fn converted<T: Precision, U: Precision>(entries: &[T]) -> Vec<U> {
    entries
        .iter()
        .map(|entry| U::narrow(entry.widen()))
        .collect()
}

pub struct Curvet<T = f64> {
    f: Function<'static, T>,
    is_network: bool,
    points: Vec<Vec<T>>,
    direction: Vec<T>,
    out: [Vec<T>; 2],
}

impl Curvet {
    pub fn new<T: Precision>(workload: Workload, f: Function<'static, T>) -> Curvet<T> {
        let (points, direction) = workload.inputs();
        let (points, direction) = (
            points.iter().map(|point| converted(point)).collect(),
            converted(&direction),
        );
        Curvet {
            f,
            is_network: matches!(workload, Workload::Network(_)),
            points,
            out: [direction.clone(), direction.clone()],
            direction,
        }
    }

    pub fn of_network<T: Precision>(network: Network) -> Curvet<T> {
        let (mut loss, (inputs, labels)) = (batch_loss::<T>(network), network.samples(1));
        loss.set_batch(&converted(&inputs), &labels).unwrap();
        Self::new(Workload::Network(network), loss.function().clone())
    }
}

impl<T: Precision> Engine for Curvet<T> {
    fn gradient(&mut self, call: usize) {
        self.f
            .gradient_into(&self.points[call % self.points.len()], &mut self.out[0])
            .unwrap();
    }

    fn second(&mut self, call: usize) {
        let product = if self.is_network {
            Function::gauss_newton_product_into
        } else {
            Function::hessian_product_into
        };
        product(
            &mut self.f,
            &self.points[call % self.points.len()],
            &self.direction,
            &mut self.out[1],
        )
        .unwrap();
        self.gradient(call);
    }

    fn results(&mut self) -> Vec<(&'static str, Vec<f64>)> {
        self.second(1);
        let hessian = if self.is_network {
            &self
                .f
                .hessian_product(&self.points[1], &self.direction)
                .unwrap()
        } else {
            &self.out[1]
        };
        vec![
            ("gradient", converted(&self.out[0])),
            ("gauss-newton", converted(&self.out[1])),
            ("hessian", converted(hessian)),
        ]
    }
}

/// As many as JAX takes in one `lax.scan`.
const SCAN_STEPS: usize = 1000;

/// Whole training steps, each on a new batch.
struct Steps {
    loss: BatchLoss,
    samples: (Vec<f64>, Vec<usize>),
    points: Vec<Vec<f64>>,
    w: Vec<f64>,
}

impl Steps {
    fn train(&mut self, call: usize, mut optimizer: impl Optimizer<Scalar = f64>) {
        self.w.copy_from_slice(&self.points[call % 2]);
        for (inputs, labels) in self
            .samples
            .0
            .chunks(2 * PAPER.batch)
            .zip(self.samples.1.chunks(PAPER.batch))
        {
            self.loss.set_batch(inputs, labels).unwrap();
            optimizer.step(&mut self.loss, &mut self.w).unwrap();
        }
    }
}

impl Engine for Steps {
    fn gradient(&mut self, call: usize) {
        self.train(call, GradientDescent::new(0.001));
    }

    fn second(&mut self, call: usize) {
        self.train(call, Sam::new(0.001).forgetting(0.5));
    }

    fn results(&mut self) -> Vec<(&'static str, Vec<f64>)> {
        self.gradient(1);
        let descent = self.w.clone();
        self.second(1);
        vec![("descent", descent), ("sam", self.w.clone())]
    }

    fn steps_a_call(&self) -> usize {
        SCAN_STEPS
    }
}

/// It has no Gauss-Newton product, so on a network it is timed on H v.
struct Echidna {
    workload: Workload,
    points: Vec<Vec<f64>>,
    direction: Vec<f64>,
    tape: Option<echidna::BytecodeTape<f64>>,
    adjoints: Vec<f64>,
    duals: [Vec<echidna::Dual<f64>>; 2],
}

impl Echidna {
    /// Its replay does not notice a branch, so there it must record on every call.
    fn prepare(&mut self, call: usize) -> usize {
        let (at, branches) = (
            call % self.points.len(),
            matches!(self.workload, Workload::Branch(_)),
        );
        if branches || self.tape.is_none() {
            let tape = self
                .tape
                .insert(echidna::record(|x| self.workload.value(x), &self.points[at]).0);
            if !branches {
                tape.optimize();
            }
        }
        at
    }

    fn both(&mut self, call: usize) -> (Vec<f64>, Vec<f64>) {
        let (at, [values, adjoints]) = (self.prepare(call), &mut self.duals);
        self.tape.as_ref().unwrap().hvp_with_buf(
            &self.points[at],
            &self.direction,
            values,
            adjoints,
        )
    }
}

impl Engine for Echidna {
    fn gradient(&mut self, call: usize) {
        let (at, tape) = (self.prepare(call), self.tape.as_mut().unwrap());
        black_box(match self.workload {
            // A new recording already holds the values.
            Workload::Branch(_) => tape.reverse_seeded(&[1.0]),
            _ => tape.gradient_with_buf(&self.points[at], &mut self.adjoints),
        });
    }

    fn second(&mut self, call: usize) {
        black_box(self.both(call));
    }

    fn results(&mut self) -> Vec<(&'static str, Vec<f64>)> {
        let (gradient, product) = self.both(1);
        vec![("gradient", gradient), ("hessian", product)]
    }
}

struct ByHand {
    workload: Workload,
    samples: (Vec<f64>, Vec<usize>),
    points: Vec<Vec<f64>>,
    direction: Vec<f64>,
    plain: Vec<f64>,
    duals: [Vec<echidna::Dual<f64>>; 2],
}

impl Engine for ByHand {
    fn gradient(&mut self, call: usize) {
        by_hand::gradient(
            self.workload,
            &self.samples,
            &self.points[call % 2],
            black_box(&mut self.plain),
        );
    }

    fn second(&mut self, call: usize) {
        let [x, g] = &mut self.duals;
        x.iter_mut()
            .zip(&self.points[call % 2])
            .zip(&self.direction)
            .for_each(|((x, &value), &rate)| *x = echidna::Dual::new(value, rate));
        by_hand::gradient(self.workload, &self.samples, x, black_box(g));
    }

    fn results(&mut self) -> Vec<(&'static str, Vec<f64>)> {
        self.gradient(1);
        self.second(1);
        vec![
            ("gradient", self.plain.clone()),
            (
                "hessian",
                self.duals[1].iter().map(|entry| entry.eps).collect(),
            ),
        ]
    }
}
