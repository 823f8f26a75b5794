//! How far a run may widen the sandbox of a worker that is not its own.

use std::path::{Path, PathBuf};

use convoke_proto::{ErrorCode, Failure, Sandbox};

use super::paths::resolve;

/// The default allows nothing.
#[derive(Clone, Debug, Default)]
pub struct Leeway {
    /// A run may turn the sandbox off, and so may also write anywhere.
    pub sandbox_off: bool,
    /// The real paths under which a run may ask to write.
    pub writable: Vec<PathBuf>,
}

impl Leeway {
    /// For a worker that its one user started for one run.
    pub const UNLIMITED: Self = Self { sandbox_off: true, writable: Vec::new() };

    /// Refuses what goes beyond this. Each path is replaced by the real one that was judged.
    pub(crate) fn admit(&self, sandbox: &mut Sandbox, cwd: &str) -> Result<(), Failure> {
        let refuse = |asked: &str, flag: &str| {
            let message = format!(
                "the run asks for {asked}, which this worker does not permit. Leave that out, or have the worker \
                 (or the server that it is part of) started with {flag}"
            );
            Failure::new(ErrorCode::InvalidArgument, message)
        };
        if self.sandbox_off {
            return Ok(());
        }
        if sandbox.off {
            return Err(refuse("--sandbox off", "--permit-sandbox-off"));
        }
        for path in &mut sandbox.allow_write {
            let real = resolve(&Path::new(cwd).join(&*path)).ok();
            let permitted = real.filter(|real| self.writable.iter().any(|root| real.starts_with(root)));
            *path = (permitted.and_then(|real| real.into_os_string().into_string().ok()))
                .ok_or_else(|| refuse(&format!("--allow-write {path}"), &format!("--permit-write {path}")))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let open = root.join("open");
        std::fs::create_dir(&open).unwrap();
        std::os::unix::fs::symlink(&root, open.join("up")).unwrap();
        let leeway = Leeway { sandbox_off: false, writable: vec![open.clone()] };
        let admit = |path: &str| {
            let mut sandbox = Sandbox { off: false, allow_write: vec![path.into()] };
            leeway.admit(&mut sandbox, root.to_str().unwrap()).ok().map(|()| PathBuf::from(&sandbox.allow_write[0]))
        };
        assert_eq!(admit("open/up/open/new"), Some(open.join("new")));
        for outside in ["open/up", "open/..", "opener", "/"] {
            assert_eq!(admit(outside), None, "{outside}");
        }
    }
}
