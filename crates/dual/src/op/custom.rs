//! Primitives that users define by their value and derivatives.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::math::Error;
use crate::math::incomplete::HIGHEST_ORDER;

type ScalarClosure = Arc<dyn Fn(f64) -> f64 + Send + Sync>;
type ValueClosure = Arc<dyn Fn(&[f64], &mut [f64]) + Send + Sync>;
type ProductClosure = Arc<dyn Fn(&[f64], &[f64], &mut [f64]) + Send + Sync>;
type SecondOrderClosure = Arc<dyn Fn(&[f64], &[f64], &[f64], &mut [f64]) + Send + Sync>;

/// The derivative of a scalar function at a point, along each of some vectors in turn.
type AlongClosure = Arc<dyn Fn(&[f64], &[&[f64]]) -> f64 + Send + Sync>;

/// What to compute of a primitive. The order of a derivative is one less than its number of operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Call {
    /// f(x).
    Value,
    /// From x, v, w and so on, the derivative of f along each in turn: J v at first order.
    Along,
    /// From x, u, v and so on, the gradient of the derivative of u·f along all but u: J' u at first order.
    Back,
}

/// A function of one number, defined by closures for its value and derivatives.
///
/// It works on every [`Real`](crate::Real). Without [`with_second_order`](Self::with_second_order), a Hessian
/// through it is an error and never a zero.
///
/// ```
/// use dual::{Function, ScalarPrimitive};
///
/// let cube = ScalarPrimitive::new("cube", |x| x * x * x, |x| 3.0 * x * x)
///     .with_second_order(|x| 6.0 * x);
/// let mut f = Function::new(|x| cube.apply(x[0]));
/// assert_eq!(f.hessian_product(&[2.0], &[1.0])?, [12.0]);
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ScalarPrimitive(pub(crate) VectorPrimitive);

impl ScalarPrimitive {
    /// A primitive with this value and first derivative. The name appears in errors.
    pub fn new(
        name: &str,
        value: impl Fn(f64) -> f64 + Send + Sync + 'static,
        slope: impl Fn(f64) -> f64 + Send + Sync + 'static,
    ) -> Self {
        let scaled_by = |slope: ScalarClosure| {
            move |x: &[f64], v: &[f64], out: &mut [f64]| out[0] = slope(x[0]) * v[0]
        };
        let slope: ScalarClosure = Arc::new(slope);
        let value = move |x: &[f64], y: &mut [f64]| y[0] = value(x[0]);
        Self(VectorPrimitive::new(
            name,
            1,
            1,
            value,
            scaled_by(slope.clone()),
            scaled_by(slope),
        ))
    }

    /// Supplies the second derivative.
    #[must_use]
    pub fn with_second_order(self, second: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        Self(
            self.0
                .with_second_order(move |x, u, v, out| out[0] = u[0] * second(x[0]) * v[0]),
        )
    }
}

/// A function from n numbers to m, defined by closures for its value and its products.
///
/// Each closure finds its last argument filled with zeros and writes its result there.
///
/// ```
/// use dual::{Function, VectorPrimitive};
///
/// let product = VectorPrimitive::new(
///     "product", 2, 1,
///     |x, y| y[0] = x[0] * x[1],
///     |x, v, jv| jv[0] = x[1] * v[0] + x[0] * v[1],
///     |x, u, ju| ju.copy_from_slice(&[x[1] * u[0], x[0] * u[0]]),
/// )
/// .with_second_order(|_, u, v, hv| hv.copy_from_slice(&[u[0] * v[1], u[0] * v[0]]));
/// let mut f = Function::new(|x| product.apply(x)[0]);
/// assert_eq!(f.hessian(&[2.0, 3.0])?, [0.0, 1.0, 1.0, 0.0]);
/// # Ok::<(), dual::Error>(())
/// ```
#[derive(Clone)]
pub struct VectorPrimitive {
    pub(crate) name: Arc<str>,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    value: ValueClosure,
    /// J v and J' u. Only the derivative of a primitive with no second order lacks them.
    first_order: Option<(ProductClosure, ProductClosure)>,
    second_order: Option<SecondOrderClosure>,
    /// A built-in primitive has this in place of both, up to the order beside it.
    any_order: Option<(AlongClosure, usize)>,
}

