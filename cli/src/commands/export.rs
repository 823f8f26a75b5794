//! `export`.

use std::path::Path;

use convoke_coordinator::export::{self, JOURNAL, SCRIPT, TRANSCRIPTS};
use convoke_proto::ExportRunRequest;
use serde_json::json;

use crate::{
    Outcome,
    client::Target,
    exit::{Error, Exit},
    ui,
};

pub(super) async fn export(target: &Target, run_id: String, dir: &Path, force: bool, json: bool) -> Outcome {
    let parts = target.client()?.export_run(ExportRunRequest { run_id }).await?;
    // The script in an earlier export is there to be edited, so it is not replaced unasked.
    if let Some(taken) = [SCRIPT, JOURNAL].map(|name| dir.join(name)).iter().find(|path| !force && path.exists()) {
        return Err(Error::refused(format!("{} exists. Choose another folder, or pass --force", taken.display())));
    }
    export::write(parts, dir, true).await?;

    if json {
        let path = |name| dir.join(name).display().to_string();
        ui::print_json(&json!({ "script": path(SCRIPT), "journal": path(JOURNAL), "transcripts": path(TRANSCRIPTS) }))?;
    } else {
        ui::say(&format!("Wrote {SCRIPT}, {JOURNAL} and {TRANSCRIPTS}/ to {}\n", dir.display()));
    }
    Ok(Exit::Done)
}
