//! Random programs must have the same derivatives in forward mode, on new, replayed, compiled
//! and planned tapes, in both precisions, and by finite differences.
//! CONTRIBUTING.md has their settings.

mod forms;
mod neighbours;
mod program;
mod repeats;

use std::cell::Cell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::RefUnwindSafe;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use dual::check::{Verdict, by_hand};
use dual::{Array, Dual, Function, Planning, Precision};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use self::program::{Program, Watcher};
use crate::dot;

type Nested = Dual<Dual>;

/// How large a run's numbers got, and how near it came to a kink.
struct Extremes {
    size: Cell<f64>,
    distance: Cell<f64>,
}

impl Watcher<Nested> for Extremes {
    fn result(&self, x: Nested) {
        let parts = [
            x.value().value(),
            x.value().tangent(),
            x.tangent().value(),
            x.tangent().tangent(),
        ];
        self.size.set(
            parts
                .iter()
                .fold(self.size.get(), |size, part| size.max(part.abs())),
        );
    }

    fn distance(&self, x: Nested) {
        self.distance
            .set(self.distance.get().min(x.value().value().abs()));
    }
}

#[derive(Debug)]
struct Case {
    program: Program,
    /// The point under test, and one to record at.
    points: [Vec<f64>; 2],
    data: [Vec<f64>; 2],
    u: Vec<f64>,
    v: Vec<f64>,
    /// f, u·g, u·Hv and u·Gv, by forward mode.
    expected: [f64; 4],
    size: f64,
}

impl Case {
    /// `None` if rounding could change a branch, or the numbers grow too large to compare.
    fn random(generator: &mut Xoshiro256PlusPlus) -> Option<Self> {
        let program = Program::random(generator);
        let (inputs, data) = (
            [1, 3, 13, 24][generator.random_range(0..4)],
            generator.random_range(1..20),
        );
        let mut vector = |len| {
            (0..len)
                .map(|_| f64::from(generator.random_range(-1.0_f32..1.0)))
                .collect::<Vec<f64>>()
        };
        let (points, data, u, v) = (
            [vector(inputs), vector(inputs)],
            [vector(data), vector(data)],
            vector(inputs),
            vector(inputs),
        );

        let nested =
            |value, along_u, along_v| Dual::new(Dual::new(value, along_u), Dual::new(along_v, 0.0));
        let x: Vec<Nested> = (0..inputs)
            .map(|index| nested(points[0][index], u[index], v[index]))
            .collect();
        let fixed: Vec<Nested> = data[0].iter().map(|&datum| datum.into()).collect();
        let extremes = Extremes {
            size: Cell::new(1.0),
            distance: Cell::new(1.0),
        };
        let outputs = program.model(&x, &fixed, &extremes);
        let linearised: Vec<Nested> = outputs
            .iter()
            .map(|z| nested(z.value().value(), z.value().tangent(), z.tangent().value()))
            .collect();
        let [whole, flat] =
            [outputs, linearised].map(|outputs| program.loss(&outputs, &fixed, &extremes));
        let expected = [
            whole.value().value(),
            whole.value().tangent(),
            whole.tangent().tangent(),
            flat.tangent().tangent(),
        ];
        let size = extremes.size.get();
        (size < 100.0 && extremes.distance.get() > 1e-4 * size).then_some(Self {
            program,
            points,
            data,
            u,
            v,
            expected,
            size,
        })
    }

    fn next(generator: &mut Xoshiro256PlusPlus) -> Self {
        let mut cases = std::iter::repeat_with(|| Self::random(generator)).flatten();
        cases.next().unwrap()
    }

    /// All the answers of a planned tape, which is compiled at once.
    fn bits<T: Precision>(&self) -> Vec<u64> {
        let narrowed =
            |entries: &[f64]| entries.iter().map(|&it| T::narrow(it)).collect::<Vec<T>>();
        let (mut f, x, v) = (
            self.function::<T>(Planning::Eager),
            narrowed(&self.points[0]),
            narrowed(&self.v),
        );
        f.set_data(&narrowed(&self.data[0])).unwrap();
        let answers = [
            f.gradient(&x).unwrap(),
            f.hessian_product(&x, &v).unwrap(),
            f.gauss_newton_product(&x, &v).unwrap(),
            vec![f.value(&x).unwrap() + T::zero()],
        ];
        (answers.iter().flatten().map(|it| it.widen().to_bits())).collect()
    }

