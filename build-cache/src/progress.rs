//! What a build tells whoever draws its progress.

/// `stage` is a title such as "Building QEMU". Stages nest, and those of two threads overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Another process is building the same thing. Comes before `Started`, and is followed by
    /// `Finished` alone if that process succeeds.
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
