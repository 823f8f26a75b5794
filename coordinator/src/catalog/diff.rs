//! Finding the diff that a person means: their own changes, a pull request, a range, a commit or a path.

use std::{
    io::{self, Read, Seek},
    path::Path,
    process::{Command, Stdio},
};

const MAX_DIFF_BYTES: usize = 64 << 20;
const MAX_UNTRACKED: usize = 200;
const PASS_IT: &str = "pass the diff itself, with --args @FILE or as `diff`";
const DEEPEN: &str = "Run `git fetch --unshallow`, or in GitHub Actions check out with `fetch-depth: 0`";

/// The plain form, whatever the user has configured, and with no driver run.
const FORM: &[&str] = &[
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--src-prefix=a/",
    "--dst-prefix=b/",
    "--submodule=short",
    "--ignore-submodules=dirty",
];

pub(super) struct Diff {
    pub(super) text: String,
    /// What the user would type to see it.
    pub(super) command: String,
    /// New files, which git leaves out.
    pub(super) untracked: Vec<String>,
}

pub(super) fn find(target: &str, folder: &Path) -> Result<Diff, String> {
    let number = target.strip_prefix('#').unwrap_or(target);
    let is_pull_request = (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
        || (target.starts_with("https://") && target.contains("/pull/"));
    let diff = if is_pull_request {
        let text = output(command("gh", folder).args(["pr", "diff", number, "--color=never"]))?;
        Diff { text, command: format!("gh pr diff {number}"), untracked: Vec::new() }
    } else {
        Git::open(folder)?.find(target)?
    };
    if !diff.text.trim().is_empty() {
        return Ok(diff);
    }
    let way_out = match diff.untracked.first() {
        Some(path) => format!("It leaves out new files, such as {path}, until you run `git add -N` on them"),
        None => "Name a range such as main...HEAD, a commit, or a pull request's number".into(),
    };
    Err(format!("there is nothing to review: `{}` is empty. {way_out}", diff.command))
}

struct Git<'a> {
    folder: &'a Path,
    /// Overrides of the repository's configuration.
    settings: Vec<(String, &'static str)>,
}

impl<'a> Git<'a> {
    /// An agent may have written the repository's configuration, so no command that it names is run.
    fn open(folder: &'a Path) -> Result<Self, String> {
        let settings = [("core.fsmonitor", "false"), ("core.hooksPath", "/dev/null"), ("core.quotePath", "false")];
        let mut git = Self { folder, settings: settings.map(|(key, value)| (key.into(), value)).into() };
        git.run(&["rev-parse", "--git-dir"]).map_err(|cause| format!("{cause}\nOutside a repository, {PASS_IT}"))?;
        let listed = git.run(&["config", "--list", "--show-scope", "--name-only", "-z"])?;
        let mut fields = listed.split('\0');
        while let (Some(scope), Some(key)) = (fields.next(), fields.next()) {
            if key.starts_with("filter.") && matches!(scope, "local" | "worktree") {
                git.settings.push((key.into(), if key.ends_with(".required") { "false" } else { "" }));
            }
        }
        Ok(git)
    }

    fn find(&self, target: &str) -> Result<Diff, String> {
        let is_path = |path: &str| {
            self.folder.join(path).exists()
                || self.run(&["ls-files", "--error-unmatch", "--with-tree=HEAD", "--", path]).is_ok()
        };
        let words: Vec<_> = target.split_whitespace().collect();
        if !target.is_empty() && is_path(target) {
            self.of_working_tree(&[target])
        } else if words.iter().all(|word| is_path(word)) {
            self.of_working_tree(&words)
        } else if let [range, paths @ ..] = &words[..]
            && range.contains("..")
        {
            let paths = paths.strip_prefix(&["--"]).unwrap_or(paths);
            // Git would pass over a misspelt path, and the review would lack it without a word.
            let is_known =
                |path: &str| is_path(path) || self.diff(&["diff"], range, &[path]).is_ok_and(|it| !it.text.is_empty());
            match paths.iter().find(|path| !is_known(path)) {
                Some(path) => Err(format!("{path:?} is not a path, either here or in {range}")),
                None => self.diff(&["diff"], range, paths).map_err(|cause| self.blame_depth(cause)),
            }
        } else if !self.is_commit(target) {
            Err(self.blame_depth(format!(
                "{target:?} is not a path, a commit, a range such as main...HEAD or a pull request's number"
            )))
        } else if self.run(&["rev-parse", "--symbolic-full-name", target])?.starts_with("refs/") && target != "HEAD" {
            Err(format!(
                "{target} is a branch or a tag. Name a range: {target}...HEAD for your changes since it, or HEAD...{target} for its own"
            ))
        } else if self.lacks_parent(target)? {
            Err(format!("this shallow clone lacks the parent of {target}, so every file would count as new. {DEEPEN}"))
        } else {
            self.diff(&["show", "--format=", "--diff-merges=first-parent"], target, &[])
        }
    }

    fn of_working_tree(&self, paths: &[&str]) -> Result<Diff, String> {
        // Before the first commit, everything that has been added is new.
        let base =
            if self.is_commit("HEAD") { "HEAD".into() } else { self.run(&["hash-object", "-t", "tree", "/dev/null"])? };
        let within = if paths.is_empty() { &[":/"] } else { paths };
        let new =
            self.run(&[&["ls-files", "--others", "--exclude-standard", "--full-name", "-z", "--"], within].concat())?;
        let untracked = new.split_terminator('\0').take(MAX_UNTRACKED).map(str::to_owned).collect();
        Ok(Diff { untracked, ..self.diff(&["diff"], base.trim(), paths)? })
    }

    fn diff(&self, verb: &[&str], revision: &str, paths: &[&str]) -> Result<Diff, String> {
        let text = self.run(&[verb, FORM, &["--no-relative", "--end-of-options", revision, "--"], paths].concat())?;
        let paths = if paths.is_empty() { String::new() } else { format!(" -- {}", paths.join(" ")) };
        Ok(Diff { text, command: format!("git {} {revision}{paths}", verb[0]), untracked: Vec::new() })
    }

    /// Git shows the oldest commit of a shallow clone as if it were the project's first. Only its header tells them apart.
    fn lacks_parent(&self, commit: &str) -> Result<bool, String> {
        let stored = self.run(&["cat-file", "commit", commit])?;
        let has_one = stored.lines().nth(1).is_some_and(|line| line.starts_with("parent "));
        Ok(has_one && !self.is_commit(&format!("{commit}^")))
    }

    /// CI services make shallow clones by default.
    fn blame_depth(&self, cause: String) -> String {
        let is_shallow = self.run(&["rev-parse", "--is-shallow-repository"]).is_ok_and(|it| it.trim() == "true");
        if is_shallow {
            format!("{cause}\nThis is a shallow clone, which may lack that history. {DEEPEN}")
        } else {
            cause
        }
    }

    fn is_commit(&self, name: &str) -> bool {
        self.run(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]).is_ok()
    }

    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        let mut git = command("git", self.folder);
        git.env("GIT_OPTIONAL_LOCKS", "0").env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        output(git.args(arguments))
    }
}

fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped());
    command
}

fn output(command: &mut Command) -> Result<String, String> {
    let program = command.get_program().display().to_string();
    let mut run = || -> io::Result<Result<String, String>> {
        // A file, since a full pipe that nobody reads would stop the program.
        let mut complaints = tempfile::tempfile()?;
        let mut child = command.stderr(complaints.try_clone()?).spawn()?;
        let mut bytes = Vec::new();
        child.stdout.take().expect("it is piped").take(MAX_DIFF_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        let succeeded = child.wait()?.success();
        if bytes.len() > MAX_DIFF_BYTES {
            return Ok(Err(format!("the diff is over {} MiB. Name a path or a shorter range", MAX_DIFF_BYTES >> 20)));
        }
        if !succeeded {
            bytes.clear();
            complaints.rewind().and_then(|()| complaints.take(2000).read_to_end(&mut bytes))?;
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(if succeeded { Ok(text) } else { Err(format!("{program} could not give the diff: {}", text.trim())) })
    };
    run().map_err(|error| format!("cannot run {program} to get the diff: {error}. Install it, or {PASS_IT}"))?
}
