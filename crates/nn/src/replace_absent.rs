//! WebAssembly with no operating system has no files to replace.

use std::io;
use std::path::Path;

/// Always fails.
pub fn check_writable(_: &Path) -> io::Result<()> {
    let reason = "this platform has no file system";
    Err(io::Error::new(io::ErrorKind::Unsupported, reason))
}

pub(crate) fn write(path: &Path, _: &[u8]) -> io::Result<()> {
    check_writable(path)
}
