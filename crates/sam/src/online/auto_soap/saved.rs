//! AutoSoap's state as named numbers. Each vector has its tiles' parts one after another.

use super::pace::{self, Numbers};
use super::tile::Tile;
use super::{AutoSoap, bands};
use crate::online::state::Fields;
use crate::{Error, Scalar, State};

const FIELDS: Fields<{ pace::COUNT }, 7> = Fields {
    method: "auto_soap",
    numbers: Numbers::NAMES,
    vectors: [
        "average",
        "units",
        "mean",
        "mean_square",
        "last_gradient",
        "bases",
        "covariances",
    ],
};
const LAYOUT: &str = "layout";
/// A state may lack this number, which is then 0.
const LEAD: &str = "lead";

/// Each part of a tile's state, with the index of its vector.
macro_rules! parts {
    ($tile:expr, $($borrow:tt)+) => {{
        let Tile { unit, mean, square, last, sides: [rows, columns], .. } = $tile;
        [
            (1, $($borrow)+ unit[..]),
            (2, mean),
            (3, square),
            (4, last),
            (5, $($borrow)+ rows.basis),
            (5, $($borrow)+ columns.basis),
            (6, $($borrow)+ rows.covariance),
            (6, $($borrow)+ columns.covariance),
        ]
    }};
}

impl<T: Scalar> AutoSoap<T> {
    /// A whole number that tells these shapes from others with as many weights.
    fn layout(&self) -> f64 {
        let sides = self
            .shapes
            .iter()
            .flat_map(|&(rows, columns)| [rows, columns]);
        sides
            .fold(0, |hash: u32, side| {
                (hash ^ side as u32)
                    .wrapping_mul(0x0100_0193)
                    .rotate_left(7)
            })
            .into()
    }

    pub(super) fn save(&self) -> State<T> {
        let mut vectors: [Vec<T>; 7] = Default::default();
        vectors[0].clone_from(&self.average);
        for (index, part) in bands::tiles(&self.bands).flat_map(|tile| parts!(tile, &)) {
            vectors[index].extend_from_slice(part);
        }
        let mut state = FIELDS.save(
            self.steps,
            self.numbers.to_array(),
            vectors.each_ref().map(|it| &it[..]),
        );
        state.numbers.insert(LAYOUT.into(), self.layout());
        (state.numbers).retain(|name, number| name != LEAD || *number != 0.0);
        state
    }

    pub(super) fn loaded(&self, state: &State<T>) -> Result<Self, Error> {
        if !state.numbers.contains_key(LEAD) {
            let mut whole = state.clone();
            whole.numbers.insert(LEAD.into(), 0.0);
            return self.loaded(&whole);
        }
        let (steps, numbers, vectors) = FIELDS.load_uneven(state)?;
        let numbers = Numbers::from_array(numbers);
        let mut loaded = Self::new(&self.shapes);
        let misfit = || Error::State("it is for weights of other shapes".into());
        let len = if steps == 0 { 0 } else { self.len() };
        if state.numbers.get(LAYOUT) != Some(&self.layout()) || vectors[0].len() != len {
            return Err(misfit());
        }
        let is_negative = |index: usize| vectors[index].iter().any(|&it| it < T::zero());
        if !numbers.is_possible() || numbers.time > steps as f64 || is_negative(1) || is_negative(3)
        {
            return Err(Error::State("its numbers are out of range".into()));
        }
        if steps > 0 {
            loaded.bands = bands::of_shapes(&self.shapes);
        }
        let mut left = vectors.each_ref().map(|it| &it[..]);
        let tiles = loaded.bands.iter_mut().flat_map(|band| &mut band.tiles);
        for (index, part) in tiles.flat_map(|tile| parts!(tile, &mut)) {
            part.copy_from_slice(left[index].split_off(..part.len()).ok_or_else(misfit)?);
        }
        if left[1..].iter().any(|it| !it.is_empty()) {
            return Err(misfit());
        }
        (loaded.steps, loaded.numbers, loaded.average) = (steps, numbers, left[0].to_vec());
        Ok(loaded)
    }
}