    /// How far rounding may move a result.
    fn rounding<T: Precision>(&self) -> f64 {
        2000.0 * T::epsilon().widen() * self.size * self.size
    }

    fn function<T: Precision>(&self, planning: Planning) -> Function<'_, T> {
        let f = Function::composed_with_data(
            |x, data| self.program.model(x, data, &()),
            |z, data| self.program.loss(z, data, &()),
        );
        f.with_precision().with_planning(planning)
    }

    /// With a product beside it so large that its derivatives are compiled from the recording.
    fn with_ballast<T: Precision>(&self) -> Function<'_, T> {
        let model = |x: &[_], data: &[_]| {
            let ballast = Array::new(24, 24, &[0.0; 24 * 24]);
            let _ = ballast.matmul(ballast);
            self.program.model(x, data, &())
        };
        let f = Function::composed_with_data(model, |z, data| self.program.loss(z, data, &()));
        f.with_precision().with_planning(Planning::Never)
    }

    fn assert_matches<T: Precision>(&self, f: &mut Function<T>, elsewhere_first: bool, mode: &str) {
        let narrowed = |entries: &[f64]| {
            entries
                .iter()
                .map(|&entry| T::narrow(entry))
                .collect::<Vec<T>>()
        };
        let along_u = |entries: Vec<T>| {
            dot(
                &self.u,
                &entries
                    .iter()
                    .map(|entry| entry.widen())
                    .collect::<Vec<_>>(),
            )
        };
        let (x, v) = (narrowed(&self.points[0]), narrowed(&self.v));
        if elsewhere_first {
            f.set_data(&narrowed(&self.data[1])).unwrap();
            f.hessian_product(&narrowed(&self.points[1]), &x).unwrap();
        }
        f.set_data(&narrowed(&self.data[0])).unwrap();
        // The two orders take different sweeps: together, or one after the other.
        let early = elsewhere_first.then(|| f.hessian_product(&x, &v).unwrap());
        let (value, gradient) = (f.value(&x).unwrap().widen(), f.gradient(&x).unwrap());
        let (flat, bent) = (
            f.gauss_newton_product(&x, &v).unwrap(),
            early.unwrap_or_else(|| f.hessian_product(&x, &v).unwrap()),
        );
        let found = [value, along_u(gradient), along_u(bent), along_u(flat)];
        let tolerance = self.rounding::<T>();
        let agrees = found
            .iter()
            .zip(self.expected)
            .all(|(found, expected)| (found - expected).abs() <= tolerance);
        assert!(
            agrees,
            "{mode}, {}: found {found:?} for {self:?}",
            std::any::type_name::<T>()
        );
    }

    /// What earlier calls left in memory changes no bit, which exact resuming relies on.
    fn assert_history_is_immaterial(&self, make: impl Fn(&Self) -> Function) {
        let ([x, elsewhere], v) = (&self.points, &self.v);
        let answers = |f: &mut Function, order: [usize; 3]| {
            let mut answers = order.map(|which| match which {
                0 => (which, f.gradient(x).unwrap()),
                1 => (which, f.gauss_newton_product(x, v).unwrap()),
                _ => (which, f.hessian_product(x, v).unwrap()),
            });
            answers.sort_by_key(|answer| answer.0);
            f.value(elsewhere).unwrap();
            answers
        };
        let mut f = make(self);
        f.set_data(&self.data[0]).unwrap();
        let first = answers(&mut f, [0, 1, 2]);
        for order in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
            assert_eq!(answers(&mut f, order), first, "{order:?} for {self:?}");
        }
    }

    fn assert_sparse_hessian_is_whole(&self) {
        let mut f = self.function::<f64>(Planning::Never);
        f.set_data(&self.data[0]).unwrap();
        let entries = f.sparse_hessian(&self.points[0]).unwrap();
        let terms = entries.entries();
        let found: f64 = terms.map(|(i, j, it)| self.u[i] * it * self.v[j]).sum();
        assert!(
            (found - self.expected[2]).abs() <= self.rounding::<f64>(),
            "sparse: found {found} for {self:?}"
        );
    }

    fn assert_modes_agree<T: Precision>(&self) {
        self.assert_matches(&mut self.function::<T>(Planning::Never), true, "replayed");
        let mut f = self.function::<T>(Planning::Eager);
        self.assert_matches(&mut f, true, "planned");
        self.assert_matches(&mut f, false, "planned and warm");
        self.assert_matches(&mut self.function::<T>(Planning::Never), false, "new");
        let mut f = self.with_ballast::<T>();
        self.assert_matches(&mut f, false, "compiled and new");
        self.assert_matches(&mut f, true, "compiled");
    }

    fn assert_differences_agree(&self) {
        let (x, data, mut f) = (
            &self.points[0],
            &self.data[0],
            self.function::<f64>(Planning::Never),
        );
        f.set_data(data).unwrap();
        let claimed = [self.expected[1], self.expected[2]];
        // Along u, f changes by u·g, and v·g by u·Hv.
        let value_and_slope = |x: &[f64]| {
            let mut gradient = vec![0.0; x.len()];
            vec![
                f.gradient_into(x, &mut gradient).unwrap(),
                dot(&self.v, &gradient),
            ]
        };
        let report = by_hand::hessian_product(value_and_slope, x, &self.u, &claimed).unwrap();
        // Where a program is flat, its computed gradient is noise, which has a slope of its own.
        let is_rounding = (report.claimed() - report.estimated()).abs() < self.rounding::<f64>();
        assert!(
            report.verdict() != Verdict::Mismatch || is_rounding,
            "{report} for {self:?}"
        );
        let plain = self
            .program
            .loss(&self.program.model(x, data, &()), data, &());
        assert!(
            (plain - self.expected[0]).abs() < self.rounding::<f64>(),
            "{plain} for {self:?}"
        );
    }
}