impl VectorPrimitive {
    /// A primitive from `value(x, y)`, `jacobian_product(x, v, out)` for J v, and
    /// `transposed_product(x, u, out)` for J' u. The name appears in errors.
    pub fn new(
        name: &str,
        inputs: usize,
        outputs: usize,
        value: impl Fn(&[f64], &mut [f64]) + Send + Sync + 'static,
        jacobian_product: impl Fn(&[f64], &[f64], &mut [f64]) + Send + Sync + 'static,
        transposed_product: impl Fn(&[f64], &[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            inputs,
            outputs,
            value: Arc::new(value),
            first_order: Some((Arc::new(jacobian_product), Arc::new(transposed_product))),
            second_order: None,
            any_order: None,
        }
    }

    /// Supplies `product(x, u, v, out)`: the Hessian of the weighted sum u·y at x, times v.
    #[must_use]
    pub fn with_second_order(
        mut self,
        product: impl Fn(&[f64], &[f64], &[f64], &mut [f64]) + Send + Sync + 'static,
    ) -> Self {
        self.second_order = Some(Arc::new(product));
        self
    }

    /// A built-in function with one result.
    pub(crate) fn smooth(name: &str, inputs: usize, along: AlongClosure) -> Self {
        Self::up_to(HIGHEST_ORDER, name.into(), inputs, along)
    }

    fn up_to(order: usize, name: Arc<str>, inputs: usize, along: AlongClosure) -> Self {
        Self {
            name,
            inputs,
            outputs: 1,
            any_order: Some((along.clone(), order)),
            value: Arc::new(move |x, y| y[0] = along(x, &[])),
            first_order: None,
            second_order: None,
        }
    }

    /// A user's primitive may turn out to have less.
    pub(crate) fn highest_order(&self) -> usize {
        self.any_order.as_ref().map_or(2, |it| it.1)
    }

    /// Writes the result of a call to `out`, which holds zeros.
    pub(crate) fn evaluate(
        &self,
        call: Call,
        operands: &[&[f64]],
        out: &mut [f64],
    ) -> Result<(), Error> {
        match (call, &self.any_order, operands) {
            (Call::Value, _, &[x]) => (self.value)(x, out),
            (Call::Along, Some((along, _)), [x, vectors @ ..]) => out[0] = along(x, vectors),
            (Call::Back, Some((along, _)), [x, u, vectors @ ..]) => {
                for (axis, slope) in out.iter_mut().enumerate() {
                    let unit: SmallVec<[f64; 4]> =
                        (0..x.len()).map(|at| f64::from(at == axis)).collect();
                    let all: SmallVec<[&[f64]; 4]> =
                        vectors.iter().copied().chain([&unit[..]]).collect();
                    *slope = u[0] * along(x, &all);
                }
            }
            (Call::Along, _, &[x, v]) => self.first_order()?.0(x, v, out),
            (Call::Back, _, &[x, u]) => self.first_order()?.1(x, u, out),
            (Call::Along, _, &[x, v, w]) => {
                add_second_derivatives(self.second_order()?, [x, v, w], out)
            }
            (Call::Back, _, &[x, u, v]) => self.second_order()?(x, u, v, out),
            _ => return Err(self.missing()),
        }
        Ok(())
    }

    /// A key that clones share, and no other primitive that is alive.
    pub(crate) fn identity(&self) -> [usize; 2] {
        let second = self.second_order.as_ref();
        [
            Arc::as_ptr(&self.value).addr(),
            second.map_or(0, |second| Arc::as_ptr(second).addr()),
        ]
    }

    fn first_order(&self) -> Result<&(ProductClosure, ProductClosure), Error> {
        self.first_order.as_ref().ok_or_else(|| self.missing())
    }

    fn second_order(&self) -> Result<&SecondOrderClosure, Error> {
        self.second_order.as_ref().ok_or_else(|| self.missing())
    }

    pub(crate) fn missing(&self) -> Error {
        Error::MissingDerivative {
            name: self.name.to_string(),
        }
    }

    /// The primitive (x, v) -> J(x) v, which is what a dual number's tangent goes through.
    pub(crate) fn tangent_map(&self) -> Result<Self, Error> {
        let (n, m) = (self.inputs, self.outputs);
        if let Some((along, order @ 1..)) = self.any_order.clone() {
            let along = Arc::new(move |point: &[f64], steps: &[&[f64]]| {
                // The product rule: each step moves x, and one at most moves v.
                let term = |moving: Option<usize>| {
                    let part =
                        |at: usize| &steps[at][if moving == Some(at) { n..2 * n } else { 0..n }];
                    let own = moving.is_none().then_some(&point[n..]);
                    along(
                        &point[..n],
                        &Vec::from_iter((0..steps.len()).map(part).chain(own)),
                    )
                };
                term(None) + (0..steps.len()).map(|at| term(Some(at))).sum::<f64>()
            });
            return Ok(Self::up_to(order - 1, self.name.clone(), 2 * n, along));
        }
        let (forward, backward) = self.first_order()?.clone();
        let first_order = self.second_order.clone().map(|second| {
            let forward = forward.clone();
            let second_too = second.clone();
            let push: ProductClosure = Arc::new(move |point, step, out| {
                let (x, v) = point.split_at(n);
                let (dx, dv) = step.split_at(n);
                forward(x, dv, out);
                add_second_derivatives(&second, [x, v, dx], out);
            });
            let pull: ProductClosure = Arc::new(move |point, u, out| {
                let (x, v) = point.split_at(n);
                let (by_x, by_v) = out.split_at_mut(n);
                second_too(x, u, v, by_x);
                backward(x, u, by_v);
            });
            (push, pull)
        });
        Ok(Self {
            name: self.name.clone(),
            inputs: 2 * n,
            outputs: m,
            value: Arc::new(move |point, out| forward(&point[..n], &point[n..], out)),
            first_order,
            second_order: None,
            any_order: None,
        })
    }
}

fn add_second_derivatives(second: &SecondOrderClosure, [x, v, w]: [&[f64]; 3], out: &mut [f64]) {
    for row in 0..out.len() {
        let (mut unit, mut bent) = (vec![0.0; out.len()], vec![0.0; x.len()]);
        unit[row] = 1.0;
        second(x, &unit, v, &mut bent);
        out[row] += bent.iter().zip(w).map(|(bent, w)| bent * w).sum::<f64>();
    }
}

impl fmt::Debug for VectorPrimitive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VectorPrimitive")
            .field("name", &self.name)
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
