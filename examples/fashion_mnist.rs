//! Trains a network on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), in `f32`.

use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use common::Outcome;
use common::optimizer::{AnyOptimizer, Choice};
use curvet::prelude::*;
use flate2::read::MultiGzDecoder;

const PIXELS: usize = 28 * 28;
/// Over five times the training images, so that a wrong file is refused before it fills memory.
const LARGEST_FILE: u64 = 1 << 28;

/// Trains a network on Fashion-MNIST.
#[derive(Parser)]
struct Arguments {
    /// The folder of the four gzipped IDX files, as in Debian's dataset-fashion-mnist
    folder: PathBuf,
    /// Passes over the training images
    #[arg(long, default_value_t = 10)]
    epochs: u32,
    /// Seeds the first weights and the shuffling
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// `auto-soap`, or `adam:RATE` for Adam with cosine decay. A checkpoint of AutoSam goes on with that
    #[arg(long, default_value = "auto-soap")]
    optimizer: Choice,
    /// The widths of the hidden layers, as in 512,512
    #[arg(long, value_delimiter = ',', default_value = "256")]
    hidden: Vec<usize>,
    /// Uses ReLU in place of tanh
    #[arg(long)]
    relu: bool,
    /// The images in a batch
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Saves the run here after every epoch, and resumes from here if the file exists
    #[arg(long)]
    checkpoint: Option<PathBuf>,
}

/// The bytes of an IDX file whose items have this shape.
fn read_idx(path: &Path, item_shape: &[u32]) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        MultiGzDecoder::new(file)
            .take(LARGEST_FILE)
            .read_to_end(&mut bytes)
    });
    read.map_err(|error| format!("{}: {error}", path.display()))?;
    let (header_len, item_len) = (
        4 * (2 + item_shape.len()),
        item_shape.iter().product::<u32>() as usize,
    );
    let items = bytes.len().saturating_sub(header_len) / item_len;
    let header: Vec<u8> = [0x0801 + item_shape.len() as u32, items as u32]
        .iter()
        .chain(item_shape)
        .flat_map(|word| word.to_be_bytes())
        .collect();
    match bytes.strip_prefix(&header[..]) {
        Some(body) if body.len() == items * item_len => Ok(body.to_vec()),
        _ => Err(format!(
            "{}: not a whole IDX file of bytes, under 256 MiB, with items of shape {item_shape:?}",
            path.display()
        )
        .into()),
    }
}

fn load(folder: &Path, part: &str) -> Outcome<(Vec<f32>, Vec<usize>)> {
    let images = read_idx(
        &folder.join(format!("{part}-images-idx3-ubyte.gz")),
        &[28, 28],
    )?;
    let labels = read_idx(&folder.join(format!("{part}-labels-idx1-ubyte.gz")), &[])?;
    Ok((
        images
            .into_iter()
            .map(|pixel| f32::from(pixel) / 255.0)
            .collect(),
        labels.into_iter().map(usize::from).collect(),
    ))
}

fn main() -> ExitCode {
    let Arguments {
        folder,
        epochs,
        seed,
        optimizer,
        hidden,
        relu,
        batch,
        checkpoint,
    } = Arguments::parse();
    common::run(|| {
        let (train, test) = (load(&folder, "train")?, load(&folder, "t10k")?);
        let steps = u64::from(epochs) * train.1.len().div_ceil(batch.into()) as u64;
        let (activation, init) = if relu {
            (Activation::Relu, Init::He)
        } else {
            (Activation::Tanh, Init::Glorot)
        };
        let network = Mlp::new(&[&[PIXELS], &hidden[..], &[10]].concat(), activation)?
            .initialized(init, seed)?
            .with_precision();
        let existing = checkpoint.as_ref().filter(|path| path.exists());
        let saved = existing.map(curvet::saved_optimizer).transpose()?;
        let optimizer: AnyOptimizer<f32> = match saved.as_deref() {
            Some("auto_sam") => Box::new(AutoSam::default()),
            _ => optimizer.optimizer(&network.shapes(), steps),
        };
        let began = Instant::now();
        let mut trainer = Trainer::new(network, Loss::cross_entropy(), optimizer)?
            .batch_size(batch.into())
            .seed(seed)
            .held_out(&test.0, &test.1)
            .observer(|progress| {
                println!("{progress}, after {:.1?}", began.elapsed());
                ControlFlow::Continue(())
            });
        if let Some(path) = checkpoint {
            // More epochs give Adam another schedule.
            if saved.is_some()
                && let Err(difference) = trainer.resume(&path)
            {
                trainer.resume_with_new_settings(&path)?;
                eprintln!("resumed under new settings: {difference}");
            }
            trainer = trainer.checkpoint(path);
        }
        trainer.run_epochs(&train.0, &train.1, epochs.into())?;
        let accuracy = trainer
            .network()
            .score(&test.0, &test.1)?
            .accuracy
            .unwrap_or_default();
        println!(
            "test accuracy {:.2}% in {:.0?}",
            100.0 * accuracy,
            began.elapsed()
        );
        Ok(())
    })
}
