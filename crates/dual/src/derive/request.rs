//! The derivatives that can be asked of a program.

/// Which matrix a second-order product multiplies by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CurvatureMatrix {
    Hessian,
    GaussNewton,
}

/// A derivative that costs a few evaluations, whatever the size.
#[derive(Clone, Copy, Debug)]
pub enum Request<'r, T> {
    /// J v.
    Jvp(&'r [T]),
    /// J' u, or with no u the gradient.
    Vjp(Option<&'r [T]>),
    /// H v or G v.
    Curvature(CurvatureMatrix, &'r [T]),
}

impl<'r, T> Request<'r, T> {
    pub(crate) fn vector(self) -> &'r [T] {
        match self {
            Self::Jvp(v) | Self::Curvature(_, v) => v,
            Self::Vjp(u) => u.unwrap_or_default(),
        }
    }

    pub(crate) fn with_vector<U>(self, vector: &[U]) -> Request<'_, U> {
        match self {
            Self::Jvp(_) => Request::Jvp(vector),
            Self::Vjp(u) => Request::Vjp(u.map(|_| vector)),
            Self::Curvature(matrix, _) => Request::Curvature(matrix, vector),
        }
    }
}

impl Request<'_, f64> {
    /// What the answer's entries are derivatives of, given the outputs: one each, or one for all.
    pub(crate) fn subjects(self, outputs: Vec<f64>) -> Vec<f64> {
        let Self::Vjp(Some(u)) = self else {
            return outputs;
        };
        let terms = u.iter().zip(outputs).filter(|(u, _)| **u != 0.0);
        vec![terms.map(|(u, output)| u * output).sum()]
    }
}
