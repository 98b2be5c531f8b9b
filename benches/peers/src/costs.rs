//! Curvet against itself: what second order, size, planning and checks for NaN cost.

use std::hint::black_box;
use std::time::Instant;

use dual::{Function, Planning};

use crate::engines::{Curvet, Engine, engine};
use crate::workloads::{Network, Workload};
use crate::{HEAP, seconds_a_call};

pub fn print_all() {
    second_order_and_size();
    checks_for_non_finite_results();
    planning_never_costs_much();
    memory_of_a_large_network();
}

/// The best time of each of two calls, which take turns.
fn race<S: ?Sized>(state: &mut S, calls: [fn(&mut S, usize); 2]) -> [f64; 2] {
    (0..5).fold([f64::MAX; 2], |best, _| {
        [0, 1].map(|side| best[side].min(seconds_a_call(|call| calls[side](state, call))))
    })
}

fn second_order_and_size() {
    println!(
        "\n| network, batch | weights | gradient + G v, in gradients | ns a weight and sample |\n|---|--:|--:|--:|"
    );
    let sizes: [(&[usize], usize); 6] = [
        (&[2, 10, 10, 4], 10),
        (&[64, 32, 10], 32),
        (&[64, 64, 64, 10], 32),
        (&[220, 220, 220, 10], 32),
        (&[700, 700, 700, 10], 32),
        (&[784, 512, 512, 10], 256),
    ];
    for (sizes, batch) in sizes {
        let network = Network { sizes, batch };
        let weights = Workload::Network(network).inputs().1.len();
        let [gradient, both] = race(
            &mut Curvet::of_network::<f64>(network),
            [Engine::gradient, Engine::second],
        );
        println!(
            "| {sizes:?}, {batch} | {weights} | {:.2} | {:.2} |",
            both / gradient,
            1e9 * both / (weights * batch) as f64
        );
    }
}

/// An ordinary call pays for care only by looking at its result as it copies it out. This times
/// that loop, at the same SIMD level, against a plain copy.
fn checks_for_non_finite_results() {
    println!("\n| workload | checking the result, as a share of a gradient |\n|---|--:|");
    let checked_copy = |[source, target]: &mut [Vec<f64>; 2], _| {
        let copy = |finite: bool, (target, source): (&mut f64, &f64)| {
            *target = *source;
            finite & (source.abs() < f64::INFINITY)
        };
        black_box(pulp::Arch::new().dispatch(
            #[inline(always)]
            || target.iter_mut().zip(black_box(&*source)).fold(true, copy),
        ));
    };
    for name in [
        "paper",
        "digits",
        "rosenbrock-1000",
        "rosenbrock-100000",
        "logistic-loops",
        "springs",
        "lotka-volterra",
    ] {
        let mut buffers = [(); 2].map(|()| Workload::named(name).inputs().1);
        let [checked, plain] = race(
            &mut buffers,
            [checked_copy, |[source, target], _| {
                target.copy_from_slice(black_box(source))
            }],
        );
        let [gradient, _] = race(
            &mut *engine("curvet", name),
            [Engine::gradient, Engine::gradient],
        );
        println!("| {name} | {:.1}% |", 100.0 * (checked - plain) / gradient);
    }
}

/// The time from the start to the end of each call, at its best over several runs.
fn run_times(workload: Workload, planning: Planning, calls: usize, values_only: bool) -> Vec<f64> {
    let (points, mut out) = workload.inputs();
    let mut best = vec![f64::MAX; calls];
    for _ in 0..7 {
        let (mut f, began) = (
            Function::new(|x| workload.value(x)).with_planning(planning),
            Instant::now(),
        );
        for (best, x) in best.iter_mut().zip(points.iter().cycle()) {
            if values_only {
                f.value(x)
            } else {
                f.gradient_into(x, &mut out)
            }
            .unwrap();
            *best = best.min(began.elapsed().as_secs_f64());
        }
    }
    best
}

fn planning_never_costs_much() {
    println!(
        "\n| workload | worst time over the unplanned, for 1 to 300 gradients | for values |\n|---|--:|--:|"
    );
    for name in [
        "paper",
        "rosenbrock-1000",
        "rosenbrock-100000",
        "logistic-loops",
        "springs",
        "lotka-volterra",
        "flipping-branch",
        "mixture",
    ] {
        let [gradients, values] = [false, true].map(|values_only| {
            let [planned, plain] = [Planning::Automatic, Planning::Never]
                .map(|planning| run_times(Workload::named(name), planning, 300, values_only));
            planned
                .iter()
                .zip(plain)
                .map(|(planned, plain)| planned / plain)
                .fold(0.0, f64::max)
        });
        println!("| {name} | {gradients:.2} | {values:.2} |");
    }
}

fn memory_of_a_large_network() {
    let network = Network {
        sizes: &[2000, 2000, 3000, 10],
        batch: 8,
    };
    let (weight_bytes, mut engine) = (
        8 * Workload::Network(network).inputs().1.len(),
        Curvet::of_network::<f64>(network),
    );
    let buffers = HEAP.current_usage();
    HEAP.reset_peak_usage();
    (0..3).for_each(|call| engine.second(call));
    let times = (HEAP.peak_usage() - buffers) as f64 / weight_bytes as f64;
    println!(
        "\nGradient + G v for {} weights takes {times:.1} times their size, beyond the caller's buffers.",
        weight_bytes / 8
    );
}
