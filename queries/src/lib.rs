//! The SQLite store and its views.
