//! Networks as safetensors files that a PyTorch `nn.Sequential` can load.

use std::path::Path;

use dual::Precision;

use crate::architecture::Architecture;
use crate::archive::{self, Archive, Format};
use crate::standard::Standard;
use crate::{Activation, Error, FileFault, Loss, Mlp, Target};

const FORMAT: Format = Format {
    name: "network",
    version: 2,
};

const ACTIVATIONS: [Activation; 5] = [
    Activation::Tanh,
    Activation::Sigmoid,
    Activation::Relu,
    Activation::Softplus,
    Activation::Identity,
];

const STANDARD: [&str; 4] = ["input_mean", "input_scale", "target_mean", "target_scale"];

/// The names of a layer's tensors in a PyTorch `Sequential`, where an activation takes the index
/// between two linear layers.
fn tensor_names(layer: usize) -> [String; 2] {
    ["weight", "bias"].map(|part| format!("{}.{part}", 2 * layer))
}

fn transposed<T: Copy>(matrix: &[T], columns: usize) -> Vec<T> {
    (0..columns)
        .flat_map(|column| matrix[column..].iter().step_by(columns).copied())
        .collect()
}

impl<T: Precision> Mlp<T> {
    /// Saves the whole network as safetensors, with a checksum. The file is replaced in one step, so
    /// an interrupted save leaves the old one whole. A symbolic link is written through.
    ///
    /// ```
    /// use nn::{Activation, Mlp};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("network.safetensors");
    /// let network = Mlp::new(&[2, 3, 2], Activation::Relu)?;
    /// network.save(&path)?;
    /// assert_eq!(Mlp::load(&path)?, network);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::File`] if the file cannot be written, or a weight is not finite.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let mut archive = Archive::default();
        archive.set_text("sizes", stated_sizes(self));
        archive.set_text("activation", self.activation());
        for (index, layer) in self.architecture.layers().enumerate() {
            let [matrix_name, bias_name] = tensor_names(index);
            let matrix = transposed(&self.weights()[layer.matrix], layer.outputs);
            archive
                .tensors
                .insert(matrix_name, (vec![layer.outputs, layer.inputs], matrix));
            archive.tensors.insert(
                bias_name,
                (vec![layer.outputs], self.weights()[layer.bias].to_vec()),
            );
        }
        put_standard(&mut archive, self);
        archive::at(path.as_ref(), || archive.save(FORMAT, path.as_ref()))
    }

    /// Loads what [`save`](Self::save) wrote, in the precision that it was saved in.
    ///
    /// # Errors
    /// [`Error::File`], whose [`FileFault`] says what is wrong.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        archive::at(path.as_ref(), || {
            let mut archive = Archive::<T>::load(FORMAT, path.as_ref())?;
            let architecture = architecture_in(&archive)?;
            let mut weights = Vec::new();
            for (index, layer) in architecture.layers().enumerate() {
                let [matrix_name, bias_name] = tensor_names(index);
                weights.extend(transposed(
                    &archive.take(&matrix_name, &[layer.outputs, layer.inputs])?,
                    layer.inputs,
                ));
                weights.extend(archive.take(&bias_name, &[layer.outputs])?);
            }
            let mut network =
                Self::from_weights(&architecture.sizes, architecture.activation, weights)
                    .map_err(damaged)?;
            take_standard(&mut archive, &mut network)?;
            archive.finish().map(|()| network)
        })
    }
}

/// Stores the network's means and scales, if it has any.
pub fn put_standard<T: Precision>(archive: &mut Archive<T>, network: &Mlp<T>) {
    for (name, part) in STANDARD
        .into_iter()
        .zip(network.standard.iter().flat_map(Standard::parts))
    {
        archive
            .tensors
            .insert(name.into(), (vec![part.len()], part.clone()));
    }
}

/// Gives the network the file's means and scales, or none if it has none.
pub fn take_standard<T: Precision>(
    archive: &mut Archive<T>,
    network: &mut Mlp<T>,
) -> Result<(), FileFault> {
    network.standard = None;
    if archive.tensors.contains_key(STANDARD[0]) {
        let widths = [
            network.architecture.inputs(),
            network.architecture.outputs(),
        ];
        let mut part = |index: usize| archive.take(STANDARD[index], &[widths[index / 2]]);
        let standard = Standard::from_parts([part(0)?, part(1)?, part(2)?, part(3)?]);
        network.standard = Some(standard.checked().map_err(damaged)?);
    }
    Ok(())
}

/// The sizes of the layers as text, such as `2,16,2`.
pub fn stated_sizes<T: Precision>(network: &Mlp<T>) -> String {
    let sizes: Vec<String> = network.sizes().iter().map(usize::to_string).collect();
    sizes.join(",")
}

/// The loss as text. These words are part of the checkpoint format.
pub fn stated_loss<T, Y: Target<T>>(loss: &Loss<Y>) -> String {
    let over = if loss.is_summed { "summed" } else { "mean" };
    let kind = if Y::ARE_CLASSES {
        "cross-entropy"
    } else {
        "squared error"
    };
    format!("{over} {kind}, weight decay {}", loss.weight_decay)
}

fn architecture_in<T: Precision>(archive: &Archive<T>) -> Result<Architecture, FileFault> {
    let (sizes, name): (String, String) = (archive.text("sizes")?, archive.text("activation")?);
    let parsed: Result<Vec<usize>, _> = sizes.split(',').map(str::parse).collect();
    let parsed = parsed.map_err(|_| damaged(format!("its layer sizes are {sizes:?}")))?;
    let activation = ACTIVATIONS
        .into_iter()
        .find(|activation| activation.to_string() == name);
    let activation =
        activation.ok_or_else(|| damaged(format!("its activation {name:?} is unknown")))?;
    Architecture::new(&parsed, activation).map_err(damaged)
}

fn damaged(reason: impl ToString) -> FileFault {
    FileFault::Damaged(reason.to_string())
}
