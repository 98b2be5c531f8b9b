//! Handwritten digits of 8 x 8 pixels. `data/README.md` has their credit.

use super::Outcome;

pub const PIXELS: usize = 64;

/// The pixels, scaled to [0, 1], and the labels.
pub fn load() -> Outcome<(Vec<f64>, Vec<usize>)> {
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    for row in csv::Reader::from_reader(&include_bytes!("../data/digits.csv")[..]).deserialize() {
        let row: Vec<u8> = row?;
        pixels.extend(row[..PIXELS].iter().map(|&pixel| f64::from(pixel) / 16.0));
        labels.push(row[PIXELS].into());
    }
    Ok((pixels, labels))
}
