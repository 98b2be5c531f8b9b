//! NaN on the losing side of a `select`, which must cost no second pass with masks.

use dual::{Array, Function, Planning, Var, gradient_of, hessian_of, select};

use crate::{Outcome, assert_close, scattered};

/// The losing side of each choice is NaN, unless its argument has been made safe.
#[derive(Clone, Copy)]
struct Spelling {
    is_guarded: bool,
}

impl Spelling {
    fn argument(self, x: Var) -> Var {
        match self.is_guarded {
            true => select(x.above(0.0), x, Var::constant(1.0)),
            false => x,
        }
    }

    fn term(self, x: Var) -> Var {
        let root = self.argument(x).sqrt();
        select(x.above(0.0), root * root.ln() + root, x.sin())
    }

    fn nested(self, x: Var, y: Var) -> Var {
        let inner = select(y.above(0.0), self.argument(y).ln() * x, y * y);
        select(x.above(0.0), self.argument(x).sqrt() * inner, x * y)
    }

    fn sum(self, x: &[Var]) -> Var {
        x.iter().map(|&x| self.term(x)).sum()
    }

    fn pairs(self, x: &[Var]) -> Var {
        x.windows(2).map(|it| self.nested(it[0], it[1])).sum()
    }

    fn recurrence(self, x: &[Var]) -> Var {
        (x.iter()).fold(x[0], |state, &x| self.term(x + 0.1 * state).tanh())
    }

    /// No two steps in a row are alike, so a plan leaves them scalar, over several basic blocks.
    fn irregular(self, x: &[Var]) -> Var {
        let step = |state: Var, (index, &x): (usize, &Var)| {
            let mixed = (0..index * index % 7).fold(state, |state, _| state.sin());
            self.term(x + 0.1 * mixed).tanh() + 0.9 * state.sin()
        };
        x.iter().enumerate().fold(x[0], step)
    }

    fn rows(self, x: &[Var]) -> Var {
        Array::column(x)
            .map_rows(|row| vec![self.term(row[0])])
            .sum()
    }

    fn folded(self, x: &[Var]) -> Var {
        Array::column(x).fold_rows(&x[..1], |s, row| {
            vec![self.term(row[0] + 0.1 * s[0]).tanh()]
        })[0]
    }

    fn arrays(self, x: &[Var]) -> Var {
        let x = Array::row(x);
        let safe = match self.is_guarded {
            true => x.above(0.0).select(x, x * 0.0 + 1.0),
            false => x,
        };
        x.above(0.0).select(safe.sqrt() * safe.ln(), x.sin()).sum()
    }

    /// The losing side is long, and a product comes between it and its select.
    fn arrays_apart(self, x: &[Var]) -> Var {
        let x = Array::column(x);
        let safe = match self.is_guarded {
            true => x.above(0.0).select(x, 1.0),
            false => x,
        };
        let long = (0..20).fold(safe.ln(), |side, _| side.sin() * 0.9);
        let other = x.matmul(x.slice(..1, ..));
        x.above(0.0).select(long, other).sum()
    }

    /// One choice, with a whole loop on its losing side.
    fn around_a_loop(self, x: &[Var]) -> Var {
        let rate = x[0] - 2.0;
        let safe = self.argument(rate);
        let total = x.iter().map(|&x| (safe * (x + 2.0)).sqrt()).sum::<Var>();
        select(rate.above(0.0), total, rate * rate)
    }

    fn inner(self, x: &[Var]) -> Var {
        dual::squared_norm(&gradient_of(|u| self.sum(u), &x[..20]))
    }
}

#[test]
fn no_tier_needs_masks_for_a_losing_side() -> Outcome {
    type Form = fn(Spelling, &[Var]) -> Var;
    let forms: [(&str, Form); 8] = [
        ("sum", Spelling::sum),
        ("pairs", Spelling::pairs),
        ("recurrence", Spelling::recurrence),
        ("irregular", Spelling::irregular),
        ("rows", Spelling::rows),
        ("folded", Spelling::folded),
        ("arrays", Spelling::arrays),
        ("arrays apart", Spelling::arrays_apart),
    ];
    for (name, form) in forms {
        for (planning, len) in [
            (Planning::Never, 300),
            (Planning::Eager, 300),
            (Planning::Eager, 20),
        ] {
            let spelled = |is_guarded| Function::new(move |x| form(Spelling { is_guarded }, x));
            let (mut f, mut guarded) = (spelled(false).with_planning(planning), spelled(true));
            for call in 0..4 {
                let (x, v) = (scattered(len, call), scattered(len, 9));
                assert_close(&f.gradient(&x)?, &guarded.gradient(&x)?, 1e-11);
                assert_close(
                    &f.hessian_product(&x, &v)?,
                    &guarded.hessian_product(&x, &v)?,
                    1e-10,
                );
            }
            assert_eq!(
                f.report().masked_derivatives(),
                0,
                "{name}, {planning:?}, {len}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_plan_that_needs_masks_gives_way_to_the_stream() -> Outcome {
    for form in [Spelling::around_a_loop, Spelling::inner] {
        let spelled = |is_guarded| Function::new(move |x| form(Spelling { is_guarded }, x));
        let (mut f, mut guarded) = (spelled(false), spelled(true));
        for call in 0..300 {
            let x = scattered(300, call);
            assert_close(&f.gradient(&x)?, &guarded.gradient(&x)?, 1e-11);
        }
        assert!(f.report().masked_derivatives() <= 4, "{}", f.report());
    }
    Ok(())
}

#[test]
fn the_winning_side_keeps_its_infinities() -> Outcome {
    let term = |x: Var| select(x.above(-1.0), x.sqrt() * x.sqrt(), x);
    for planning in [Planning::Never, Planning::Eager] {
        let mut f = Function::new(|x| x.iter().map(|&x| term(x)).sum()).with_planning(planning);
        f.gradient(&[1.0; 3])?;
        let slopes = f.gradient(&[0.0, -2.0, 4.0])?;
        assert!(
            slopes[0].is_nan() && slopes[1..] == [1.0, 1.0],
            "{slopes:?}"
        );
    }
    Ok(())
}

#[test]
fn an_inner_derivative_passes_an_overflow() -> Outcome {
    let scalars = |u: &[Var]| u.iter().map(|u| 1.0 / (1.0 + u.exp())).sum();
    let arrays = |u: &[Var]| (1.0 / (Array::row(u).exp() + 1.0)).sum();
    let forms: [fn(&[Var]) -> Var; 2] = [scalars, arrays];
    for form in forms {
        let mut slope = Function::new(|x| gradient_of(form, x).iter().sum());
        let mut curvature = Function::new(|x| hessian_of(form, x).sum());
        for x in [[1000.0, 0.0], [0.0, 800.0], [-1000.0, 0.0]] {
            assert_eq!([slope.value(&x)?, curvature.value(&x)?], [-0.25, 0.0]);
        }
    }
    // A pole is no growth, so this 0 times infinity must not become 0.
    let mut pole = Function::new(|x| gradient_of(|u| u[0].recip().recip(), x)[0]);
    assert!(pole.value(&[0.0])?.is_nan());
    Ok(())
}
