//! Making one map from another, with the work on its body done once for all that share it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::body::Body;
use super::builder::Built;
use super::{Kind, Output, Step, View};
use crate::list::CollectVec;

/// An operand of the new map, in terms of the old.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Port {
    Input(usize),
    Output(usize),
    /// The tangent or adjoint of an input.
    InputShadow(usize),
    OutputShadow(usize),
}

pub(crate) struct Recipe {
    pub built: Built<Port>,
    pub outputs: Vec<Port>,
}

impl Recipe {
    /// The new map. `output` and `view` say where its operands are.
    pub fn step(
        &self,
        old: &Step,
        view: impl Fn(Port) -> View,
        output: impl FnMut(Port) -> Output,
    ) -> Step {
        let inputs = self
            .built
            .inputs
            .iter()
            .map(|&(port, active)| view(port).read(active));
        Step {
            kind: Kind::Map(self.built.body.clone()),
            inputs: inputs.collect_vec(),
            outputs: self.outputs.iter().copied().map(output).collect_vec(),
            ..*old
        }
    }
}

impl Step {
    /// The view of an input or output, or of the one whose shadow is named.
    pub fn view(&self, port: Port) -> &View {
        match port {
            Port::Input(index) | Port::InputShadow(index) => &self.inputs[index].view,
            Port::Output(index) | Port::OutputShadow(index) => &self.outputs[index].view,
        }
    }
}

/// What has been made of each body, under all else that the result depends on.
pub(crate) struct Memo<Key, Made>(FxHashMap<(Arc<Body>, Key), Made>);

impl<Key, Made> Default for Memo<Key, Made> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Key: Eq + std::hash::Hash, Made> Memo<Key, Made> {
    pub fn get(
        &mut self,
        body: &Arc<Body>,
        key: Key,
        make: impl FnOnce(&Body, &Key) -> Made,
    ) -> &Made {
        self.0
            .entry((body.clone(), key))
            .or_insert_with_key(|(body, key)| make(body, key))
    }
}
