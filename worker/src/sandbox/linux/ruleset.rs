//! A policy as Landlock rules.

use std::{
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError,
};
use rustix::fs::{Mode, OFlags, open};

use super::child::checked;
use crate::sandbox::Policy;

const DEVICES: [&str; 8] =
    ["/dev/full", "/dev/null", "/dev/ptmx", "/dev/pts", "/dev/random", "/dev/tty", "/dev/urandom", "/dev/zero"];

const NO_LANDLOCK: &str =
    "this kernel lacks Landlock (Linux 5.19 or later, with `landlock` among its security modules)";

type Rule = (PathBuf, BitFlags<AccessFs>);

/// With `has_mounts`, the private and read-only paths are already covered. The error says why it cannot be done.
pub(super) fn build(policy: &Policy, tmpdir: &Path, has_mounts: bool) -> Result<OwnedFd, String> {
    let read = AccessFs::from_read(ABI::V3);
    let write = AccessFs::from_all(ABI::V3) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let grants = policy.grants();
    let mut rules: Vec<Rule> = DEVICES.iter().map(|it| (it.into(), AccessFs::WriteFile | AccessFs::ReadFile)).collect();
    rules.push((tmpdir.into(), write));

    if has_mounts {
        rules.push(("/".into(), read));
        rules.extend(grants.roots().map(|root| (root.clone(), write)));
    } else {
        if let Some((root, guarded)) = grants.chosen.iter().find_map(|root| Some((root, guarded_in(policy, root)?))) {
            return Err(format!(
                "{} lies inside the writable folder {}, and this system gives no mount namespace to guard it with",
                guarded.display(),
                root.display()
            ));
        }
        // Listing stays open everywhere, or no folder above a private one could be listed, `/` and `~` included.
        rules.push(("/".into(), AccessFs::ReadDir.into()));
        add_around_private(policy, Path::new("/"), read, &mut rules);
        if policy.private.iter().any(|private| policy.has_workspace_in(private)) {
            add_around_private(policy, &policy.workspace, read, &mut rules);
        }
        rules.extend(policy.lent().map(|lent| (lent, read)));
        let roots = grants.roots().filter(|root| guarded_in(policy, root).is_none());
        rules.extend(roots.map(|root| (root.clone(), write)));
    }
    match create(rules) {
        Ok(Some(ruleset)) => Ok(ruleset),
        Ok(None) | Err(RulesetError::HandleAccesses(_)) => Err(NO_LANDLOCK.into()),
        Err(error) => Err(error.to_string()),
    }
}

fn private_in<'a>(policy: &'a Policy, folder: &Path) -> Option<&'a PathBuf> {
    policy.private.iter().find(|private| private.starts_with(folder))
}

/// Something that granting `root` would wrongly make writable.
fn guarded_in<'a>(policy: &'a Policy, root: &Path) -> Option<&'a PathBuf> {
    private_in(policy, root).or(Some(&policy.workspace).filter(|it| policy.read_only && it.starts_with(root)))
}

/// Grants `path`, or if a private folder lies in it, the siblings along the way there.
fn add_around_private(policy: &Policy, path: &Path, access: BitFlags<AccessFs>, rules: &mut Vec<Rule>) {
    if private_in(policy, path).is_none() {
        rules.push((path.into(), access));
    } else if !policy.private.iter().any(|private| private == path) {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            add_around_private(policy, &entry.path(), access, rules);
        }
    }
}

fn create(rules: Vec<Rule>) -> Result<Option<OwnedFd>, RulesetError> {
    // The first version of Landlock forbids every rename across folders, which compilers cannot do without.
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::Truncate)?
        .create()?;
    for (path, access) in rules {
        // A link must grant nothing, since it may lead anywhere. What has gone needs no rule.
        if let Ok(target) = open(&path, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty()) {
            ruleset = ruleset.add_rule(PathBeneath::new(target, access))?;
        }
    }
    Ok(ruleset.into())
}

/// Binds the calling process and its descendants. Allocates nothing.
pub(super) fn enforce(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: takes plain numbers.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })
}
