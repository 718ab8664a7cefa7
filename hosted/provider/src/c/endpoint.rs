//! Endpoints: opening, binding, options and names.

use std::ffi::c_int;
use std::net::Ipv4Addr;

use super::counter::{self, Counter};
use super::object::{Member, Object, closing, is};
use super::queue::{self, Queue};
use super::vector::{self, Vector};
use super::{address, count, domain, event, given, info, message, place, rma, status, unsupported};
use crate::abi::*;
use crate::engine::{self, Call, Memory, Mode, Name, Profile, RX_FLAGS, TX_FLAGS};
use crate::error::{Errno, Result};

pub(super) type Endpoint = Object<fid_ep, Member>;

pub(super) static FID: fi_ops = fi_ops { bind, control, ..closing(close) };
static OPS: fi_ops_ep = fi_ops_ep {
    size: size_of::<fi_ops_ep>(),
    cancel,
    getopt,
    setopt,
    tx_ctx: unsupported,
    rx_ctx: unsupported,
    rx_size_left: unsupported,
    tx_size_left: unsupported,
};
static CM: fi_ops_cm = fi_ops_cm {
    size: size_of::<fi_ops_cm>(),
    setname,
    getname,
    getpeer: unsupported,
    connect: unsupported,
    listen: unsupported,
    accept: unsupported,
    reject: unsupported,
    shutdown: unsupported,
    join: unsupported,
};
static ABSENT: Absent = Absent { size: size_of::<Absent>(), calls: [unsupported; 13] };

pub(super) unsafe extern "C" fn open(
    domain: Fid,
    info: *mut fi_info,
    out: Out,
    context: Any,
) -> c_int {
    let make = || {
        // The program may have changed what `fi_getinfo` gave it.
        let offer = info::attributes(given(info)?).answer().ok_or(Errno::INVAL)?;
        let profile =
            Profile { caps: offer.caps, tx_flags: offer.tx.op_flags, rx_flags: offer.rx.op_flags };
        let name = info::source(given(info)?)?.unwrap_or(Name::new(Ipv4Addr::UNSPECIFIED, 0));
        let own = domain::join(domain, |domain| domain.open_endpoint(name, profile))?;
        let head = fid_ep {
            fid: fid { fclass: FI_CLASS_EP, context, ops: &FID },
            ops: &OPS,
            cm: &CM,
            msg: &message::UNTAGGED,
            rma: &rma::OPS,
            tagged: &message::TAGGED,
            atomic: &ABSENT,
            collective: &ABSENT,
        };
        Ok(Object { head, own })
    };
    status(|| Endpoint::open(out, make))
}

unsafe extern "C" fn close(fid: Fid) -> c_int {
    status(|| {
        let own = Endpoint::free(fid);
        own.domain.close_endpoint(own.id)
    })
}

unsafe fn with<T>(fid: Fid, action: impl FnOnce(&mut engine::Endpoint) -> Result<T>) -> Result<T> {
    let own = Endpoint::own(fid);
    action(&mut own.domain.lock().endpoints[own.id])
}

/// Runs a data call on the memory of `parts`.
#[inline(always)]
pub(super) unsafe fn call(
    fid: Fid,
    (parts, len): (Iov, usize),
    mode: Mode,
    context: Any,
    run: impl FnOnce(&mut engine::Domain, Call, Memory) -> Result,
) -> isize {
    count(
        #[inline(always)]
        || {
            let (own, memory) = (Endpoint::own(fid), Memory::new(super::array(parts, len)?)?);
            let call = Call { endpoint: own.id, mode, context: context.expose_provenance() };
            let result = run(&mut own.domain.lock(), call, memory);
            if result == Err(Errno::AGAIN) {
                own.domain.idle();
            }
            result.map(|()| 0)
        },
    )
}

unsafe extern "C" fn bind(fid: Fid, other: Fid, flags: u64) -> c_int {
    let own = Endpoint::own(fid);
    status(|| {
        with(fid, |endpoint| match () {
            () if is(other, &vector::FID) => endpoint.bind_vector(own.sibling(Vector::own(other))?),
            () if is(other, &queue::FID) => {
                endpoint.bind_queue(own.sibling(&Queue::own(other).member)?, flags)
            }
            () if is(other, &counter::FID) => {
                endpoint.bind_counter(own.sibling(Counter::own(other))?, flags)
            }
            // An endpoint has no events, and only keeps the queue open.
            () if is(other, &event::FID) => endpoint.keep(event::Events::own(other).clone()),
            () => Err(Errno::INVAL),
        })
    })
}

unsafe extern "C" fn control(fid: Fid, command: c_int, argument: Any) -> c_int {
    let own = Endpoint::own(fid);
    status(|| match command {
        FI_ENABLE => own.domain.lock().enable(own.id),
        FI_GETOPSFLAG | FI_SETOPSFLAG => with(fid, |endpoint| {
            let (flags, profile) = (place(argument.cast::<u64>())?, &mut endpoint.profile);
            let (defaults, allowed) = match *flags & (FI_SEND | FI_RECV) {
                FI_SEND => (&mut profile.tx_flags, TX_FLAGS | FI_SEND),
                FI_RECV => (&mut profile.rx_flags, RX_FLAGS | FI_RECV),
                _ => return Err(Errno::INVAL),
            };
            if command == FI_GETOPSFLAG {
                *flags = *defaults;
                return Ok(());
            }
            Errno::BADFLAGS
                .unless(*flags & !allowed == 0)
                .map(|()| *defaults = *flags & !(FI_SEND | FI_RECV))
        }),
        _ => Err(Errno::NOSYS),
    })
}

unsafe extern "C" fn cancel(fid: Fid, context: Any) -> isize {
    let own = Endpoint::own(fid);
    count(|| {
        own.domain.lock().cancel(own.id, context.addr());
        Ok(0)
    })
}

fn check_option(level: c_int, option: c_int) -> Result {
    Errno::NOPROTOOPT.unless((level, option) == (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV))
}

unsafe extern "C" fn getopt(
    fid: Fid,
    level: c_int,
    option: c_int,
    value: Any,
    len: *mut usize,
) -> c_int {
    status(|| {
        check_option(level, option)?;
        Errno::TOOSMALL
            .unless(std::mem::replace(place(len)?, size_of::<usize>()) >= size_of::<usize>())?;
        with(fid, |endpoint| place(value.cast()).map(|value| *value = *endpoint.least_room()))
    })
}

unsafe extern "C" fn setopt(
    fid: Fid,
    level: c_int,
    option: c_int,
    value: Any,
    len: usize,
) -> c_int {
    status(|| {
        check_option(level, option)?;
        Errno::INVAL.unless(len == size_of::<usize>())?;
        with(fid, |endpoint| given(value.cast()).map(|&value| *endpoint.least_room() = value))
    })
}

unsafe extern "C" fn getname(fid: Fid, buffer: Any, len: *mut usize) -> c_int {
    status(|| {
        Errno::TOOSMALL.unless(address::write(
            with(fid, |endpoint| Ok(endpoint.name()))?,
            buffer,
            len,
        )?)
    })
}

unsafe extern "C" fn setname(fid: Fid, name: Any, len: usize) -> c_int {
    status(|| {
        let own = Endpoint::own(fid);
        let mut domain = own.domain.lock();
        let name = domain.locate(address::read(name, len)?);
        domain.endpoints[own.id].rename(name)
    })
}
