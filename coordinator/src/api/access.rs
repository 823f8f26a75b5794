//! Who may do what. A server only finds out who is calling, so every way into the Control service has these rules.

use std::path::{Path, PathBuf};

use convoke_proto::{Caller, Role, Run};
use tonic::{Request, Status};

use super::{
    Control, Mode,
    error::{Error, Result},
};

/// What an RPC asks of its caller's role.
#[derive(Clone, Copy)]
pub(super) enum Right {
    Read,
    Run,
    Administer,
}

pub(crate) fn may_control(caller: &Caller, run: &Run) -> bool {
    caller.role() == Role::Admin || (caller.role() == Role::Runner && run.started_by == caller.name)
}

/// Gives the caller, if their role has this right. A request that came through no server is the local user's.
pub(super) fn admit<T>(request: &Request<T>, right: Right) -> Result<Caller> {
    let local = || Caller { name: String::new(), role: Role::Admin.into() };
    let caller = request.extensions().get().cloned().unwrap_or_else(local);
    let (roles, least) = match right {
        Right::Read => (&[Role::Viewer, Role::Runner, Role::Admin][..], Role::Viewer),
        Right::Run => (&[Role::Runner, Role::Admin][..], Role::Runner),
        Right::Administer => (&[Role::Admin][..], Role::Admin),
    };
    if roles.contains(&caller.role()) { Ok(caller) } else { Err(lacks_role(&caller, least).into()) }
}

pub(crate) fn lacks_role(caller: &Caller, needed: Role) -> Status {
    let (name, role, needed) = (&caller.name, caller.role().name(), needed.name());
    Status::permission_denied(format!("that needs a token with the role {needed}, and {name:?} has the role {role}"))
}

impl Control {
    /// Agents may write to their run's folder, so a free choice of it would be a way out of the sandbox.
    pub(super) fn admit_to_folder(&self, caller: &Caller, cwd: &str) -> Result<()> {
        let is_open = |real: PathBuf| self.config.runner_folders.iter().any(|open| real.starts_with(open));
        if caller.role() == Role::Admin
            || self.config.mode == Mode::Team
            || Path::new(cwd).canonicalize().is_ok_and(is_open)
        {
            return Ok(());
        }
        Err(Error::refused(format!(
            "a runner may start runs only in the folder that this server was started in, and in those given to its \
             --permit-write. {cwd} is in neither"
        )))
    }

    /// Gives the caller, if they may control the run that the request names, and completes the run's id, so that it
    /// cannot come to mean another run.
    pub(super) async fn admit_to_run<T>(
        &self,
        request: &mut Request<T>,
        id: fn(&mut T) -> &mut String,
    ) -> Result<Caller> {
        let caller = admit(request, Right::Run)?;
        if caller.role() == Role::Admin {
            return Ok(caller);
        }
        let id = id(request.get_mut());
        let run = self.view(self.find(id).await?).await?;
        if !may_control(&caller, &run) {
            let owner = if run.started_by.is_empty() { "the server's own user" } else { &run.started_by };
            let why = format!("{} was started by {owner}, and a runner controls only their own runs", run.run_id);
            return Err(Status::permission_denied(why).into());
        }
        *id = run.run_id;
        Ok(caller)
    }
}
