//! A board as JSON. Addresses and keys are strings, as many readers round a number of 64 bits.

use lapwing::bat::{Entry, Key};
use lapwing::link::nic::Fifos;
use serde_json::{Value, json};

use super::fifo::{Fifo, Item};
use super::{Bat, Node, Report, Trouble, rights};

impl Report {
    pub(crate) fn json(&self) -> Value {
        let fifos = |fifos: Fifos| json!({ "count": fifos.count, "reserved": fifos.reserved });
        let geometry = self.geometry.map(|(shape, geometry)| {
            let (injection, reception) = (fifos(geometry.injection()), fifos(geometry.reception()));
            json!({ "shape": shape, "injection": injection, "reception": reception })
        });
        json!({
            "kind": "device",
            "memory": self.memory,
            "geometry": geometry,
            "nodes": self.nodes.iter().enumerate().map(node).collect::<Value>(),
        })
    }
}

fn node((number, node): (usize, &Result<Node, Trouble>)) -> Value {
    let Ok(Node { injection, contexts }) = node else {
        return json!({ "node": number, "trouble": node.as_ref().err() });
    };
    let context = |(reception, table): &(Fifo, Bat)| {
        json!({
            "reception": fifo(reception),
            "bat": bat(table),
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
        "trouble": fifo.trouble,
    })
}

fn item(item: &Item) -> Value {
    let (address, place) = item.peer;
    json!({
        "offset": item.offset,
        "kind": item.kind,
        "len": item.len,
        "peer": hex(address.to_bits().into()),
        "node": place.map(|(node, _)| node),
        "context": place.map(|(_, context)| context),
        "local": item.local.map(hex),
        "key": item.remote.map(|remote| hex(remote.key.to_bits())),
        "remote": item.remote.map(|remote| hex(remote.address)),
        "envelope_hex": item.envelope,
        "start_hex": item.start,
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
        "trouble": bat.trouble,
    })
}

fn hex(value: u64) -> String {
    format!("{value:#x}")
}
