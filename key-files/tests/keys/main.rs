//! Reads keys that real tools have made, and compares the results with what those tools print.

mod encodings;
mod problems;
mod samples;
mod twins;
mod values;
