//! The header of a safetensors file. It is read alone, so that a wrong file is refused whatever its size.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde_json::{Value, json};

use crate::FileFault;

/// The format's own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// A file that has been read up to its first tensor.
pub(crate) struct Header {
    file: File,
    metadata: Metadata,
}

/// Up to `len` bytes. Memory is taken only as they come.
fn read_up_to(file: &File, len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn read_exactly(file: &File, len: u64) -> Result<Vec<u8>, FileFault> {
    (Some(read_up_to(file, len)?).filter(|it| it.len() as u64 == len)).ok_or(FileFault::Truncated)
}

impl Header {
    pub fn read(path: &Path) -> Result<Self, FileFault> {
        let file = File::open(path)?;
        // A file starts with its header's length, and then a brace.
        let start = read_up_to(&file, 9)?;
        if !start.iter().skip(4).zip(b"\0\0\0\0{").all(|(a, b)| a == b) {
            return Err(FileFault::Foreign("it is not safetensors".into()));
        }
        let len = u64::from_le_bytes(*start.first_chunk().ok_or(FileFault::Truncated)?);
        if len > LONGEST_HEADER {
            return Err(FileFault::Damaged("its header is too large".into()));
        }
        let text = [&start[8..], &read_exactly(&file, len.saturating_sub(1))?].concat();
        let metadata = serde_json::from_slice::<Metadata>(&text);
        let metadata =
            metadata.map_err(|error| FileFault::Damaged(format!("in its header, {error}")))?;
        // A pipe has no length, and shows that it is short when it is read.
        let (found, needed) = (
            file.metadata()?,
            (8 + len).saturating_add(metadata.data_len() as u64),
        );
        if found.is_file() && found.len() < needed {
            return Err(FileFault::Truncated);
        }
        Ok(Self { file, metadata })
    }

    pub fn texts(&self) -> BTreeMap<String, String> {
        self.metadata
            .metadata()
            .clone()
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn tensors(&self) -> BTreeMap<String, &TensorInfo> {
        self.metadata.tensors().into_iter().collect()
    }

    /// Reads the rest, and gives each tensor's bytes to `convert`.
    pub fn contents<R>(
        self,
        convert: impl Fn(Dtype, &[u8]) -> Result<R, FileFault>,
    ) -> Result<BTreeMap<String, (Vec<usize>, R)>, FileFault> {
        let mut tensors = BTreeMap::new();
        for name in self.metadata.offset_keys() {
            let info = self.metadata.info(&name).expect("it has its own names");
            let bytes = read_exactly(
                &self.file,
                (info.data_offsets.1 - info.data_offsets.0) as u64,
            )?;
            tensors.insert(name, (info.shape.clone(), convert(info.dtype, &bytes)?));
        }
        match read_up_to(&self.file, 1)?[..] {
            [] => Ok(tensors),
            _ => Err(FileFault::Damaged(
                "it has bytes after its last tensor".into(),
            )),
        }
    }
}

/// The start of a file, given each tensor's name, shape and number of bytes in order.
///
/// The library would write the texts in the order of a hash map, which differs from run to run.
pub(crate) fn encoded<'a>(
    texts: &BTreeMap<String, String>,
    dtype: Dtype,
    tensors: impl Iterator<Item = (&'a str, &'a [usize], usize)>,
) -> Vec<u8> {
    let (mut entries, mut end) = (
        BTreeMap::<&str, Value>::from([("__metadata__", json!(texts))]),
        0,
    );
    for (name, shape, len) in tensors {
        entries.insert(
            name,
            json!({"data_offsets": [end, end + len], "dtype": dtype, "shape": shape}),
        );
        end += len;
    }
    let mut text = json!(entries).to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes(), &text[..]].concat()
}
