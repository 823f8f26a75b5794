//! `--detach`: the run lives in a process of its own, which reads its request from a pipe and answers once.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Write},
    process::{Command, Stdio},
};

use convoke_proto::{ResumeRunResponse, resume_run_response::Outcome as Resumed};

use super::{follow::follow, run::Launch};
use crate::{
    Outcome,
    client::Client,
    config::Folders,
    daemon::Interrupts,
    exit::{Error, Exit},
    local,
    omp_settings::OmpSettings,
    ui,
};

pub(super) fn spawn(launch: &Launch) -> Result<ResumeRunResponse, Error> {
    let exchange = || -> io::Result<Result<ResumeRunResponse, Error>> {
        let (requests, to_host) = io::pipe()?;
        let (from_host, answers) = io::pipe()?;
        let mut child = Command::new(std::env::current_exe()?)
            .arg("host")
            .stdin(requests)
            .stdout(answers)
            .stderr(Stdio::null())
            .spawn()?;
        // The child usually outlives this process. If it does not, it must not be left a zombie.
        std::thread::spawn(move || child.wait());
        let mut to_host = BufWriter::new(to_host);
        serde_json::to_writer(&mut to_host, launch)?;
        to_host.flush()?;
        drop(to_host);
        let mut answer = String::new();
        BufReader::new(from_host).read_line(&mut answer)?;
        Ok(serde_json::from_str(&answer)?)
    };
    exchange().map_err(|error| Error::failed(format!("cannot start a background process: {error}")))?
}

pub(super) async fn host() -> Outcome {
    // A session of its own, so that neither Ctrl-C nor the closing of the terminal reaches it.
    rustix::process::setsid().map_err(Error::failed)?;
    let launch: Launch = serde_json::from_reader(io::stdin().lock()).map_err(Error::refused)?;
    let interrupts = Interrupts::listen()?;
    let launched = async {
        let client = Client::Local(local::control_with_worker()?);
        let mut response = launch.send(&client).await?;
        // Nobody reads what this process says.
        response.notes.extend(OmpSettings::load(&Folders::find()?.user()).problems);
        Ok::<_, Error>((response, client))
    };
    let launched = launched.await;
    ui::print_json_line(&launched.as_ref().map(|(response, _)| response))?;

    let (response, client) = launched?;
    if let Some(Resumed::Run(run)) = response.outcome {
        follow(&client, &run.run_id, u64::MAX, Some(interrupts)).await?;
    }
    Ok(Exit::Done)
}
