//! Starting each sum from zero, at the least cost.

use std::ops::Range;

use crate::ir::{Kind, Output, Program, Slots, Step, View, Write};

/// Makes a program right whatever its memory held. The first write to some slots sets them where
/// it fills them all, and otherwise they are zeroed just before they are first touched.
///
/// The arguments and the slots below `settled` need neither. The caller will read the `results`.
pub(crate) fn clear_sums(
    mut program: Program,
    settled: usize,
    results: &[Range<usize>],
) -> Program {
    let mut touched = Slots::default();
    let mut steps = Vec::with_capacity(program.steps.len());
    touched.insert(0..settled);
    for span in program.arguments.iter() {
        touched.insert(span.clone());
    }
    for mut step in std::mem::take(&mut program.steps) {
        for input in step.inputs.iter() {
            zero_untouched(input.view.span(), &mut touched, &mut steps);
        }
        for index in 0..step.outputs.len() {
            let span = step.outputs[index].view.span();
            let is_near = |other: &&Output| !other.view.is_apart_from(&step.outputs[index].view);
            let is_alone = step.outputs.iter().filter(is_near).count() == 1;
            let output = &mut step.outputs[index];
            if output.view.is_solid() && is_alone && !touched.overlaps(&span) {
                output.write = Write::Set;
            }
            match output.write {
                Write::Set => touched.insert(span),
                Write::Add => zero_untouched(span, &mut touched, &mut steps),
            }
        }
        steps.push(step);
    }
    for span in results.iter() {
        zero_untouched(span.clone(), &mut touched, &mut steps);
    }
    steps.shrink_to_fit();
    Program { steps, ..program }.verified("clear_sums")
}

fn zero_untouched(span: Range<usize>, touched: &mut Slots, steps: &mut Vec<Step>) {
    for gap in touched.gaps(&span) {
        touched.insert(gap.clone());
        let output = View::dense(gap).written(Write::Set);
        match steps.last_mut() {
            Some(Step {
                kind: Kind::Zero,
                outputs,
                ..
            }) => outputs.push(output),
            _ => steps.push(Step::new(Kind::Zero, Vec::new(), vec![output])),
        }
    }
}
