//! The domain, and its progress thread.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::fabric::{ApiVersion, Fabric};
use super::info::{self, Interface};
use super::object::{Member, Object, closing};
use super::{counter, endpoint, given, queue, region, status, text, unsupported, vector};
use crate::abi::*;
use crate::engine::{self, Shared};
use crate::error::{Errno, Result};
use crate::settings::Settings;

type Domain = Object<fid_domain, Own>;

struct Own {
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
    fabric: Arc<ApiVersion>,
}

static FID: fi_ops = closing(close);
static OPS: fi_ops_domain = fi_ops_domain {
    size: size_of::<fi_ops_domain>(),
    av_open: vector::open,
    cq_open: queue::open,
    endpoint: endpoint::open,
    scalable_ep: unsupported,
    cntr_open: counter::open,
    poll_open: unsupported,
    stx_ctx: unsupported,
    srx_ctx: unsupported,
    query_atomic: unsupported,
    query_collective: unsupported,
};

pub(super) unsafe extern "C" fn open(
    fabric: Fid,
    info: *mut fi_info,
    out: Out,
    context: Any,
) -> c_int {
    let make = || {
        let (info, settings) = (given(info)?, Settings::from_env()?);
        let name = text(info::attributes(info).domain.name)?;
        let mut interfaces = Interface::all()?.into_iter();
        let interface = interfaces.find(|interface| name.is_none_or(|name| name == interface.name));
        let ip = interface.ok_or(Errno::INVAL)?.ip;
        let shared = Arc::new(Shared::new(engine::Domain::new(ip, settings)?));
        let own =
            Own { thread: start(shared.clone())?, shared, fabric: Fabric::own(fabric).clone() };
        let fid = fid { fclass: FI_CLASS_DOMAIN, context, ops: &FID };
        Ok(Object { head: fid_domain { fid, ops: &OPS, mr: &region::OPS }, own })
    };
    status(|| Domain::open(out, make))
}

/// Starts the thread with every signal blocked, as those are for the program's own threads.
fn start(shared: Arc<Shared>) -> Result<JoinHandle<()>> {
    let (mut all, mut old) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), old.as_mut_ptr());
        let thread = thread::Builder::new().name("lapwing".into()).spawn(move || shared.stand_in());
        libc::pthread_sigmask(libc::SIG_SETMASK, old.as_ptr(), std::ptr::null_mut());
        Ok(thread?)
    }
}

unsafe extern "C" fn close(fid: Fid) -> c_int {
    status(|| {
        // Beyond the domain and its thread, each holder is an object that is still open.
        Errno::BUSY.unless(Arc::strong_count(&Domain::own(fid).shared) <= 2)?;
        let Own { shared, thread, .. } = Domain::free(fid);
        shared.close(thread);
        Ok(())
    })
}

/// Adds an object to the domain.
pub(super) unsafe fn join<Id>(
    domain: Fid,
    add: impl FnOnce(&mut engine::Domain) -> Result<Id>,
) -> Result<Member<Id>> {
    let domain = &Domain::own(domain).shared;
    Ok(Member { id: add(&mut domain.lock())?, domain: domain.clone() })
}

/// The version of libfabric that the program was written for.
pub(super) unsafe fn api_version(domain: Fid) -> u32 {
    Domain::own(domain).fabric.0
}
