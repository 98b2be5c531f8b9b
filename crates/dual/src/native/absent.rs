//! Where there is no native back end, nothing compiles.

use super::{Graph, Span};

#[derive(Debug)]
pub(crate) enum Kernel {}

#[derive(Debug, Default)]
pub(crate) struct Room(());

impl Kernel {
    pub fn is_supported() -> bool {
        false
    }

    pub fn compile<T>(_: Graph<T>) -> Option<Self> {
        None
    }

    pub fn run<'a, T: 'a>(&self, _: &mut Room, _: usize, _: impl Fn(usize) -> Span<'a, T>) {
        match *self {}
    }
}
