//! A hosted channel whose program only retries.

use std::thread;

use lapwing::Error::{BufferTooSmall, Closed, Mismatch, Reset};
use lapwing::channel::{Config, Layout, Side};
use lapwing_hosted::{Channel, Error, Mapping};

use crate::support::{LAYOUT, MS, channel, region, retry};

/// Repeats `call`, ignoring its result, while three peers come, run `visit` and go.
fn outlast_peers(memory: &Mapping, visit: fn(&mut Channel), mut call: impl FnMut()) {
    thread::scope(|scope| {
        let peers = scope.spawn(|| {
            for _ in 0..3 {
                thread::sleep(20 * MS);
                visit(&mut channel(memory, Side::B));
            }
        });
        while !peers.is_finished() {
            call();
            thread::sleep(5 * MS);
        }
    });
}

fn receive(peer: &mut Channel) {
    assert_eq!(peer.recv(&mut [0; 8]).unwrap(), (1, 4));
}

fn connect(peer: &mut Channel) {
    peer.connect().unwrap();
}

fn impatient(memory: &Mapping) -> Channel {
    let mut channel = channel(memory, Side::A);
    channel.set_timeout(Some(10 * MS));
    channel
}

#[test]
fn retrying_any_call_lets_the_next_peer_in() {
    let calls: [fn(&mut Channel); 5] = [
        |channel| _ = channel.send(1, b"tick"),
        |channel| _ = channel.recv(&mut [0; 8]),
        |channel| _ = channel.flush(),
        |channel| _ = channel.connect(),
        |channel| _ = channel.reserve(8).map(|room| room.commit(1, 0)),
    ];
    for call in calls {
        let memory = region();
        let mut server = impatient(&memory);
        outlast_peers(&memory, connect, || call(&mut server));
    }
}

#[test]
fn a_sender_whose_receiver_is_never_called_reaches_each_peer() {
    let memory = region();
    let (mut sender, _receiver) = impatient(&memory).split();
    outlast_peers(&memory, receive, || _ = sender.send(1, b"tick"));
}

#[test]
fn a_receiver_gets_the_unread_messages_and_the_reset_that_its_sender_came_upon() {
    let memory = region();
    let (mut sender, mut receiver) = channel(&memory, Side::A).split();
    thread::scope(|scope| {
        scope.spawn(|| channel(&memory, Side::B).send(2, b"old").unwrap());
        retry(|| sender.flush());
    });
    sender.set_timeout(Some(10 * MS));
    thread::scope(|scope| {
        let peer = scope.spawn(|| {
            let mut peer = channel(&memory, Side::B);
            receive(&mut peer);
            peer.send(3, b"new").unwrap();
        });
        (0..5).for_each(|_| _ = sender.send(1, b"tick"));
        assert_eq!(receiver.recv(&mut [0; 8]).unwrap(), (2, 3));
        while !peer.is_finished() {
            let _ = sender.send(1, b"tick");
        }
    });
    assert!(matches!(receiver.recv(&mut [0; 8]), Err(Error::Transport(Reset(_)))));
    assert_eq!(receiver.recv(&mut [0; 8]).unwrap(), (3, 3));
    assert!(matches!(receiver.recv(&mut [0; 8]), Err(Error::Transport(Closed))));
}

#[test]
fn a_right_peer_connects_after_one_with_another_layout() {
    for is_split in [false, true] {
        let memory = region();
        let mut send: Box<dyn FnMut() -> Result<(), Error>> = if is_split {
            let mut halves = impatient(&memory).split();
            Box::new(move || {
                let (sender, _receiver) = &mut halves;
                sender.send(1, b"tick")
            })
        } else {
            let mut server = impatient(&memory);
            Box::new(move || server.send(1, b"tick"))
        };
        assert_ne!(LAYOUT, Layout::new(1024));
        let config = Config::new(Side::B, Layout::new(1024));
        let mut wrong = Channel::new(memory.clone(), config).unwrap();
        retry(|| {
            let _ = wrong.get_mut().poll();
            match send() {
                Err(Error::Transport(Mismatch(_))) => Ok(()),
                _ => Err(Error::TimedOut),
            }
        });
        drop(wrong);
        outlast_peers(&memory, receive, || _ = send());
    }
}

#[test]
fn a_message_that_is_too_long_can_be_discarded() {
    let memory = region();
    let mut reader = channel(&memory, Side::A);
    let writer = thread::spawn(move || {
        let mut writer = channel(&memory, Side::B);
        writer.send(1, &[0; 100]).and_then(|()| writer.send(2, &[0; 10]))
    });
    let refusal = reader.recv(&mut [0; 64]);
    assert!(matches!(refusal, Err(Error::Transport(BufferTooSmall { needed: 100 }))));
    assert_eq!(reader.discard().unwrap(), (1, 100));
    assert_eq!(reader.recv(&mut [0; 64]).unwrap(), (2, 10));
    writer.join().unwrap().unwrap();
}
