//! The compiler's own promises, on programs that are traced from closures.

use super::cache::Start;
use super::compiled::{Compiled, Goal};
use super::scalar::Function;
use crate::derive::{linearize, save_partials, transpose};
use crate::forward::dual::Dual;
use crate::interpret::{Executable, Extent, Machine};
use crate::ir::{Kind, Program, Recording, Step, Write};
use crate::optimize::fission::Fission;
use crate::optimize::hoist::hoist;
use crate::optimize::if_convert::if_convert;
use crate::optimize::products;
use crate::optimize::reroll::{ElidedLoops, FoundLoops};
use crate::optimize::slp::vectorize;
use crate::optimize::{clear_sums, share_buffers};
use crate::trace::composite::logsumexp;
use crate::trace::loops::iterate;
use crate::trace::{Array, Real, Var};

fn traced(closure: impl Fn(&[Var]) -> Var + Send + Sync, x: &[f64]) -> Recording {
    let mut f = Function::new(closure);
    f.value(x).unwrap();
    f.engine.tapes.recorded().clone()
}

/// What runs for a goal at a new point.
fn compiled(program: Program, goal: Goal) -> Program {
    let mut compiled = Compiled::new(program, false);
    assert!(compiled.prepare(goal, Start::Point, usize::MAX).unwrap());
    compiled
        .executable(goal, Start::Point)
        .unwrap()
        .program
        .clone()
}

fn waves(x: &[Var]) -> Var {
    x.iter().map(|x| x.sin() * x).sum()
}

#[test]
fn the_manual_shows_the_programs_that_run() {
    let manual = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/architecture.md"
    ));
    let manual = manual.unwrap().replace("\r\n", "\n");
    let loops = vectorize(&traced(waves, &[0.5; 100]));
    for program in [
        traced(waves, &[0.5; 2]).into_program(),
        loops.clone(),
        compiled(loops, Goal::Vjp),
    ] {
        assert!(
            manual.contains(&format!("```text\n{program}```")),
            "it lacks\n{program}"
        );
    }
}

#[test]
fn a_call_computes_only_what_it_needs() {
    let text = |goal| {
        let unused = |x: &[Var]| (Array::row(x).tanh(), waves(x)).1;
        compiled(vectorize(&traced(unused, &[0.5; 100])), goal).to_string()
    };
    assert!(!text(Goal::Values).contains("sin'a") && !text(Goal::Hessian).contains("tanh"));
    assert!(text(Goal::Vjp).contains("sin'a(") && !text(Goal::Vjp).contains("sin'aa"));
    assert!(text(Goal::Hessian).contains("sin'aa"));
}

#[test]
fn a_loop_rolls_into_maps_around_its_state() {
    let filter = |x: &[Var]| {
        let (mut level, mut total) = (x[0], x[1]);
        for &seen in &x[2..] {
            level = 0.9 * level + seen.exp();
            total += level.ln();
        }
        total
    };
    let (recorded, mut elided) = (traced(filter, &[0.5; 500]), ElidedLoops::default());
    let survey = FoundLoops::of(&recorded, &mut elided, true);
    assert!(survey.coverage().left <= 10);
    let steps = survey.reroll().unwrap().steps;
    let texts = steps
        .iter()
        .filter(|step| !matches!(step.kind, Kind::Scalars(_)));
    let parts: Vec<String> = (texts.map(|step| format!("{:?}", step.kind)))
        .filter(|text| ["Exp", "Mul", "Ln"].iter().any(|op| text.contains(op)))
        .collect();
    assert!(parts.len() == 3 && parts[0].contains("Exp") && parts[2].contains("Ln"));
    assert!(parts[1].starts_with("Loop") && !parts[1].contains("Exp") && !parts[1].contains("Ln"));
    assert_eq!(
        FoundLoops::of(&recorded, &mut elided, false)
            .coverage()
            .rolled,
        0
    );
}

