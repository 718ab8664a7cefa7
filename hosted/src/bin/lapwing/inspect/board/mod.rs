//! The report on the board of a fake NIC. The `inspect_board` fuzzer compiles this module too.
//!
//! `read` copies the board into the types of `model`, which `text` and `json` then show.

mod json;
mod model;
mod read;
mod text;

pub(crate) use model::Report;
