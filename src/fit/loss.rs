//! Losses that grow more slowly than a square.

/// What a residual r costs in place of r², as in SciPy's `least_squares`.
///
/// Each holds the scale c at which a residual starts to count as an outlier. That is in the units
/// of the residuals, or in standard deviations if there are
/// [measurement errors](crate::Fitter::measurement_errors).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum RobustLoss {
    /// r² up to c, and 2 c |r| − c² beyond.
    Huber(f64),
    /// 2 c² (√(1 + r²/c²) − 1), a smooth form of Huber's.
    SoftL1(f64),
    /// c² ln(1 + r²/c²). It all but ignores a gross outlier, but can have several minima.
    Cauchy(f64),
}

/// A loss at one residual.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub value: f64,
    /// The loss's slope, divided by that of r².
    pub weight: f64,
    /// The loss's curvature, divided by that of r².
    pub curvature: f64,
}

impl Cost {
    pub fn of_square(residual: f64) -> Self {
        Self {
            value: residual * residual,
            weight: 1.0,
            curvature: 1.0,
        }
    }
}

impl RobustLoss {
    pub(super) fn scale(self) -> f64 {
        let (Self::Huber(scale) | Self::SoftL1(scale) | Self::Cauchy(scale)) = self;
        scale
    }

    pub(super) fn in_units_of(mut self, unit: f64) -> Self {
        let (Self::Huber(scale) | Self::SoftL1(scale) | Self::Cauchy(scale)) = &mut self;
        *scale /= unit;
        self
    }

    pub(super) fn cost(self, residual: f64) -> Cost {
        let scale = self.scale();
        let size = (residual / self.scale()).abs();
        match self {
            Self::Huber(_) if size <= 1.0 => Cost::of_square(residual),
            Self::Huber(_) => Cost {
                value: scale * (2.0 * residual.abs() - scale),
                weight: size.recip(),
                curvature: 0.0,
            },
            Self::SoftL1(_) => {
                let root = size.hypot(1.0);
                Cost {
                    // √(1 + z) − 1 as z / (√(1 + z) + 1), which does not cancel.
                    value: 2.0 * residual * (residual / (root + 1.0)),
                    weight: root.recip(),
                    curvature: root.powi(-3),
                }
            }
            Self::Cauchy(_) => {
                let weight = size.hypot(1.0).powi(-2);
                let logarithm = if size < 1e100 {
                    (size * size).ln_1p()
                } else {
                    2.0 * size.ln()
                };
                Cost {
                    value: scale * logarithm * scale,
                    weight,
                    curvature: weight * (2.0 * weight - 1.0),
                }
            }
        }
    }
}
