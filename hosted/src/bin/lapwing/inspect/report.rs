//! The report on a channel's region, as text or JSON. The `inspect` fuzzer compiles this file too.
//!
//! The region may hold anything, and may change while it is read. Nothing is written to it.

use std::io::{self, Write};

use lapwing::ConfigError;
use lapwing::channel::{Phase, Side, SideSnapshot, Snapshot};
use lapwing::port::{OutOfRange, Window};
use lapwing::ring::{self, Position, Waiting};
use serde_json::{Value, json};

/// How many bytes of each payload are shown.
const PREVIEW: usize = 16;

/// The control blocks of a channel, and the window to read its rings from.
pub(crate) struct Report<W> {
    window: W,
    snapshot: Snapshot,
    frames: usize,
}

impl<W: Window> Report<W> {
    /// A report that lists up to `frames` frames of each ring.
    pub(crate) fn new(window: W, frames: usize) -> Result<Self, OutOfRange> {
        Ok(Self { snapshot: Snapshot::read(&window)?, window, frames })
    }

    /// The two ids, if the sides have agreed on them.
    fn epoch(&self) -> Option<(u32, u32)> {
        let id = |side| self.snapshot.side(side).map(|side| side.id);
        id(Side::A).zip(id(Side::B)).filter(|_| self.snapshot.is_connected())
    }

    /// The ring that `sender` writes and its size, or why it cannot be shown.
    fn ring(&self, sender: Side) -> Result<(ring::Snapshot, u32), String> {
        match (self.snapshot.ring(&self.window, sender), self.snapshot.side(sender)) {
            (Ok(Some(ring)), Some(side)) => Ok((ring, side.layout.ring(sender).size())),
            (Ok(_), _) => Err("not in use".to_owned()),
            (Err(ConfigError::TooSmall { needed }), _) => Err(format!(
                "cut off: the layout takes {needed} bytes, and {} are there",
                self.window.size()
            )),
            (Err(error), _) => Err(format!("damaged: {error}")),
        }
    }

    /// The first waiting frames, each with the start of its payload in hexadecimal.
    fn frames(&self, ring: &ring::Snapshot) -> impl Iterator<Item = (Waiting, String)> {
        ring.frames(&self.window).take(self.frames).map(|frame| {
            let mut bytes = vec![0; frame.len.min(PREVIEW)];
            let _ = self.window.read(frame.payload, &mut bytes);
            (frame, bytes.iter().map(|byte| format!("{byte:02x}")).collect())
        })
    }

    pub(crate) fn print(&self, out: &mut impl Write) -> io::Result<()> {
        match self.epoch() {
            Some((a, b)) => writeln!(out, "channel, epoch ({a}, {b})")?,
            None => writeln!(out, "channel, not connected")?,
        }
        for name in [Side::A, Side::B] {
            match self.snapshot.side(name) {
                Some(side) => print_side(out, name, side)?,
                None => writeln!(out, "\nside {name:?}: never started")?,
            }
        }
        for sender in [Side::A, Side::B] {
            write!(out, "\nring {sender:?} to {:?}: ", sender.peer())?;
            match self.ring(sender) {
                Ok((ring, size)) => self.print_ring(out, &ring, size)?,
                Err(state) => writeln!(out, "{state}")?,
            }
        }
        Ok(())
    }

    fn print_ring(&self, out: &mut impl Write, ring: &ring::Snapshot, size: u32) -> io::Result<()> {
        let cursor = |at: Position| format!("{} in lap {}", at.offset, u8::from(at.lap));
        writeln!(out, "{} frames waiting, fill {} of {size} bytes", ring.waiting, ring.fill)?;
        writeln!(
            out,
            "  cursors: consumer at {}, producer at {}",
            cursor(ring.consumer),
            cursor(ring.producer)
        )?;
        for (frame, hex) in self.frames(ring) {
            let more = if frame.len > PREVIEW { "..." } else { "" };
            let Waiting { position, tag, len, .. } = frame;
            let line = format!("  at {}: tag {tag}, {len} bytes {hex}{more}", position.offset);
            writeln!(out, "{}", line.trim_end())?;
        }
        if let Some(unlisted @ 1..) = (ring.waiting as usize).checked_sub(self.frames) {
            writeln!(out, "  and {unlisted} more")?;
        }
        ring.violation
            .map_or(Ok(()), |violation| writeln!(out, "  damaged, or changing: {violation}"))
    }

    pub(crate) fn json(&self) -> Value {
        let sides = [Side::A, Side::B];
        json!({
            "kind": "channel",
            "connected": self.snapshot.is_connected(),
            "epoch": self.epoch(),
            "sides": sides.map(|name| self.snapshot.side(name).map(|side| side_json(name, side))),
            "rings": sides.map(|sender| self.ring_json(sender)),
        })
    }

    fn ring_json(&self, sender: Side) -> Value {
        let from = format!("{sender:?}");
        let (ring, size) = match self.ring(sender) {
            Ok(ring) => ring,
            Err(state) => return json!({ "from": from, "state": state }),
        };
        let cursor = |at: Position| json!({ "offset": at.offset, "lap": u8::from(at.lap) });
        let frame = |(frame, hex): (Waiting, String)| {
            json!({
                "offset": frame.position.offset,
                "tag": frame.tag,
                "len": frame.len,
                "start_hex": hex,
            })
        };
        let damage = ring.violation.map(|violation| format!("damaged: {violation}"));
        json!({
            "from": from,
            "state": damage.as_deref().unwrap_or("in use"),
            "size": size,
            "consumer": cursor(ring.consumer),
            "producer": cursor(ring.producer),
            "fill": ring.fill,
            "waiting": ring.waiting,
            "frames": self.frames(&ring).map(frame).collect::<Value>(),
        })
    }
}

fn phase(side: &SideSnapshot) -> &'static str {
    match side.phase {
        Phase::Ready => "ready",
        Phase::Seen => "seen",
        _ => "started",
    }
}

fn print_side(out: &mut impl Write, name: Side, side: &SideSnapshot) -> io::Result<()> {
    let closed = match (side.sender_closed, side.receiver_closed) {
        (false, false) => "",
        (true, false) => ", sender closed",
        (false, true) => ", receiver closed",
        (true, true) => ", closed",
    };
    let waits = if side.sleeps { "sleeps" } else { "polls" };
    let a_to_b = side.layout.ring(Side::A);
    let b_to_a = side.layout.ring(Side::B);
    writeln!(
        out,
        "\nside {name:?}: id {}, peer id {}, {}{closed}",
        side.id,
        side.peer_id,
        phase(side)
    )?;
    writeln!(out, "  version {}, owner {}, {waits}", side.version, side.owner)?;
    writeln!(
        out,
        "  layout: line {}, align {}, rings {} and {}",
        a_to_b.line(),
        a_to_b.align(),
        a_to_b.size(),
        b_to_a.size()
    )
}

fn side_json(name: Side, side: &SideSnapshot) -> Value {
    let a_to_b = side.layout.ring(Side::A);
    let b_to_a = side.layout.ring(Side::B);
    json!({
        "side": format!("{name:?}"),
        "version": side.version,
        "id": side.id,
        "peer_id": side.peer_id,
        "phase": phase(side),
        "owner": side.owner,
        "sleeps": side.sleeps,
        "sender_closed": side.sender_closed,
        "receiver_closed": side.receiver_closed,
        "layout": {
            "line": a_to_b.line(),
            "align": a_to_b.align(),
            "a_to_b": a_to_b.size(),
            "b_to_a": b_to_a.size(),
        },
    })
}
