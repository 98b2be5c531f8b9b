//! Networks from the state of a PyTorch `Sequential`.

use std::collections::BTreeMap;
use std::path::Path;

use dual::Precision;
use half::{bf16, f16};
use safetensors::Dtype;

use crate::architecture::{Architecture, zeros};
use crate::archive::{self, Archive};
use crate::header::Header;
use crate::saved::transposed;
use crate::{Activation, Error, FileFault, Mlp};

impl<T: Precision> Mlp<T> {
    /// Loads a safetensors file of a PyTorch `Sequential` of `Linear` layers, with `activation` between
    /// each two and none after the last. The file does not say which that was.
    ///
    /// Its tensors may be F16, BF16, F32 or F64, and may share a prefix, as in `body.0.weight`. A layer
    /// with no bias gets zeros.
    ///
    /// # Errors
    /// [`Error::File`], as for any other kind of layer, or layers that do not fit each other.
    pub fn load_pytorch(path: impl AsRef<Path>, activation: Activation) -> Result<Self, Error> {
        archive::at(path.as_ref(), || {
            let header = Header::read(path.as_ref())?;
            let (names, sizes) = linear_layers(&header, activation).map_err(FileFault::Foreign)?;
            let foreign = |error: Error| FileFault::Foreign(error.to_string());
            Architecture::new(&sizes, activation).map_err(foreign)?;
            let mut archive = Archive {
                tensors: header.contents(widened)?,
                ..Archive::default()
            };
            if let Some(reason) = archive.first_non_finite() {
                return Err(FileFault::Damaged(format!(
                    "{reason}, or a number too large for this precision"
                )));
            }
            let mut weights = Vec::new();
            for (name, pair) in names.iter().zip(sizes.windows(2)) {
                weights.extend(transposed(
                    &archive.take(&format!("{name}.weight"), &[pair[1], pair[0]])?,
                    pair[0],
                ));
                let bias = format!("{name}.bias");
                archive
                    .tensors
                    .entry(bias.clone())
                    .or_insert_with(|| (vec![pair[1]], vec![T::zero(); pair[1]]));
                weights.extend(archive.take(&bias, &[pair[1]])?);
            }
            archive.finish()?;
            Self::from_weights(&sizes, activation, weights).map_err(foreign)
        })
    }
}

/// The name of each layer in order, and the network's sizes.
fn linear_layers(
    header: &Header,
    activation: Activation,
) -> Result<(Vec<String>, Vec<usize>), String> {
    if header.texts().contains_key(archive::FORMAT_KEY)
        && !header.tensors().keys().all(|it| it.contains('.'))
    {
        return Err(
            "it is one of Curvet's own, which `Mlp::load` or `Trainer::resume` reads".into(),
        );
    }
    let (tensors, mut layers, mut sequence) = (header.tensors(), BTreeMap::new(), None);
    for (name, info) in &tensors {
        let stranger = || format!("`{name}` is no part of a `Linear` layer in one `Sequential`");
        let (layer, part) = name.rsplit_once('.').ok_or_else(stranger)?;
        let (prefix, index) = layer.rsplit_once('.').unwrap_or(("", layer));
        let index: u64 = index.parse().map_err(|_| stranger())?;
        match (part, &info.shape[..]) {
            _ if *sequence.get_or_insert(prefix) != prefix => return Err(stranger()),
            ("weight", &[outputs, inputs]) => _ = layers.insert(index, (layer, inputs, outputs)),
            ("bias", [_]) => {}
            _ => return Err(stranger()),
        }
        if !matches!(
            info.dtype,
            Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64
        ) {
            return Err(format!(
                "`{name}` is {}, and not F16, BF16, F32 or F64",
                info.dtype
            ));
        }
    }
    let (mut names, mut sizes) = (Vec::new(), Vec::new());
    for (index, &(name, inputs, outputs)) in &layers {
        let below = sizes.pop().unwrap_or(inputs);
        if below != inputs {
            return Err(format!(
                "layer `{name}` takes {inputs} numbers, but the one before gives {below}"
            ));
        } else if *index > 0
            && layers.contains_key(&(index - 1))
            && activation != Activation::Identity
        {
            return Err(format!(
                "layer `{name}` follows the one before with no activation between them"
            ));
        }
        names.push(name.into());
        sizes.extend([inputs, outputs]);
    }
    Ok((names, sizes))
}

fn widened<T: Precision>(dtype: Dtype, bytes: &[u8]) -> Result<Vec<T>, FileFault> {
    fn each<T: Precision, const N: usize>(
        bytes: &[u8],
        value: fn([u8; N]) -> f64,
    ) -> Result<Vec<T>, FileFault> {
        let mut entries = zeros(bytes.len() / N).map_err(std::io::Error::other)?;
        (entries.iter_mut().zip(bytes.as_chunks().0))
            .for_each(|(to, &it)| *to = T::narrow(value(it)));
        Ok(entries)
    }
    match dtype {
        Dtype::F16 => each(bytes, |it| f16::from_le_bytes(it).into()),
        Dtype::BF16 => each(bytes, |it| bf16::from_le_bytes(it).into()),
        Dtype::F32 => each(bytes, |it| f32::from_le_bytes(it).into()),
        _ => each(bytes, f64::from_le_bytes),
    }
}
