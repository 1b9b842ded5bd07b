//! What a JVM's collector leaves behind, and the agent that zeroes it.

mod agent;
mod jdk;
mod native;
#[allow(dead_code)]
#[path = "../system/support.rs"]
mod support;
