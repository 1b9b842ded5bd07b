//! Turns bytes and their tags into rows.
