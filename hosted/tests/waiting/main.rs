//! Tests of how channels, nodes and threads wait, and of what they do before they end.

mod channel;
mod delivery;
mod links;
mod long_messages;
mod old_kernels;
mod own_parts;
mod retrying;
mod support;
