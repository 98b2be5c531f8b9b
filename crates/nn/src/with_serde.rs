//! Networks in serde's formats.

use dual::Precision;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::architecture::Architecture;
use crate::standard::Standard;
use crate::{Activation, Error, Mlp};

/// Formats without field names cannot take a new field. So means and scales follow the weights.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Mlp")]
struct Fields<T> {
    sizes: Vec<usize>,
    activation: Activation,
    weights: Vec<T>,
}

impl<T: Precision> Fields<T> {
    fn network(mut self) -> Result<Mlp<T>, Error> {
        let architecture = Architecture::new(&self.sizes, self.activation)?;
        let count = architecture.weight_count();
        let inputs = architecture.inputs();
        let outputs = architecture.outputs();
        let mut standard = None;
        if self.weights.len() == count + 2 * (inputs + outputs) {
            let mut rest = self.weights.drain(count..);
            let parts =
                [inputs, inputs, outputs, outputs].map(|len| rest.by_ref().take(len).collect());
            standard = Some(Standard::from_parts(parts).checked()?);
        }
        let mut network = Mlp::from_weights(&self.sizes, self.activation, self.weights)?;
        network.standard = standard;
        Ok(network)
    }
}

impl<T: Precision + Serialize> Serialize for Mlp<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let standard = self.standard.iter().flat_map(Standard::parts).flatten();
        let fields = Fields {
            sizes: self.sizes().to_vec(),
            activation: self.activation(),
            weights: self.weights().iter().chain(standard).copied().collect(),
        };
        fields.serialize(serializer)
    }
}

impl<'de, T: Precision + Deserialize<'de>> Deserialize<'de> for Mlp<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        (Fields::deserialize(deserializer)?.network()).map_err(de::Error::custom)
    }
}
