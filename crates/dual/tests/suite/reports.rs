//! What a report says of each way to be slow.

use dual::{Function, Planning, Var};

use crate::{Outcome, scattered};

fn report_after(mut f: Function, calls: u32) -> Result<String, dual::Error> {
    for call in 0..calls {
        f.gradient(&scattered(200, call))?;
    }
    Ok(f.report().to_string())
}

fn waves(x: &[Var]) -> Var {
    x.iter().map(|x| x.sin() * x).sum()
}

#[test]
fn a_report_gives_the_tier() -> Outcome {
    let after = |calls| report_after(Function::new(waves), calls);
    assert!(after(0)?.contains("no tape yet"));
    assert!(after(2)?.contains("until more calls have earned a plan"));
    let planned = after(100)?;
    assert!(
        planned.contains("tier: planned") && planned.contains("398 vectorised"),
        "{planned}"
    );
    let never = Function::new(waves).with_planning(Planning::Never);
    assert!(report_after(never, 100)?.contains("`Planning::Never`"));
    Ok(())
}

#[test]
fn a_report_names_only_the_branch_that_changes() -> Outcome {
    let steady = |x: Var| if x < 5.0 { x } else { -x };
    let line = line!() + 1;
    let hinge = |x: Var| if x > 0.0 { x * x } else { x };
    let mut f = Function::new(|x| x.iter().map(|&x| hinge(steady(x))).sum());
    for call in 0..30 {
        f.gradient(&scattered(200, call))?;
    }
    let report = f.report();
    let [(location, 29)] = report.changing_branches() else {
        panic!("{report}");
    };
    assert_eq!((location.file(), location.line()), (file!(), line));
    let text = report.to_string();
    assert!(
        text.contains("recorded on every call") && text.contains("`select`"),
        "{text}"
    );
    Ok(())
}

#[test]
fn a_report_counts_masks_and_limits() -> Outcome {
    let mut flattened = Function::new(|x| 1.0 / (1.0 + x[0].exp()));
    flattened.gradient(&[1000.0])?;
    assert_eq!(flattened.report().masked_derivatives(), 1);
    assert!(flattened.report().to_string().contains("`sigmoid`"));

    let exprel = |x: Var| {
        if x == 0.0 {
            Var::constant(1.0)
        } else {
            x.exp_m1() / x
        }
    };
    let mut shortcut = Function::new(|x| exprel(x[0]));
    shortcut.gradient(&[0.0])?;
    assert!(
        shortcut
            .report()
            .to_string()
            .contains("1 derivatives were limits")
    );
    Ok(())
}
