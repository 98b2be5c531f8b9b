//! Saved networks and checkpoints. Those in `tests/files` must open in every later release.

use std::collections::HashMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use curvet::NetworkModel;
use curvet::dual::Precision;
use curvet::prelude::*;
use safetensors::SafeTensors;

use crate::online::every_optimizer;
use crate::{Outcome, assert_close, assert_fails};
use common::{generator, regions};

pub fn released(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/files")
        .join(name)
}

/// A copy of a file with one text of its header changed.
pub fn edited(from: &Path, to: &Path, key: &str, value: &str) -> Outcome {
    let bytes = fs::read(from)?;
    let mut texts = SafeTensors::read_metadata(&bytes)?
        .1
        .metadata()
        .clone()
        .unwrap();
    texts.insert(key.into(), value.into());
    Ok(fs::write(
        to,
        safetensors::serialize(SafeTensors::deserialize(&bytes)?.tensors(), Some(texts))?,
    )?)
}

type ByName<V> = HashMap<String, V>;

/// The texts and tensors of a file, whose order in it is arbitrary.
pub fn contents(path: &Path) -> Outcome<(ByName<String>, ByName<Vec<u8>>)> {
    let bytes = fs::read(path)?;
    let tensors = SafeTensors::deserialize(&bytes)?
        .iter()
        .map(|(name, view)| (name.into(), view.data().to_vec()))
        .collect();
    Ok((
        SafeTensors::read_metadata(&bytes)?
            .1
            .metadata()
            .clone()
            .unwrap(),
        tensors,
    ))
}

pub fn small_network() -> Outcome<Mlp> {
    Ok(Mlp::from_weights(
        &[2, 3, 2],
        Activation::Relu,
        (1..=17)
            .map(|weight| f64::from(weight) / 8.0 - 1.0)
            .collect(),
    )?)
}

pub const INPUTS: [f64; 10] = [1.0, 2.0, -3.0, 0.5, -1.0, -2.0, -4.0, -1.0, 0.0, -3.0];
pub const LABELS: [usize; 5] = [0, 1, 0, 1, 1];

/// It pauses after 8 steps, in the middle of an epoch.
pub fn small_trainer() -> Outcome<Trainer<'static>> {
    let trainer = Trainer::new(small_network()?, Loss::cross_entropy(), AutoSam::default())?
        .batch_size(2)
        .seed(7);
    let pause = |progress: curvet::Progress| {
        if progress.steps == 8 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    Ok(trainer
        .held_out(&INPUTS, &LABELS)
        .patience(100)
        .report_every(4)
        .observer(pause))
}

#[test]
fn a_network_file_has_pytorch_s_names_and_layout() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("network.safetensors");
    small_network()?.save(&path)?;
    let bytes = fs::read(&path)?;
    let file = SafeTensors::deserialize(&bytes)?;
    let expected: [(&str, &[usize], &[u8]); 4] = [
        ("0.weight", &[3, 2], &[1, 4, 2, 5, 3, 6]),
        ("0.bias", &[3], &[7, 8, 9]),
        ("2.weight", &[2, 3], &[10, 12, 14, 11, 13, 15]),
        ("2.bias", &[2], &[16, 17]),
    ];
    assert_eq!(file.len(), expected.len());
    for (name, shape, places) in expected {
        let entries: Vec<u8> = places
            .iter()
            .flat_map(|&place| (f64::from(place) / 8.0 - 1.0).to_le_bytes())
            .collect();
        assert_eq!(
            (file.tensor(name)?.shape(), file.tensor(name)?.data()),
            (shape, &entries[..])
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs CURVET_PYTHON, a Python with numpy and safetensors"]
fn python_gets_the_same_predictions() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (path, network) = (
        folder.path().join("network.safetensors"),
        regions::network(1)?.standardized(&INPUTS[..4], &INPUTS[2..])?,
    );
    network.save(&path)?;
    let python = std::env::var_os("CURVET_PYTHON").ok_or("set CURVET_PYTHON")?;
    let output = std::process::Command::new(python)
        .arg(released("predict.py"))
        .arg(&path)
        .arg(serde_json::to_string(&INPUTS)?)
        .output()?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_close(
        &serde_json::from_slice::<Vec<f64>>(&output.stdout)?,
        &network.predict(&INPUTS)?,
        1e-13,
    );
    Ok(())
}

#[test]
fn files_of_version_1_open_whole() -> Outcome {
    assert_eq!(
        Mlp::load(released("network-1.safetensors"))?,
        small_network()?
    );
    let json = r#"{"sizes":[1,1],"activation":"softplus","weights":[0.5,-2.0]}"#;
    let network = Mlp::from_weights(&[1, 1], Activation::Softplus, vec![0.5, -2.0])?;
    assert_eq!(
        (
            serde_json::from_str::<Mlp>(json)?,
            serde_json::to_string(&network)?
        ),
        (network, json.into())
    );
    assert_fails(
        serde_json::from_str::<Mlp>(&json.replace("1,1", "2,1")),
        "have 3 weights, not 2",
    );

    let (folder, mut resumed, mut unbroken) =
        (tempfile::tempdir()?, small_trainer()?, small_trainer()?);
    resumed.resume(released("checkpoint-1.safetensors"))?;
    resumed.save(folder.path().join("again"))?;
    let (mut again, mut first) = (
        contents(&folder.path().join("again"))?,
        contents(&released("checkpoint-1.safetensors"))?,
    );
    first.0.remove("curvet.version");
    again.0.retain(|key, _| first.0.contains_key(key));
    assert_eq!(again, first);
    for _ in 0..2 {
        unbroken.run_epochs(&INPUTS, &LABELS, 6)?;
    }
    resumed.run_epochs(&INPUTS, &LABELS, 6)?;
    assert_close(
        resumed.network().weights(),
        unbroken.network().weights(),
        1e-9,
    );
    Ok(())
}

pub fn standardized_network() -> Outcome<Mlp> {
    Ok(small_network()?.standardized(&[0.0, 1.0, 4.0, 2.0], &[1.0, -8.0, 2.0, 0.0])?)
}

pub fn standardized_trainer() -> Outcome<Trainer<'static, NetworkModel<f64, f64>>> {
    let network = standardized_network()?;
    let optimizer = AutoSoap::new(&network.shapes());
    Ok(Trainer::new(
        network,
        Loss::squared_error().weight_decay(0.001),
        optimizer,
    )?
    .batch_size(2))
}

