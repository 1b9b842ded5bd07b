//! The events that a build reports, so that the caller can show its progress.

/// `stage` is the stage's title. Stages can nest, and the stages of two threads can overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another process is building the same thing. If that process succeeds, `Finished` follows
    /// directly. Otherwise `Started` follows.
    Waiting {
        stage: String,
    },
    Started {
        stage: String,
    },
    /// The latest line of the stage's output. It replaces the one before.
    Detail {
        stage: String,
        line: String,
    },
    Finished {
        stage: String,
        succeeded: bool,
    },
}
