//! A lookup is linear in its tables. Its transpose adds to them in place, so it costs the same for
//! a table of any length.

use super::Direction;
use super::shadows::Shadows;
use crate::ir::lookup::Lookup;
use crate::ir::{Kind, Step, Write};

/// Adds the lookups that carry shadows through one.
pub(super) fn carry(
    step: &Step,
    it: Lookup,
    direction: Direction,
    shadows: &Shadows,
    steps: &mut Vec<Step>,
) {
    for (input, output) in step.inputs[2..].iter().zip(&step.outputs) {
        if let (Some(input), Some(output)) = (shadows.of_input(input), shadows.of(&output.view)) {
            let [from, to] = direction.ends(input, output);
            steps.push(Step::new(
                Kind::Lookup(direction.ends(it, it.transposed())[0]),
                [&step.inputs[..2], &[from.read(true)]].concat(),
                vec![to.written(Write::Add)],
            ));
        }
    }
}
