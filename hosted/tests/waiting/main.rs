//! Tests of how channels, nodes and threads wait, and of what they do before they end.

mod channel;
mod old_kernels;
mod own_parts;
mod support;
