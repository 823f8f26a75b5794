//! A confined program that the worker talks to over its standard streams: an ACP agent or an MCP server.

use std::{
    collections::BTreeMap,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Once},
    time::Duration,
};

use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::{Receiver, Sender},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Exit, Policy, Process,
    process::{Launch, cannot_start},
};
use crate::sync::locked;

/// Ends the `PATH` of every such program. Hosts withhold most variables from the MCP servers that they start, but not
/// that one.
const MARKER: &str = "/nonexistent/convoke-agent";
const COMPLAINT_BYTES: usize = 1500;
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Whether this process descends from an agent that Convoke started, and so must not offer it a workflow tool.
pub fn is_inside_agent() -> bool {
    std::env::var_os("PATH").is_some_and(|path| std::env::split_paths(&path).any(|it| it == Path::new(MARKER)))
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    /// Variables that it gets even though they hold secrets.
    pub(crate) pass_env: Vec<String>,
    /// Where it starts, if not in the working folder.
    pub(crate) folder: Option<PathBuf>,
}

/// Dropping it kills the program.
pub(crate) struct Service {
    process: Arc<Process>,
    killed: Once,
    /// The end of its standard error.
    complaints: Arc<Mutex<Vec<u8>>>,
    fell_silent: CancellationToken,
    _listening: AbortOnDropHandle<()>,
}

impl Service {
    /// Also gives the program's output and input. This blocks, and needs a runtime.
    pub(crate) fn start(policy: &Policy, program: &Program) -> Result<(Self, Receiver, Sender), String> {
        let (environment, tmpdir) = (policy.host.environment(), policy.tmpdir()?);
        let (name, arguments) = program.command.split_first().ok_or("its command is empty")?;
        let path = environment.find_program(name).ok_or_else(|| format!("`{name}` is not on PATH"))?;
        let cwd = program.folder.as_deref().unwrap_or(&policy.cwd);

        let mut variables = environment.for_command(cwd, &tmpdir);
        variables.extend(environment.withheld(&program.pass_env));
        variables.extend(program.env.iter().map(|(name, value)| (name.into(), value.into())));
        variables.entry("PATH".into()).or_insert_with(|| "/usr/bin:/bin".into()).push(format!(":{MARKER}"));

        let pipe = || io::pipe().map_err(cannot_start);
        let ((its_input, input), (output, its_output), (errors, its_errors)) = (pipe()?, pipe()?, pipe()?);
        let process = Process::start(&Launch {
            policy,
            tmpdir: &tmpdir,
            cwd,
            words: [path.into()].into_iter().chain(arguments.iter().map(Into::into)).collect(),
            variables,
            streams: [its_input.as_fd(), its_output.as_fd(), its_errors.as_fd()],
            what: "the program",
        })?;

        let receiver = |pipe: io::PipeReader| Receiver::from_owned_fd(pipe.into()).map_err(cannot_start);
        let (complaints, fell_silent) = (Arc::default(), CancellationToken::new());
        let listening = tokio::spawn(keep_end(receiver(errors)?, Arc::clone(&complaints), fell_silent.clone()));
        let service = Self {
            process: Arc::new(process),
            killed: Once::new(),
            complaints,
            fell_silent,
            _listening: AbortOnDropHandle::new(listening),
        };
        Ok((service, receiver(output)?, Sender::from_owned_fd(input.into()).map_err(cannot_start)?))
    }

    pub(crate) fn kill(&self) {
        self.killed.call_once(|| self.process.clone().kill_family());
    }

    pub(crate) async fn ended_a_moment_ago(&self) {
        let _ = self.process.exit().await;
        tokio::time::sleep(LAST_WORDS).await;
    }

    /// What became of a program that has stopped answering, and what it said last.
    pub(crate) async fn fate(&self) -> String {
        let exit = tokio::time::timeout(LAST_WORDS, self.process.exit()).await;
        let fate = match exit {
            Ok(Ok(Exit::Code(code))) => format!("it exited with status {code}"),
            Ok(Ok(Exit::Signal(signal))) => format!("it was killed by signal {signal}"),
            _ => "it does not answer".to_owned(),
        };
        let _ = tokio::time::timeout(LAST_WORDS, self.fell_silent.cancelled()).await;
        match crate::text::one_line(&String::from_utf8_lossy(&locked(&self.complaints))) {
            said if said.is_empty() => fate,
            said => format!("{fate}, after saying: {said}"),
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}

async fn keep_end(mut stream: Receiver, end: Arc<Mutex<Vec<u8>>>, done: CancellationToken) {
    let mut chunk = vec![0; 8192];
    while let Ok(count @ 1..) = stream.read(&mut chunk).await {
        let mut end = locked(&end);
        end.extend(&chunk[..count]);
        let excess = end.len().saturating_sub(COMPLAINT_BYTES);
        end.drain(..excess);
    }
    done.cancel();
}
