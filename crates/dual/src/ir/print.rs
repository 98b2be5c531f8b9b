//! Programs as text. `%3` is a slot, `~3` a movable one, and a `'` marks what is active.

use std::fmt::{self, Display, Formatter};

use super::body::{Body, Node};
use super::instruction::Instruction;
use super::{Input, Kind, MOVABLE, Pattern, Program, Step, View, Write};
use crate::list::CollectVec;

/// Items with commas between them.
fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect_vec();
    items.join(", ")
}

fn prime(active: bool) -> &'static str {
    if active { "'" } else { "" }
}

fn expectation(expected: Option<bool>) -> String {
    expected.map_or(String::new(), |outcome| format!(" must be {outcome}"))
}

impl Display for Write {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Set { "=" } else { "+=" })
    }
}

impl Display for View {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (sign, start) = match self.start.checked_sub(MOVABLE) {
            Some(start) => ('~', start),
            None => ('%', self.start),
        };
        let span = match self.extent {
            1 => format!("{sign}{start}"),
            extent => format!("{sign}{start}..{}", start + extent),
        };
        match &self.pattern {
            Pattern::Dense | Pattern::Uniform | Pattern::Within => f.write_str(&span),
            Pattern::Repeated(times) => write!(f, "({span} each {times} times)"),
            Pattern::Runs(runs) => write!(f, "({} runs in {span})", runs.len()),
            Pattern::Listed(offsets) => write!(f, "({} of {span})", offsets.len()),
        }
    }
}

impl Display for Input {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.view, prime(self.active))
    }
}

fn print_instruction(f: &mut Formatter<'_>, at: &Instruction) -> fmt::Result {
    let operand = |side: usize| format!("%{}{}", at.operands[side], prime(at.is_active(side)));
    let write = at.write();
    let operands = list((0..at.formula.arity()).map(operand));
    writeln!(
        f,
        "  %{} {write} {}({operands}){}",
        at.out,
        at.formula,
        expectation(at.expected())
    )
}

fn print_map(f: &mut Formatter<'_>, step: &Step, body: &Body) -> fmt::Result {
    let name = |id: &u32| match body.nodes.get(*id as usize) {
        Some(&Node::Input(index)) if index < step.inputs.len() => step.inputs[index].to_string(),
        Some(&Node::Literal(bits)) => format!("{:?}", f64::from_bits(bits)),
        _ => format!("t{id}"),
    };
    writeln!(f, "map {} lanes", step.lanes())?;
    for (id, node) in body.nodes.iter().enumerate() {
        if let Node::Apply(formula, operands) = node {
            writeln!(
                f,
                "  t{id} = {formula}({})",
                list(operands[..formula.arity()].iter().map(name))
            )?;
        }
    }
    for check in &body.checks {
        writeln!(
            f,
            "  check {}{}",
            name(&check.node),
            expectation(check.expected)
        )?;
    }
    (step.outputs.iter().zip(&body.outputs))
        .try_for_each(|(output, id)| writeln!(f, "  {} {} {}", output.view, output.write, name(id)))
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.in_model {
            f.write_str("model: ")?;
        }
        let operation = match &self.kind {
            Kind::Scalars(block) => {
                writeln!(f, "scalars")?;
                return (block.instructions().iter()).try_for_each(|at| print_instruction(f, at));
            }
            Kind::Map(body) => return print_map(f, self, body),
            Kind::Matmul(shapes) => format!(
                "matmul {}x{}x{}",
                shapes[0].rows, shapes[0].columns, shapes[1].columns
            ),
            Kind::RowMaximum(_) => "peaks".into(),
            Kind::Call(primitive, call) => {
                format!("{call:?} of {:?}", primitive.name).to_lowercase()
            }
            Kind::Linalg(it) => it.name().into(),
            Kind::Loop(it) if it.is_reversed => format!("{} trips backward", it.trips),
            Kind::Loop(it) => format!("{} trips", it.trips),
            Kind::While(it) if it.is_primal() => format!("at most {} trips", it.max_trips),
            Kind::While(it) if it.backward.is_some() => "the same trips backward".into(),
            Kind::While(_) => "the same trips".into(),
            Kind::Solve(_, false) => "solve_linear".into(),
            Kind::Solve(_, true) => "solve_linear'".into(),
            Kind::Lookup(it) if it.is_transposed => "scatter".into(),
            Kind::Lookup(_) => "lookup".into(),
            Kind::Root(_) => "root".into(),
            Kind::Zero => "zero".into(),
        };
        let outputs = self.outputs.iter().map(|output| &output.view);
        let write = self
            .outputs
            .first()
            .map_or(Write::Set, |output| output.write);
        writeln!(
            f,
            "{} {write} {operation}({})",
            list(outputs),
            list(&self.inputs)
        )?;
        let bodies = match &self.kind {
            Kind::Loop(it) => &it.bodies.programs[..],
            Kind::While(it) => {
                let last = it.backward.as_ref().map_or(it.onward(), |it| &it.0);
                &last.bodies.programs
            }
            Kind::Root(root) => &root.residuals.programs,
            _ => &[],
        };
        for body in bodies {
            (body.to_string().lines()).try_for_each(|line| writeln!(f, "  | {line}"))?;
        }
        Ok(())
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let arguments = self.arguments.iter().filter(|span| !span.is_empty());
        writeln!(f, "given {}", list(arguments.cloned().map(View::dense)))?;
        for (slot, value) in self.scalar_constants.iter() {
            writeln!(f, "%{slot} = {value:?}")?;
        }
        for (start, values) in &self.array_constants {
            writeln!(
                f,
                "{} = constants",
                View::dense(*start..start + values.len())
            )?;
        }
        self.steps.iter().try_for_each(|step| step.fmt(f))?;
        writeln!(f, "return {}", list(&self.results))
    }
}
