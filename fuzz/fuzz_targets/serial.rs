//! Frames among noise on a serial line: every valid frame comes out, and nothing else.
#![no_main]

use arbitrary::Arbitrary;
use lapwing::port::{Serial, Wire, serial_buffer_size};
use lapwing_hosted::sim::{Conditions, Network};
use libfuzzer_sys::fuzz_target;

#[derive(Arbitrary, Debug)]
enum Piece {
    Noise(Vec<u8>),
    Frame(Packet),
    /// A frame with a byte changed, and some of its end cut off.
    Damaged {
        packet: Packet,
        at: u16,
        change: u8,
        cut: u8,
    },
}

/// Some bytes, and a run that is long enough to cross the blocks of the encoding.
#[derive(Arbitrary, Debug)]
struct Packet(Vec<u8>, u8, u16);

impl Packet {
    fn bytes(&self) -> Vec<u8> {
        [&self.0[..], &vec![self.1; usize::from(self.2 % 600)]].concat()
    }
}

fn encode(packet: &[u8]) -> Vec<u8> {
    let (network, size) =
        (Network::new(0, Conditions::perfect()), serial_buffer_size(packet.len()));
    let (mut listener, mut frame) = (network.wire(1, size), vec![0; size]);
    Serial::new(network.stream(0, 1), vec![0; size], packet.len()).unwrap().send(0, packet);
    let (_, len) = listener.recv(&mut frame).expect("the buffer holds any frame");
    frame.truncate(len);
    frame
}

/// A second decoder, as the fuzzer can make a valid frame of noise.
fn decode(mut frame: &[u8], crc: &impl Wire) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some((&code, rest)) = frame.split_first() {
        let block;
        (block, frame) = rest.split_at(rest.len().min(usize::from(code) - 1));
        bytes.extend(block.iter().chain((code < 0xFF && !frame.is_empty()).then_some(&0)));
    }
    let (packet, sum) = bytes.split_last_chunk()?;
    (crc.checksum(packet) == Some(u32::from_le_bytes(*sum))).then(|| packet.to_vec())
}

fuzz_target!(|input: (u16, u8, Vec<Piece>)| {
    let (mtu, chunk) = (usize::from(input.0 % 600) + 1, usize::from(input.1) + 1);
    let fits = |packet: &Vec<u8>| (1..=mtu).contains(&packet.len());
    let (mut line, mut sent) = (Vec::new(), Vec::new());
    for piece in input.2 {
        line.extend(match piece {
            Piece::Noise(noise) => noise,
            Piece::Frame(packet) => encode(sent.push_mut(packet.bytes())),
            Piece::Damaged { packet, at, change, cut } => {
                let mut frame = encode(&packet.bytes());
                let len = frame.len();
                frame[usize::from(at) % len] ^= change;
                frame.truncate(len.saturating_sub(cut.into()));
                frame
            }
        });
    }

    let network = Network::new(0, Conditions::perfect());
    let (mut far, mut buffer, mut found) = (network.wire(0, chunk), vec![0; mtu], Vec::new());
    let mut wire =
        Serial::new(network.stream(1, 0), vec![0; serial_buffer_size(mtu)], mtu).unwrap();
    for bytes in line.chunks(chunk) {
        far.send(1, bytes);
        let is_drained = bytes.iter().any(|_| {
            found.extend(wire.recv(&mut buffer).map(|(_, len)| buffer[..len].to_vec()));
            wire.arm(false)
        });
        assert!(is_drained, "a call took no byte");
    }

    let ended =
        line.split_inclusive(|&byte| byte == 0).filter_map(|frame| frame.strip_suffix(&[0]));
    assert_eq!(
        found,
        ended.filter_map(|frame| decode(frame, &far)).filter(fits).collect::<Vec<_>>()
    );
    let mut found = found.into_iter();
    assert!(sent.into_iter().filter(fits).all(|sent| found.any(|found| found == sent)));
});
