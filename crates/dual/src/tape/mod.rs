//! What a closure becomes when it is recorded.

pub(crate) mod layout;
pub(crate) mod program;
pub(crate) mod recorder;
pub(crate) mod recording;

/// The address of one number. Its value, tangent and adjoint lie at this index of their planes.
pub(crate) type Slot = u32;
