//! A user's program for WebAssembly with no operating system. A failed assertion is a trap.

use std::time::Duration;

use curvet::prelude::*;

fn main() -> Result<(), curvet::Error> {
    // Enough terms and calls for a plan.
    let mut f = Function::new(|x| x.iter().map(|x| x.sin() * x).sum());
    for call in 0..100 {
        let x: Vec<f64> = (call..call + 500).map(|it| f64::from(it) / 99.0).collect();
        for (slope, x) in f.gradient(&x)?.into_iter().zip(x) {
            assert!((slope - (x.sin() + x * x.cos())).abs() < 1e-13);
        }
    }

    let mut valley = Function::new(|x| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2));
    let lowest = minimize(&mut valley, &[-1.2, 1.0], Lbfgs::default())?;
    assert!(lowest.converged() && (lowest.x()[0] - 1.0).abs() < 1e-6);
    let timed = Minimizer::default().max_time(Duration::from_secs(1));
    let refusal = timed.minimize(&mut valley, &[-1.2, 1.0], Lbfgs::default());
    assert!(matches!(refusal, Err(sam::Error::NoClock)));

    let samples = [0.0_f64, 1.0, 2.0, 3.0].map(|t| (t, 2.0 * (-0.5 * t).exp()));
    let misfits = |b: &[Var]| samples.map(|(t, y)| b[0] * (-b[1] * t).exp() - y).to_vec();
    assert!((fit(misfits, &[1.0, 1.0])?.parameters()[1] - 0.5).abs() < 1e-8);

    let lowest = Constrained::new(|x| x[0] + x[1])
        .subject_to(|x| vec![x[0] * x[0] + x[1] * x[1]], &[2.0], &[2.0])
        .minimize(&[-1.0, 0.0])?;
    assert!(lowest.converged() && (lowest.value() + 2.0).abs() < 1e-7);

    // Wide enough for the work that elsewhere goes to threads.
    let (inputs, labels) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
    let network = Mlp::new(&[2, 200, 200, 2], Activation::Tanh)?;
    let optimizer = AutoSoap::new(&network.shapes());
    let mut trainer = Trainer::new(network, Loss::cross_entropy(), optimizer)?;
    trainer.run_epochs(&inputs, &labels, 100)?;
    assert_eq!(trainer.network().classify(&inputs)?, labels);
    let refusal = trainer.network().save("xor.safetensors").unwrap_err();
    assert!(refusal.to_string().contains("not supported"));
    Ok(())
}