#[test]
fn a_nest_with_wide_state_rolls_unless_its_trips_vectorize() {
    let rolled = |width: usize, stride: usize| {
        let ring = |x: &[Var]| {
            let mut state = x.to_vec();
            for _ in 0..70 {
                let next =
                    |i: usize| state[i] * 0.5 + x[i] * state[(i * i * stride + i + 1) % width];
                state = (0..width).map(next).collect();
            }
            state.into_iter().sum()
        };
        let (recorded, mut elided) = (traced(ring, &vec![0.25; width]), ElidedLoops::default());
        let program = FoundLoops::of(&recorded, &mut elided, true).reroll();
        program.is_some_and(|it| {
            it.steps
                .iter()
                .any(|step| matches!(step.kind, Kind::Loop(_)))
        })
    };
    assert_eq!(
        [rolled(6, 0), rolled(23, 5), rolled(500, 0)],
        [true, true, false]
    );
}

#[test]
fn a_triangular_nest_copies_each_entry_of_its_factor_once() {
    const N: usize = 60;
    let factor = |x: &[Var]| {
        let mut a = x.to_vec();
        for (i, j) in (0..N).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            a[i * N + j] = (0..j)
                .fold(a[i * N + j], |sum, k| sum - a[i * N + k] * a[j * N + k])
                .sin();
        }
        a.into_iter().sum()
    };
    let (recognised, replaced) = products::recognise(&traced(factor, &[0.5; N * N])).unwrap();
    let copies = recognised
        .steps
        .iter()
        .filter(|it| matches!(it.kind, Kind::Map(_)));
    assert!(replaced > N * N * N / 4 && copies.map(|it| it.lanes()).sum::<usize>() < N * N / 2);
}

#[test]
fn a_matrix_and_its_transpose_are_each_copied_once() {
    const N: usize = 20;
    let powers = |x: &[Var]| {
        let (matrix, mut v) = (Vec::from_iter(x.iter().map(|it| it.sin())), x[..N].to_vec());
        for [down, across] in [[N, 1], [1, N]].repeat(8) {
            let entry = |i: usize| {
                (0..N)
                    .map(|k| matrix[i * down + k * across] * v[k])
                    .sum::<Var>()
                    .tanh()
            };
            v = (0..N).map(entry).collect();
        }
        v.into_iter().sum()
    };
    let (recognised, _) = products::recognise(&traced(powers, &[0.5; N * N])).unwrap();
    let is_a_matrix = |step: &&Step| matches!(step.kind, Kind::Map(_)) && step.lanes() == N * N;
    assert_eq!(recognised.steps.iter().filter(is_a_matrix).count(), 2);
}

#[test]
fn a_plan_computes_an_invariant_once() {
    let terms = |x: &[Var]| x.iter().map(|&it| it * x[0].ln_gamma()).sum();
    let (recorded, mut elided) = (traced(terms, &[0.5; 500]), ElidedLoops::default());
    let rolled = FoundLoops::of(&recorded, &mut elided, true)
        .reroll()
        .unwrap();
    let steps = hoist(vectorize(&rolled)).steps;
    let maps = steps
        .iter()
        .filter(|it| !it.is_block() && format!("{:?}", it.kind).contains("LnGamma"));
    assert_eq!(maps.map(|it| it.lanes()).collect::<Vec<_>>(), [1]);
}

#[test]
fn the_adjoints_of_a_deep_chain_share_two_buffers() {
    let deep = |x: &[Var]| {
        let weights = Array::new(16, 16, &[0.1; 256]);
        (0..20)
            .fold(Array::new(16, 16, x), |layer, _| layer.matmul(weights))
            .sum()
    };
    let recorded = traced(deep, &[0.5; 256]);
    let growth = compiled(recorded.to_program(), Goal::Vjp).slots - recorded.slots;
    // The third is the gradient itself.
    assert!((3 * 256..4 * 256).contains(&growth), "{growth}");
}

