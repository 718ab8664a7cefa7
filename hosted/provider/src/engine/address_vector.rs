//! Address vectors. `FI_AV_MAP` and `FI_AV_TABLE` are both a table here.

use std::collections::BTreeSet;

use crate::error::{Errno, Result};
use crate::protocol::Name;

/// The names of peers, by `fi_addr_t`. `by_name` and `free` always agree with `names`.
#[derive(Debug, Default)]
pub(crate) struct AddressVector {
    names: Vec<Option<Name>>,
    by_name: BTreeSet<(Name, u64)>,
    free: BTreeSet<u64>,
}

impl AddressVector {
    /// Gives `name` the lowest address that is free.
    pub(crate) fn insert(&mut self, name: Name) -> Result<u64> {
        let ip = name.ip();
        let is_many = ip.is_unspecified() || ip.is_multicast() || ip.is_broadcast();
        Errno::ADDRNOTAVAIL.unless(!is_many && name.port() != 0)?;
        let address = self.free.pop_first().unwrap_or_else(|| {
            self.names.push(None);
            self.names.len() as u64 - 1
        });
        self.names[address as usize] = Some(name);
        self.by_name.insert((name, address));
        Ok(address)
    }

    pub(crate) fn remove(&mut self, address: u64) -> Result {
        self.by_name.remove(&(self.name(address)?, address));
        self.names[address as usize] = None;
        self.free.insert(address);
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn name(&self, address: u64) -> Result<Name> {
        usize::try_from(address).ok().and_then(|index| *self.names.get(index)?).ok_or(Errno::INVAL)
    }

    pub(super) fn address(&self, name: Name) -> Option<u64> {
        self.by_name.range((name, 0)..=(name, u64::MAX)).next().map(|&(_, address)| address)
    }
}
