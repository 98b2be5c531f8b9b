//! A run's work reaches its file, and comes back whole or not at all.

use std::cell::Cell;
use std::fs;
use std::ops::ControlFlow;

use curvet::Ending;
use curvet::prelude::*;

use crate::files::{
    INPUTS, LABELS, edited, released, small_network, small_trainer, standardized_trainer,
};
use crate::online::Boxed;
use crate::{Outcome, assert_fails};

pub fn plain_trainer() -> Outcome<Trainer<'static>> {
    Ok(Trainer::new(
        small_network()?,
        Loss::cross_entropy(),
        Adam::new(0.01),
    )?)
}

pub fn steps_in(path: &std::path::Path) -> Outcome<u64> {
    let mut trainer = plain_trainer()?;
    trainer.resume(path)?;
    Ok(trainer.steps())
}

#[test]
fn every_ending_saves() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    let trainer = || Outcome::Ok(plain_trainer()?.checkpoint(&path).start_over());
    assert_eq!(
        trainer()?.run_stream(vec![(INPUTS, LABELS); 999])?,
        Ending::Finished
    );
    assert_eq!(steps_in(&path)?, 999);
    trainer()?.report_every(5).run_epochs(&INPUTS, &LABELS, 7)?;
    assert_eq!(steps_in(&path)?, 7);

    let labels = [LABELS, LABELS, [9; 5]];
    assert_fails(trainer()?.run_stream(labels.map(|it| (INPUTS, it))), "is 9");
    assert_eq!(steps_in(&path)?, 2);
    // A run that fails at once has nothing better to put there.
    assert_fails(trainer()?.run_stream([(INPUTS, [9; 5])]), "is 9");
    assert_eq!(steps_in(&path)?, 2);

    let network = small_network()?;
    let settling = || {
        Trainer::new(
            network.clone(),
            Loss::cross_entropy(),
            Sam::new(0.01).tolerance(1.0),
        )
    };
    let (mut first, mut later) = (settling()?.checkpoint(&path).start_over(), settling()?);
    assert_eq!(
        first.run_stream(std::iter::repeat((INPUTS, LABELS)))?,
        Ending::Converged
    );
    later.resume(&path)?;
    assert_eq!((later.steps(), later.network()), (10, first.network()));
    Ok(())
}

#[test]
fn a_bad_path_is_found_before_the_first_step() -> Outcome {
    let folder = tempfile::tempdir()?;
    for path in [
        folder.path().join("missing/run"),
        folder.path().into(),
        folder.path().join("n".repeat(300)),
        "".into(),
    ] {
        let (mut trainer, drawn) = (plain_trainer()?.checkpoint(&path), Cell::new(0));
        assert_fails(
            trainer.run_epochs(&INPUTS, &LABELS, 1),
            &format!("{}: ", path.display()),
        );
        let batches = [(INPUTS, LABELS)].into_iter().inspect(|_| drawn.set(1));
        assert!(trainer.run_stream(batches).is_err());
        assert_eq!((trainer.steps(), drawn.get()), (0, 0));
    }
    assert_eq!(fs::read_dir(folder.path())?.count(), 0);
    Ok(())
}

#[test]
fn a_retry_after_a_failed_save_writes_the_file() -> Outcome {
    let root = tempfile::tempdir()?;
    let (folder, path) = (root.path().join("runs"), root.path().join("runs/run"));
    fs::create_dir(&folder)?;
    let doomed = folder.clone();
    let mut trainer = plain_trainer()?.checkpoint(&path).observer(move |_| {
        fs::remove_dir_all(&doomed).unwrap();
        ControlFlow::Continue(())
    });
    assert_fails(trainer.run_epochs(&INPUTS, &LABELS, 2), "runs/run: ");
    fs::create_dir(&folder)?;
    assert_eq!(trainer.run_epochs(&INPUTS, &LABELS, 2)?, Ending::Finished);
    assert_eq!(steps_in(&path)?, 2);
    Ok(())
}

#[test]
fn no_flipped_bit_or_zeroed_payload_loads() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (bad, mut trainer) = (folder.path().join("bad"), standardized_trainer()?);
    for name in ["network-2.safetensors", "checkpoint-2.safetensors"] {
        let bytes = fs::read(released(name))?;
        let mut load = || match name.starts_with("network") {
            true => Outcome::Ok(Mlp::<f64>::load(&bad).map(drop)?),
            false => Ok(trainer.resume_with_new_settings(&bad)?),
        };
        for index in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[index] ^= 1 << (index % 8);
            fs::write(&bad, flipped)?;
            assert!(load().is_err(), "byte {index} of {name}");
        }
        let mut zeroed = bytes.clone();
        zeroed[8 + u64::from_le_bytes(bytes[..8].try_into()?) as usize..].fill(0);
        fs::write(&bad, zeroed)?;
        assert_fails(load(), "its checksum does not match");
        for (key, value) in [("curvet.version", "1"), ("activation", "tanh")] {
            edited(&released(name), &bad, key, value)?;
            assert_fails(load(), "its checksum does not match");
        }
        fs::write(&bad, bytes)?;
        load()?;
    }
    Ok(())
}

