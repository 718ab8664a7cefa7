//! Endpoints and tagged messages of any length, over any [link](crate::link).
//!
//! A [`Domain`] owns one link, and an [`Endpoint`] is one of its lanes. The caller drives:
//! [`Domain::poll`] does a bounded amount of work and gives each [`Event`] to a handler. The domain
//! reads no clock, starts no thread and takes no lock; [`Shared`] adds a lock and futures.
//!
//! ```
//! use core::time::Duration;
//! use lapwing::channel::{self, Channel, Layout, Side};
//! use lapwing::domain::{Config, Event, Storage};
//! use lapwing::link::Shm;
//! use lapwing::port::{NoDoorbell, Region};
//!
//! static RAM: Region<4096> = Region::new();
//! static STORAGE: [Storage; 2] = [Storage::new(), Storage::new()];
//! let start = |side: Side| {
//!     let channel = Channel::new(RAM.window(), NoDoorbell, channel::Config::new(side, Layout::fit(4096)))?;
//!     STORAGE[side as usize].take(Shm::new([channel]), Config::DEFAULT)
//! };
//! let (mut client, mut server) = (start(Side::A)?, start(Side::B)?);
//! let to_server = client.create(0)?;
//! server.create(0)?;
//!
//! client.send(to_server, 1, b"ping")?; // It waits in a queue until the two are connected.
//! let mut answer = [0; 4];
//! while &answer != b"pong" {
//!     server.poll(Duration::ZERO, |server, event| {
//!         if let Event::Message(message) = event
//!             && server.send(message.endpoint, 2, b"pong").is_err()
//!         {
//!             server.defer();
//!         }
//!     });
//!     client.poll(Duration::ZERO, |client, event| {
//!         if let Event::Message(_) = event {
//!             client.read(0, &mut answer).unwrap();
//!         }
//!     });
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Sending
//!
//! | Call | Longest message | When the link has no room | Completion |
//! |---|---|---|---|
//! | [`try_send`](Domain::try_send) | One [frame](Domain::max_frame) | Refuses | No |
//! | [`send`](Domain::send) | One frame, or the pool's longest payload | Copies and queues | No |
//! | [`send_tracked`](Domain::send_tracked) | The same | Copies and queues | Yes |
//! | [`send_buffer`](Domain::send_buffer) | 4 GiB − 1 | Queues the buffer itself | Yes |
//!
//! Nothing overtakes what is queued on its endpoint, and the queues are served fairly.
//!
//! # Receiving
//!
//! A message goes to a buffer that has been [lent](Domain::lend), if there is one. Otherwise it
//! goes to the handler, frame by frame. On a [paused](Domain::pause) endpoint it stays in the link,
//! which holds the sender back, until [`try_recv`](Domain::try_recv) takes it.
//!
//! # Who owns a large buffer
//!
//! `B` is any type that holds bytes, such as `&'static mut [u8]` or `Vec<u8>`. `send_buffer` and
//! `lend` move one into the domain, which owns it until its [`Completion`] hands it back, on
//! success or failure. A refused call hands it back at once. Only the domain's own code ever reads
//! or writes it: no peer or device does.
//!
//! # Errors
//!
//! | Error | Meaning |
//! |---|---|
//! | [`WouldBlock`](Error::WouldBlock) | No room in the link or the pool, or no message. Poll, and try again |
//! | [`TooBig`](Error::TooBig) | The message is too long for this call |
//! | [`Stale`](Error::Stale) | The endpoint has been destroyed |
//! | [`Reset`](Error::Reset) | The epoch ended, and all that was queued or unconfirmed has failed |
//! | [`Closed`](Error::Closed), [`Unreachable`](Error::Unreachable), [`Mismatch`](Error::Mismatch) | The same, and calls keep failing until a peer connects or the endpoint is [reset](Domain::reset) |

mod books;
mod config;
mod confirm;
mod event;
mod lifecycle;
mod poll;
mod receive;
mod send;
mod shared;
mod storage;
mod wire;

use core::fmt;

pub use config::Config;
pub use confirm::Flush;
pub use event::{Completion, Endpoint, Event, Kept, Message, Sent, Statistics, Task};
pub use shared::{Shared, Timer};
pub use storage::Storage;

use self::books::{Books, Peer, State};
use self::receive::Offer;
use crate::Error;
use crate::arbiter::Arbiter;
use crate::link::Link;
use crate::scb::Queue;

/// The endpoints on one link; see [the module](self). [`Storage::take`] builds one.
pub struct Domain<'a, L: Link, B = &'static mut [u8]> {
    link: L,
    books: Books<'a, B>,
    /// What waits to be sent, with a group for each lane.
    arbiter: Arbiter<'a, Queue<'a>>,
    config: Config,
    /// What the handler is being called for.
    offer: Option<Offer>,
    polling: bool,
    /// The time of the last poll, and of the next look at the peers' health, in milliseconds.
    now: u64,
    next_watch: u64,
}

impl<'a, L: Link, B> Domain<'a, L, B> {
    /// The link.
    pub fn link(&self) -> &L {
        &self.link
    }

    /// The counts so far.
    pub fn statistics(&self) -> Statistics {
        self.books.statistics
    }

    /// The longest message that is one frame on the lane of `endpoint`.
    #[inline]
    pub fn max_frame(&self, endpoint: Endpoint) -> usize {
        self.link.max_frame(endpoint.lane())
    }

    /// Takes the oldest completion.
    ///
    /// Each holds an SCB of its endpoint until then. So the queue cannot overflow, and an endpoint
    /// whose completions are not taken runs out of SCBs.
    pub fn completion(&mut self) -> Option<Completion<B>> {
        let scb = self.books.done.pop_front()?;
        self.books.retire(scb)
    }

    #[inline(always)]
    fn peer(&mut self, endpoint: Endpoint) -> Result<&mut Peer<'a>, Error> {
        let peer = self.books.peers.get_mut(endpoint.lane());
        peer.filter(|peer| peer.generation == endpoint.generation && peer.state != State::Vacant)
            .ok_or(Error::Stale)
    }
}

impl<L: Link, B> fmt::Debug for Domain<'_, L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Domain")
            .field("config", &self.config)
            .field("statistics", &self.books.statistics)
            .finish_non_exhaustive()
    }
}
