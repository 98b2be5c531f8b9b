//! Matrix products large enough for panels and threads, against nalgebra's.

use dual::{Array, Function, Precision, Var, VectorFunction};
use nalgebra::DMatrix;

use crate::{Outcome, assert_close, scattered};

#[test]
fn large_products_are_right_and_repeat_in_any_pool() -> Outcome {
    let (side, data) = (160, scattered(160 * 160, 1));
    let f = Function::new(|x| {
        Array::new(side, side, &data)
            .matmul(Array::new(side, side, x))
            .squared_norm()
    });
    let x = scattered(side * side, 2);
    let (a, b) = (
        DMatrix::from_row_slice(side, side, &data),
        DMatrix::from_row_slice(side, side, &x),
    );
    let expected = (2.0 * a.transpose() * &a * b).transpose();
    for threads in [1, 2, 3] {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()?;
        let [first, second] = [(); 2].map(|()| pool.install(|| f.clone().gradient(&x).unwrap()));
        assert_close(&first, expected.as_slice(), 1e-13);
        assert!(first == second);
    }
    Ok(())
}

/// Small whole numbers, whose products are exact in any order and either precision.
#[test]
fn large_products_are_exact_in_every_layout() {
    fn check<T: Precision>([rows, depth, columns]: [usize; 3], is_turned: [bool; 2]) {
        let whole =
            |len, seed| Vec::from_iter(scattered(len, seed).iter().map(|it| (2.5 * it).round()));
        let sizes = [
            (rows, depth),
            (depth, columns),
            (1, columns),
            (rows, columns),
        ];
        let [a, b, bias, weights] = [0, 1, 2, 3].map(|it| {
            let (rows, columns) = sizes[it];
            DMatrix::from_vec(rows, columns, whole(rows * columns, it as u32))
        });
        let stored = |matrix: &DMatrix<f64>, is_turned| match is_turned {
            true => matrix.as_slice().to_vec(),
            false => matrix.transpose().as_slice().to_vec(),
        };
        let mut f = VectorFunction::new(|x| {
            let (a, b) = x.split_at(rows * depth);
            let matrix = |entries, (rows, columns), is_turned| match is_turned {
                true => Array::new::<Var>(columns, rows, entries).transpose(),
                false => Array::new(rows, columns, entries),
            };
            let (a, b) = (
                matrix(a, sizes[0], is_turned[0]),
                matrix(b, sizes[1], is_turned[1]),
            );
            // The second product's derivatives add to the first's.
            (a.affine(b, Array::from(&bias)) + a.matmul(b)).to_vec()
        })
        .with_precision::<T>();
        let narrowed = |entries: Vec<f64>| Vec::from_iter(entries.into_iter().map(T::narrow));
        let both = |a, b| narrowed([stored(&a, is_turned[0]), stored(&b, is_turned[1])].concat());
        let value = 2.0 * &a * &b + DMatrix::from_element(rows, 1, 1.0) * &bias;
        let slopes = both(
            2.0 * &weights * b.transpose(),
            2.0 * a.transpose() * &weights,
        );
        let (x, u) = (both(a, b), narrowed(stored(&weights, false)));
        assert!(f.value(&x).unwrap() == narrowed(stored(&value, false)));
        assert!(f.transposed_product(&x, &u).unwrap() == slopes);
    }
    for shape in [[3, 600, 70], [37, 259, 129], [530, 65, 257], [1, 300, 90]] {
        for is_turned in [[false, false], [false, true], [true, false], [true, true]] {
            check::<f64>(shape, is_turned);
            check::<f32>(shape, is_turned);
        }
    }
}
