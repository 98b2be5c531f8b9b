//! Holding one expression to known derivatives in every mode.

use dual::{Array, Dual, Function, Planning, Var, VectorFunction, forward};

/// Enough copies of an expression for the planner to make a kernel of them, with a ragged end.
const LANES: usize = 19;

pub struct Truth<'a> {
    pub name: &'a str,
    pub point: &'a [f64],
    pub value: f64,
    pub gradient: &'a [f64],
    pub hessian: &'a [f64],
    /// Whether the truth is a limit that no chain rule reaches, so that NaN is an honest answer.
    pub allows_nan: bool,
}

impl Truth<'_> {
    /// 1e-12 relative in each entry. Zeros and infinities are exact.
    #[track_caller]
    fn assert(&self, mode: &str, found: &[f64], expected: &[f64]) {
        let matches = |(found, expected): (&f64, &f64)| {
            found == expected
                || (expected.is_finite() && (found - expected).abs() <= 1e-12 * expected.abs())
                || (self.allows_nan && found.is_nan())
        };
        assert!(
            found.iter().zip(expected).all(matches),
            "{} at {:?}, {mode}: found {found:?}, expected {expected:?}",
            self.name,
            self.point
        );
    }

    /// `f` sums `copies` copies of the expression. The last is looked at.
    fn assert_of(&self, mode: &str, mut f: Function, copies: usize) {
        let (n, x) = (self.point.len(), self.point.repeat(copies));
        let first = x.len() - n;
        for recorded_at in [None, Some(0.75), Some(4.0)] {
            let mode = format!("{mode}, recorded at {recorded_at:?}");
            f.reset();
            if let Some(elsewhere) = recorded_at {
                f.value(&vec![elsewhere; x.len()]).unwrap();
            }
            self.assert(
                &mode,
                &[f.value(&x).unwrap() / copies as f64],
                &[self.value],
            );
            self.assert(&mode, &f.gradient(&x).unwrap()[first..], self.gradient);
            for (axis, row) in self.hessian.chunks(n).enumerate() {
                let unit: Vec<f64> = (0..x.len())
                    .map(|index| f64::from(index == first + axis))
                    .collect();
                self.assert(&mode, &f.hessian_product(&x, &unit).unwrap()[first..], row);
            }
            let dense = f.hessian(&x).unwrap();
            let corner: Vec<f64> = dense
                .chunks(x.len())
                .skip(first)
                .flat_map(|row| &row[first..])
                .copied()
                .collect();
            self.assert(&mode, &corner, self.hessian);
        }
    }

    pub fn assert_on_tapes(&self, expression: impl Fn(&[Var]) -> Var + Send + Sync) {
        let n = self.point.len();
        self.assert_of(
            "plain",
            Function::new(&expression).with_planning(Planning::Never),
            1,
        );
        self.assert_of(
            "planned",
            Function::new(|x| x.chunks(n).map(&expression).sum()).with_planning(Planning::Eager),
            LANES,
        );
        let mut vector = VectorFunction::new(|x| vec![expression(x); 4]);
        self.assert(
            "Jacobian",
            &vector.jacobian(self.point).unwrap()[..n],
            self.gradient,
        );
    }

    pub fn assert_in_forward_mode(&self, expression: impl Fn(&[Dual<Dual>]) -> Dual<Dual>) {
        let lifted = |x: &[Dual]| {
            expression(
                &x.iter()
                    .map(|&x| Dual::new(x, Dual::constant(0.0)))
                    .collect::<Vec<_>>(),
            )
            .value()
        };
        self.assert(
            "forward",
            &forward::gradient(lifted, self.point),
            self.gradient,
        );
        self.assert(
            "forward",
            &forward::hessian(&expression, self.point),
            self.hessian,
        );
    }

    pub fn assert_on_arrays(&self, expression: impl Fn(&[Array]) -> Array + Send + Sync) {
        let n = self.point.len();
        let summed = |x: &[Var]| {
            let table = Array::new(LANES, n, x);
            expression(
                &(0..n)
                    .map(|column| table.slice(.., column..=column))
                    .collect::<Vec<_>>(),
            )
            .sum()
        };
        self.assert_of("arrays", Function::new(summed), LANES);
    }
}