#[test]
fn the_verifier_names_what_is_broken() {
    let closure = |x: &[Var]| (Array::row(x).exp() * 2.0).sum();
    let broken = |harm: fn(&mut Program)| {
        let mut program = traced(closure, &[0.5; 3]).into_program();
        assert_eq!(program.verify(), Ok(()));
        harm(&mut program);
        program.verify().unwrap_err()
    };
    assert_eq!(
        broken(|program| program.steps.swap(0, 1)),
        "step 1 writes %5 after it was read"
    );
    assert_eq!(
        broken(|program| program.steps[1] = program.steps[0].clone()),
        "step 1 sets %5 after it was written"
    );
    assert_eq!(
        broken(|program| program.steps[0].inputs[0].view.lanes = 2),
        "step 0 has views with unequal lanes"
    );
    assert_eq!(
        broken(|program| _ = program.steps[1].inputs.pop()),
        "step 1 uses something undefined in t1"
    );
    assert_eq!(
        broken(|program| program.slots = 7),
        "step 0 reaches past the last slot with %5..8"
    );
    let as_kernel = |program: &mut Program| {
        (program.steps[2].kind, program.steps[2].outputs[0].write) =
            (Kind::RowMaximum(1), Write::Add);
    };
    assert_eq!(broken(as_kernel), "step 2 needs dense views");
}

#[test]
fn the_verifier_tells_a_recording_from_what_transforms_make() {
    let complaint = |program: Program| program.verify_dialect().unwrap_err();
    let (short, long) = (traced(waves, &[0.5; 2]), traced(waves, &[0.5; 100]));
    assert_eq!(long.verify_dialect(), Ok(()));
    assert_eq!(complaint(vectorize(&short)), "step 0 has a sum_of_products");
    assert_eq!(
        complaint(vectorize(&long)),
        "step 0 is a map of more than one primitive"
    );
    assert_eq!(
        complaint(save_partials(&short).unwrap()),
        "step 0 has saved partials"
    );
    let arrays = traced(|x| Array::row(x).exp().sum(), &[0.5; 3]);
    assert_eq!(
        complaint(transpose(&arrays, false).unwrap()),
        "it has movable slots"
    );
    assert_eq!(
        complaint(transpose(&arrays, true).unwrap()),
        "step 2 adds to its outputs"
    );
}

#[test]
fn a_program_that_saved_no_partials_can_be_transposed() {
    let (x, recorded) = ([0.3_f64, -1.2], traced(waves, &[0.5; 2]));
    let gradient = run(
        transpose(&recorded, true).unwrap(),
        recorded.slots,
        &x,
        &[&[1.0]],
    );
    for (found, x) in gradient.into_iter().zip(x) {
        assert!((found - (x.sin() + x * x.cos())).abs() < 1e-15);
    }
}

/// Every smooth primitive, in lanes and then in sequence.
fn tangle<T: Real>(x: &[T]) -> T {
    let c = T::constant;
    let term = |a: T, b: T| {
        let (positive, unit) = (a * a + c(0.5), c(0.7) * b.tanh());
        a.sin() * b.cos() / positive + unit.tan() * unit.asin() - unit.acos() * unit.atanh()
            + positive.sqrt().ln() * positive.cbrt()
            + positive.powf(b)
            - positive.powf(c(0.3)) * b.powi(3)
            + a.exp() * unit.exp2()
            - unit.exp_m1() * unit.ln_1p()
            + positive.log2() * positive.log10()
            + a.atan() * b.sinh()
            - a.cosh() * b.asinh()
            + (positive + c(1.0)).acosh() * positive.recip()
            + a.hypot(b) * b.atan2(positive)
            + a.sigmoid() * b.softplus()
            - a.erf() * b.erfc()
            + positive.ln_gamma() * (-positive.tanh()).ln_gamma()
            + logsumexp(&[a, b]).mul_add(a, b)
    };
    let total: T = x.windows(2).map(|pair| term(pair[0], pair[1])).sum();
    term((c(0.01) * total).sin(), x[0])
}

