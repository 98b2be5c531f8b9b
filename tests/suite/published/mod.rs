//! Published test sets. Their data is not in this repository, so these tests are ignored unless
//! asked for, and `CURVET_TEST_DATA` names the folder of `nist.json` and `mgh.json`.

mod mgh;
mod mgh_residuals;
mod nist;

use crate::Outcome;

fn load<T: serde::de::DeserializeOwned>(name: &str) -> Outcome<T> {
    let folder = std::env::var_os("CURVET_TEST_DATA")
        .ok_or("set CURVET_TEST_DATA to the folder of nist.json and mgh.json")?;
    Ok(serde_json::from_slice(&std::fs::read(
        std::path::Path::new(&folder).join(name),
    )?)?)
}
