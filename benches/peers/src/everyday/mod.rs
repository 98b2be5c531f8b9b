//! Ten workloads as a user would write them, beside a simple tape. Every call is at a new point.
#![allow(
    clippy::needless_range_loop,
    reason = "they are written with indices, as such code is"
)]

mod adaptive;
mod arm;
mod attention;
mod burgers;
mod cholesky;
mod cliffs;
mod cluster;
mod counts;
mod further;
mod kalman;
mod nested;
mod number;
mod schools;
mod selects;
mod solid;
mod tape;
mod ties;
mod unseen;
mod walk;

use std::hint::black_box;
use std::time::Instant;

use dual::{Function, Var};
use number::Number;
use tape::Tape;
use walk::{Draw, Walk};

trait Model: Sync {
    fn value<T: Number>(&self, x: &[T]) -> T;
}

/// A model, and another spelling of it for Curvet.
struct Respelled<M>(M, fn(&M, &[Var]) -> Var);

type Call<'a> = Box<dyn FnMut(&[f64]) + 'a>;

pub fn print_all(filters: &[String]) {
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    print_head();
    macro_rules! rows {
        ($($name:ident $seed:literal)*) => {$(
            if is_wanted(stringify!($name)) {
                print_row(stringify!($name), $name::case(&mut Draw($seed)));
            }
        )*};
    }
    rows!(counts 1 kalman 2 arm 3 cluster 4 solid 5 burgers 6 attention 7 cholesky 8 adaptive 9 schools 10);
    if is_wanted("selects") {
        selects::print_all();
    }
    if is_wanted("ties") {
        ties::print_all();
    }
    if is_wanted("spellings") {
        print_spellings();
    }
    let tables: [(&str, fn()); 5] = [
        ("further", further::print_all),
        ("filters", kalman::print_widths),
        ("cliffs", cliffs::print_all),
        ("nested", nested::print_all),
        ("unseen", unseen::print_all),
    ];
    for (_, print) in tables.into_iter().filter(|table| is_wanted(table.0)) {
        print();
    }
}

