//! The model of registered memory.
//!
//! One endpoint alone uses each region, so its accesses have one order to take effect in.

use std::collections::VecDeque;

use lapwing::bat::Update;
use lapwing::bat::{Access, Key};
use lapwing::domain::Completion;
use lapwing::{Error, Refusal};

use super::Bytes;
use super::image::{Effect, Image};
use super::model::Mark;

/// An access that has not yet been applied to the image of its region.
pub struct Request {
    mark: Mark,
    offset: usize,
    effect: Effect,
    expected: Result<(), Refusal>,
    /// The key may stop working before the access ends.
    is_at_risk: bool,
    is_sure: bool,
    /// What it read, once it has ended.
    found: Option<Vec<u8>>,
}

impl Request {
    fn apply(&self, image: &mut Image) {
        if self.expected.is_ok() {
            image.observe(self.offset, self.found.as_deref().unwrap_or_default());
            image.apply(self.offset, self.effect, self.is_sure);
        }
    }
}

#[derive(PartialEq)]
enum State {
    Open,
    Revoked,
    /// With its last bytes, unless it was lost in a restart.
    Gone(Option<Vec<u8>>),
}

pub struct Region {
    side: usize,
    /// The endpoint that uses it.
    user: usize,
    pub key: Key,
    pub access: Access,
    pub address: u64,
    pub image: Image,
    requests: VecDeque<Request>,
    state: State,
    /// More is known of it than at the last audit.
    needs_audit: bool,
    /// The device may be using it, within a step that has not ended.
    is_pinned: bool,
}

impl Region {
    /// Notes an access, which should end as `expected` says if the key is still good.
    pub fn request(
        &mut self,
        mark: Mark,
        offset: usize,
        effect: Effect,
        expected: Result<(), Refusal>,
    ) {
        let expected = if self.state == State::Open { expected } else { Err(Refusal::Key) };
        self.requests.push_back(Request {
            mark,
            offset,
            effect,
            expected,
            is_at_risk: false,
            is_sure: false,
            found: None,
        });
    }

    fn mark_requests_at_risk(&mut self) {
        self.requests.iter_mut().for_each(|request| request.is_at_risk = true);
    }

    fn retire(&mut self) {
        while let Some(request) = self.requests.pop_front_if(|request| request.found.is_some()) {
            request.apply(&mut self.image);
        }
        self.needs_audit = true;
    }
}

#[derive(Default)]
pub struct Regions {
    all: Vec<Region>,
}

impl Regions {
    pub fn add(
        &mut self,
        side: usize,
        user: usize,
        key: Key,
        access: Access,
        address: u64,
        bytes: &[u8],
    ) {
        assert!(self.owned(side).all(|region| region.key != key), "a key has come again");
        self.all.push(Region {
            side,
            user,
            key,
            access,
            address,
            image: Image::new(bytes),
            requests: VecDeque::new(),
            state: State::Open,
            needs_audit: false,
            is_pinned: false,
        });
    }

    fn owned(&mut self, side: usize) -> impl Iterator<Item = &mut Region> {
        self.all.iter_mut().filter(move |region| region.side == side)
    }

    /// One of the regions for `user`, and mostly a recent one.
    pub fn pick(&mut self, user: usize, pick: u8) -> &mut Region {
        let regions = self.all.iter_mut().rev().filter(|region| region.user == user);
        regions.take(1 + pick.trailing_ones() as usize).last().expect("each side starts with one")
    }

    pub fn revoke(&mut self, user: usize, pick: u8) {
        let region = self.pick(user, pick);
        if region.state == State::Open {
            region.state = State::Revoked;
            region.mark_requests_at_risk();
        }
    }

    /// Passes the key of each revoked region of `side` to `deregister`.
    pub fn reclaim(&mut self, side: usize, mut deregister: impl FnMut(Key) -> Option<Vec<u8>>) {
        for region in self.owned(side).filter(|region| region.state == State::Revoked) {
            if let Some(bytes) = deregister(region.key) {
                assert!(!region.is_pinned, "a region came back within a step of the device");
                region.state = State::Gone(Some(bytes));
                region.needs_audit = true;
            }
        }
    }

    pub fn revoked(&self) -> usize {
        self.all.iter().filter(|region| region.state == State::Revoked).count()
    }

    pub fn lose(&mut self, side: usize) {
        for region in self.owned(side) {
            region.state = State::Gone(None);
            region.mark_requests_at_risk();
        }
    }

    /// Notes that the device has stopped within a step, or has gone on.
    pub fn pin(&mut self, is_frozen: bool) {
        for region in &mut self.all {
            let is_in_reach = region.is_pinned || region.state == State::Open;
            region.is_pinned = is_frozen && is_in_reach && region.key.is_mapped();
        }
    }

    /// Notes that the message `id` has arrived, and so that the writes before it have too.
    pub fn land(&mut self, stream: usize, id: u16) {
        for region in self.all.iter_mut().filter(|region| region.state == State::Open) {
            for request in &mut region.requests {
                let is_before = request.mark.stream == stream && request.mark.id < id;
                region.needs_audit |= is_before && !request.is_sure;
                request.is_sure |= is_before;
            }
        }
    }

    pub fn complete(&mut self, done: &Completion<Bytes>) {
        let is_it = |request: &Request| u64::from(request.mark.id) == done.context;
        let region = self.all.iter_mut().find(|region| region.requests.iter().any(is_it)).unwrap();
        let request = region.requests.iter_mut().find(|request| is_it(request)).unwrap();
        let (buffer, mut found) = (done.buffer.as_deref().unwrap_or_default(), Vec::new());
        match (done.result, request.effect) {
            (Ok(()), effect) => {
                assert_eq!(request.expected, Ok(()), "an access was not refused");
                request.is_sure = true;
                match effect {
                    Effect::Get => found.extend(buffer),
                    Effect::Atomic { update, size, .. } if update != Update::Add => {
                        found.extend(&done.value.to_le_bytes()[..size]);
                    }
                    _ => assert_eq!(done.value, 0),
                }
            }
            // It may have failed halfway.
            (Err(Error::Refused(Refusal::Key)), _) if request.is_at_risk => {}
            (Err(Error::Refused(refusal)), effect) => {
                assert_eq!(request.expected, Err(refusal), "an access was wrongly refused");
                let is_clean = !matches!(effect, Effect::Get) || buffer == vec![0; buffer.len()];
                assert!(is_clean, "a refused get wrote");
            }
            (Err(_), _) => {}
        }
        request.found = Some(found);
        region.retire();
    }

    /// Ends the accesses of an endpoint that was lost in a restart.
    pub fn abandon(&mut self, user: usize) {
        for region in self.all.iter_mut().filter(|region| region.user == user) {
            region.requests.iter_mut().for_each(|it| _ = it.found.get_or_insert_default());
            region.retire();
        }
    }

    /// Compares the regions of `side` that need it with the bytes that `read` gives.
    pub fn audit(&mut self, side: usize, mut read: impl FnMut(Key, &mut [u8])) {
        for region in self.owned(side).filter(|region| region.needs_audit) {
            region.needs_audit = false;
            let mut bytes = vec![0; region.image.len()];
            match &region.state {
                State::Open => read(region.key, &mut bytes),
                State::Gone(Some(last)) => bytes.clone_from(last),
                State::Revoked | State::Gone(None) => continue,
            }
            let mut image = region.image.clone();
            region.requests.iter().for_each(|request| request.apply(&mut image));
            image.observe(0, &bytes);
        }
    }
}
