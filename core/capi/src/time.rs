//! C's microseconds, as the core's `Duration`.

use core::time::Duration;

const SECOND: u32 = 1_000_000;

pub(crate) fn from_micros(micros: u64) -> Duration {
    if usize::BITS >= 64 { Duration::from_micros(micros) } else { by_long_division(micros) }
}

/// Divides a byte at a time. On a 32-bit core, a division of 64 bits links in 900 bytes.
fn by_long_division(micros: u64) -> Duration {
    let mut seconds = 0;
    let mut rest = 0;
    for byte in micros.to_be_bytes() {
        let part = rest << 8 | u32::from(byte);
        seconds = seconds << 8 | u64::from(part / SECOND);
        rest = part % SECOND;
    }
    // The remainder is taken again to show that there is no carry, which could panic.
    Duration::new(seconds, rest % SECOND * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_division_is_exact() {
        let edges = (0..64).flat_map(|shift| [u64::MAX >> shift, 1_000_000 << shift]);
        for micros in edges.flat_map(|edge| [edge.wrapping_sub(1), edge]) {
            assert_eq!(by_long_division(micros), Duration::from_micros(micros));
        }
    }
}
