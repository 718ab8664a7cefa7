//! libfabric's binary interface, as of version 1.17. Later versions only append to it.
//!
//! Names are those of its headers, so that its manual applies. `layout` compares the two.
#![allow(non_camel_case_types, dead_code, reason = "these mirror C, unused fields too")]

/// Declares constants, and lists them for `layout`.
macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(crate) const $name: $type = $value;)*

        #[cfg(test)]
        pub(super) const FACTS: &[(&str, u64)] = &[$((stringify!($name), $name as u64)),*];
    };
}

/// Declares C structs, and lists their offsets and sizes for `layout`.
macro_rules! structs {
    ($(struct $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub(crate) struct $name { $(pub(crate) $field: $type,)* }
        )*

        #[cfg(test)]
        pub(super) const FIELDS: &[(&str, &str, usize, usize)] = &[$($((
            stringify!($name),
            stringify!($field),
            std::mem::offset_of!($name, $field),
            size_of::<$type>(),
        ),)*)*];
    };
}

mod constants;
mod data;
#[cfg(test)]
mod layout;
mod ops;

pub(crate) use constants::*;
pub(crate) use data::*;
pub(crate) use ops::*;

pub(crate) const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}
