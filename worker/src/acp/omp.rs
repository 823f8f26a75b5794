//! omp's own record of a session.
//!
//! Over ACP, omp gives a provider's error as the text of an answer and ends the turn as usual, and it reports no usage
//! for a turn that was cancelled. Its record has both.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
};

use convoke_proto::Usage;
use serde::Deserialize;

use super::agent::Log;

#[derive(Deserialize)]
struct Line {
    message: Reply,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    stop_reason: String,
    error_status: Option<u16>,
    error_message: Option<String>,
    #[serde(default)]
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input: u64,
    output: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Cost,
}

#[derive(Default, Deserialize)]
struct Cost {
    total: f64,
}

/// `None` if it holds no reply. This blocks.
pub(super) fn read(folder: &Path, session: &str) -> Option<Log> {
    let ending = format!("{session}.jsonl");
    let file = fs::read_dir(folder).ok()?.flatten().find(|it| it.file_name().to_string_lossy().ends_with(&ending))?;
    let lines = BufReader::new(File::open(file.path()).ok()?).split(b'\n').map_while(Result::ok);
    let mut log = None::<Log>;
    for Line { message: reply } in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
        let (log, Tokens { input, output, cache_read, cache_write, cost }) = (log.get_or_insert_default(), reply.usage);
        log.usage += Usage { input, output, cache_read, cache_write, cost: cost.total, ..Usage::default() };
        log.error =
            (reply.stop_reason == "error").then(|| (reply.error_status, reply.error_message.unwrap_or_default()));
    }
    log
}
