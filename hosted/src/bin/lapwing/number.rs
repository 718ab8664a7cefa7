//! Parsers for the sizes, counts, chances and times in arguments.

use std::time::Duration;

/// Parses a size such as `4096`, `0x1000`, `4k` or `4KiB`. Every suffix is a power of 1,024.
pub(crate) fn size<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let text = text.trim();
    let value = match hexadecimal(text) {
        Some(digits) => u64::from_str_radix(&digits.replace('_', ""), 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(text).ok(),
    };
    value
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| format!("{text:?} is not a size such as 4096, 0x1000, 4k or 4KiB"))
}

/// Parses a whole number such as `12` or `0xC`.
pub(crate) fn whole<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let text = text.trim();
    let (digits, radix) = hexadecimal(text).map_or((text, 10), |digits| (digits, 16));
    let value = u64::from_str_radix(&digits.replace('_', ""), radix);
    let value = value.map_err(|_| format!("{text:?} is not a whole number"))?;
    value.try_into().map_err(|_| format!("{text} is too large"))
}

fn hexadecimal(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Parses a chance such as `0.01` or `1%`.
pub(crate) fn chance(text: &str) -> Result<f64, String> {
    let (digits, all) = text.trim().strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    let chance = digits.trim().parse().ok().map(|part: f64| part / all);
    chance
        .filter(|chance| (0.0..=1.0).contains(chance))
        .ok_or_else(|| "expected a chance from 0 to 1, such as 0.01 or 1%".to_owned())
}

/// Parses a count above zero, such as `100000` or `100k`. Every suffix is a power of 1,000.
pub(crate) fn count(text: &str) -> Result<u64, String> {
    let count = parse_size::parse_size(text.trim()).ok().filter(|&count| count > 0);
    count.ok_or_else(|| "expected a whole number above zero".to_owned())
}

/// Parses a baud rate such as `115200`, `115_200` or `115.2k`.
pub(crate) fn baud(text: &str) -> Result<u32, String> {
    let baud = count(text).ok().and_then(|baud| baud.try_into().ok());
    baud.ok_or_else(|| format!("{text:?} is not a baud rate such as 9600, 115200 or 115.2k"))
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

/// Writes a size in the largest unit that divides it.
pub(crate) fn bytes(size: usize) -> String {
    match size.trailing_zeros() {
        20..32 => format!("{} MiB", size >> 20),
        10..20 => format!("{} KiB", size >> 10),
        _ => format!("{size} B"),
    }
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
        for text in ["", "-0.1", "1.5", "101%", "nan", "often"] {
            assert!(chance(text).is_err(), "{text}");
        }
        assert_eq!([chance("0.25"), chance("25 %")], [Ok(0.25), Ok(0.25)]);
        assert_eq!(seconds("0.5s"), Ok(Duration::from_millis(500)));
    }
}
