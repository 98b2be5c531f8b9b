//! Named tensors and texts in one versioned safetensors file.
//!
//! Networks and the `curvet` crate's checkpoints share it. It is not part of the API.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::str::FromStr;

use dual::Precision;
use safetensors::Dtype;

use crate::architecture::zeros;
use crate::header::{self, Header};
pub use crate::replace::check_writable;
use crate::{Error, FileFault, replace};

pub(crate) const FORMAT_KEY: &str = "curvet.format";
pub const VERSION_KEY: &str = "curvet.version";
/// Every file has one from version 2 on.
pub const CHECKSUM_KEY: &str = "curvet.crc32";

/// A kind of file, and the version that this release writes.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub name: &'static str,
    pub version: u64,
}

#[derive(Debug, Default)]
pub struct Archive<T> {
    pub texts: BTreeMap<String, String>,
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

/// Runs `work`, and names the file in its error.
pub fn at<R>(path: &Path, work: impl FnOnce() -> Result<R, FileFault>) -> Result<R, Error> {
    work().map_err(|fault| Error::File {
        path: path.into(),
        fault,
    })
}

/// The texts of a file of this format, with none of its tensors read.
pub fn texts_of(format: Format, path: &Path) -> Result<BTreeMap<String, String>, FileFault> {
    Archive::<f64>::without_tensors(format, &Header::read(path)?).map(|it| it.texts)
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

    pub(crate) fn first_non_finite(&self) -> Option<String> {
        let (name, _) = self
            .tensors
            .iter()
            .find(|(_, (_, entries))| !entries.iter().all(|entry| entry.is_finite()))?;
        Some(format!("`{name}` holds an infinity or NaN"))
    }

    /// Covers all texts but its own, and each tensor's name, shape and bytes, as docs/training.md lays
    /// out. The entries must be in the file's byte order.
    fn checksum(&self) -> String {
        let mut hasher = crc32fast::Hasher::new();
        for (key, value) in self.texts.iter().filter(|(key, _)| *key != CHECKSUM_KEY) {
            hasher.update(format!("{key}\0{value}\0").as_bytes());
        }
        for (name, (shape, entries)) in &self.tensors {
            hasher.update(format!("{name}\0{shape:?}\0").as_bytes());
            hasher.update(bytemuck::cast_slice(entries));
        }
        format!("{:08x}", hasher.finalize())
    }

    /// Converts between this machine's byte order and the file's, which is little-endian.
    fn reorder(&mut self) {
        if cfg!(target_endian = "big") {
            let entries = self.tensors.values_mut().flat_map(|it| &mut it.1);
            entries.for_each(|entry| bytemuck::bytes_of_mut(entry).reverse());
        }
    }

    /// Replaces the file in one step, or leaves it as it was. Returns its checksum.
    pub fn save(mut self, format: Format, path: &Path) -> Result<String, FileFault> {
        if let Some(reason) = self.first_non_finite() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("not saved, since {reason}"),
            )
            .into());
        }
        self.set_text(FORMAT_KEY, format.name);
        self.set_text(VERSION_KEY, format.version);
        self.reorder();
        let checksum = self.checksum();
        self.set_text(CHECKSUM_KEY, &checksum);
        let tensors =
            (self.tensors.iter()).map(|(name, it)| (&name[..], &it.0[..], size_of_val(&it.1[..])));
        let header = header::encoded(&self.texts, dtype::<T>(), tensors);
        let contents = self.tensors.values().map(|it| bytemuck::cast_slice(&it.1));
        replace::write(path, [&header[..]].into_iter().chain(contents))?;
        Ok(checksum)
    }

    fn without_tensors(format: Format, header: &Header) -> Result<Self, FileFault> {
        let archive = Self {
            texts: header.texts(),
            ..Self::default()
        };
        let wanted = format.name;
        match archive.texts.get(FORMAT_KEY) {
            Some(name) if name == wanted => Ok(()),
            Some(name) => Err(format!("it holds a Curvet {name}, not a {wanted}")),
            None => Err(format!(
                "it is safetensors, but no Curvet {wanted}; `Mlp::load_pytorch` reads PyTorch's"
            )),
        }
        .map_err(FileFault::Foreign)?;
        let (found, supported) = (
            archive.text::<std::num::NonZeroU64>(VERSION_KEY)?.get(),
            format.version,
        );
        if found > supported {
            return Err(FileFault::Newer { found, supported });
        }
        Ok(archive)
    }

    pub fn load(format: Format, path: &Path) -> Result<Self, FileFault> {
        let header = Header::read(path)?;
        let (mut archive, wanted) = (Self::without_tensors(format, &header)?, dtype::<T>());
        if let Some(found) = (header.tensors().values().map(|it| it.dtype)).find(|&it| it != wanted)
        {
            return Err(FileFault::Mismatched(format!(
                "its precision is {found}, not {wanted}"
            )));
        }
        archive.tensors = header.contents(|_, bytes| {
            let mut entries = zeros::<T>(bytes.len() / size_of::<T>()).map_err(io::Error::other)?;
            bytemuck::cast_slice_mut(&mut entries).copy_from_slice(bytes);
            Ok(entries)
        })?;
        let is_checked =
            archive.text::<u64>(VERSION_KEY)? > 1 || archive.texts.contains_key(CHECKSUM_KEY);
        if is_checked && archive.text::<String>(CHECKSUM_KEY)? != archive.checksum() {
            return Err(FileFault::Damaged(
                "its checksum does not match its contents".into(),
            ));
        }
        archive.reorder();
        archive
            .first_non_finite()
            .map_or(Ok(archive), |reason| Err(FileFault::Damaged(reason)))
    }
}
