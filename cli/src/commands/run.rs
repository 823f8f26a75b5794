//! `run` and `resume`.

use std::io::{IsTerminal, stderr, stdin};

use convoke_coordinator::{json, note_on_edits};
use convoke_proto::{
    GetSourceRequest, Limits, ResumeRunRequest, ResumeRunResponse, ReuseRule, Run, RunOptions, StartRunRequest,
    resume_run_response::Outcome as Resumed,
};
use serde::{Deserialize, Serialize};

use super::{current_folder, detach, follow::follow, kept, script_at, upload, workflow_source};
use crate::{
    Outcome,
    args::{LimitFlags, ResumeArgs, Reuse, RunFlags, Switch},
    client::{Client, Target},
    daemon::Interrupts,
    exit::{Error, Exit},
    script_args,
    ui::{self, Palette, report},
};

/// A request that sets a run going, in a form that can be handed to a detached process.
#[derive(Serialize, Deserialize)]
pub(crate) enum Launch {
    Start(StartRunRequest),
    Resume(ResumeRunRequest),
}

impl Launch {
    pub(super) fn options(&mut self) -> &mut RunOptions {
        let (Self::Start(StartRunRequest { options, .. }) | Self::Resume(ResumeRunRequest { options, .. })) = self;
        options.get_or_insert_default()
    }

    /// Leaves the run to the server, or else to a process of its own.
    pub(crate) async fn in_background(mut self, target: &Target) -> Result<ResumeRunResponse, Error> {
        upload::prepare(target, &mut self).await?;
        match target.remote()? {
            Some(remote) => self.send(&Client::Remote(remote)).await,
            None => tokio::task::spawn_blocking(move || detach::spawn(&self)).await.map_err(Error::failed)?,
        }
    }

    pub(super) async fn send(self, client: &Client) -> Result<ResumeRunResponse, Error> {
        let sent = match self {
            Self::Resume(request) => client.resume_run(request).await,
            Self::Start(request) => (client.start_once(request).await)
                .map(|run| ResumeRunResponse { outcome: Some(Resumed::Run(run)), ..Default::default() }),
        };
        sent.map_err(|status| upload::not_started(status.into()))
    }
}

pub(super) async fn run(target: &Target, workflow: &str, flags: RunFlags, json: bool) -> Outcome {
    let options = options(target, &flags, workflow == "-")?;
    let request = StartRunRequest {
        workflow: workflow_source(workflow)?,
        cwd: current_folder()?,
        options: Some(options),
        ..Default::default()
    };
    launch(target, Launch::Start(request), &flags, json).await
}

pub(super) async fn resume(target: &Target, args: ResumeArgs, json: bool) -> Outcome {
    let mut options =
        options(target, &args.flags, args.script.as_ref().is_some_and(|script| script.as_os_str() == "-"))?;
    options.dry_run = options.dry_run.or(args.no_dry_run.then_some(false));
    let rule = args.reuse.map_or(ReuseRule::Unspecified, |reuse| match reuse {
        Reuse::Prefix => ReuseRule::Prefix,
        Reuse::Anyway => ReuseRule::Anyway,
        Reuse::None => ReuseRule::None,
    });
    // The script's file is on this side, where a server cannot see it.
    if let Some(remote) = target.remote()?.filter(|_| args.script.is_none()) {
        let source = Client::Remote(remote).get_source(GetSourceRequest { run_id: args.run.id.clone() }).await?;
        if let Some(note) = source.script.as_ref().and_then(note_on_edits) {
            ui::say(&report::note(&note, Palette::stderr()));
        }
    }
    let request = ResumeRunRequest {
        run_id: args.run.id,
        script: args.script.as_deref().map(script_at).transpose()?,
        options: Some(options),
        rule: rule.into(),
        rerun: args.rerun,
        keep_failures: args.keep_failures,
        plan: args.plan,
    };
    launch(target, Launch::Resume(request), &args.flags, json).await
}

