//! Fetches debug files from the servers in `DEBUGINFOD_URLS`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use linger_build_cache::{Cache, Key, files};
use linger_introspection::{build_id_path, debug_link_crc};
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::{has_id, keep};

pub const URLS_VARIABLE: &str = "DEBUGINFOD_URLS";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may have to unpack a package before it answers. This is elfutils' default too.
const ANSWER_TIMEOUT_S: u64 = 90;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(1800);
const MAX_FILE_BYTES: u64 = 4 << 30;
/// A server that could not give a file is not asked for it again for this long.
const MISS_LIFETIME: Duration = Duration::from_secs(600);
const SYSTEM_CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// Puts the file with this build ID in the cache, if a server has it. Returns what went wrong.
pub fn fetch(cache: &Cache, id: &str, name: &str, asks_again: bool) -> Vec<String> {
    let listed = std::env::var(URLS_VARIABLE).unwrap_or_default();
    // elfutils also takes words such as `ima:enforcing` there.
    let servers = listed
        .split_whitespace()
        .filter(|it| !it.starts_with("ima:"));
    let servers = Vec::from_iter(servers.filter(|it| asks_again || !has_missed(cache, it, id)));
    if servers.is_empty() || build_id_path(id).is_none() {
        return Vec::new();
    }
    let mut problems = Vec::new();
    let title = format!("Asking debuginfod about {name}");
    let done = cache.run_uncached(&Key::new("debuginfod", id), &title, |stage| {
        let (agent, file) = (agent(), stage.scratch().join("download"));
        for server in servers {
            match download(&agent, server, id, &file) {
                Ok(()) => return keep(cache, id, &file),
                Err(ureq::Error::StatusCode(404)) => {}
                Err(cause) => problems.push(format!(
                    "cannot get the debug file of {name} from {}: {cause}; check {URLS_VARIABLE}",
                    without_password(server)
                )),
            }
            files::write(&miss_path(cache, server, id), "")?;
        }
        Ok(())
    });
    problems.extend(done.err().map(|it| it.to_string()));
    problems
}

fn download(agent: &Agent, server: &str, id: &str, file: &Path) -> Result<(), ureq::Error> {
    let url = format!("{}/buildid/{id}/debuginfo", server.trim_end_matches('/'));
    let limit = number("DEBUGINFOD_MAXSIZE").unwrap_or(MAX_FILE_BYTES);
    let body = agent.get(url).call()?.into_body().into_with_config();
    io::copy(&mut body.limit(limit).reader(), &mut File::create(file)?)?;
    match has_id(file, id) {
        true => Ok(()),
        false => Err(io::Error::other("the answer is not a file with that build ID").into()),
    }
}

#[allow(
    deprecated,
    reason = "the other provider, aws-lc, takes minutes to compile"
)]
fn agent() -> Agent {
    let seconds = number("DEBUGINFOD_TIMEOUT").unwrap_or(ANSWER_TIMEOUT_S);
    let timeout = Duration::from_secs(seconds.min(u32::MAX.into()));
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(system_certificates().unwrap_or(RootCerts::WebPki));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(Some(CONNECT_TIMEOUT.min(timeout)))
        .timeout_recv_response(Some(timeout))
        .timeout_global(Some(DOWNLOAD_TIMEOUT));
    config.build().into()
}

/// A company's own server is trusted only through the host's list.
fn system_certificates() -> Option<RootCerts> {
    let path = std::env::var_os("SSL_CERT_FILE").unwrap_or(SYSTEM_CERTIFICATES.into());
    let pem = fs::read(path).ok()?;
    let certificates = Vec::from_iter(parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(it)) => Some(it),
        _ => None,
    }));
    (!certificates.is_empty()).then(|| RootCerts::new_with_certs(&certificates))
}

fn number(variable: &str) -> Option<u64> {
    (std::env::var(variable).ok()?.parse().ok()).filter(|&it| it > 0)
}

fn without_password(server: &str) -> &str {
    server.rsplit('@').next().unwrap_or(server)
}

fn miss_path(cache: &Cache, server: &str, id: &str) -> PathBuf {
    let server = debug_link_crc(server.as_bytes());
    (cache.root()).join(format!("debuginfod-misses/{server:08x}-{id}"))
}

fn has_missed(cache: &Cache, server: &str, id: &str) -> bool {
    let modified = fs::metadata(miss_path(cache, server, id)).and_then(|it| it.modified());
    modified.is_ok_and(|it| it.elapsed().is_ok_and(|age| age < MISS_LIFETIME))
}
