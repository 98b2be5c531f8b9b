//! Kernels against the interpreter's own arithmetic, bit for bit.

use std::cell::Cell;

use super::{Access, Address, Form, Graph, Kernel, Room, Span, evaluate, is_available, is_inline};
use crate::kernel::formulas;
use crate::math::Format;
use crate::op::{Formula, Op, Partial};

const AWKWARD: [f64; 15] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.3,
    -2.5,
    37.0,
    -740.0,
    1e-310,
    1e-40,
    1e30,
    -1e300,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

fn all_formulas() -> impl Iterator<Item = Formula> {
    let partials = [
        Partial::A,
        Partial::B,
        Partial::Aa,
        Partial::Ab,
        Partial::Bb,
    ];
    // An awkward order of a derivative would take for ever.
    let families = [
        Op::Polygamma,
        Op::LnNormalCdf,
        Op::Exprel,
        Op::Sinc,
        Op::BesselI0e,
    ];
    Op::ALL
        .iter()
        .filter(move |op| !families.contains(op))
        .flat_map(move |&op| {
            let own = partials
                .into_iter()
                .filter(move |&it| op.has(it) && op.arity() <= 2);
            own.map(move |it| op.with(it)).chain([op.into()])
        })
}

fn cells<T: Format>(values: impl Iterator<Item = f64>) -> Vec<Cell<T>> {
    values.map(|value| Cell::new(T::narrowed(value))).collect()
}

fn assert_table_is_matched<T: Format>(form: Form) {
    // Every pair of awkward numbers, and then a spread of ordinary ones that ends in a part of a vector.
    let operands = [(1, 0.37), (15, 0.71), (2, 1.3), (4, 2.9)].map(|(period, rate)| {
        let awkward = (0..225).map(move |lane| AWKWARD[lane / period % 15]);
        cells::<T>(awkward.chain((0..202).map(|lane| 9.0 * (f64::from(lane) * rate).sin())))
    });
    let len = operands[0].len();
    for formula in all_formulas().filter(|&it| form == Form::Scalar || is_inline(it, form)) {
        let graph = Graph::<T>::new(form);
        let [a, b, c, d, out] = [(); 5].map(|()| Address {
            area: graph.area(Access::LANES, false),
            offset: 0,
        });
        graph.store(
            out,
            evaluate(formula, [a, b, c, d].map(|at| graph.load(at))),
        );
        let [found, expected] = [(); 2].map(|()| cells::<T>((0..=len).map(|_| 7.0)));
        let span = |area: usize| Span::Own(operands.get(area).unwrap_or(&found));
        (Kernel::compile(graph).unwrap()).run(&mut Room::default(), len, span);

        let at = |lane: usize| operands.each_ref().map(|lanes| lanes[lane].get());
        match form {
            Form::Scalar => (0..len).for_each(|lane| expected[lane].set(formula.look_up(at(lane)))),
            Form::Vector => {
                formulas::evaluate(
                    formula,
                    &expected[..len],
                    operands.each_ref().map(|it| &it[..]),
                );
            }
        }
        for (lane, (found, expected)) in found.iter().zip(&expected).enumerate() {
            let [found, expected] = [found, expected].map(|it| T::widened(it.get()));
            // Rust leaves open which zero is the larger.
            let is_open = matches!(formula.op, Op::Max | Op::Min) && found == expected;
            assert!(
                found.to_bits() == expected.to_bits()
                    || (found.is_nan() && expected.is_nan())
                    || is_open,
                "{formula} of {:?} in {form:?} is {found:?}, not {expected:?}",
                at(lane.min(len - 1))
            );
        }
    }
}

#[test]
fn every_formula_has_the_bits_of_the_table() {
    for form in [Form::Scalar, Form::Vector]
        .into_iter()
        .filter(|_| is_available())
    {
        assert_table_is_matched::<f64>(form);
        assert_table_is_matched::<f32>(form);
    }
}

#[test]
fn more_values_than_registers_survive_being_overwritten() {
    const COUNT: usize = 100;
    for form in [Form::Scalar, Form::Vector]
        .into_iter()
        .filter(|_| is_available())
    {
        let graph = Graph::<f64>::new(form);
        let places = [(); COUNT].map(|()| Address {
            area: graph.area(Access::LANES, false),
            offset: 0,
        });
        let old = places.map(|at| graph.load(at));
        let squares = old.map(|value| value * value);
        for (index, at) in places.into_iter().enumerate() {
            graph.store(at, squares[COUNT - 1 - index] - old[index / 2]);
        }
        let entry = |index: usize, lane: usize| (index * 31 + lane) as f64;
        let areas: Vec<_> = (0..COUNT)
            .map(|index| cells::<f64>((0..21).map(|lane| entry(index, lane))))
            .collect();
        (Kernel::compile(graph).unwrap()).run(&mut Room::default(), 21, |it| Span::Own(&areas[it]));
        for (index, lane) in (0..COUNT).flat_map(|index| (0..21).map(move |lane| (index, lane))) {
            let expected = entry(COUNT - 1 - index, lane).powi(2) - entry(index / 2, lane);
            assert_eq!(areas[index][lane].get(), expected);
        }
    }
}

#[test]
fn a_span_that_is_too_short_is_refused() {
    let graph = Graph::<f64>::new(Form::Scalar);
    let area = graph.area(Access::LANES, false);
    graph.store(Address { area, offset: 1 }, graph.constant(2.0));
    let Some(kernel) = Kernel::compile(graph) else {
        return;
    };
    let run = |len: usize| {
        let entries = cells::<f64>((0..len).map(|_| 0.0));
        kernel.run(&mut Room::default(), 3, |_| Span::Own(&entries));
    };
    run(4);
    assert!(std::panic::catch_unwind(|| run(3)).is_err());
}
