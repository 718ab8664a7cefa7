//! What the images share.
#![no_std]
