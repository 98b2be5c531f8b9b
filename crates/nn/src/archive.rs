//! Named tensors and texts in one versioned safetensors file.
//!
//! Networks and the `curvet` crate's checkpoints share it. It is not part of the API.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::str::FromStr;

use dual::Precision;
use safetensors::tensor::{Metadata, TensorView};
use safetensors::{Dtype, SafeTensorError, SafeTensors};

pub use crate::replace::check_writable;
pub use crate::saved::{put_standard, stated_loss, stated_sizes, take_standard};
use crate::{Error, FileFault, replace};

const FORMAT_KEY: &str = "curvet.format";
pub const VERSION_KEY: &str = "curvet.version";
/// Every file has one from version 2 on.
const CHECKSUM_KEY: &str = "curvet.crc32";

/// A kind of file, and the version that this release writes.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub name: &'static str,
    pub version: u64,
}

#[derive(Debug, Default)]
pub struct Archive<T> {
    pub texts: HashMap<String, String>,
    /// Shapes and row-major entries.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<T>)>,
}

fn dtype<T>() -> Dtype {
    if size_of::<T>() == 8 {
        Dtype::F64
    } else {
        Dtype::F32
    }
}

/// Converts between this machine's byte order and the file's, which is little-endian.
fn reorder<T: Precision>(entries: &mut [T]) {
    if cfg!(target_endian = "big") {
        entries
            .iter_mut()
            .for_each(|entry| bytemuck::bytes_of_mut(entry).reverse());
    }
}

/// Runs `work`, and names the file in its error.
pub fn at<R>(path: &Path, work: impl FnOnce() -> Result<R, FileFault>) -> Result<R, Error> {
    work().map_err(|fault| Error::File {
        path: path.into(),
        fault,
    })
}

/// Covers all texts but its own, and each tensor's name, shape and bytes, as docs/training.md lays out.
fn checksum<'a>(
    texts: &HashMap<String, String>,
    tensors: &BTreeMap<&'a str, TensorView<'a>>,
) -> String {
    let mut hasher = crc32fast::Hasher::new();
    for (key, value) in BTreeMap::from_iter(texts.iter().filter(|(key, _)| *key != CHECKSUM_KEY)) {
        hasher.update(format!("{key}\0{value}\0").as_bytes());
    }
    for (name, view) in tensors {
        hasher.update(format!("{name}\0{:?}\0", view.shape()).as_bytes());
        hasher.update(view.data());
    }
    format!("{:08x}", hasher.finalize())
}

impl<T: Precision> Archive<T> {
    pub fn set_text(&mut self, key: &str, value: impl Display) {
        self.texts.insert(key.into(), value.to_string());
    }

    pub fn text<V: FromStr>(&self, key: &str) -> Result<V, FileFault> {
        let value = self.texts.get(key).and_then(|text| text.parse().ok());
        value.ok_or_else(|| FileFault::Damaged(format!("its `{key}` is missing or unreadable")))
    }

    pub fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<T>, FileFault> {
        match self.tensors.remove(name) {
            Some((found, entries)) if found == shape => Ok(entries),
            Some((found, _)) => Err(FileFault::Damaged(format!(
                "`{name}` has the shape {found:?}, not {shape:?}"
            ))),
            None => Err(FileFault::Damaged(format!("`{name}` is missing"))),
        }
    }

    /// Refuses tensors that nothing took, since ignoring one would load only part of the file.
    pub fn finish(self) -> Result<(), FileFault> {
        self.tensors.into_keys().next().map_or(Ok(()), |name| {
            Err(FileFault::Damaged(format!(
                "`{name}` does not belong in it"
            )))
        })
    }

    fn first_non_finite(&self) -> Option<String> {
        let (name, _) = self
            .tensors
            .iter()
            .find(|(_, (_, entries))| !entries.iter().all(|entry| entry.is_finite()))?;
        Some(format!("`{name}` holds an infinity or NaN"))
    }