fn options(target: &Target, flags: &RunFlags, script_on_stdin: bool) -> Result<RunOptions, Error> {
    let LimitFlags {
        concurrency,
        max_agents,
        retries,
        agent_timeout,
        token_budget,
        output_budget,
        max_cost,
        no_budget,
    } = flags.limits;
    let allow_write = flags.allow_write.iter().map(|path| {
        // On a server, the folder need only be there where the agents work.
        let real = if target.is_remote() { std::path::absolute(path) } else { path.canonicalize() };
        let real = real.map_err(|error| format!("--allow-write {}: {error}. Create it first", path.display()));
        real.map(|real| real.display().to_string()).map_err(Error::refused)
    });
    let args_on_stdin = flags.args.as_deref() == Some(script_args::FROM_STDIN);
    if script_on_stdin && args_on_stdin {
        return Err(Error::refused("the script and its args cannot both come from standard input. Put one in a file"));
    }
    let at_keyboard = stdin().is_terminal() && stderr().is_terminal() && !script_on_stdin && !args_on_stdin;
    let attended = flags.detach || at_keyboard;
    Ok(RunOptions {
        args_json: flags.args.as_deref().map(script_args::from_flag).transpose()?,
        words: flags.words.clone(),
        model: flags.model.clone(),
        runner: flags.runner.clone(),
        limits: Some(Limits {
            concurrency,
            max_agents,
            retries,
            agent_timeout_ms: agent_timeout,
            token_budget,
            output_budget,
            max_cost,
        }),
        sandbox_off: flags.sandbox.map(|switch| switch == Switch::Off),
        allow_write: allow_write.collect::<Result<_, _>>()?,
        headless: flags.headless || !attended,
        dry_run: flags.dry_run.then_some(true),
        no_budget,
        dry_run_delay_ms: flags.dry_run_delay,
        workspace: Some((&flags.workspace).into()),
        ..RunOptions::default()
    })
}

async fn launch(target: &Target, mut launch: Launch, flags: &RunFlags, json: bool) -> Outcome {
    if flags.detach {
        let Some((run, _)) = announce(launch.in_background(target).await?, json)? else { return Ok(Exit::Done) };
        ui::say(&format!("It is running in the background. `convoke watch {}` follows it.\n", run.run_id));
        let printed = if json {
            ui::print_json(&json::Run::with_result(&run))
        } else {
            ui::print(|out| writeln!(out, "{}", run.run_id))
        };
        return printed.map(|()| Exit::Done);
    }

    upload::prepare(target, &mut launch).await?;
    let client = target.client_with_worker()?;
    // Set up first, so that an early Ctrl-C pauses the run rather than killing it.
    let interrupts = Interrupts::listen()?;
    let Some((run, cursor)) = announce(launch.send(&client).await?, json)? else { return Ok(Exit::Done) };
    let mut run = follow(&client, &run.run_id, cursor, Some(interrupts)).await?;
    run.result_json = client.outcome(&run.run_id).await?.result_json;
    kept::fetch_branches(target, &run).await;

    ui::say(&report::ending(&run, Palette::stderr()));
    if let Some(hint) = script_args::hint(&client, &run).await {
        ui::say(&report::note(hint, Palette::stderr()));
    }
    match &run.result_json {
        _ if json => ui::print_json(&json::Run::with_result(&run))?,
        Some(result) => ui::print_result(result)?,
        None => {}
    }
    Ok(Exit::of(&run, flags.allow_failures))
}

/// Says what has been set going, and gives it with the place to watch it from. A plan is printed, and gives nothing.
fn announce(response: ResumeRunResponse, json: bool) -> Result<Option<(Run, u64)>, Error> {
    for note in &response.notes {
        ui::say(&report::note(note, Palette::stderr()));
    }
    match response.outcome {
        Some(Resumed::Run(run)) => {
            ui::say(&report::launch(&run, Palette::stderr()));
            Ok(Some((run, response.cursor)))
        }
        Some(Resumed::Plan(plan)) if json => ui::print_json(&json::Plan::from(&plan)).map(|()| None),
        Some(Resumed::Plan(plan)) => ui::print_text(&report::plan(&plan, Palette::stdout())).map(|()| None),
        None => Err(Error::failed("the run did not start")),
    }
}
