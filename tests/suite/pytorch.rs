//! Files as PyTorch writes them, of a `Sequential` with `Linear` layers.

use std::path::Path;

use curvet::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::files::released;
use crate::{Outcome, assert_fails};

type Tensor<'a> = (&'a str, &'a [usize], &'a [f32]);

/// The entries must be exact in the format: zero, or normal with few digits.
fn save(path: &Path, dtype: Dtype, tensors: &[Tensor]) -> Outcome {
    let encoded = |it: &f32| match (dtype, it.to_bits()) {
        (Dtype::F64, _) => f64::from(*it).to_le_bytes().to_vec(),
        (Dtype::BF16, bits) => bits.to_le_bytes()[2..].to_vec(),
        (Dtype::F16, 0) => vec![0; 2],
        (Dtype::F16, bits) => ((bits >> 31 << 15 | ((bits << 1 >> 14) - (112 << 10))) as u16)
            .to_le_bytes()
            .to_vec(),
        _ => it.to_le_bytes().to_vec(),
    };
    let bytes: Vec<Vec<u8>> = tensors
        .iter()
        .map(|it| it.2.iter().flat_map(encoded).collect())
        .collect();
    let views = (tensors.iter().zip(&bytes))
        .map(|(it, bytes)| (it.0, TensorView::new(dtype, it.1.to_vec(), bytes).unwrap()));
    Ok(safetensors::serialize_to_file(
        views,
        Some([("format".into(), "pt".into())].into()),
        path,
    )?)
}

#[test]
fn layers_load_in_their_order_from_any_format() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    // As text, layer 10 would come before layer 2. The last has no bias.
    let tensors: [Tensor; 5] = [
        ("body.0.weight", &[3, 2], &[1.0, -2.0, 0.5, 0.25, 0.0, 3.0]),
        ("body.0.bias", &[3], &[0.125, -1.0, 1.5]),
        ("body.2.weight", &[2, 3], &[1.0, 2.0, -0.5, 0.75, 0.0, 1.0]),
        ("body.2.bias", &[2], &[0.5, -0.25]),
        ("body.10.weight", &[1, 2], &[2.0, -3.0]),
    ];
    let first = [2.0 - 2.0 + 0.125, 1.0 + 0.25 - 1.0, 3.0 + 1.5].map(f64::tanh);
    let second = [
        first[0] + 2.0 * first[1] - 0.5 * first[2] + 0.5,
        0.75 * first[0] + first[2] - 0.25,
    ]
    .map(f64::tanh);
    for dtype in [Dtype::F16, Dtype::BF16, Dtype::F32, Dtype::F64] {
        save(file.path(), dtype, &tensors)?;
        let network: Mlp = Mlp::load_pytorch(file.path(), Activation::Tanh)?;
        crate::assert_close(
            &network.predict(&[2.0, 1.0])?,
            &[2.0 * second[0] - 3.0 * second[1]],
            1e-14,
        );
        assert_eq!(
            Mlp::<f32>::load_pytorch(file.path(), Activation::Tanh)?,
            network.with_precision()
        );
    }
    assert_fails(Mlp::<f64>::load(file.path()), "`Mlp::load_pytorch`");
    Ok(())
}

#[test]
fn what_is_no_such_network_is_named() -> Outcome {
    let file = tempfile::NamedTempFile::new()?;
    let (first, load): (Tensor, _) = (("0.weight", &[2, 1], &[1.0, 2.0]), |path: &Path| {
        Mlp::<f64>::load_pytorch(path, Activation::Relu)
    });
    let cases: [(Tensor, &str); 8] = [
        (
            ("1.weight", &[2], &[1.0; 2]),
            "`1.weight` is no part of a `Linear` layer",
        ),
        (
            ("1.running_mean", &[2], &[1.0; 2]),
            "`1.running_mean` is no part",
        ),
        (
            ("head.weight", &[1, 2], &[1.0; 2]),
            "`head.weight` is no part",
        ),
        (
            ("other.2.weight", &[1, 2], &[1.0; 2]),
            "`other.2.weight` is no part",
        ),
        (
            ("2.weight", &[1, 3], &[1.0; 3]),
            "takes 3 numbers, but the one before gives 2",
        ),
        (("1.weight", &[1, 2], &[1.0; 2]), "no activation between"),
        (("4.bias", &[2], &[1.0; 2]), "`4.bias` does not belong"),
        (
            ("0.bias", &[2], &[1.0, f32::NAN]),
            "`0.bias` holds an infinity or NaN",
        ),
    ];
    for (second, phrase) in cases {
        save(file.path(), Dtype::F32, &[first, second])?;
        assert_fails(load(file.path()), phrase);
    }
    save(file.path(), Dtype::I32, &[first])?;
    assert_fails(load(file.path()), "`0.weight` is I32");
    save(file.path(), Dtype::F32, &[])?;
    assert_fails(load(file.path()), "needs at least its inputs");
    assert_fails(load(&released("network-2.safetensors")), "`Mlp::load`");
    Ok(())
}
