//! A command's own view of the file system: Convoke's folders are empty, and guarded paths are read-only.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use rustix::{
    fs::{CWD, Mode, OFlags, mkdir, open},
    mount::{
        MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_change, mount_remount,
        move_mount, open_tree,
    },
    process::{getegid, geteuid},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::{
    c_string,
    child::{self, Failure, checked, step},
};
use crate::sandbox::{Policy, process::reap};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sandbox) enum Namespace {
    /// A mount namespace alone, which takes `CAP_SYS_ADMIN`.
    Plain,
    /// One inside a user namespace, in which the user is still themselves.
    User,
}

impl Namespace {
    /// Tries real mounts, because some systems allow the namespace and then nothing in it.
    pub(super) fn probe() -> Option<Self> {
        [Self::Plain, Self::User].into_iter().find(|&namespace| {
            let hide = Change::Hide { folder: c"/dev".into(), ways: Default::default() };
            let mounts = Mounts::new(namespace, vec![Change::Freeze(c"/dev".into()), hide]);
            // SAFETY: `enter` makes system calls only.
            unsafe { child::run(&|| mounts.enter()) }.is_ok_and(|(pid, outcome)| {
                reap(pid);
                outcome.is_ok()
            })
        })
    }
}

enum Change {
    /// Makes it a mount point, which cannot be renamed or removed.
    Anchor(CString),
    Freeze(CString),
    /// Covers the folder with an empty one. The ways lead down to the workspace and the lent folder, which stay.
    Hide {
        folder: CString,
        ways: [Vec<CString>; 2],
    },
}

pub(super) struct Mounts {
    /// The files that set up a user namespace, and what to write to them.
    identity: Option<[(&'static CStr, String); 3]>,
    changes: Vec<Change>,
}

impl Mounts {
    pub(super) fn plan(namespace: Namespace, policy: &Policy) -> io::Result<Self> {
        let exists = |path: &&Path| path.symlink_metadata().is_ok();
        let mut changes = Vec::new();
        for anchor in policy.anchors().into_iter().filter(exists) {
            changes.push(Change::Anchor(c_string(anchor)?));
        }
        let lent = policy.lent();
        let frozen = policy.grants().frozen.iter().chain(&lent).chain(policy.read_only.then_some(&policy.workspace));
        for path in frozen.map(|path| path.as_path()).filter(exists) {
            changes.push(Change::Freeze(c_string(path)?));
        }
        for (index, private) in policy.private.iter().enumerate() {
            if private.is_dir() && !policy.private[..index].iter().any(|outer| policy.is_hidden_by(outer, private)) {
                let way_to = |end: &Path| {
                    let way: Vec<_> =
                        end.ancestors().take_while(|it| it.starts_with(private) && it != private).collect();
                    way.into_iter().rev().map(c_string).collect::<io::Result<Vec<_>>>()
                };
                let ways = [way_to(&policy.workspace)?, way_to(&lent.clone().unwrap_or_default())?];
                changes.push(Change::Hide { folder: c_string(private)?, ways });
            }
        }
        Ok(Self::new(namespace, changes))
    }

    fn new(namespace: Namespace, changes: Vec<Change>) -> Self {
        let identity = (namespace == Namespace::User).then(|| {
            [
                (c"/proc/self/setgroups", "deny".into()),
                (c"/proc/self/uid_map", format!("{0} {0} 1", geteuid().as_raw())),
                (c"/proc/self/gid_map", format!("{0} {0} 1", getegid().as_raw())),
            ]
        });
        Self { identity, changes }
    }

    /// Moves the calling process into the namespace. Allocates nothing.
    pub(super) fn enter(&self) -> Result<(), Failure> {
        step("making a mount namespace", self.unshare())?;
        self.changes.iter().try_for_each(|change| match change {
            Change::Anchor(path) => step("anchoring a folder", copy_tree(path).and_then(|tree| attach(tree, path))),
            Change::Freeze(path) => step("making a path read-only", freeze(path)),
            Change::Hide { folder, ways } => step("hiding a folder", hide(folder, ways)),
        })
    }

    fn unshare(&self) -> io::Result<()> {
        let user = if self.identity.is_some() { UnshareFlags::NEWUSER } else { UnshareFlags::empty() };
        // SAFETY: the table of descriptors is not among what is unshared.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS | user) }?;
        for (file, text) in self.identity.iter().flatten() {
            rustix::io::write(open(*file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, text.as_bytes())?;
        }
        // Otherwise the mounts that follow would show up outside too.
        Ok(mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
    }
}

fn copy_tree(path: &CStr) -> io::Result<OwnedFd> {
    let copy = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    Ok(open_tree(CWD, path, copy | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)?)
}

fn attach(tree: OwnedFd, path: &CStr) -> io::Result<()> {
    Ok(move_mount(tree, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn freeze(path: &CStr) -> io::Result<()> {
    let tree = copy_tree(path)?;
    let change = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    // SAFETY: the pointers are valid for the call, and the size is that of `change`.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree.as_raw_fd(), c"".as_ptr(), flags, &change, size_of_val(&change))
    })?;
    attach(tree, path)
}

fn hide(folder: &CStr, ways: &[Vec<CString>; 2]) -> io::Result<()> {
    let [workspace, lent] = ways.each_ref().map(|way| way.last().map(|path| copy_tree(path).map(|tree| (tree, path))));
    let staying = [workspace.transpose()?, lent.transpose()?];
    mount(c"convoke", folder, c"tmpfs", MountFlags::empty(), c"mode=755")?;
    for path in ways[0].iter().chain(ways[1].iter().filter(|path| !ways[0].contains(path))) {
        mkdir(&**path, Mode::from_raw_mode(0o755))?;
    }
    mount_remount(folder, MountFlags::BIND | MountFlags::RDONLY, c"")?;
    staying.into_iter().flatten().try_for_each(|(tree, path)| attach(tree, path))
}
