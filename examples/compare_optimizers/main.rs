//! AutoSoap and AutoSam, untuned, against baselines whose rate is tuned for each task.

mod custom;
mod hard;
mod models;
mod structured;
mod tasks;
mod unseen;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use common::{Outcome, median};
use curvet::prelude::*;
use rayon::prelude::*;
use tasks::{TASKS, Task};

/// Compares untuned AutoSoap and AutoSam with tuned Adam and Nesterov, at equal steps and at equal time.
#[derive(Parser)]
struct Arguments {
    /// The number of runs in each median
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Only this task, by its name in the table; may be repeated
    #[arg(long)]
    task: Vec<String>,
    /// Multiplies the untuned methods' losses by this
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Leaves out the baselines, and prints the median and worst run of AutoSam, and then of AutoSoap
    #[arg(long)]
    alone: bool,
}

#[derive(Clone, Copy)]
enum Method {
    CosineAdam,
    /// At a constant rate, averaged over the last tenth or so of the run.
    AveragedAdam,
    /// With momentum 0.9 and cosine decay.
    Nesterov,
    AutoSam,
    AutoSoap,
}

/// The score of one run, and the time spent in its steps. `setting` is a baseline's rate, or the
/// factor on an untuned method's losses.
fn run(
    task: &Task,
    method: Method,
    setting: f64,
    steps: u64,
    seed: u64,
) -> Outcome<(f64, Duration)> {
    let mut instance = (task.instance)(seed)?;
    let (mut optimizer, scale): (Box<dyn Optimizer<Scalar = f64>>, f64) = match method {
        Method::CosineAdam => (Box::new(Adam::new(Schedule::cosine(setting, steps))), 1.0),
        Method::AveragedAdam => (Box::new(Adam::new(setting)), 1.0),
        Method::Nesterov => (
            Box::new(Momentum::nesterov(Schedule::cosine(setting, steps), 0.9)),
            1.0,
        ),
        Method::AutoSam => (Box::new(AutoSam::default()), setting),
        Method::AutoSoap => (Box::new(AutoSoap::new(&instance.shapes())), setting),
    };
    let (mut w, mut average, mut time) = (instance.start(), instance.start(), Duration::ZERO);
    for step in 0..steps {
        let problem = instance.next_batch(step as f64 / steps as f64)?;
        let began = Instant::now();
        match if scale == 1.0 {
            optimizer.step(problem, &mut w)
        } else {
            optimizer.step(&mut Scaled(problem, scale), &mut w)
        } {
            Err(sam::Error::Diverged { .. }) => return Ok((f64::INFINITY, time)),
            outcome => outcome?,
        };
        time += began.elapsed();
        if let Method::AveragedAdam = method {
            average
                .iter_mut()
                .zip(&w)
                .for_each(|(mean, w)| *mean += (w - *mean) / (1.0 + 0.1 * step as f64));
        }
    }
    Ok((
        instance.score(if let Method::AveragedAdam = method {
            &average
        } else {
            optimizer.estimate(&w)
        })?,
        time,
    ))
}

struct Scaled<'a>(&'a mut dyn Curvature<Scalar = f64>, f64);

impl Objective for Scaled<'_> {
    type Scalar = f64;

    fn gradient_into(&mut self, w: &[f64], gradient: &mut [f64]) -> Result<f64, sam::Error> {
        let value = self.0.gradient_into(w, gradient)?;
        gradient.iter_mut().for_each(|entry| *entry *= self.1);
        Ok(value * self.1)
    }

    fn value(&mut self, w: &[f64]) -> Result<f64, sam::Error> {
        Ok(self.0.value(w)? * self.1)
    }
}

impl Curvature for Scaled<'_> {
    fn curvature_product_into(
        &mut self,
        w: &[f64],
        v: &[f64],
        product: &mut [f64],
    ) -> Result<(), sam::Error> {
        self.0.curvature_product_into(w, v, product)?;
        product.iter_mut().for_each(|entry| *entry *= self.1);
        Ok(())
    }
}

struct Summary {
    median: f64,
    worst: f64,
    seconds: f64,
}

fn summarize(
    task: &Task,
    method: Method,
    setting: f64,
    steps: u64,
    seeds: u64,
) -> Outcome<Summary> {
    let runs: Vec<_> = (0..seeds)
        .into_par_iter()
        .map(|seed| run(task, method, setting, steps, seed))
        .collect::<Outcome<_>>()?;
    let scores = || runs.iter().map(|run| run.0);
    Ok(Summary {
        median: median(scores()),
        worst: scores().fold(0.0, f64::max),
        seconds: median(runs.iter().map(|run| run.1.as_secs_f64())),
    })
}

