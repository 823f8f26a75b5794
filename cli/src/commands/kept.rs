//! The work that agents leave aside: `kept`, `apply` and `discard`.

use std::{collections::HashSet, path::Path};

use convoke_coordinator::json;
use convoke_proto::{DiscardWorkRequest, GetRunRequest, KeptWork, ListRunsRequest, Run, Worktree};
use convoke_worker::workspace::{self, Applied, team};
use serde::Serialize;

use super::{current_folder, upload};
use crate::{
    Outcome,
    args::KeptSelection,
    client::{Client, Target},
    exit::{Error, Exit},
    ui::{self, Palette, report, text},
};

pub(super) async fn list(target: &Target, run_id: Option<String>, json: bool) -> Outcome {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed<'a> {
        run_id: &'a str,
        #[serde(flatten)]
        work: json::KeptWork<'a>,
    }

    let client = target.client()?;
    let mut runs = match run_id {
        Some(run_id) => {
            let run = get(&client, run_id).await?;
            fetch_branches(target, &run).await;
            vec![run]
        }
        None => client.list_runs(ListRunsRequest::default()).await?.runs,
    };
    // A resumed run lists the work that it reused, so each piece is shown under the newest run that has it.
    let mut seen = HashSet::new();
    for run in &mut runs {
        run.worktrees.retain(|kept| seen.insert(kept.identity()));
    }
    runs.retain(|run| !run.worktrees.is_empty());

    if json {
        let listed = runs
            .iter()
            .flat_map(|run| run.worktrees.iter().map(|kept| Listed { run_id: &run.run_id, work: kept.into() }));
        ui::print_json(&listed.collect::<Vec<_>>())?;
    } else if runs.is_empty() {
        ui::say("There is no kept work.\n");
    } else {
        let palette = Palette::stdout();
        let section =
            |run: &Run| format!("{}\n{}", palette.bold(&run.run_id), report::kept_work(&run.worktrees, palette));
        ui::print_text(&runs.iter().map(section).collect::<String>())?;
    }
    Ok(Exit::Done)
}

pub(super) async fn apply(target: &Target, KeptSelection { run, agents }: KeptSelection, json: bool) -> Outcome {
    #[derive(Serialize)]
    struct Merged<'a> {
        #[serde(flatten)]
        work: json::KeptWork<'a>,
        changed: Vec<String>,
        conflicts: Vec<String>,
    }

    let run = get(&target.client()?, run.id).await?;
    let mut chosen = run.kept_by(&agents).map_err(Error::refused)?;
    if chosen.is_empty() {
        ui::say(&format!("{} has no kept work.\n", run.run_id));
    }
    let is_superseded = |kept: &KeptWork| kept.worktree.as_ref().is_some_and(|work| work.reason == team::SUPERSEDED);
    for kept in chosen.extract_if(.., |kept| agents.is_empty() && is_superseded(kept)) {
        let name = report::kept_name(kept, Palette::stderr());
        ui::say(&format!("Left out {name}: {}. --agent {} applies them.\n", team::SUPERSEDED, kept.agent));
    }
    let (mut merged, mut exit) = (Vec::new(), Exit::Done);
    for (position, kept) in chosen.iter().enumerate() {
        let (name, worktree) = (report::kept_name(kept, Palette::stderr()), kept.worktree.clone().unwrap_or_default());
        let worktree = if worktree.is_stored() { bring_home(target, &run, &worktree).await? } else { worktree };
        let applied = if worktree.is_stored() { team::apply(&worktree) } else { workspace::apply(&worktree) };
        let (problem, conflicts) = match applied {
            Ok(Applied::Changed(changed)) => {
                let what =
                    if changed.is_empty() { "nothing to change".into() } else { text::counted(changed.len(), "file") };
                ui::say(&format!("Applied {name}: {what}\n"));
                if let Some(rest) = workspace::not_on_the_branch(&worktree) {
                    let note = format!("not all of its work is on the branch. See {} for: {rest}", worktree.path);
                    ui::say(&report::note(&note, Palette::stderr()));
                }
                merged.push(Merged { work: (*kept).into(), changed, conflicts: Vec::new() });
                continue;
            }
            Ok(Applied::Conflict(conflicts)) => (conflict(&worktree.branch, &conflicts), conflicts),
            Err(error) => (format!("cannot be applied: {error}"), Vec::new()),
        };
        let flags: String = chosen[position + 1..].iter().map(|kept| format!(" --agent {}", kept.agent)).collect();
        let rest =
            if flags.is_empty() { flags } else { format!("\nTo apply the rest: convoke apply {}{flags}", run.run_id) };
        ui::complain(&format!("#{} {} {problem}{rest}", kept.agent, text::line(&kept.label)));
        merged.push(Merged { work: (*kept).into(), changed: Vec::new(), conflicts });
        exit = Exit::Failed;
        break;
    }
    if exit == Exit::Done && agents.is_empty() && !merged.is_empty() && run.status().is_finished() {
        let id = &run.run_id;
        ui::say(&format!("`git status` shows the changes. The work stays kept until `convoke discard {id}`.\n"));
    }
    if json {
        ui::print_json(&merged)?;
    }
    Ok(exit)
}

