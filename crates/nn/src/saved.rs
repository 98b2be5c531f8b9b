//! Networks as safetensors files that a PyTorch `nn.Sequential` can load.

use std::path::Path;

use dual::Precision;

use crate::architecture::Architecture;
use crate::archive::{self, Archive, Format};
use crate::{Activation, Error, FileFault, Mlp};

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

/// The names of a layer's tensors in a PyTorch `Sequential`, where an activation takes the index
/// between two linear layers.
fn tensor_names(layer: usize) -> [String; 2] {
    ["weight", "bias"].map(|part| format!("{}.{part}", 2 * layer))
}

pub(crate) fn transposed<T: Copy>(matrix: &[T], columns: usize) -> Vec<T> {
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
        archive.set_text("sizes", self.stated_sizes());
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
        let standard = self.means_and_scales().into_iter();
        (archive.tensors).extend(standard.map(|(name, part)| (name, (vec![part.len()], part))));
        archive::at(path.as_ref(), || {
            archive.save(FORMAT, path.as_ref()).map(drop)
        })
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
            network
                .set_means_and_scales(&mut |name| Some(archive.tensors.remove(name)?.1))
                .map_err(damaged)?;
            archive.finish().map(|()| network)
        })
    }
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
