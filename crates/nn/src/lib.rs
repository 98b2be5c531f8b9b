//! Multilayer perceptrons on [`dual`]'s tape.
//!
//! An [`Mlp`] is an architecture and one flat slice of weights. A [`BatchLoss`] gives the loss of
//! a batch as a function of such a slice, with its exact derivatives.
//!
//! ```
//! use nn::{Activation, BatchLoss, Loss, Mlp};
//!
//! let network = Mlp::new(&[2, 8, 3], Activation::Tanh)?;
//! let mut loss = BatchLoss::new(&network, Loss::cross_entropy())?;
//! loss.set_batch(&[0.0, 1.0, 0.5, -1.0], &[2, 0])?;
//! let gradient: Vec<f64> = loss.function().gradient(network.weights())?;
//! assert_eq!(gradient.len(), 51);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | feature | adds |
//! |---|---|
//! | `elm` (default) | `ExtremeLearningMachine` |
//! | `native` (default) | machine code for the bodies of loops, on x86-64 with AVX2 |
//! | `safetensors` | `Mlp::save` and `Mlp::load` |
//! | `sam` | the optimizers' traits for [`BatchLoss`] |
//! | `serde` | `Serialize` and `Deserialize` for [`Mlp`] |

mod architecture;
#[cfg(feature = "safetensors")]
#[doc(hidden)]
pub mod archive;
#[cfg(feature = "elm")]
mod elm;
mod error;
mod forward;
#[cfg(feature = "safetensors")]
mod header;
mod loss;
mod mlp;
#[cfg(feature = "safetensors")]
mod pytorch;
#[cfg(feature = "safetensors")]
mod replace;
#[cfg(feature = "safetensors")]
mod saved;
mod score;
mod standard;
mod target;
#[cfg(feature = "serde")]
mod with_serde;

pub use architecture::Activation;
#[cfg(feature = "elm")]
pub use elm::ExtremeLearningMachine;
pub use error::{Error, FileFault};
pub use loss::{BatchLoss, Loss};
pub use mlp::{Init, Mlp};
pub use score::{Score, classes};
pub use target::Target;
