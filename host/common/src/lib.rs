//! What several parts of the host must agree on: where the user's [`folders`] are, and which hosts
//! are this machine ([`is_loopback`]). They also share [`files`] for locks, [`random_hex`] for
//! secrets and ids, [`install_tls_provider`] for HTTP clients, and [`list`] and [`root_cause`] for
//! messages.

pub mod files;
pub mod folders;
mod loopback;

pub use loopback::is_loopback;

/// `N` bytes from the system's secure random source, as twice as many hex digits.
pub fn random_hex<const N: usize>() -> std::io::Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Has rustls use ring, unless the program has chosen already. Call it before making an HTTP client.
pub fn install_tls_provider() {
    #[expect(deprecated, reason = "ring is the only provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// The items with commas between them, or `none`.
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

/// The innermost error's text. It says "connection refused" where the outer ones say only that
/// sending failed. A lack of root certificates, usual in a small container, gets its remedy.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => root_cause(source),
        None if error.to_string().contains("No CA certificates") => {
            "this system has no root certificates; install the package ca-certificates, or name a \
             file of them in SSL_CERT_FILE"
                .into()
        }
        None => error.to_string(),
    }
}