/// The last result of a program, given its arguments after the data.
fn run(program: Program, settled: usize, x: &[f64], vectors: &[&[f64]]) -> Vec<f64> {
    let result = program.results.last().unwrap().span();
    let ready = Executable::new(share_buffers(clear_sums(
        program,
        settled,
        std::slice::from_ref(&result),
    )));
    let mut machine = Machine::default();
    machine.memory.grow_to(ready.program.slots);
    machine.memory.fill(f64::NAN);
    machine.start(&ready.program, x, &[]);
    for (span, vector) in ready.program.arguments[2..].iter().zip(vectors) {
        machine.write(span.start, vector);
    }
    machine.run(&ready, Extent::Guarded).unwrap();
    machine.memory[result].to_vec()
}

#[test]
fn transforms_compose_past_second_order() {
    let scattered =
        |seed: f64| -> Vec<f64> { (0..14).map(|i| (seed + f64::from(i * i)).sin()).collect() };
    let [x, u, v, w] = [1.0, 2.0, 3.0, 4.0].map(scattered);
    let along_u = |entries: Vec<f64>| entries.iter().zip(&u).map(|(a, b)| a * b).sum::<f64>();
    let second_at = |step: f64| {
        let moved: Vec<f64> = x.iter().zip(&w).map(|(x, w)| x + step * w).collect();
        along_u(Function::new(tangle).hessian_product(&moved, &v).unwrap())
    };
    let (second, third) = (second_at(0.0), (second_at(1e-5) - second_at(-1e-5)) / 2e-5);
    let assert_along_u = |found: Vec<f64>, expected: f64| {
        let found = along_u(found);
        assert!(
            (found / expected - 1.0).abs() < 1e-6,
            "{found} is not {expected}"
        );
    };

    let recorded = traced(tangle, &x);
    for program in [vectorize(&recorded), recorded.into_program()] {
        let gradient = transpose(&save_partials(&program).unwrap(), true).unwrap();
        let hessian = linearize(&gradient, |_| 0).unwrap();
        assert_along_u(
            run(
                linearize(&hessian, |_| 0).unwrap(),
                program.slots,
                &x,
                &[&[1.0], &v, &w],
            ),
            third,
        );

        // Reverse over reverse, with the gradient for the outputs.
        let of_gradient = Program {
            results: gradient.results[1..].to_vec(),
            ..gradient
        };
        let twice = transpose(&save_partials(&of_gradient).unwrap(), true).unwrap();
        assert_along_u(run(twice.clone(), program.slots, &x, &[&[1.0], &v]), second);
        assert_along_u(
            run(
                linearize(&twice, |_| 0).unwrap(),
                program.slots,
                &x,
                &[&[1.0], &v, &w],
            ),
            third,
        );
    }

    // A dual number on the tape records the table's partials, and so needs theirs.
    let mut slope = Function::new(|x| {
        let duals: Vec<_> = x
            .iter()
            .zip(&w)
            .map(|(&x, &w)| Dual::new(x, w.into()))
            .collect();
        tangle(&duals).tangent()
    });
    assert_along_u(slope.hessian_product(&x, &v).unwrap(), third);
}

#[test]
fn the_reverse_of_a_loop_is_split_only_if_its_trips_are_long() {
    let columns = |width: usize| {
        let mix = |x: &[Var]| {
            let product =
                |row: &[Var], state: &[Var]| row.iter().zip(state).map(|(a, b)| a * b).sum();
            let times =
                |state: &[Var]| Vec::from_iter(x.chunks(width).map(|row| product(row, state)));
            iterate(100, &x[..width], |state| times(&times(&times(state))))[0]
        };
        let recording = traced(mix, &vec![0.1; width * width]);
        let program = compiled(recording.into_program(), Goal::Vjp);
        let reverse = program.steps.iter().find_map(|step| match &step.kind {
            Kind::Loop(it) if it.is_reversed => Some(it),
            _ => None,
        });
        let it = reverse.unwrap();
        Fission::of(it, &if_convert(it), &mut |_| true).column_count
    };
    assert_eq!(columns(2), 0);
    assert!(columns(10) > 0);
}
