//! The `--optimizer` flag of the examples that train.

use std::str::FromStr;

use curvet::prelude::*;

#[derive(Clone, Copy, Debug, Default)]
pub enum Choice {
    #[default]
    AutoSoap,
    /// With cosine decay from this rate.
    Adam(f64),
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("adam:").map(str::parse)) {
            ("auto-soap", _) => Ok(Self::AutoSoap),
            (_, Some(Ok(rate))) => Ok(Self::Adam(rate)),
            _ => Err("it is `auto-soap`, or `adam:RATE` as in `adam:0.002`".into()),
        }
    }
}

pub type AnyOptimizer<T> = Box<dyn Optimizer<Scalar = T> + Send>;

impl Choice {
    /// For weights of these shapes, and a run of so many steps.
    pub fn optimizer<T: sam::Scalar>(
        self,
        shapes: &[(usize, usize)],
        steps: u64,
    ) -> AnyOptimizer<T> {
        match self {
            Self::AutoSoap => Box::new(AutoSoap::new(shapes)),
            Self::Adam(rate) => Box::new(Adam::new(Schedule::cosine(rate, steps))),
        }
    }
}
