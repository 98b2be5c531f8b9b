//! The names and bounds of the parameters of one fit.

use dual::Var;
use sam::Bounds;

use super::Fitter;
use crate::Error;

/// The name and the bounds of each parameter. A fixed one has equal bounds.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ParameterSettings {
    pub names: Vec<String>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
}

impl ParameterSettings {
    pub fn is_fixed(&self, index: usize) -> bool {
        self.lower[index] == self.upper[index]
    }

    pub fn fixed(&self) -> Vec<usize> {
        (0..self.names.len())
            .filter(|&index| self.is_fixed(index))
            .collect()
    }

    pub fn is_at_bound(&self, index: usize, value: f64) -> bool {
        [self.lower[index], self.upper[index]].contains(&value)
    }
}

impl Fitter<'_> {
    /// Checks the settings that are about the parameters against their start.
    pub(super) fn parameters(&self, start: &[f64]) -> Result<ParameterSettings, Error> {
        let count = start.len();
        let numbered = || (0..count).map(|index| format!("b[{index}]")).collect();
        let names: Vec<String> = self.names.clone().unwrap_or_else(numbered);
        let refuse = |message: String| Err(Error::Fitting(message));
        if names.len() != count {
            let len = names.len();
            return refuse(format!(
                "there are {len} names, but the start has {count} entries"
            ));
        }
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return refuse(format!("two parameters are named {name}"));
        }
        let open = || [f64::NEG_INFINITY, f64::INFINITY].map(|limit| vec![limit; count]);
        let [mut lower, mut upper] = self.bounds.clone().unwrap_or_else(open);
        Bounds::new(lower.clone(), upper.clone(), count, |index| {
            names[index].clone()
        })?;
        for &index in &self.fixed {
            let Some(&value) = start.get(index) else {
                return refuse(format!(
                    "parameter {index} is fixed, but the start has {count} entries"
                ));
            };
            if !(value.is_finite() && (lower[index]..=upper[index]).contains(&value)) {
                let name = &names[index];
                let low = lower[index];
                let high = upper[index];
                return refuse(format!(
                    "{name} is fixed at {value}, which is not between {low} and {high}"
                ));
            }
            (lower[index], upper[index]) = (value, value);
        }
        Ok(ParameterSettings {
            names,
            lower,
            upper,
        })
    }

    /// The closure with the fixed parameters detached, so that they cannot make a slope NaN.
    pub(super) fn with_fixed_detached<R, F: Fn(&[Var]) -> R>(
        &self,
        closure: F,
    ) -> impl Fn(&[Var]) -> R + use<R, F> {
        let pairs = self
            .bounds
            .iter()
            .flat_map(|[lower, upper]| lower.iter().zip(upper));
        let pinned = pairs
            .enumerate()
            .filter(|(_, (low, high))| low == high)
            .map(|it| it.0);
        let fixed: Vec<usize> = pinned.chain(self.fixed.iter().copied()).collect();
        move |b| closure(&detached(b, &fixed))
    }
}

pub(super) fn detached(b: &[Var], indices: &[usize]) -> Vec<Var> {
    let mut b = b.to_vec();
    indices
        .iter()
        .for_each(|&index| b[index] = b[index].detach());
    b
}
