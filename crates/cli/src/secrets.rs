//! Making secrets, and files to hold them.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::Path;

use rand::distr::{Alphanumeric, SampleString};

/// About 256 random bits, in characters that are safe everywhere.
pub(crate) fn random_secret() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 43)
}

/// A new file that only its owner can read. One that exists is left alone.
pub(crate) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}
