//! The dense methods in a program that has turned off faer's global parallelism, and is short of
//! memory. Both hold for the whole process, so these tests have their own.

use std::alloc::{GlobalAlloc, Layout, System};

use curvet::prelude::*;

type Outcome = Result<(), curvet::Error>;

const LARGEST_BLOCK: usize = 32 << 20;

struct Frugal;

#[allow(unsafe_code, reason = "only an allocator can refuse memory")]
// SAFETY: every block comes from the system's allocator and goes back to it, and null is a refusal.
unsafe impl GlobalAlloc for Frugal {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST_BLOCK {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises about the layout are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `alloc` got this block from the system, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Frugal = Frugal;

/// Each residual ties two neighbours, and all vanish at ones.
fn chain(b: &[Var], count: usize) -> Vec<Var> {
    let link = |index: usize| {
        let weight = 2.0 + (index as f64).sin();
        weight * b[index % b.len()] + b[(index + 1) % b.len()] - (weight + 1.0)
    };
    (0..count).map(link).collect()
}

#[test]
fn no_dense_method_needs_the_global_parallelism() -> Outcome {
    faer::disable_global_parallelism();
    let (mut f, start) = (Function::least_squares(|b| chain(b, 400)), [0.0; 150]);
    let points = [
        minimize(&mut f, &start, Newton::default())?.x().to_vec(),
        minimize(&mut f, &start, Bfgs::default())?.x().to_vec(),
        minimize(&mut f, &start, LevenbergMarquardt::default())?
            .x()
            .to_vec(),
        minimize(
            &mut f.gauss_newton()?,
            &start,
            LevenbergMarquardt::default(),
        )?
        .x()
        .to_vec(),
        fit(|b| chain(b, 400), &start)?.parameters().to_vec(),
    ];
    assert!(points.iter().flatten().all(|x| (x - 1.0).abs() < 1e-8));
    let mut bowl = Function::new(|x| x[0] * x[0] + 3.0 * x[1] * x[1]);
    assert!((Lanczos::default().spectrum(&mut bowl, &[0.0; 2])?.largest() - 6.0).abs() < 1e-9);
    Ok(())
}

#[test]
fn a_matrix_that_cannot_be_allocated_is_an_error() {
    // Every residual has every parameter, so that no solver can do with a sparse matrix.
    let dense = |b: &[Var]| {
        let length = b.iter().map(|b| (b + 1.0).powi(2)).sum::<Var>().sqrt();
        chain(b, 3000).into_iter().map(|it| it * length).collect()
    };
    let (mut f, start) = (Function::least_squares(dense), [0.0; 3000]);
    let messages = [
        f.hessian(&start).unwrap_err().to_string(),
        VectorFunction::new(|b| chain(b, 3000))
            .jacobian(&start)
            .unwrap_err()
            .to_string(),
        minimize(&mut f, &start, Newton::default())
            .unwrap_err()
            .to_string(),
        minimize(&mut f, &start, Bfgs::default())
            .unwrap_err()
            .to_string(),
        minimize(&mut f, &start, LevenbergMarquardt::default())
            .unwrap_err()
            .to_string(),
        fit(dense, &start).unwrap_err().to_string(),
    ];
    for message in messages {
        assert!(message.contains("not enough memory"), "{message}");
    }
}

#[test]
fn a_fit_never_holds_its_whole_jacobian() -> Outcome {
    let (residuals, parameters) = (100_000, 60);
    assert!(8 * residuals * parameters > LARGEST_BLOCK);
    let fitted = fit(|b| chain(b, residuals), &vec![0.0; parameters])?;
    assert!(fitted.parameters().iter().all(|x| (x - 1.0).abs() < 1e-10));
    Ok(())
}

#[test]
fn a_tape_that_cannot_be_allocated_is_an_error() -> Outcome {
    let entries = LARGEST_BLOCK / size_of::<f64>();
    let scalars = |x: &[Var]| (0..entries).fold(x[0], |u, _| u * x[0]);
    let arrays = |x: &[Var]| {
        let doubled = |row: Array, _| Array::concat_columns(&[row, row]);
        (0..entries.ilog2()).fold(Array::row(x), doubled).sum()
    };
    for f in [Function::new(scalars), Function::new(arrays)] {
        let refusal = f.with_planning(dual::Planning::Never).gradient(&[1.0]);
        assert!(matches!(refusal, Err(dual::Error::Allocation { .. })));
    }
    Ok(())
}

#[test]
fn a_network_that_cannot_be_allocated_or_trained_is_an_error() -> Outcome {
    let refusal = Mlp::new(&[3000, 3000], Activation::Tanh).unwrap_err();
    assert!(
        refusal.to_string().contains("not enough memory"),
        "{refusal}"
    );
    let network = Mlp::new(&[1000, 1000], Activation::Tanh)?;
    let optimizer = AutoSoap::new(&network.shapes());
    let refusal = Trainer::new(network, Loss::cross_entropy(), optimizer)?
        .run_epochs(&[0.5; 1000], &[0], 1)
        .unwrap_err();
    assert!(
        refusal.to_string().contains("not enough memory"),
        "{refusal}"
    );
    Ok(())
}

#[cfg(feature = "safetensors")]
#[test]
fn a_large_foreign_file_is_refused_by_its_header() -> std::io::Result<()> {
    let header = br#"{"w":{"dtype":"F16","shape":[536870912],"data_offsets":[0,1073741824]}}"#;
    let (file, start) = (
        tempfile::NamedTempFile::new()?,
        [&(header.len() as u64).to_le_bytes(), &header[..]].concat(),
    );
    std::fs::write(&file, &start)?;
    file.as_file().set_len(start.len() as u64 + (1 << 30))?;
    for refusal in [
        Mlp::<f64>::load(&file),
        Mlp::load_pytorch(&file, Activation::Tanh),
    ]
    .map(Result::unwrap_err)
    {
        assert!(refusal.to_string().contains("is foreign"), "{refusal}");
    }
    Ok(())
}
