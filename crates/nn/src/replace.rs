//! Replacing a file in one step, so that an interrupted write leaves the old one whole.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

/// The longest chain of symbolic links that is followed, as on Linux.
const MOST_LINKS: usize = 40;

/// Opens the file that will replace the one at `path`, or the one that it links to. Dropping it
/// changes nothing.
fn replacement(path: &Path) -> io::Result<AtomicWriteFile> {
    // A link may lead to a file that is yet to be made, which `canonicalize` refuses.
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    match path.metadata() {
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a plain file")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => AtomicWriteFile::open(chain.take(MOST_LINKS + 1).last().unwrap_or_default()),
    }
}

/// Fails if a file could not be saved at `path`, and changes nothing there.
pub fn check_writable(path: &Path) -> io::Result<()> {
    replacement(path)?.discard()
}

pub(crate) fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = replacement(path)?;
    file.write_all(bytes)?;
    file.commit()
}
