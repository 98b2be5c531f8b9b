//! The log density of the eight schools, non-centred.

use super::Model;
use super::number::Number;
use super::walk::{Draw, Walk};

struct Schools {
    effects: [f64; 8],
    errors: [f64; 8],
}

impl Model for Schools {
    fn value<T: Number>(&self, x: &[T]) -> T {
        let (c, spread) = (T::constant, x[1].exp());
        let mut total = x[1] - c(0.02) * x[0] * x[0] - (spread * spread / c(25.0)).ln_1p();
        for j in 0..8 {
            let miss = (c(self.effects[j]) - (x[0] + spread * x[2 + j])) / c(self.errors[j]);
            total -= c(0.5) * (miss * miss + x[2 + j] * x[2 + j]);
        }
        total
    }
}

pub fn case(draw: &mut Draw) -> (impl Model + use<>, Walk) {
    let model = Schools {
        effects: [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0],
        errors: [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0],
    };
    (
        model,
        Walk::new(&[vec![4.0, 1.0], draw.normals(8, 1.0)].concat(), None),
    )
}
