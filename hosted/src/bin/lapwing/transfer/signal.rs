//! The signals that ask a transfer to stop. Catching them lets it tell the peer and clean up.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

/// The last such signal, or 0.
pub(super) struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        let last = Arc::default();
        // `nohup` must keep working.
        for number in [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)) {
            flag::register_usize(number, Arc::clone(&last), number as usize)?;
        }
        // The write that raises this one also fails, with a better message.
        flag::register(SIGXFSZ, Arc::default())?;
        Ok(Self(last))
    }

    pub(super) fn check(&self) -> Result<()> {
        match self.0.load(Ordering::Relaxed) as i32 {
            0 => Ok(()),
            SIGINT => bail!("interrupted"),
            SIGHUP => bail!("hung up"),
            _ => bail!("terminated"),
        }
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
