//! The report on a board as JSON.
//!
//! Addresses and keys are strings, as many readers round a number of 64 bits.

use lapwing::bat::{Entry, Key};
use lapwing::link::nic::Fifos;
use serde_json::{Value, json};

use super::model::{Bat, Fifo, Identity, Item, Node, ReadError, ReceiveContext, Report, rights};

impl Report {
    pub(crate) fn json(&self) -> Value {
        let fifos = |fifos: Fifos| json!({ "count": fifos.count, "reserved": fifos.reserved });
        let geometry = self.identity.map(|Identity { shape, geometry }| {
            json!({
                "shape": shape,
                "injection": fifos(geometry.injection()),
                "reception": fifos(geometry.reception()),
            })
        });
        json!({
            "kind": "device",
            "memory": self.memory,
            "geometry": geometry,
            "nodes": self.nodes.iter().enumerate().map(node).collect::<Value>(),
        })
    }
}

fn node((number, node): (usize, &Result<Node, ReadError>)) -> Value {
    let Ok(Node { injection, contexts }) = node else {
        return json!({ "node": number, "trouble": node.as_ref().err() });
    };
    let context = |context: &ReceiveContext| {
        json!({
            "reception": fifo(&context.reception),
            "bat": bat(&context.bat),
        })
    };
    json!({
        "node": number,
        "trouble": null,
        "injection": injection.iter().map(fifo).collect::<Value>(),
        "contexts": contexts.iter().map(context).collect::<Value>(),
    })
}

fn fifo(fifo: &Fifo) -> Value {
    json!({
        "fifo": fifo.number,
        "running": fifo.is_running,
        "faults": fifo.faults(),
        "start": hex(fifo.start),
        "end": hex(fifo.end),
        "head": fifo.head,
        "tail": fifo.tail,
        "waiting": fifo.items.iter().map(item).collect::<Value>(),
        "unlisted_bytes": fifo.unlisted,
        "trouble": fifo.error,
    })
}

fn item(item: &Item) -> Value {
    json!({
        "offset": item.offset,
        "kind": item.kind,
        "len": item.len,
        "peer": hex(item.peer.to_bits().into()),
        "node": item.location.map(|location| location.node),
        "context": item.location.map(|location| location.context),
        "local": item.local.map(hex),
        "key": item.remote.map(|remote| hex(remote.key.to_bits())),
        "remote": item.remote.map(|remote| hex(remote.address)),
        "envelope_hex": item.envelope,
        "start_hex": item.preview,
    })
}

fn bat(bat: &Bat) -> Value {
    let entry = |(key, entry): &(Key, Entry)| {
        json!({
            "key": hex(key.to_bits()),
            "address": hex(entry.address),
            "device": entry.device.map(hex),
            "len": entry.len,
            "rights": rights(entry),
        })
    };
    json!({
        "address": hex(bat.address),
        "slots": bat.slots,
        "entries": bat.entries.iter().map(entry).collect::<Value>(),
        "trouble": bat.error,
    })
}

fn hex(value: u64) -> String {
    format!("{value:#x}")
}
