//! Sizes, counts and times, as people type them.

use std::time::Duration;

/// Parses `4096`, `0x1000`, `4k` or `4KiB`. Every suffix is a power of 1,024.
pub(crate) fn size<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let text = text.trim();
    let value = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(&digits.replace('_', ""), 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(text).ok(),
    };
    value
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| format!("{text:?} is not a size such as 4096, 0x1000, 4k or 4KiB"))
}

/// Parses a count above zero, such as `100000` or `100k`. Every suffix is a power of 1,000.
pub(crate) fn count(text: &str) -> Result<u64, String> {
    let count = parse_size::parse_size(text.trim()).ok().filter(|&count| count > 0);
    count.ok_or_else(|| "expected a whole number above zero".to_owned())
}

/// Parses seconds above zero, such as `5`, `0.5` or `5s`.
pub(crate) fn seconds(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let seconds = text.strip_suffix('s').unwrap_or(text).parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a number of seconds above zero".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_size_agree() {
        for text in
            ["4096", "0x1000", "0X1000", "0x10_00", "4k", "4K", "4KiB", "4kb", "4 KiB", "4_096"]
        {
            assert_eq!(size(text), Ok(4096_u64), "{text}");
        }
        assert_eq!(size("1.5M"), Ok(3_u64 << 19));
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "k", "-1", "0x", "4q", "99999999999999999999", "0x10000000000000000"] {
            assert!(size::<u64>(text).is_err(), "{text}");
        }
        assert!(size::<u32>("4G").is_err());
        assert!(count("0").is_err());
        for text in ["0", "-1", "nan", "inf", "soon"] {
            assert!(seconds(text).is_err(), "{text}");
        }
        assert_eq!(seconds("0.5s"), Ok(Duration::from_millis(500)));
    }
}
