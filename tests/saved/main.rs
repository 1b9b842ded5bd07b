//! Tests against saved machines. A guest boots only the first time; see [`machines`].

mod introspection;
mod machines;
mod observers;
mod other_kernels;
