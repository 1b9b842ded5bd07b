//! What shreds cost. `-- NAME` runs one section; all but `guest` need protection keys on the host.

#[path = "../../tests/system/shreds/examples.rs"]
mod examples;
mod guest;
mod native;
mod programs;
mod server;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;
mod switch;

fn main() -> support::Result<()> {
    linger_emulator::serve_if_child();
    linger_build_cache::ensure_host_packages_and(&examples::HOST_PACKAGES, |_| false)?;
    support::run_sections(&[
        ("guest", guest::measure),
        ("switch", switch::measure),
        ("lighttpd", native::lighttpd),
        ("minizip", native::minizip),
    ])
}
