//! A user's program, which `run` builds outside the checkout.

use curvet::prelude::*;

fn main() -> Result<(), curvet::Error> {
    let samples = [0.0_f64, 1.0, 2.0, 3.0].map(|t| (t, 2.0 * (-0.5 * t).exp()));
    let misfits = |b: &[Var]| samples.map(|(t, y)| b[0] * (-b[1] * t).exp() - y).to_vec();
    let decay = fit(misfits, &[1.0, 1.0])?;
    assert!((decay.parameters()[1] - 0.5).abs() < 1e-8, "{decay}");

    let lowest = Constrained::new(|x| x[0] + x[1])
        .subject_to(|x| vec![x[0] * x[0] + x[1] * x[1]], &[2.0], &[2.0])
        .minimize(&[-1.0, 0.0])?;
    assert!(lowest.converged() && (lowest.value() + 2.0).abs() < 1e-7);

    let (inputs, labels) = ([0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0], [0, 1, 1, 0]);
    let network = Mlp::new(&[2, 8, 2], Activation::Tanh)?;
    let optimizer = AutoSoap::new(&network.shapes());
    let mut trainer = Trainer::new(network, Loss::cross_entropy(), optimizer)?;
    trainer.run_epochs(&inputs, &labels, 200)?;
    trainer.network().save("xor.safetensors")?;
    let network: Mlp = Mlp::load("xor.safetensors")?;
    assert_eq!(network.classify(&inputs)?, labels);

    println!("fitted, solved and trained");
    Ok(())
}
