//! Saved workflows, and the args that a run of one gets.

use std::path::Path;

use convoke_proto::{ResumeRunRequest, RunStarted, StartRunRequest, WorkflowSource, workflow_source::Source};

use super::{Control, Mode, error::Result};
use crate::{Workflows, catalog::bind};

impl Control {
    pub(super) fn workflows(&self, cwd: &str) -> Workflows {
        Workflows::new(self.client_folder(cwd), &self.config.user_folders)
    }

    /// In a team, a client's path means nothing on this disk.
    pub(super) fn client_folder<'a>(&self, cwd: &'a str) -> Option<&'a Path> {
        Some(Path::new(cwd)).filter(|cwd| self.config.mode != Mode::Team && cwd.is_absolute())
    }

    /// The same request, with a script in place of a name, and with its final args.
    pub(super) fn bind_start(&self, mut request: StartRunRequest) -> Result<StartRunRequest> {
        let options = request.options.get_or_insert_default();
        let cwd = self.usable_folder(&request.cwd, options.workspace.as_ref()).unwrap_or_default();
        let script = self.script_of(request.workflow.take(), cwd)?;
        bind(&script, options, self.client_folder(cwd))?;
        Ok(StartRunRequest { workflow: Some(WorkflowSource { source: Some(Source::Script(script)) }), ..request })
    }

    /// New args, and the old ones for a new script, are read as at a start.
    pub(super) async fn bind_resume(
        &self,
        mut request: ResumeRunRequest,
        run: &RunStarted,
    ) -> Result<ResumeRunRequest> {
        let mut options = request.options.take().unwrap_or_default();
        if options.args_json.is_none() && options.words.is_empty() {
            if request.script.is_none() {
                return Ok(ResumeRunRequest { options: Some(options), ..request });
            }
            options.args_json.clone_from(&run.args_json);
        }
        let script = request.script.clone().or_else(|| run.script.clone()).unwrap_or_default();
        let cwd = self.usable_folder(&run.cwd, run.workspace.as_ref()).unwrap_or_default().to_owned();
        self.blocking(move |control| {
            bind(&script, &mut options, control.client_folder(&cwd))?;
            Ok(ResumeRunRequest { options: Some(options), ..request })
        })
        .await
    }
}
