//! An optimizer's state as named numbers, which is how checkpoints store it.

use std::collections::BTreeMap;

use crate::{Error, Scalar};

/// What an [`Optimizer`](crate::Optimizer) has learned, in a form that can be saved.
///
/// ```
/// use sam::{Optimizer, Sam};
///
/// let state = Sam::<f64>::new(0.1).state();
/// Sam::new(0.1).restore(&state)?;
/// assert!(sam::Adam::new(0.1).restore(&state).is_err());
/// # Ok::<(), sam::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct State<T = f64> {
    /// The method that it belongs to.
    pub method: String,
    /// The number of steps taken.
    pub steps: u64,
    /// Single numbers, by name.
    pub numbers: BTreeMap<String, f64>,
    /// Vectors, by name. Most have an entry for each weight, and they may be empty before the first step.
    pub vectors: BTreeMap<String, Vec<T>>,
}

impl<T: Scalar> State<T> {
    /// A state with no numbers or vectors yet.
    #[must_use]
    pub fn new(method: &str, steps: u64) -> Self {
        Self {
            method: method.into(),
            steps,
            numbers: BTreeMap::new(),
            vectors: BTreeMap::new(),
        }
    }
}

/// A struct of `f64`s that are saved under their names, which are part of the checkpoint format.
macro_rules! numbers {
    ($struct:ident: $($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub(super) struct $struct {
            $($(#[$doc])* pub $name: f64,)*
        }

        impl $struct {
            pub const NAMES: [&str; COUNT] = [$(stringify!($name)),*];

            pub fn to_array(self) -> [f64; COUNT] {
                [$(self.$name),*]
            }

            pub fn from_array([$($name),*]: [f64; COUNT]) -> Self {
                Self { $($name),* }
            }
        }

        pub(super) const COUNT: usize = [$(stringify!($name)),*].len();
    };
}
pub(super) use numbers;

/// The names under which a method stores `N` numbers and `V` vectors. They are part of the
/// checkpoint format.
pub(super) struct Fields<const N: usize, const V: usize> {
    pub method: &'static str,
    pub numbers: [&'static str; N],
    pub vectors: [&'static str; V],
}

/// Steps, numbers and vectors.
type Contents<T, const N: usize, const V: usize> = (u64, [f64; N], [Vec<T>; V]);

impl<const N: usize, const V: usize> Fields<N, V> {
    pub fn save<T: Scalar>(&self, steps: u64, numbers: [f64; N], vectors: [&[T]; V]) -> State<T> {
        // A failed first step sizes the vectors, which is no change of state.
        let vectors = vectors.map(|vector| {
            if steps == 0 {
                Vec::new()
            } else {
                vector.to_vec()
            }
        });
        State {
            numbers: self
                .numbers
                .map(String::from)
                .into_iter()
                .zip(numbers)
                .collect(),
            vectors: self
                .vectors
                .map(String::from)
                .into_iter()
                .zip(vectors)
                .collect(),
            ..State::new(self.method, steps)
        }
    }

    /// Loads a state whose vectors all have one length.
    pub fn load<T: Scalar>(&self, state: &State<T>) -> Result<Contents<T, N, V>, Error> {
        let contents = self.load_uneven(state)?;
        if contents
            .2
            .iter()
            .all(|vector| vector.len() == contents.2[0].len())
        {
            Ok(contents)
        } else {
            Err(Error::State("its vectors differ in length".into()))
        }
    }

    pub fn load_uneven<T: Scalar>(&self, state: &State<T>) -> Result<Contents<T, N, V>, Error> {
        if state.method != self.method {
            return Err(Error::State(format!(
                "it is from `{}`, not `{}`",
                state.method, self.method
            )));
        }
        let has_number = |name: &&str| {
            state
                .numbers
                .get(*name)
                .is_some_and(|number| number.is_finite())
        };
        let has_vector = |name: &&str| {
            state
                .vectors
                .get(*name)
                .is_some_and(|vector| crate::linalg::vector::all_finite(vector))
        };
        let mut lacking = self
            .numbers
            .into_iter()
            .filter(|name| !has_number(name))
            .chain(self.vectors.into_iter().filter(|name| !has_vector(name)));
        if let Some(name) = lacking.next() {
            return Err(Error::State(format!("`{name}` is missing or not finite")));
        }
        let vectors = self.vectors.map(|name| state.vectors[name].clone());
        if state.steps == u64::MAX {
            return Err(Error::State("its step count is out of range".into()));
        }
        Ok((
            state.steps,
            self.numbers.map(|name| state.numbers[name]),
            vectors,
        ))
    }
}
