//! The report on a board as text.

use std::io::{self, Write};

use super::model::{Bat, Fifo, Identity, Item, Location, ReceiveContext, Report, rights};

impl Report {
    pub(crate) fn print(&self, out: &mut impl Write) -> io::Result<()> {
        writeln!(out, "device, {} nodes with {} bytes each", self.nodes.len(), self.memory)?;
        if let Some(Identity { shape, geometry }) = self.identity {
            writeln!(out, "  torus {}", shape.map(|size| size.to_string()).join(" x "))?;
            let kinds = [("injection", geometry.injection()), ("reception", geometry.reception())];
            for (kind, fifos) in kinds {
                writeln!(out, "  {} {kind} FIFOs, {} reserved", fifos.count, fifos.reserved)?;
            }
        }
        writeln!(out)?;
        for (number, node) in self.nodes.iter().enumerate() {
            match node {
                Err(error) => writeln!(out, "node {number}: {error}")?,
                Ok(node) if node.injection.is_empty() && node.contexts.is_empty() => {
                    writeln!(out, "node {number}: idle")?
                }
                Ok(node) => {
                    writeln!(out, "node {number}:")?;
                    node.injection
                        .iter()
                        .try_for_each(|fifo| print_fifo(out, "injection", fifo))?;
                    for ReceiveContext { reception, bat } in &node.contexts {
                        print_fifo(out, "reception", reception)?;
                        print_bat(out, reception.number, bat)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn print_fifo(out: &mut impl Write, kind: &str, fifo: &Fifo) -> io::Result<()> {
    let Fifo { number, start, end, head, tail, .. } = fifo;
    let faults = fifo.faults();
    let state = if fifo.is_running { "running" } else { "stopped" };
    write!(out, "  {kind} FIFO {number}: {state}, ")?;
    if !faults.is_empty() {
        write!(out, "faulted ({}), ", faults.join(", "))?;
    }
    writeln!(out, "{start:#x} to {end:#x}, head {head}, tail {tail}")?;
    fifo.items.iter().try_for_each(|item| print_item(out, item))?;
    match (fifo.error, fifo.unlisted) {
        (Some(error), _) => writeln!(out, "    {error}"),
        (None, 0) => Ok(()),
        (None, bytes) => writeln!(out, "    and {bytes} more bytes"),
    }
}

fn print_item(out: &mut impl Write, item: &Item) -> io::Result<()> {
    let Item { offset, kind, len, .. } = item;
    let direction = if matches!(*kind, "packet" | "get") { "from" } else { "to" };
    write!(out, "    at {offset}: {kind} {direction} ")?;
    match item.location {
        Some(Location { node, context }) => write!(out, "node {node} context {context}")?,
        None => write!(out, "the unknown address {:#x}", item.peer.to_bits())?,
    }
    write!(out, ", {len} bytes")?;
    if let Some(start) = item.preview.as_ref().filter(|start| !start.is_empty()) {
        write!(out, " {start}{}", if start.len() / 2 < *len as usize { "..." } else { "" })?;
    }
    if let Some(local) = item.local {
        write!(out, ", local {local:#x}")?;
    }
    if let Some(remote) = item.remote {
        write!(out, ", key {:#x} at {:#x}", remote.key.to_bits(), remote.address)?;
    }
    if let Some(envelope) = &item.envelope {
        write!(out, ", envelope {envelope}")?;
    }
    writeln!(out)
}

fn print_bat(out: &mut impl Write, context: u16, bat: &Bat) -> io::Result<()> {
    writeln!(out, "  BAT of context {context}: {} slots at {:#x}", bat.slots, bat.address)?;
    for (key, entry) in &bat.entries {
        let device = entry.device.map_or("none".to_owned(), |device| format!("{device:#x}"));
        writeln!(
            out,
            "    key {:#x}: address {:#x}, device {device}, {} bytes, rights [{}]",
            key.to_bits(),
            entry.address,
            entry.len,
            rights(entry).join(", ")
        )?;
    }
    bat.error.map_or(Ok(()), |error| writeln!(out, "    {error}"))
}