/// The best power of two for the rate, and its results. The search goes each way from `first`
/// until two rates in a row are worse, on the very seeds that are reported.
fn tune(task: &Task, method: Method, first: i32, seeds: u64) -> Outcome<(i32, Summary)> {
    let at = |exponent| summarize(task, method, 2_f64.powi(exponent), task.steps, seeds);
    let mut best = (first, at(first)?);
    for direction in [1, -1] {
        let mut exponent = first + direction;
        while (exponent - best.0).abs() <= 2 {
            let summary = at(exponent)?;
            if summary.median < best.1.median {
                best = (exponent, summary);
            }
            exponent += direction;
        }
    }
    Ok(best)
}

fn figure(score: f64) -> String {
    if score >= 0.01 {
        format!("{score:.3}")
    } else {
        format!("{score:.1e}")
    }
}

/// An untuned method's scores over cosine Adam's: at equal steps, and in the time that Adam took.
fn ratios(
    task: &Task,
    method: Method,
    scale: f64,
    seeds: u64,
    adam: &Summary,
) -> Outcome<([f64; 2], f64)> {
    let ours = summarize(task, method, scale, task.steps, seeds)?;
    let cost = ours.seconds / adam.seconds;
    let timed = summarize(
        task,
        method,
        scale,
        (task.steps as f64 / cost) as u64,
        seeds,
    )?;
    Ok(([ours.median, timed.median].map(|it| it / adam.median), cost))
}

fn print_comparison(tasks: &[&Task], scale: f64, seeds: u64) -> Outcome {
    println!(
        "| task | cosine Adam | averaged Adam | Nesterov | AutoSam | in Adam's time | AutoSoap | in Adam's time | its time a step |"
    );
    println!("|---|{}", "--:|".repeat(8));
    let mut means = [1.0; 6];
    for task in tasks {
        let (exponent, adam) = tune(task, Method::CosineAdam, -5, seeds)?;
        let averaged = tune(task, Method::AveragedAdam, -6, seeds)?.1.median;
        let nesterov = tune(task, Method::Nesterov, -4, seeds)?.1.median;
        let (sam, _) = ratios(task, Method::AutoSam, scale, seeds, &adam)?;
        let (soap, cost) = ratios(task, Method::AutoSoap, scale, seeds, &adam)?;
        let row = [
            averaged / adam.median,
            nesterov / adam.median,
            sam[0],
            sam[1],
            soap[0],
            soap[1],
        ];
        (means.iter_mut().zip(row))
            .for_each(|(mean, ratio)| *mean *= ratio.powf(1.0 / tasks.len() as f64));
        let (name, score, cells) = (task.name, figure(adam.median), row.map(figure).join(" | "));
        println!("| {name} | {score} (2^{exponent}) | {cells} | {cost:.1}x |");
    }
    println!("| geometric mean | | {} | |", means.map(figure).join(" | "));
    Ok(())
}

fn print_alone(tasks: &[&Task], scale: f64, seeds: u64) -> Outcome {
    println!("| task | median | worst | AutoSoap's median | worst |\n|---|--:|--:|--:|--:|");
    for task in tasks {
        let sam = summarize(task, Method::AutoSam, scale, task.steps, seeds)?;
        let soap = summarize(task, Method::AutoSoap, scale, task.steps, seeds)?;
        let cells = [sam.median, sam.worst, soap.median, soap.worst].map(figure);
        println!("| {} | {} |", task.name, cells.join(" | "));
    }
    Ok(())
}

fn main() -> ExitCode {
    let Arguments {
        seeds,
        task: names,
        scale,
        alone,
    } = Arguments::parse();
    common::run(|| {
        let sets: [(&str, &[Task]); 5] = [
            ("both methods were tuned on", &TASKS),
            ("AutoSoap was tuned on", &models::TASKS),
            ("changes to AutoSoap were watched on", &structured::TASKS),
            ("were written for AutoSoap's weak points", &hard::TASKS),
            ("were held out", &unseen::TASKS),
        ];
        let known: Vec<&str> = sets
            .iter()
            .flat_map(|set| set.1)
            .map(|task| task.name)
            .collect();
        if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
            return Err(format!("there is no task {name:?}: the tasks are {known:?}").into());
        }
        if !(scale > 0.0 && scale.is_finite()) {
            return Err(format!("the scale is {scale}, but it must be positive and finite").into());
        }
        let print = if alone { print_alone } else { print_comparison };
        for (title, tasks) in sets {
            let is_chosen =
                |task: &&Task| names.is_empty() || names.iter().any(|name| name == task.name);
            let chosen: Vec<&Task> = tasks.iter().filter(is_chosen).collect();
            if !chosen.is_empty() {
                println!("Tasks that {title}:\n");
                print(&chosen, scale, seeds)?;
                println!();
            }
        }
        if !alone {
            println!(
                "Cosine Adam's column has its score and best rate. The others are scores over that score."
            );
        }
        Ok(())
    })
}
