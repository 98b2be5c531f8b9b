//! Curvet.
