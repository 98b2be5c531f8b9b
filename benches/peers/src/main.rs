//! One engine on one workload, as compare.py asks for it, or `costs`, `everyday`, `models`, `field`, `kept`,
//! `physics`, `simulations` or `solvers`.

mod by_hand;
mod costs;
mod engines;
mod everyday;
mod kept;
mod models;
mod physics;
mod simulations;
mod solvers;
mod workloads;

use std::path::Path;
use std::time::{Duration, Instant};

use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// The best of several short runs. Calls are numbered, so that each has a new point.
fn seconds_a_call(mut call: impl FnMut(usize)) -> f64 {
    let (mut best, mut calls, mut done, deadline) =
        (f64::MAX, 2, 0, Instant::now() + Duration::from_millis(150));
    // The last call of an earlier run may have been at this point.
    call(1);
    while Instant::now() < deadline {
        let began = Instant::now();
        (done..done + calls).for_each(&mut call);
        let elapsed = began.elapsed().as_secs_f64();
        (best, done) = (best.min(elapsed / calls as f64), done + calls);
        calls *= if elapsed < 1e-3 { 2 } else { 1 };
    }
    best
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [command, folder, filters @ ..] = &arguments[..]
        && ["models", "field"].contains(&command.as_str())
    {
        let rows = match command.as_str() {
            "models" => models::ROWS,
            _ => models::field::ROWS,
        };
        models::print_all(rows, Path::new(folder), filters);
        return Ok(());
    }
    if let [command, filters @ ..] = &arguments[..]
        && command == "everyday"
    {
        everyday::print_all(filters);
        return Ok(());
    }
    if let [command, folder] = &arguments[..]
        && ["solvers", "kept", "physics", "simulations"].contains(&command.as_str())
    {
        return match command.as_str() {
            "solvers" => solvers::save_all(Path::new(folder)),
            "physics" => physics::save_all(Path::new(folder)),
            "simulations" => simulations::save_all(Path::new(folder)),
            _ => kept::save_all(Path::new(folder)),
        };
    }
    let [name, workload, folder] = &arguments[..] else {
        costs::print_all();
        return Ok(());
    };
    let (mut engine, began) = (engines::engine(name, workload), Instant::now());
    engine.gradient(0);
    let first = began.elapsed().as_secs_f64();
    // Long enough for a tape to be planned, so that the form that is timed is also checked.
    (0..100).for_each(|call| engine.second(call));
    let peak = HEAP.peak_usage();
    for (name, entries) in engine.results() {
        std::fs::write(
            Path::new(folder).join(name),
            entries
                .iter()
                .flat_map(|entry| entry.to_ne_bytes())
                .collect::<Vec<u8>>(),
        )?;
    }
    println!("{first}");
    for request in std::io::stdin().lines() {
        let steps = engine.steps_a_call() as f64;
        match request?.as_str() {
            "gradient" => println!("{}", seconds_a_call(|call| engine.gradient(call)) / steps),
            "second" => println!("{}", seconds_a_call(|call| engine.second(call)) / steps),
            _ => println!("{peak}"),
        }
    }
    Ok(())
}