    /// Replaces the file in one step, or leaves it as it was.
    pub fn save(mut self, format: Format, path: &Path) -> Result<(), FileFault> {
        if let Some(reason) = self.first_non_finite() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("not saved, since {reason}"),
            )
            .into());
        }
        self.set_text(FORMAT_KEY, format.name);
        self.set_text(VERSION_KEY, format.version);
        let views = self.tensors.iter_mut().map(|(name, (shape, entries))| {
            reorder(entries);
            (
                name.as_str(),
                TensorView::new(dtype::<T>(), shape.clone(), bytemuck::cast_slice(entries))
                    .expect("the entries fill the shape"),
            )
        });
        let views: BTreeMap<_, _> = views.collect();
        self.texts
            .insert(CHECKSUM_KEY.into(), checksum(&self.texts, &views));
        // The library's type of map depends on its features.
        let texts = self.texts.into_iter().collect();
        let bytes = safetensors::serialize(views, Some(texts)).map_err(io::Error::other)?;
        Ok(replace::write(path, &bytes)?)
    }

    pub fn load(format: Format, path: &Path) -> Result<Self, FileFault> {
        let bytes = std::fs::read(path)?;
        let (_, header) =
            SafeTensors::read_metadata(&bytes).map_err(|error| unreadable(&bytes, error))?;
        let mut archive = Self {
            texts: header.metadata().clone().into_iter().flatten().collect(),
            ..Self::default()
        };
        match archive.texts.get(FORMAT_KEY) {
            Some(name) if name == format.name => {}
            Some(name) => {
                return Err(FileFault::Foreign(format!(
                    "it holds a Curvet {name}, not a {}",
                    format.name
                )));
            }
            None => {
                return Err(FileFault::Foreign(format!(
                    "it is safetensors, but no Curvet {}",
                    format.name
                )));
            }
        }
        let found = archive.text::<std::num::NonZeroU64>(VERSION_KEY)?.get();
        if found > format.version {
            return Err(FileFault::Newer {
                found,
                supported: format.version,
            });
        }
        let file = SafeTensors::deserialize(&bytes).map_err(|error| unreadable(&bytes, error))?;
        let views: BTreeMap<_, _> = file.iter().collect();
        let is_checked = found > 1 || archive.texts.contains_key(CHECKSUM_KEY);
        if is_checked && archive.text::<String>(CHECKSUM_KEY)? != checksum(&archive.texts, &views) {
            return Err(FileFault::Damaged(
                "its checksum does not match its contents".into(),
            ));
        }
        for (name, view) in views {
            if view.dtype() != dtype::<T>() {
                return Err(FileFault::Mismatched(format!(
                    "its precision is {}, not {}",
                    view.dtype(),
                    dtype::<T>()
                )));
            }
            let mut entries = bytemuck::pod_collect_to_vec(view.data());
            reorder(&mut entries);
            archive
                .tensors
                .insert(name.into(), (view.shape().to_vec(), entries));
        }
        archive
            .first_non_finite()
            .map_or(Ok(archive), |reason| Err(FileFault::Damaged(reason)))
    }
}

/// Says why bytes are no safetensors file. One starts with its header's length and then a brace.
fn unreadable(bytes: &[u8], error: SafeTensorError) -> FileFault {
    const START: [u8; 5] = *b"\0\0\0\0{";
    if !bytes
        .iter()
        .skip(4)
        .zip(START)
        .all(|(&found, expected)| found == expected)
    {
        return FileFault::Foreign("it is not safetensors".into());
    }
    // The library has one error for too few bytes and too many.
    let is_short = |whole: &[u8]| {
        let (length, rest) = whole.split_first_chunk::<8>()?;
        let (header, data) = rest.split_at_checked(u64::from_le_bytes(*length) as usize)?;
        Some(serde_json::from_slice::<Metadata>(header).ok()?.data_len() > data.len())
    };
    match error {
        SafeTensorError::HeaderTooSmall | SafeTensorError::InvalidHeaderLength => {
            FileFault::Truncated
        }
        SafeTensorError::MetadataIncompleteBuffer if is_short(bytes) == Some(true) => {
            FileFault::Truncated
        }
        SafeTensorError::MetadataIncompleteBuffer => {
            FileFault::Damaged("it has bytes after its last tensor".into())
        }
        error => FileFault::Damaged(error.to_string()),
    }
}
