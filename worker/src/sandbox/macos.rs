//! Confines a command with Seatbelt, through `sandbox-exec`. Also compiled for tests on Linux.

use std::{
    ffi::OsString,
    io,
    os::{fd::AsFd, unix::process::CommandExt},
    path::Path,
    process::Command,
};

use rustix::process::{Pid, setsid};

use super::{
    Policy,
    process::{Launch, cannot_start, unconfinable},
    watchdog,
};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Of the rules that match, the last one decides.
const BASE: &str = r#"(version 1)
(allow default)
(deny process-info*)
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny file-write*)
(allow file-write* (regex #"^/dev/(null|zero|u?random|tty|ttys[0-9]+|ptmx|dtracehelper|fd/[0-9]+)$"))
"#;

#[derive(Default)]
pub(super) struct Launcher {}

impl Launcher {
    pub(super) fn launch(&self, launch: &Launch<'_>) -> Result<Pid, String> {
        let mut words = Vec::new();
        if launch.policy.confined {
            if !Path::new(SANDBOX_EXEC).exists() {
                return Err(unconfinable(launch, "this system has no sandbox-exec"));
            }
            words = sandbox_exec(launch.policy, launch.tmpdir);
        }
        words.extend_from_slice(&launch.words);
        spawn(launch, &words).map_err(cannot_start)
    }
}

fn spawn(launch: &Launch<'_>, words: &[OsString]) -> io::Result<Pid> {
    let pipe = launch.policy.host.watchdog.pipe()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear().envs(&launch.variables).current_dir(launch.cwd);
    let [input, output, errors] = launch.streams.map(|stream| stream.try_clone_to_owned());
    command.stdin(input?).stdout(output?).stderr(errors?);
    // SAFETY: the closure makes system calls only, and neither allocates nor locks.
    unsafe { command.pre_exec(move || setsid().map_err(Into::into).and_then(|_| watchdog::enrol(pipe.as_fd()))) };
    Ok(Pid::from_child(&command.spawn()?))
}

/// The words that go before a command. Paths are passed as parameters, so no name can change the profile.
fn sandbox_exec(policy: &Policy, tmpdir: &Path) -> Vec<OsString> {
    let (mut words, mut profile) = (vec![OsString::from(SANDBOX_EXEC)], BASE.to_owned());
    let mut rule = |action: &str, filter: &str, path: &Path| {
        let name = format!("P{}", words.len());
        profile.push_str(&format!("({action} ({filter} (param \"{name}\")))\n"));
        words.push([format!("-D{name}=").as_ref(), path.as_os_str()].into_iter().collect());
    };
    let grants = policy.grants();
    for root in grants.roots().map(|root| root.as_path()).chain([tmpdir]) {
        rule("allow file-write*", "subpath", root);
    }
    for private in &policy.private {
        rule("deny file-read-data file-write*", "subpath", private);
    }
    if policy.private.iter().any(|private| policy.has_workspace_in(private)) {
        rule("allow file-read-data file-write*", "subpath", &policy.workspace);
    }
    if let Some(lent) = policy.lent() {
        rule("allow file-read-data", "subpath", &lent);
    }
    for frozen in grants.frozen.iter().chain(policy.read_only.then_some(&policy.workspace)) {
        rule("deny file-write*", "subpath", frozen);
    }
    for anchor in policy.anchors() {
        rule("deny file-write-unlink", "literal", anchor);
    }
    words.extend(["-p".into(), profile.into(), "--".into()]);
    words
}

#[cfg(target_os = "macos")]
pub(super) fn all_processes() -> Vec<i32> {
    // SAFETY: a null buffer asks only for the number of processes.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut pids = vec![0; count.max(0) as usize + 64];
    // SAFETY: the size is that of the buffer.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(count.max(0) as usize);
    pids
}

#[cfg(test)]
mod tests {
    use std::{fs, sync::Arc};

    use convoke_proto::Sandbox;

    use super::*;
    use crate::sandbox::{Host, process::reap};

    fn policy(root: &Path, workspace: &str, read_only: bool, off: bool) -> Policy {
        let host = Arc::new(Host::new(vec![root.join("state")], Vec::new()).with_environment(Vec::new()));
        let workspace = root.join(workspace);
        fs::create_dir_all(workspace.join(".git")).unwrap();
        Policy::new(host, "run", &workspace, &workspace, read_only, &Sandbox { off, ..Default::default() }).unwrap()
    }

    /// The rules about paths under `root`, with their parameters filled in.
    fn rules(workspace: &str, read_only: bool) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let words = sandbox_exec(&policy(&root, workspace, read_only, false), &root.join("tmp"));
        let words: Vec<_> = words.iter().map(|word| word.to_str().unwrap()).collect();
        let mut profile = words[words.len() - 2].strip_prefix(BASE).unwrap().to_owned();
        assert!(!profile.contains('/'), "{profile}");
        for (name, path) in words.iter().filter_map(|word| word.strip_prefix("-D")?.split_once('=')) {
            profile = profile.replace(&format!("(param \"{name}\")"), &path.replace(root.to_str().unwrap(), "@"));
        }
        profile.lines().filter(|line| line.contains('@')).map(str::to_owned).collect()
    }

    #[test]
    fn a_checkout_is_reopened_after_its_private_folder_is_closed() {
        let rules = rules("state/a\"b", false);
        let place = |rule: &str| rules.iter().position(|it| it == rule).unwrap_or_else(|| panic!("{rule} {rules:#?}"));
        let order = [
            "(allow file-write* (subpath @/tmp))",
            "(deny file-read-data file-write* (subpath @/state))",
            "(allow file-read-data file-write* (subpath @/state/a\"b))",
            "(deny file-write* (subpath @/state/a\"b/.git/hooks))",
            "(deny file-write-unlink (literal @/state/a\"b/.git))",
        ];
        assert!(order.map(place).is_sorted(), "{rules:#?}");
    }

    #[test]
    fn read_only_has_the_last_word() {
        assert_eq!(rules("state/checkout", true).last().unwrap(), "(deny file-write* (subpath @/state/checkout))");
    }

    #[test]
    fn a_command_starts_in_a_session_of_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let policy = policy(folder.path(), "work", false, true);
        let (reader, writer) = io::pipe().unwrap();
        let launch = Launch {
            policy: &policy,
            tmpdir: folder.path(),
            words: ["/bin/sh", "-c", "kill -s 0 -- -$$ && echo leader"].map(Into::into).into(),
            variables: Default::default(),
            cwd: &policy.cwd,
            streams: [writer.as_fd(); 3],
            what: "bash",
        };
        reap(Launcher::default().launch(&launch).unwrap());
        drop(writer);
        assert_eq!(io::read_to_string(reader).unwrap(), "leader\n");
    }
}
