//! Seeded mutations of sample inputs, for the tests of what Convoke parses itself.
//!
//! `CONVOKE_FUZZ=100` makes each test try a hundred times as many cases, and `CONVOKE_FUZZ_SEED` picks others.

use std::{
    env,
    panic::{AssertUnwindSafe, catch_unwind},
};

use fastrand::Rng;

/// What trips parsers up in any language, with `|` between them.
const AWKWARD: &str = "{|}|[|]|(|)|\"|'|`|\\|,|:|;|=|-|#|/|*|<|>| |\t|\n|\r|\r\n|\0|\u{feff}|\u{a0}|\u{2028}|é|İ|中|😀|\\ud800|0|-1|1e999|\
                       18446744073709551616|null|true|__proto__";

/// Calls `check` with each sample, then with `cases` mutations of them. `words` are the language's own.
pub fn texts(cases: u64, samples: &[&str], words: &[&str], mut check: impl FnMut(&str)) {
    let samples: Vec<_> = samples.iter().map(|sample| sample.as_bytes()).collect();
    bytes(cases, &samples, words, |input| check(&String::from_utf8_lossy(input)));
}

pub fn bytes(cases: u64, samples: &[&[u8]], words: &[&str], mut check: impl FnMut(&[u8])) {
    let number = |name, default| env::var(name).map_or(default, |it| it.parse().expect("the variable is a number"));
    let mut rng = Rng::with_seed(number("CONVOKE_FUZZ_SEED", 0));
    let awkward: Vec<_> = AWKWARD.split('|').collect();
    let mutations = (0..cases * number("CONVOKE_FUZZ", 1)).map(|_| {
        let mut input = samples[rng.usize(..samples.len())].to_vec();
        for _ in 0..rng.usize(1..=4) {
            let words = if words.is_empty() || rng.bool() { &awkward } else { words };
            mutate(&mut input, samples, words, &mut rng);
        }
        input
    });
    for input in samples.iter().map(|sample| sample.to_vec()).chain(mutations) {
        let passed = catch_unwind(AssertUnwindSafe(|| check(&input))).is_ok();
        assert!(passed, "the input was b\"{}\"", input.escape_ascii());
    }
}

fn mutate(input: &mut Vec<u8>, samples: &[&[u8]], words: &[&str], rng: &mut Rng) {
    let at = rng.usize(..=input.len());
    let end = input.len().min(at + rng.usize(..12));
    let word = words[rng.usize(..words.len())].as_bytes();
    let (gone, new) = match rng.u8(..16) {
        0..=4 => (at..at, word.to_vec()),
        5..=7 => (at..end, word.to_vec()),
        8..=9 => (at..end, Vec::new()),
        10..=11 => (at..end.min(at + 1), vec![rng.u8(..)]),
        12 => (at..input.len(), Vec::new()),
        13 => (at..at, input[at..end].repeat(1 << rng.u8(..11))),
        _ => {
            let other = samples[rng.usize(..samples.len())];
            let from = rng.usize(..=other.len());
            (at..end, other[from..rng.usize(from..=other.len())].to_vec())
        }
    };
    input.splice(gone, new);
}
