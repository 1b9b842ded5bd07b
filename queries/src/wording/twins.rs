//! Says what a comparison with a twin showed.

use linger_records::TwinFinding;

pub fn twin_finding(finding: TwinFinding) -> &'static str {
    match finding {
        TwinFinding::Same => "the bytes are the same with another secret, so they are no leak",
        TwinFinding::Chance => "the bytes depend on the secret, but they match it only by chance",
        TwinFinding::Differs => "the bytes differ with another secret, so they depend on it",
        TwinFinding::Public => "the bytes depend on the secret, but the program made them public",
    }
}