/// Makes branches of the finished work that a server holds, if the run was started from a repository on this machine.
pub(super) async fn fetch_branches(target: &Target, run: &Run) {
    let is_ready =
        |work: &&Worktree| work.is_stored() && !work.reason.is_empty() && Path::new(&work.repository).is_dir();
    for work in run.worktrees.iter().flat_map(|kept| &kept.worktree).filter(is_ready) {
        if let Err(error) = bring_home(target, run, work).await {
            let note = format!("the branch {} is still only on the server: {}", work.branch, error.message);
            return ui::say(&report::note(&note, Palette::stderr()));
        }
    }
}

async fn bring_home(target: &Target, run: &Run, work: &Worktree) -> Result<Worktree, Error> {
    let (link, snapshot) = (upload::link(target)?, run.snapshot().cloned().unwrap_or_default());
    team::bring_home(&link, &snapshot, work, current_folder()?.as_ref()).await.map_err(|it| upload::explain(target, it))
}

/// Deletes this machine's branches of work that a server has discarded.
pub(super) fn delete_branches(target: &Target, discarded: &[KeptWork]) -> Result<(), Error> {
    let elsewhere = discarded.iter().flat_map(|kept| &kept.worktree).filter(|work| work.path.is_empty());
    for work in elsewhere {
        team::delete_branch(work, current_folder()?.as_ref()).map_err(|error| upload::explain(target, error))?;
    }
    Ok(())
}

fn conflict(branch: &str, paths: &[String]) -> String {
    let paths: String = paths.iter().map(|path| format!("  {}\n", text::line(path))).collect();
    format!(
        "conflicts with the working tree, so none of it was applied:\n{paths}\
         To resolve it by hand, commit what you have and run `git merge --squash {branch}`"
    )
}

pub(super) async fn discard(target: &Target, KeptSelection { run, agents }: KeptSelection, json: bool) -> Outcome {
    let client = target.client()?;
    let discarded = client.discard_work(DiscardWorkRequest { run_id: run.id, agents }).await?.discarded;
    delete_branches(target, &discarded)?;
    ui::say(&format!("Discarded the work of {}.\n", text::counted(discarded.len(), "agent")));
    if json {
        ui::print_json(&discarded.iter().map(json::KeptWork::from).collect::<Vec<_>>())?;
    }
    Ok(Exit::Done)
}

pub(super) async fn get(client: &Client, run_id: String) -> Result<Run, Error> {
    Ok(client.get_run(GetRunRequest { run_id, with_agents: false }).await?.run.unwrap_or_default())
}
