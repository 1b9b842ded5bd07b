//! Measures what shreds cost. `-- NAME` runs one section. All but `guest` need protection keys.

mod guest;
mod native;
mod programs;
mod server;
mod switch;

use linger_support::bench;

fn main() -> bench::Result<()> {
    linger_emulator::serve_if_child();
    linger_support::need_host_packages(&linger_support::shred_examples::HOST_PACKAGES);
    bench::run_sections(&[
        ("guest", guest::measure),
        ("switch", switch::measure),
        ("lighttpd", native::lighttpd),
        ("minizip", native::minizip),
    ])
}
