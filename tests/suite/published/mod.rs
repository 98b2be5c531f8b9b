//! Published test sets. Their data is not in this repository, so these tests are ignored unless
//! asked for, and `CURVET_TEST_DATA` names the folder of the files.

mod constrained;
mod cutest;
mod mgh;
mod mgh_residuals;
mod nist;
mod registers;

use crate::Outcome;

fn read(name: &str) -> Outcome<Vec<u8>> {
    let folder = std::env::var_os("CURVET_TEST_DATA")
        .ok_or(format!("set CURVET_TEST_DATA to the folder of {name}"))?;
    Ok(std::fs::read(std::path::Path::new(&folder).join(name))?)
}

fn load<T: serde::de::DeserializeOwned>(name: &str) -> Outcome<T> {
    Ok(serde_json::from_slice(&read(name)?)?)
}
