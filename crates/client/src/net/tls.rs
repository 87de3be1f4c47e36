use std::io;
use std::sync::{Arc, LazyLock};

use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::Io;
use crate::BuildError;

/// Read once, and shared by all clients that add none of their own.
static NATIVE_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// Secures connections, trusting the operating system's roots and the application's.
pub(crate) struct Tls(TlsConnector);

impl Tls {
    pub(crate) fn new(extra_roots: &[Vec<u8>]) -> Result<Self, BuildError> {
        let mut roots = Arc::clone(&NATIVE_ROOTS);
        for pem in extra_roots {
            let certificates = CertificateDer::pem_slice_iter(pem).flatten();
            match Arc::make_mut(&mut roots).add_parsable_certificates(certificates) {
                (1.., 0) => {}
                _ => {
                    return Err(BuildError::Tls("the extra roots are not PEM certificates".into()));
                }
            }
        }
        if roots.is_empty() {
            return Err(BuildError::Tls("the system has no root certificates".into()));
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is light to build")]
        let provider = Arc::new(ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) async fn connect<S: Io>(&self, host: &str, stream: S) -> io::Result<TlsStream<S>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        self.0.connect(name, stream).await
    }
}