fn function_trainer() -> Outcome<Trainer<'static, curvet::FunctionModel<'static>>> {
    let optimizer = Adam::new(Schedule::cosine(0.1, 100));
    Ok(
        Trainer::for_function(crate::own_models::line(), &[0.0; 2], (1, 1), optimizer)?
            .batch_size(4),
    )
}

#[test]
fn files_of_version_2_open_whole() -> Outcome {
    assert_eq!(
        Mlp::load(released("network-2.safetensors"))?,
        standardized_network()?
    );
    let folder = tempfile::tempdir()?;
    let again = folder.path().join("again");
    let (mut network, path) = (
        standardized_trainer()?,
        released("checkpoint-2.safetensors"),
    );
    network.resume(&path)?;
    network.save(&again)?;
    assert_eq!((network.steps(), contents(&again)?), (9, contents(&path)?));
    // AutoSoap's bases magnify rounding, so a run made on another processor is no oracle.
    let before = network.network().score(&INPUTS, &INPUTS)?.loss;
    network.run_epochs(&INPUTS, &INPUTS, 30)?;
    assert!(network.network().score(&INPUTS, &INPUTS)?.loss < 0.5 * before);

    let (mut resumed, mut unbroken) = (function_trainer()?, function_trainer()?);
    let path = released("checkpoint-2-function.safetensors");
    resumed.resume(&path)?;
    resumed.save(&again)?;
    assert_eq!((resumed.steps(), contents(&again)?), (9, contents(&path)?));
    resumed.run_epochs(&INPUTS, &INPUTS, 6)?;
    unbroken.run_epochs(&INPUTS, &INPUTS, 6)?;
    assert_close(resumed.weights(), unbroken.weights(), 1e-12);
    assert_fails(
        function_trainer()?.resume(released("checkpoint-1.safetensors")),
        "its `model` is network, but the trainer's is function",
    );
    Ok(())
}

fn assert_resumes_exactly<T: Precision + sam::Scalar>() -> Outcome {
    let folder = tempfile::tempdir()?;
    let [middle, whole, resumed] =
        ["middle", "whole", "resumed"].map(|name| folder.path().join(name));
    let (inputs, labels) = regions::samples(53, 0.0, &mut generator(0));
    let inputs: Vec<T> = inputs.into_iter().map(T::narrow).collect();
    for index in 0..every_optimizer::<T>(&[]).len() {
        let trainer = || -> Outcome<Trainer<NetworkModel<T>>> {
            let optimizer = every_optimizer(&regions::network(0)?.shapes())
                .into_iter()
                .nth(index)
                .unwrap();
            let trainer = Trainer::new(
                regions::network(0)?.with_precision(),
                Loss::cross_entropy().weight_decay(1e-3),
                optimizer,
            )?;
            Ok(trainer
                .batch_size(8)
                .seed(3)
                .held_out(&inputs, &labels)
                .patience(50)
                .report_every(11))
        };
        let mut unbroken = trainer()?;
        unbroken.run_epochs(&inputs, &labels, 20)?;
        unbroken.save(&whole)?;
        // Each leg takes 11 steps in a new trainer.
        trainer()?.save(&middle)?;
        loop {
            let mut leg = trainer()?
                .checkpoint(&middle)
                .observer(|_| ControlFlow::Break(()));
            leg.resume(&middle)?;
            if leg.run_epochs(&inputs, &labels, 20)? == curvet::Ending::Finished {
                break leg.save(&resumed)?;
            }
        }
        assert!(
            contents(&whole)? == contents(&resumed)?,
            "optimizer {index}"
        );
    }
    Ok(())
}

