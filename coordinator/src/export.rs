//! A run as files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use convoke_proto::{ExportRunResponse, Script, record::Kind};
use futures::{TryStreamExt, stream::BoxStream};
use tonic::Status;

use crate::{Draft, script};

pub const SCRIPT: &str = "script.js";
pub const JOURNAL: &str = "journal.jsonl";
pub const TRANSCRIPTS: &str = "transcripts";

/// The run's own folder in `root`. An id may come from a server, so it is not taken on trust as a file's name.
pub fn folder_of(root: &Path, run_id: &str) -> Option<PathBuf> {
    let is_plain = !run_id.is_empty() && run_id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    is_plain.then(|| root.join(run_id))
}

/// Writes what `ExportRun` streams. Each file appears whole, since an earlier one may be being read.
pub async fn write(
    mut parts: BoxStream<'static, Result<ExportRunResponse, Status>>,
    folder: &Path,
    replace_script: bool,
) -> Result<(), Status> {
    let cannot_write = |error: io::Error| Status::internal(format!("cannot write to {}: {error}", folder.display()));
    let transcripts = folder.join(TRANSCRIPTS);
    fs::create_dir_all(&transcripts).and_then(|()| remove_transcripts(&transcripts)).map_err(cannot_write)?;
    let mut journal = Draft::new(folder.join(JOURNAL)).map_err(cannot_write)?;
    while let Some(part) = parts.try_next().await? {
        let mut write = || {
            if let Some(script) = script_in(&part).filter(|_| replace_script || !folder.join(SCRIPT).exists()) {
                let mut file = Draft::new(folder.join(SCRIPT))?;
                // With a `meta` that was passed beside it, so that the file runs by itself.
                file.write_all(script::with_meta(script, None).as_ref().unwrap_or(script).source.as_bytes())?;
                file.finish()?;
            }
            journal.write_lines(&part.records)?;
            if !part.transcript.is_empty() {
                let mut file = Draft::new(transcripts.join(format!("agent-{}.jsonl", part.agent)))?;
                file.write_lines(&part.transcript).and_then(|()| file.finish())?;
            }
            Ok(())
        };
        write().map_err(cannot_write)?;
    }
    journal.finish().map_err(cannot_write)
}

fn script_in(part: &ExportRunResponse) -> Option<&Script> {
    let Kind::Started(started) = part.records.first()?.kind.as_ref()? else { return None };
    started.script.as_ref()
}

/// An earlier export's transcripts would pass for this run's.
fn remove_transcripts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("agent-")?.strip_suffix(".jsonl"));
        if number.is_some_and(|number| number.parse::<u32>().is_ok()) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
