//! Following a run until it comes to rest: progress, checkpoints and Ctrl-C.

use std::{
    future::pending,
    io::{IsTerminal, stdin},
    time::Duration,
};

use convoke_coordinator::json;
use convoke_proto::{AnswerCheckpointRequest, PauseRunRequest, Run};
use futures::TryStreamExt;

use super::given_or_newest;
use crate::{
    Outcome,
    client::{Client, News, Target, persist},
    daemon::Interrupts,
    exit::{Error, Exit},
    ui::{self, Palette, progress::Progress, prompt::Prompt, report, text},
};

/// How often the clocks on the screen move when nothing else does.
const TICK: Duration = Duration::from_millis(250);

pub(super) async fn watch(target: &Target, id: Option<String>, json: bool) -> Outcome {
    let client = target.client()?;
    let run_id = given_or_newest(&client, id).await?;
    if !json {
        let run = follow(&client, &run_id, 0, None).await?;
        ui::say(&report::ending(&run, Palette::stderr()));
        return Ok(Exit::Done);
    }
    let mut news = client.follow(&run_id, 0, false);
    let mut last_status = None;
    while let Some(news) = news.try_next().await? {
        let response = match news {
            News::Run(response) => *response,
            News::Notice(notice) => {
                ui::say(&format!("{}\n", text::block(&notice)));
                continue;
            }
        };
        let run = response.run.unwrap_or_default();
        let status = Some((run.status, run.pause.clone(), run.questions.clone()));
        let changed = run.live && std::mem::replace(&mut last_status, status.clone()) != status;
        let events =
            response.events.iter().filter_map(json::Event::of).chain(changed.then(|| json::Event::of_run(&run)));
        ui::print_json_lines(events)?;
    }
    let run = client.outcome(&run_id).await?;
    ui::print_json_line(&json::Event::of_run(&run)).map(|()| Exit::Done)
}

/// With `interrupts`, this process set the run going: Ctrl-C pauses it, and its checkpoints are asked here.
pub(super) async fn follow(
    client: &Client,
    run_id: &str,
    cursor: u64,
    mut interrupts: Option<Interrupts>,
) -> Result<Run, Error> {
    let mut news = client.follow(run_id, cursor, interrupts.is_some());
    let (mut progress, mut prompt, mut run) = (Progress::new(), Prompt::default(), Run::default());
    let (mut pausing, at_keyboard) = (false, interrupts.is_some() && stdin().is_terminal());
    loop {
        tokio::select! {
            news = news.try_next() => match news? {
                Some(News::Run(response)) => {
                    run = response.run.unwrap_or_default();
                    progress.take(response.events, &run);
                }
                Some(News::Notice(notice)) => progress.say(&text::line(&notice)),
                None => return Ok(run),
            },
            () = tokio::time::sleep(TICK) => {}
            answer = prompt.answer(), if !pausing => match answer {
                Some((number, answer)) => {
                    let request = AnswerCheckpointRequest { run_id: run.run_id.clone(), answer, call: Some(number) };
                    if let Err(error) = client.answer_checkpoint(request).await {
                        prompt.reject(error.message());
                    }
                }
                // Ctrl-D: nobody will answer here.
                None => {
                    pausing = true;
                    pause_in_background(client, run_id);
                }
            },
            () = interrupt(&mut interrupts) => {
                if std::mem::replace(&mut pausing, true) {
                    drop(progress);
                    ui::say(&match client.remote() {
                        Some(_) => format!("Left at once. `convoke show {run_id}` says whether the run has paused.\n"),
                        None => format!("Left at once. `convoke resume {run_id}` continues the run.\n"),
                    });
                    std::process::exit(Exit::Stopped as i32);
                }
                progress.say("Pausing once the requests in flight have finished. Press Ctrl-C again to leave at once.");
                pause_in_background(client, run_id);
            }
        }
        let attended = at_keyboard && !run.settings.as_ref().is_none_or(|settings| settings.headless);
        // A question and the answer being typed have the screen to themselves, below all that was logged before it.
        let question = run.questions.first().filter(|_| attended && run.live && !pausing);
        if question != prompt.asked() {
            prompt.withdraw();
            progress.clear();
            question.into_iter().for_each(|question| prompt.ask(question));
        }
        if question.is_none() {
            progress.draw(&run);
        }
    }
}

/// A script in a long stretch keeps the pause waiting, and a second Ctrl-C must still be heard meanwhile.
fn pause_in_background(client: &Client, run_id: &str) {
    let (client, request) = (client.clone(), PauseRunRequest { run_id: run_id.into() });
    // It can only fail because the run has ended, which the watch reports.
    tokio::spawn(async move { persist(|| client.pause_run(request.clone())).await.ok() });
}

async fn interrupt(interrupts: &mut Option<Interrupts>) {
    match interrupts {
        Some(interrupts) => interrupts.next().await,
        None => pending().await,
    }
}
