//! How long a side waits for its peer.

use std::time::Duration;

use lapwing::link::reliable;

use crate::link;

/// The least silence that counts as a timeout. A shorter one may be only a late poll.
const MIN_SILENCE: Duration = Duration::from_millis(500);
const LINGER: Duration = Duration::from_secs(1);
/// The most time between two probes of a wire, unless a packet takes longer.
const BACKOFF: Duration = Duration::from_millis(500);
/// The probes that may go unanswered without `--timeout`.
const RETRIES: u16 = 32;
/// The most probes that go before the time between them has grown to [`BACKOFF`].
const QUICK_RETRIES: u16 = 10;

/// The timeouts and the window of a transfer, from `--timeout` and the speed of the link.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) timeout: Option<Duration>,
    /// The time that a packet takes on a serial line.
    packet: Duration,
    /// The most packets that are in flight.
    window: u8,
}

impl Limits {
    /// The limits for a link on which a packet takes no time to speak of.
    pub(super) fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, packet: Duration::ZERO, window: 64 }
    }

    /// The limits for a serial line. The window is short, as a reason for failing queues behind it.
    pub(super) fn serial(timeout: Option<Duration>, baud: u32, mtu: usize) -> Self {
        /// The round trip to allow for. A USB adapter holds bytes back for up to 16 ms each way.
        const ROUND_TRIP: Duration = Duration::from_millis(40);
        // A byte takes ten bits, and the framing eight bytes.
        let packet = Duration::from_secs(10 * (mtu as u64 + 8)) / baud;
        Self { timeout, packet, window: (ROUND_TRIP.div_duration_f32(packet) as u8).clamp(4, 64) }
    }

    pub(super) fn window(&self) -> u8 {
        self.window
    }

    /// How long the line may delay a message: by a window, which noise may have sent three times.
    fn delay(&self) -> Duration {
        self.packet * 3 * self.window.into()
    }

    /// The silence that ends a transfer, with `--timeout`.
    pub(super) fn silence(&self) -> Option<Duration> {
        self.timeout.map(|timeout| timeout.max(MIN_SILENCE + self.delay()))
    }

    /// How long a side that is leaving waits for its last message to be read.
    pub(super) fn linger(&self) -> Duration {
        LINGER + self.delay()
    }

    fn backoff(&self) -> Duration {
        BACKOFF.max(self.packet)
    }

    /// How many probes may go unanswered: enough to outlast `--timeout`.
    fn retries(&self) -> u16 {
        self.silence().map_or(RETRIES, |silence| {
            (silence.div_duration_f32(self.backoff()) as u16).saturating_add(QUICK_RETRIES)
        })
    }

    /// About how long a wire probes a peer that does not answer.
    pub(super) fn probing(&self) -> Duration {
        self.backoff() * self.retries().into()
    }

    /// The settings of a reliable link with these limits.
    pub(super) fn wire(&self) -> reliable::Config {
        let config = link::wire_config().with_retries(self.retries(), self.backoff());
        // Probes allow for this delay. Any sooner, they would crowd the data off a slow line.
        if self.packet.is_zero() { config } else { config.with_ack_delay(self.packet) }
    }
}
