//! Quantiles of Student's t.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// From here on the series has ten digits, and the incomplete beta function starts to lose them.
const MANY_DEGREES: usize = 2000;

/// How many standard errors to either side hold the probability `level`. With no `freedom` given, the
/// distribution is the normal one.
pub(super) fn two_sided(level: f64, freedom: Option<usize>) -> f64 {
    let tail = 0.5 * (1.0 - level);
    let normal = -Normal::standard().inverse_cdf(tail);
    match freedom {
        None => normal,
        Some(0) => f64::INFINITY,
        Some(freedom @ MANY_DEGREES..) => {
            // The expansion of Cornish and Fisher.
            let (z2, share) = (normal * normal, (freedom as f64).recip());
            let terms = [
                (z2 + 1.0) / 4.0,
                ((5.0 * z2 + 16.0) * z2 + 3.0) / 96.0,
                (((3.0 * z2 + 19.0) * z2 + 17.0) * z2 - 15.0) / 384.0,
            ];
            normal * (1.0 + terms.iter().rfold(0.0, |sum, term| share * (term + sum)))
        }
        Some(freedom) => {
            // statrs's own inverse can stop far from the answer, so its distribution is bisected.
            let student =
                StudentsT::new(0.0, 1.0, freedom as f64).expect("the freedom is positive");
            let (mut low, mut high) = (normal, tail.recip());
            for _ in 0..64 {
                let middle = (low * high).sqrt();
                *(if student.sf(middle) > tail {
                    &mut low
                } else {
                    &mut high
                }) = middle;
            }
            low
        }
    }
}
