//! Tests what a JVM's garbage collector leaves behind, and the agent that zeroes it.

mod agent;
mod logs;
mod native;
mod spaces;
mod tls;
