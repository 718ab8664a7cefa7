//! The worker thread of a transfer, and the main thread's supervision of it.
//!
//! A read or write of a file can block for ever, and a side must all the while show that it is
//! alive and notice if its peer is not. So a worker moves the data, and the main thread polls the
//! session whenever the worker does not hold it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};

use super::link::TransferLink;
use super::session::{Session, TICK};

/// A session that the two threads share. The first error ends it.
pub(super) struct SharedSession<L: TransferLink>(Mutex<Option<Session<L>>>);

impl<L: TransferLink> SharedSession<L> {
    /// Runs one step of the worker.
    pub(super) fn with<R>(&self, step: impl FnOnce(&mut Session<L>) -> Result<R>) -> Result<R> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Self::run(&mut slot, step)
    }

    fn run<R>(
        slot: &mut Option<Session<L>>,
        step: impl FnOnce(&mut Session<L>) -> Result<R>,
    ) -> Result<R> {
        let session = slot.take().ok_or_else(|| anyhow!("the transfer has ended"))?;
        let (session, value) = session.or_abort(step)?;
        *slot = Some(session);
        Ok(value)
    }
}

/// Runs `work` on a thread of its own, and then hands the session back. The peer is told of any
/// error.
///
/// After an error the worker may still be blocked; it ends with the process.
pub(super) fn supervise<L: TransferLink, R: Send + 'static>(
    session: Session<L>,
    work: impl FnOnce(&SharedSession<L>) -> Result<R> + Send + 'static,
) -> Result<(Session<L>, R)> {
    let shared = Arc::new(SharedSession(Mutex::new(Some(session))));
    let (report, reports) = mpsc::channel();
    let for_worker = Arc::clone(&shared);
    std::thread::Builder::new().spawn(move || drop(report.send(work(&for_worker))))?;
    let outcome = loop {
        match reports.recv_timeout(TICK) {
            Ok(outcome) => break outcome,
            Err(RecvTimeoutError::Disconnected) => break Err(anyhow!("the worker thread failed")),
            Err(RecvTimeoutError::Timeout) => {
                // If the worker has the session, or has ended it, it reports for itself.
                if let Ok(mut slot) = shared.0.try_lock()
                    && slot.is_some()
                {
                    SharedSession::run(&mut slot, Session::check_peer)?;
                }
            }
        }
    };
    let mut slot = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
    match (slot.take(), outcome) {
        (Some(session), outcome) => session.or_abort(|_| outcome),
        (None, outcome) => outcome.and(Err(anyhow!("the transfer has ended"))),
    }
}
