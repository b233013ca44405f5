//! The certificate authorities that outgoing HTTPS trusts.

use std::{env, fs, sync::LazyLock};

use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig, parse_pem};

#[derive(Debug, displaydoc::Display)]
enum BundleError {
    #[displaydoc("the file that SSL_CERT_FILE names cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[displaydoc("the file that SSL_CERT_FILE names holds no certificate in PEM form")]
    NoCertificate,
}

static ROOTS: LazyLock<Result<RootCerts, BundleError>> = LazyLock::new(|| {
    let roots = [named_by_variable()?, of_system()].concat();
    Ok(if roots.is_empty() { RootCerts::WebPki } else { roots.into() })
});

/// Those of `SSL_CERT_FILE`, or else the system's, or else Mozilla's, which are in the binary.
pub fn tls() -> TlsConfig {
    // A bundle that was asked for and is unusable trusts nobody. Plain HTTP still works.
    let roots = ROOTS.as_ref().cloned().unwrap_or(RootCerts::new_with_certs(&[]));
    TlsConfig::builder().root_certs(roots).build()
}

/// The cause and the way out, if a request failed because no trusted authority vouches for the server.
pub fn distrust(error: &ureq::Error) -> Option<String> {
    let cause = match error {
        ureq::Error::Rustls(cause) => cause,
        ureq::Error::Io(error) => error.get_ref()?.downcast_ref()?,
        _ => return None,
    };
    if !matches!(cause, rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer)) {
        return None;
    }
    Some(match &*ROOTS {
        Ok(_) => "the server's certificate is from an unknown authority; to trust it, set SSL_CERT_FILE to a PEM file that holds that authority".into(),
        Err(error) => format!("{error}; correct the variable, or unset it"),
    })
}

fn named_by_variable() -> Result<Vec<Certificate<'static>>, BundleError> {
    let Some(path) = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()) else {
        return Ok(Vec::new());
    };
    let file = fs::read(path).map_err(BundleError::Unreadable)?;
    let mut roots = Vec::new();
    for item in parse_pem(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&file)).map_while(Result::ok) {
        if let PemItem::Certificate(root) = item {
            roots.push(root);
        }
    }
    if roots.is_empty() { Err(BundleError::NoCertificate) } else { Ok(roots) }
}

/// With `SSL_CERT_FILE` or `SSL_CERT_DIR` set, this reads only what those name.
#[cfg(not(target_vendor = "apple"))]
fn of_system() -> Vec<Certificate<'static>> {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().map(|root| Certificate::from_der(root).to_owned()).collect()
}

/// The keychain is read through Apple's Security framework, which a build on another system cannot link.
#[cfg(target_vendor = "apple")]
fn of_system() -> Vec<Certificate<'static>> {
    Vec::new()
}