fn print_head() {
    println!(
        "\n| workload | operations | plain µs | first call | first 100 | gradient | in `f32` | H v | simple tape | over the tape | checks |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
}

/// The workloads whose branches change, written so that they need no new recording.
fn print_spellings() {
    fn print<M: Model>(name: &str, (model, walk): (Respelled<M>, Walk)) {
        println!("| {name} | {} |", figure(model.in_plain_values(&walk)));
    }
    println!("\n| workload | gradient |\n|---|--:|");
    print("cluster with `select`", cluster::with_select(&mut Draw(4)));
    print("burgers with `select`", burgers::with_select(&mut Draw(6)));
    print(
        "adaptive with `iterate_while`",
        adaptive::with_iterate_while(&mut Draw(9)),
    );
}

/// A warm gradient's time over the plain function's.
fn in_plain_values(model: &impl Model, walk: &Walk) -> f64 {
    weigh(model, Function::new(|x| model.value(x)), walk)
}

impl<M: Model> Respelled<M> {
    fn in_plain_values(&self, walk: &Walk) -> f64 {
        weigh(&self.0, Function::new(|x| self.1(&self.0, x)), walk)
    }
}

fn weigh(model: &impl Model, mut f: Function, walk: &Walk) -> f64 {
    let [plain, gradient] = {
        let mut out = walk.clone().step().to_vec();
        race(
            walk,
            [
                Box::new(|x| _ = black_box(model.value(x))),
                Box::new(|x| _ = f.gradient_into(x, &mut out).unwrap()),
            ],
        )
    };
    let x = walk.clone().step().to_vec();
    let mut by_tape = x.clone();
    Tape::new().gradient(|x| model.value(x), &x, &mut by_tape);
    assert_agrees(&f.gradient(&x).unwrap(), &by_tape);
    ratio(&gradient, &plain)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The seconds of each call in each round, once it is warm. They take turns of about 10 ms.
fn race<const N: usize>(walk: &Walk, calls: [Call; N]) -> [Vec<f64>; N] {
    let mut runners = calls.map(|mut call| {
        let (mut walk, began, mut made, mut last) = (walk.clone(), Instant::now(), 0, 0.0);
        while began.elapsed().as_millis() < if made < 400 { 1000 } else { 20 } {
            (last, made) = (walk.time(10, &mut call), made + 10);
        }
        (
            walk,
            call,
            ((0.01 / last) as usize).clamp(4, 100_000),
            Vec::new(),
        )
    });
    for _ in 0..15 {
        for (walk, call, count, times) in &mut runners {
            times.push(walk.time(*count, call));
        }
    }
    runners.map(|runner| runner.3)
}

/// The median of the rounds' own ratios.
fn ratio(times: &[f64], units: &[f64]) -> f64 {
    median(
        times
            .iter()
            .zip(units)
            .map(|(time, unit)| time / unit)
            .collect(),
    )
}

fn gradient_of(mut f: Function) -> Call {
    let mut out = Vec::new();
    Box::new(move |x| {
        out.resize(x.len(), 0.0);
        f.gradient_into(x, &mut out).unwrap();
    })
}

fn figure(value: f64) -> String {
    let decimals = [0.995, 9.95].into_iter().filter(|&limit| value < limit);
    format!("{value:.*}", decimals.count())
}

fn assert_agrees(found: &[f64], expected: &[f64]) {
    let length = |entries: &mut dyn Iterator<Item = f64>| entries.fold(0.0, f64::hypot);
    let gap = length(&mut found.iter().zip(expected).map(|(a, b)| a - b));
    assert!(
        gap <= 1e-7 * length(&mut expected.iter().copied()),
        "a gradient is wrong"
    );
}

fn print_row(name: &str, (model, mut walk): (impl Model, Walk)) {
    let model = &model;
    let fresh = || Function::new(|x| model.value(x));
    let (firsts, earlies): (Vec<f64>, Vec<f64>) = (0..5)
        .map(|_| {
            let (mut call, mut walk) = (gradient_of(fresh()), walk.clone());
            let first = walk.time(1, &mut call);
            (first, (first + 99.0 * walk.time(99, &mut call)) / 100.0)
        })
        .unzip();

    let v = walk.clone().step().to_vec();
    let [mut by_tape, mut product] = [v.clone(), v.clone()];
    let (mut tape, mut second, mut single) =
        (Tape::new(), fresh(), fresh().with_precision::<f32>());
    let [mut narrow, mut narrow_gradient] = [(); 2].map(|()| vec![0.0; v.len()]);
    let [plain, gradient, in_single, hessian, simple] = race(
        &walk,
        [
            Box::new(|x| _ = black_box(model.value(x))),
            gradient_of(fresh()),
            Box::new(|x| {
                (narrow.iter_mut().zip(x)).for_each(|(narrow, &x)| *narrow = x as f32);
                single.gradient_into(&narrow, &mut narrow_gradient).unwrap();
            }),
            Box::new(|x| second.hessian_product_into(x, &v, &mut product).unwrap()),
            Box::new(|x| tape.gradient(|x| model.value(x), x, &mut by_tape)),
        ],
    );
    let share = share_of_checks(model, &walk);

    let x = walk.step();
    tape.gradient(|x| model.value(x), x, &mut by_tape);
    for mut f in [second, fresh()] {
        assert_agrees(&f.gradient(x).unwrap(), &by_tape);
    }
    let unit = median(plain.clone());
    let early = [firsts, earlies].map(|times| median(times) / unit);
    let steady = [&gradient, &in_single, &hessian, &simple].map(|times| ratio(times, &plain));
    let cells = early
        .into_iter()
        .chain(steady)
        .chain([ratio(&gradient, &simple)]);
    let cells: Vec<String> = [1e6 * unit].into_iter().chain(cells).map(figure).collect();
    println!(
        "| {name} | {} | {} | {:.1}% |",
        tape.operations,
        cells.join(" | "),
        100.0 * share
    );
}

/// The time that a warm function spends running its closure to check it, over the rest of its time.
/// Checks are too rare for a median to see.
fn share_of_checks(model: &impl Model, walk: &Walk) -> f64 {
    let inside = std::sync::Mutex::new(0.0);
    let mut f = Function::new(|x| {
        let began = Instant::now();
        let value = model.value(x);
        *inside.lock().unwrap() += began.elapsed().as_secs_f64();
        value
    });
    let (mut walk, mut out) = (walk.clone(), walk.clone().step().to_vec());
    walk.time(200, |x| _ = f.gradient_into(x, &mut out).unwrap());
    if f.recordings() > 100 {
        return 0.0;
    }
    let (before, began, mut total) = (*inside.lock().unwrap(), Instant::now(), 0.0);
    while began.elapsed().as_secs() < 3 {
        total += 128.0 * walk.time(128, |x| _ = f.gradient_into(x, &mut out).unwrap());
    }
    let checking = *inside.lock().unwrap() - before;
    checking / (total - checking)
}
