//! Amounts as people type them, on the command line and in `config.toml`.

use std::time::Duration;

/// A whole number, with an optional `k` or `m`: `500k`, `1.5m`, `20_000`.
pub(crate) fn count<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let plain = text.trim().trim_start_matches('+').replace('_', "").to_lowercase();
    let scaled =
        [("k", "e3"), ("m", "e6")].iter().find_map(|(unit, power)| Some(plain.strip_suffix(unit)?.to_owned() + power));
    let number = scaled.unwrap_or(plain).parse::<f64>().ok().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    let number = number.ok_or("expected a whole number, such as 2000, 500k or 1.5m")?;
    T::try_from(number as u64).map_err(|_| "that number is too large".into())
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    humantime::parse_duration(text).map_err(|_| "expected a time with its unit, such as 500ms, 90s or 1h30m".into())
}

pub(crate) fn millis(text: &str) -> Result<u64, String> {
    duration(text).map(|duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX))
}

pub(crate) fn dollars(text: &str) -> Result<f64, String> {
    text.trim()
        .trim_start_matches('$')
        .parse()
        .map_err(|_| "expected an amount in US dollars, such as 5 or 0.50".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_take_units_and_refuse_fractions() {
        for (text, number) in [("7", 7), ("500K", 500_000), ("+1.1m", 1_100_000), ("4.35k", 4350), ("20_000", 20_000)] {
            assert_eq!(count::<u64>(text), Ok(number), "{text}");
        }
        for text in ["", "k", "1.5", "-3", "1,5", "lots", "inf", "nan", "5000m"] {
            assert!(count::<u32>(text).is_err(), "{text}");
        }
    }
}