#[test]
fn other_settings_are_refused_unless_asked_for() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("run");
    let assert_refused = |mut first: Trainer, mut second: Trainer, phrase: &str| -> Outcome {
        first.run_epochs(&INPUTS, &LABELS, 2)?;
        first.save(&path)?;
        assert_fails(second.resume(&path), phrase);
        assert_eq!(second.steps(), 0);
        second.resume_with_new_settings(&path)?;
        assert_eq!((second.steps(), second.network()), (2, first.network()));
        Ok(())
    };
    let loss = Loss::cross_entropy();
    for other in [loss.summed(), loss.weight_decay(0.5)] {
        let second = Trainer::new(small_network()?, other, Adam::new(0.01))?;
        assert_refused(
            plain_trainer()?,
            second,
            "its `loss` is mean cross-entropy, weight decay 0, but",
        )?;
    }
    assert_refused(
        plain_trainer()?,
        plain_trainer()?.batch_size(3),
        "`batch_size` is 32",
    )?;
    let annealed = |width| Schedule::logistic(0.9, 10.0, width);
    let pairs: [(Boxed, Boxed, &str); 7] = [
        (
            Box::new(Adam::new(0.01)),
            Box::new(Adam::new(0.02)),
            "is rate 0.01, betas 0.9 and 0.999, epsilon 1e-8, but",
        ),
        (
            Box::new(Adam::new(0.01)),
            Box::new(Adam::new(0.01).betas(0.9, 0.99)),
            "0.99, epsilon",
        ),
        (
            Box::new(Adam::new(Schedule::cosine(0.01, 50))),
            Box::new(Adam::new(Schedule::cosine(0.01, 60))),
            "cosine(0.01, 60)",
        ),
        (
            Box::new(GradientDescent::new(Schedule::from_fn(|_| 0.1))),
            Box::new(GradientDescent::new(0.1)),
            "is rate from a closure, but",
        ),
        (
            Box::new(Momentum::nesterov(0.1, 0.9)),
            Box::new(Momentum::nesterov(0.1, 0.8)),
            "is rate 0.1, momentum 0.9, but",
        ),
        (
            Box::new(Sam::new(0.1)),
            Box::new(Sam::new(0.1).gain(0.5)),
            "gain 0.5",
        ),
        (
            Box::new(Sam::new(0.1).forgetting(annealed(2.0))),
            Box::new(Sam::new(0.1).forgetting(annealed(3.0))),
            "is rate 0.1, gain 1, forgetting logistic(0.9, 10, 2), but",
        ),
    ];
    for (first, second, phrase) in pairs {
        assert_refused(
            Trainer::new(small_network()?, loss, first)?,
            Trainer::new(small_network()?, loss, second)?,
            phrase,
        )?;
    }
    assert_fails(
        small_trainer()?.resume_with_new_settings(&path),
        "it is from `sam`",
    );
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_save_writes_through_symbolic_links() -> Outcome {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir()?;
    let [outer, inner, file, circle] =
        ["outer", "store/inner", "store/file", "circle"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("store"))?;
    symlink("store/inner", &outer)?;
    symlink("file", &inner)?;
    small_network()?.save(&outer)?;
    assert_eq!(Mlp::load(&file)?, small_network()?);
    assert_eq!(file.metadata()?.permissions().mode() & 0o111, 0);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
    plain_trainer()?
        .checkpoint(&outer)
        .start_over()
        .run_epochs(&INPUTS, &LABELS, 3)?;
    assert_eq!(
        (
            steps_in(&file)?,
            file.metadata()?.permissions().mode() & 0o777
        ),
        (3, 0o600)
    );
    assert!(outer.is_symlink() && inner.is_symlink());

    symlink("circle", &circle)?;
    assert!(small_network()?.save(&circle).is_err() && circle.is_symlink());
    Ok(())
}

#[test]
fn a_network_saves_to_the_same_bytes_under_any_name() -> Outcome {
    let (folder, network) = (
        tempfile::tempdir()?,
        small_network()?.standardized(&INPUTS, &INPUTS)?,
    );
    let paths = ["a", ".b", "ü ö", &"n".repeat(255)].map(|name| folder.path().join(name));
    for path in &paths {
        network.save(path)?;
        assert_eq!(
            (Mlp::load(path)?, fs::read(path)?),
            (network.clone(), fs::read(&paths[0])?)
        );
    }
    assert_fails(
        network.save(folder.path().join("missing/")),
        "names no file",
    );
    assert_eq!(fs::read_dir(folder.path())?.count(), paths.len());
    Ok(())
}

#[test]
fn saves_at_the_same_time_leave_one_whole_file() -> Outcome {
    let folder = tempfile::tempdir()?;
    let (path, network) = (
        folder.path().join("shared"),
        Mlp::new(&[40, 40], Activation::Tanh)?,
    );
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (own, path) = (network.clone().initialized(Init::He, seed).unwrap(), &path);
            scope.spawn(move || {
                (0..20).for_each(|_| {
                    own.save(path)
                        .and_then(|()| Mlp::<f64>::load(path))
                        .map(drop)
                        .unwrap()
                })
            });
        }
    });
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);
    Ok(())
}

/// The child is this same test.
#[test]
fn a_killed_save_leaves_nothing_once_another_has_finished() -> Outcome {
    let network = Mlp::new(&[700, 700], Activation::Tanh)?;
    if let Some(path) = std::env::var_os("CURVET_TEST_SAVE") {
        return Ok((0..500).try_for_each(|_| network.save(&path))?);
    }
    let folder = tempfile::tempdir()?;
    let (path, files) = (folder.path().join("saved"), || {
        fs::read_dir(folder.path()).map(Iterator::count)
    });
    network.save(&path)?;
    for _ in 0..20 {
        if files()? > 1 {
            break;
        }
        let mut child = std::process::Command::new(std::env::current_exe()?)
            .arg("a_killed_save_leaves_nothing")
            .env("CURVET_TEST_SAVE", &path)
            .stdout(std::process::Stdio::null())
            .spawn()?;
        while files()? == 1 && child.try_wait()?.is_none() {}
        child.kill()?;
        child.wait()?;
    }
    assert_eq!((files()?, Mlp::load(&path)?), (2, network.clone()));
    network.save(&path)?;
    assert_eq!(files()?, 1);
    Ok(())
}
