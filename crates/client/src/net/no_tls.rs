use std::io;

use crate::BuildError;

/// Cannot exist without the feature `tls`.
pub(crate) enum Tls {}

impl Tls {
    pub(crate) fn new(_extra_roots: &[Vec<u8>]) -> Result<Self, BuildError> {
        Err(BuildError::Tls("matssocket-client was built without the feature `tls`".into()))
    }

    pub(super) async fn connect<S>(&self, _host: &str, _stream: S) -> io::Result<S> {
        match *self {}
    }
}
