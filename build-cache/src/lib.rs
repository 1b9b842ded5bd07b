//! Builds artefacts from Debian's packages and caches them by content.
