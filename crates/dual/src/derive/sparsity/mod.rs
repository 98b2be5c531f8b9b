//! Which entries of a derivative can be other than zero, and how few products give them all.
//!
//! A pattern comes from a recording's structure and from none of its numbers, so it holds wherever
//! the recording does.

mod colouring;
mod dependence;
mod sets;

pub(crate) use colouring::{Colouring, Pick};
pub(crate) use dependence::{dependence, second_dependence};
