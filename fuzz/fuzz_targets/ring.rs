//! Fuzzes a ring against a `VecDeque`. It may refuse a frame only when it has to.
#![no_main]

use std::collections::VecDeque;

use arbitrary::Arbitrary;
use lapwing::Error;
use lapwing::ring::{Consume, Consumer, Produce, Producer};
use lapwing_fuzz::{Ram, Sizes, payload};

#[derive(Arbitrary, Debug)]
enum Step {
    Send { tag: u32, len: u16 },
    Gather { tag: u32, len: u16, cut: u16 },
    Reserve { tag: u32, len: u16, commit: Option<u16> },
    Batch(Vec<(u32, u8)>),
    Recv { room: u16 },
    Peek { offset: u16, len: u8, take: bool },
    Flush,
}

libfuzzer_sys::fuzz_target!(|input: (Sizes, u32, Vec<Step>)| {
    let (sizes, fill, steps) = input;
    let ram = Ram::new(sizes.ring().region_size(), fill);
    let mut tx = Producer::new(ram.window(), sizes.ring()).unwrap();
    let mut rx = Consumer::new(ram.window(), sizes.ring()).unwrap();
    let max = tx.max_payload();
    let length = |len: u16| usize::from(len) % (max + 2);
    let mut model: VecDeque<(u32, Vec<u8>)> = VecDeque::new();
    let mut taken = 0;

    for step in steps {
        // An empty model means a drained ring once the consumer has acknowledged.
        if model.is_empty() {
            rx.acknowledge();
        }
        let drained = model.is_empty();
        let accepted = |result: Result<(), Error>, len: usize| {
            match result {
                _ if len > max => assert_eq!(result, Err(Error::TooBig { len, max })),
                Err(error) => assert!(error == Error::WouldBlock && !drained, "{error}"),
                Ok(()) => {}
            }
            result.is_ok()
        };
        match step {
            Step::Send { tag, len } => {
                let bytes = payload(tag, length(len));
                model.extend(accepted(tx.send(tag, &bytes), bytes.len()).then_some((tag, bytes)));
            }
            Step::Gather { tag, len, cut } => {
                let bytes = payload(tag, length(len));
                let (head, tail) = bytes.split_at(usize::from(cut) % (bytes.len() + 1));
                model.extend(
                    accepted(tx.send_vectored(tag, &[head, tail]), bytes.len())
                        .then_some((tag, bytes)),
                );
            }
            Step::Reserve { tag, len, commit } => {
                let mut bytes = payload(tag, length(len));
                let reserved = bytes.len();
                let result = tx.reserve(reserved).and_then(|mut reservation| {
                    reservation.write(0, &bytes)?;
                    let Some(len) = commit else { return Ok(()) };
                    bytes.truncate(len.into());
                    reservation.commit(tag, bytes.len())
                });
                model.extend(
                    (accepted(result, reserved) && commit.is_some()).then_some((tag, bytes)),
                );
            }
            Step::Batch(messages) => {
                let messages: Vec<_> = messages
                    .into_iter()
                    .map(|(tag, len)| (tag, payload(tag, length(len.into()))))
                    .collect();
                let result = tx.send_batch(messages.iter().cloned());
                accepted(result.map(drop), messages.first().map_or(0, |(_, bytes)| bytes.len()));
                model.extend(messages.into_iter().take(result.unwrap_or(0)));
            }
            Step::Recv { room } => {
                let mut buffer = vec![0; length(room)];
                let found = rx.recv(&mut buffer).map(|(tag, len)| (tag, buffer[..len].to_vec()));
                let expected = match model.front().map(|(_, bytes)| bytes.len()) {
                    Some(needed) if needed > buffer.len() => Err(Error::BufferTooSmall { needed }),
                    _ => model.pop_front().ok_or(Error::WouldBlock),
                };
                assert_eq!(found, expected);
                taken += u64::from(found.is_ok());
            }
            Step::Peek { offset, len, take } => {
                assert_eq!(rx.has_message(), !drained);
                let Some((tag, bytes)) = model.front() else { continue };
                let frame = rx.recv_frame().unwrap();
                let offset = length(offset);
                let mut part = vec![0; len.into()];
                assert_eq!((frame.tag(), frame.len()), (*tag, bytes.len()));
                let read = frame.read(offset, &mut part).ok();
                assert_eq!(read.map(|()| &part[..]), bytes.get(offset..offset + part.len()));
                if take {
                    model.pop_front();
                    taken += 1;
                } else {
                    frame.leave();
                }
            }
            Step::Flush => assert_eq!(tx.flush().is_ok(), drained),
        }
        assert_eq!(tx.sent(), taken + model.len() as u64);
        assert!(tx.confirmed() <= taken);
    }
});
