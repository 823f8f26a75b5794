//! `export`.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use convoke_proto::{ExportRunRequest, ExportRunResponse, record::Kind};
use futures::TryStreamExt;
use serde_json::json;

use crate::{
    Outcome,
    client::Target,
    exit::{Error, Exit},
    ui,
};

const SCRIPT: &str = "script.js";
const JOURNAL: &str = "journal.jsonl";
const TRANSCRIPTS: &str = "transcripts";

pub(super) async fn export(target: &Target, run_id: String, dir: &Path, force: bool, json: bool) -> Outcome {
    let client = target.client()?;
    let mut parts = client.export_run(ExportRunRequest { run_id }).await?;
    // The script in an earlier export is there to be edited, so it is not replaced unasked.
    if let Some(taken) = [SCRIPT, JOURNAL].map(|name| dir.join(name)).iter().find(|path| !force && path.exists()) {
        return Err(Error::refused(format!("{} exists. Choose another folder, or pass --force", taken.display())));
    }
    let cannot_write = |error: io::Error| Error::failed(format!("cannot write to {}: {error}", dir.display()));
    fs::create_dir_all(dir.join(TRANSCRIPTS)).map_err(cannot_write)?;
    remove_transcripts(&dir.join(TRANSCRIPTS)).map_err(cannot_write)?;
    let mut journal = BufWriter::new(File::create(dir.join(JOURNAL)).map_err(cannot_write)?);
    while let Some(part) = parts.try_next().await? {
        write_part(dir, &mut journal, &part).map_err(cannot_write)?;
    }
    journal.flush().map_err(cannot_write)?;

    if json {
        let path = |name| dir.join(name).display().to_string();
        ui::print_json(&json!({ "script": path(SCRIPT), "journal": path(JOURNAL), "transcripts": path(TRANSCRIPTS) }))?;
    } else {
        ui::say(&format!("Wrote {SCRIPT}, {JOURNAL} and {TRANSCRIPTS}/ to {}\n", dir.display()));
    }
    Ok(Exit::Done)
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

fn write_part(dir: &Path, journal: &mut dyn Write, part: &ExportRunResponse) -> io::Result<()> {
    for record in &part.records {
        if let Some(Kind::Started(started)) = &record.kind {
            fs::write(dir.join(SCRIPT), started.script.as_ref().map_or("", |script| &script.source))?;
        }
    }
    ui::write_json_lines(journal, &part.records)?;
    if !part.transcript.is_empty() {
        let mut file = BufWriter::new(File::create(dir.join(TRANSCRIPTS).join(format!("agent-{}.jsonl", part.agent)))?);
        ui::write_json_lines(&mut file, &part.transcript)?;
        file.flush()?;
    }
    Ok(())
}