#[test]
fn a_resumed_run_equals_an_unbroken_one_bit_for_bit() -> Outcome {
    assert_resumes_exactly::<f64>()?;
    assert_resumes_exactly::<f32>()
}

#[test]
fn bad_files_say_what_is_wrong_and_change_nothing() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (bad, network, checkpoint) = (
        folder.path().join("bad"),
        released("network-1.safetensors"),
        released("checkpoint-1.safetensors"),
    );
    let mut trainer = small_trainer()?;
    let mut assert_both_fail = |phrase: &str| {
        assert_fails(Mlp::<f64>::load(&bad), phrase);
        assert_fails(trainer.resume(&bad), phrase);
    };
    assert_both_fail("bad: ");
    let bytes = fs::read(&checkpoint)?;
    for len in (0..bytes.len()).step_by(7) {
        fs::write(&bad, &bytes[..len])?;
        assert_both_fail("truncated");
    }
    for foreign in [
        b"p0,p1,label\n0,1,2\n".to_vec(),
        b"hello".to_vec(),
        b"PK\x03\x04\0\0\0\0\0\0\0\0".to_vec(),
        b"\x02\0\0\0\0\0\0\0{}".to_vec(),
    ] {
        fs::write(&bad, foreign)?;
        assert_both_fail("foreign");
    }
    fs::write(&bad, [&bytes[..], b"\n"].concat())?;
    assert_fails(trainer.resume(&bad), "damaged");
    fs::write(&bad, [&fs::read(&network)?[..], b"\n"].concat())?;
    assert_fails(Mlp::<f64>::load(&bad), "damaged");
    assert_fails(
        Mlp::<f64>::load(&checkpoint),
        "a Curvet checkpoint, not a network",
    );
    assert_fails(
        trainer.resume(&network),
        "a Curvet network, not a checkpoint",
    );
    assert_fails(Mlp::<f32>::load(&network), "its precision is F64, not F32");

    for (key, value, phrase) in [
        ("curvet.version", "3", "newer"),
        ("sizes", "2,4,2", "shape"),
        ("sizes", "2,3", "does not belong"),
        ("activation", "gelu", "unknown"),
    ] {
        edited(&network, &bad, key, value)?;
        assert_fails(Mlp::<f64>::load(&bad), phrase);
    }
    let changes = [
        ("curvet.version", "3", "newer"),
        ("sizes", "2,4,2", "does not match: its `sizes` is 2,4,2"),
        ("seed", "8", "does not match"),
        ("optimizer.method", "adam", "it is from `adam`"),
        ("rows_done", "5", "damaged"),
        ("steps", "-1", "damaged"),
    ];
    for (key, value, phrase) in changes {
        edited(&checkpoint, &bad, key, value)?;
        assert_fails(trainer.resume(&bad), phrase);
    }
    assert_eq!((trainer.steps(), trainer.network()), (0, small_network()?));
    Ok(())
}

#[test]
fn a_save_replaces_the_file_in_one_step_or_not_at_all() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (path, link) = (folder.path().join("network"), folder.path().join("link"));
    let (first, mut second) = (small_network()?, regions::network(0)?);
    first.save(&path)?;
    // Writing in place would show through a second name for the same file.
    fs::hard_link(&path, &link)?;
    second.save(&path)?;
    assert_eq!(
        (Mlp::load(&link)?, Mlp::load(&path)?),
        (first, second.clone())
    );

    second.weights_mut()[0] = f64::NAN;
    assert_fails(
        second.save(&path),
        "not saved, since `0.weight` holds an infinity or NaN",
    );
    assert_fails(
        regions::network(0)?.save(folder.path().join("missing/network")),
        "missing",
    );
    assert_eq!(
        (Mlp::load(&path)?, fs::read_dir(folder.path())?.count()),
        (regions::network(0)?, 2)
    );
    Ok(())
}