#[test]
fn random_programs_agree_in_every_mode() {
    for_each_seed(1, check_program);
}

fn check_program(generator: &mut Xoshiro256PlusPlus, seed: u64) {
    let case = Case::next(generator);
    case.assert_modes_agree::<f64>();
    case.assert_modes_agree::<f32>();
    case.assert_differences_agree();
    if seed.is_multiple_of(10) {
        case.assert_history_is_immaterial(Case::with_ballast);
        case.assert_history_is_immaterial(|case| case.function(Planning::Never));
        case.assert_sparse_hessian_is_whole();
    }
}

#[test]
fn random_nests_agree_with_their_plain_twins() {
    for_each_seed(5, |generator, _| forms::check(generator));
}

#[test]
fn random_loops_agree_rolled_and_explicit() {
    for_each_seed(10, |generator, _| repeats::check(generator, 1));
}

#[test]
fn random_neighbouring_loops_agree_once_planned() {
    for_each_seed(2, |generator, _| neighbours::check(generator));
}

#[test]
fn random_loops_agree_when_rolled_as_they_are_traced() {
    for_each_seed(400, |generator, _| repeats::check(generator, 100));
}

/// The interpreter's answers come from this same test, in a process where kernels are off.
#[test]
fn the_back_ends_give_the_same_bits() {
    let digest = AtomicU64::new(0);
    for_each_seed(1, |generator, seed| {
        let case = Case::next(generator);
        if case.program.has_long_sequence() {
            return; // Only a plan with kernels rolls one, so the two would round differently.
        }
        let answers = (seed, case.bits::<f64>(), case.bits::<f32>());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(answers);
        digest.fetch_xor(hash, Ordering::Relaxed);
    });
    let line = format!("digest {:016x}", digest.into_inner());
    if std::env::var("CURVET_NATIVE").as_deref() == Ok("off") {
        return println!("{line}");
    }
    let interpreted = Command::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "the_back_ends_give_the_same_bits"])
        .env("CURVET_NATIVE", "off")
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&interpreted.stdout).contains(&line));
}

/// A check that is `cost` times as slow gets as many times fewer seeds.
fn for_each_seed(cost: u64, check: impl Fn(&mut Xoshiro256PlusPlus, u64) + Sync + RefUnwindSafe) {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
    };
    let (first, count) = (
        setting("CURVET_FIRST_SEED", 0),
        setting("CURVET_PROGRAMS", 250).div_ceil(cost),
    );
    let check = |seed: u64| check(&mut Xoshiro256PlusPlus::seed_from_u64(seed), seed);
    let failed: Vec<u64> = (first..first + count)
        .into_par_iter()
        .filter(|&seed| std::panic::catch_unwind(|| check(seed)).is_err())
        .collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
