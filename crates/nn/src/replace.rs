//! Replacing a file in one step, so that an interrupted write leaves the old one whole.
//!
//! The new contents go to a neighbour, whose name is short and follows from the file's own. Its writer
//! holds a lock on it. So the next save finds what a killed one has left, and can tell that it is stale.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

/// The longest chain of symbolic links that is followed, as on Linux.
const MOST_LINKS: usize = 40;

/// The file that will replace another. Dropping it changes nothing.
struct Replacement {
    file: File,
    /// Where it is, until it has taken the target's place.
    path: Option<PathBuf>,
    target: PathBuf,
}

/// Waits for the lock on an open file, and says whether that is then still the one at `path`.
fn holds(file: &File, path: &Path) -> io::Result<bool> {
    // Some network file systems have no locks. Two saves at once may then fail, but one alone is safe.
    _ = file.lock();
    match Handle::from_path(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        found => Ok(found? == Handle::from_file(file.try_clone()?)?),
    }
}

/// Removes the file at `path` once no writer has it, unless that one has moved it.
fn remove_stale(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_file() {
        return fs::remove_file(path);
    }
    let file = File::open(path)?;
    if holds(&file, path)? {
        fs::remove_file(path)?;
    }
    Ok(())
}

/// A new file that no one can read who could not read `old`.
fn create(path: &Path, old: Option<&Metadata>) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    if let Some(old) = old {
        use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
        options.mode(old.mode() & 0o700);
    }
    let file = options.write(true).create_new(true).open(path)?;
    #[cfg(unix)]
    if let Some(old) = old {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Only some users may give a file away, and only some file systems have these.
        _ = fchown(&file, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(&file, None, Some(old.gid())));
        _ = file.set_permissions(old.permissions());
    }
    #[cfg(not(unix))]
    let _ = old;
    Ok(file)
}

impl Replacement {
    /// For the file at `path`, or the one that it links to.
    fn of(path: &Path) -> io::Result<Self> {
        let old = match path.metadata() {
            Ok(found) if !found.is_file() => {
                return Err(io::Error::other("it is not a plain file"));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            found => found.ok(),
        };
        // A link may lead to a file that is yet to be made, which `canonicalize` refuses.
        let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
        let chain = std::iter::successors(Some(path.to_owned()), follow);
        let target = chain.take(MOST_LINKS + 1).last().unwrap_or_default();
        let name = (target.file_name().map(|it| it.as_encoded_bytes()))
            .filter(|name| target.as_os_str().as_encoded_bytes().ends_with(name))
            .ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "it names no file"))?;
        let path = target.with_file_name(format!(".curvet-{:08x}.tmp", crc32fast::hash(name)));
        loop {
            match create(&path, old.as_ref()) {
                Ok(file) if holds(&file, &path)? => {
                    let path = Some(path);
                    return Ok(Self { file, path, target });
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::AlreadyExists => match remove_stale(&path)
                {
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                },
                Err(error) => return Err(error),
            }
        }
    }

    fn commit(mut self) -> io::Result<()> {
        self.file.sync_all()?;
        (self.path.iter()).try_for_each(|path| fs::rename(path, &self.target))?;
        self.path = None;
        // This makes the new name outlast a loss of power, on systems where a folder can be opened.
        _ = File::open(self.target.with_file_name(".")).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            _ = fs::remove_file(path);
        }
    }
}

/// Fails if a file could not be saved at `path`, and changes nothing there.
pub fn check_writable(path: &Path) -> io::Result<()> {
    Replacement::of(path).map(drop)
}

pub(crate) fn write<'a>(path: &Path, parts: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
    let mut replacement = Replacement::of(path)?;
    (parts.into_iter()).try_for_each(|part| replacement.file.write_all(part))?;
    replacement.commit()
}
