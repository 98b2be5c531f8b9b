//! `#[derive(Parameters)]`.

use curvet::prelude::*;

use crate::{Outcome, assert_close, assert_fails};

#[test]
fn parameters_by_name() -> Outcome {
    #[derive(Parameters)]
    struct Curve<T> {
        floor: T,
        weights: Vec<T>,
    }
    let start = Curve {
        floor: 0.0,
        weights: vec![0.0; 2],
    };
    assert_eq!(start.names(), ["floor", "weights[0]", "weights[1]"]);
    let residuals = |b: &[Var]| {
        let curve = start.with(b);
        let at = |t: f64| curve.floor + curve.weights[0] * t + curve.weights[1] * t * t;
        vec![at(0.0) - 1.0, at(1.0) - 6.0, at(2.0) - 17.0, at(3.0) - 34.0]
    };
    let fitter = Fitter::default().names(&start.names());
    let best: Curve<f64> = start.with(fitter.fit(residuals, &start.to_vec())?.parameters());
    assert_close(&[best.floor, best.weights[1]], &[1.0, 3.0], 1e-8);
    Ok(())
}

#[derive(Debug, PartialEq, Parameters)]
struct Peak<N: Real>(N, N);

#[derive(Debug, PartialEq, Parameters)]
struct Spectrum<'a, T, const ORDER: usize>
where
    T: Real,
{
    label: &'a str,
    r#type: T,
    peaks: Vec<Peak<T>>,
    background: [[T; ORDER]; 2],
    temperature: f64,
    none: Vec<T>,
}

fn spectrum() -> Spectrum<'static, f64, 1> {
    Spectrum {
        label: "iron",
        r#type: 1.0,
        peaks: vec![Peak(2.0, 3.0), Peak(4.0, 5.0)],
        background: [[6.0], [7.0]],
        temperature: 300.0,
        none: Vec::new(),
    }
}

#[test]
fn nested_structs_flatten_in_the_order_of_their_fields() -> Outcome {
    let start = spectrum();
    assert_eq!(start.to_vec(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(
        start.names().join(" "),
        "type peaks[0].0 peaks[0].1 peaks[1].0 peaks[1].1 background[0][0] background[1][0]"
    );
    assert_eq!(start.with(&start.to_vec()), start);
    fn height<T: Real>(it: &Spectrum<T, 1>) -> T {
        it.peaks[1].0 * it.background[1][0] * it.temperature
    }
    let x = start.to_vec();
    let gradient = Function::new(|b| height(&start.with(b))).gradient(&x)?;
    assert_eq!(forward::gradient(|b| height(&start.with(b)), &x), gradient);
    let slopes = start.with(&gradient);
    assert_eq!(
        (slopes.peaks[1].0, slopes.background, slopes.label),
        (2100.0, [[0.0], [1200.0]], "iron")
    );
    Ok(())
}

#[test]
fn a_wrong_length_names_the_field() {
    let start = spectrum();
    assert_fails(start.try_with(&[0.0; 4]), "`peaks[1].1`");
    assert_fails(start.try_with(&[0.0; 8]), "`background[1][0]`");
    let (line, mut f) = (line!(), Function::new(|b| start.with(b).r#type));
    assert_fails(f.value(&[0.0; 2]), "`peaks[0].1`");
    assert_fails(f.value(&[0.0; 2]), &format!("{}:{line}:", file!()));
}

#[test]
fn shapes_follow_the_fields() {
    #[derive(Parameters)]
    struct Layer<T> {
        matrix: Vec<[T; 3]>,
        bias: [T; 3],
    }
    #[derive(Parameters)]
    struct Stack<T> {
        gain: T,
        shift: T,
        layers: Vec<Layer<T>>,
        readout: Vec<T>,
        filters: [[[T; 2]; 3]; 2],
    }
    let layer = |rows| Layer {
        matrix: vec![[0.0; 3]; rows],
        bias: [0.0; 3],
    };
    let stack = Stack {
        gain: 1.0,
        shift: 0.0,
        layers: vec![layer(5), layer(3)],
        readout: vec![0.0; 4],
        filters: Default::default(),
    };
    assert_eq!(
        stack.shapes(),
        [(1, 2), (6, 3), (4, 3), (1, 4), (3, 2), (3, 2)]
    );
}
