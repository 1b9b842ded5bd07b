//! What a JVM's collector leaves behind, and the agent that zeroes it.

mod agent;
#[allow(dead_code)]
#[path = "../system/guest.rs"]
mod guest;
mod jdk;
mod logs;
mod native;
mod spaces;
#[allow(dead_code)]
#[path = "../system/support.rs"]
mod support;
mod tls;
