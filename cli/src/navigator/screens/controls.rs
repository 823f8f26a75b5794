//! The keys that act on the run, agent or workflow in view. What costs money or loses something is confirmed first.

use convoke_proto::{
    Agent, AgentCommand, Cancel, Restart, ReuseRule, Run, RunStatus, SavedWorkflow, Scope, agent_command::Kind,
};

use super::{
    Screens, View,
    dialog::Dialog,
    pages::{Page, Topic},
};
use crate::navigator::actions::Action;

pub(super) enum Step {
    Act(Action),
    Ask(Box<Dialog>),
    Refuse(String),
}

fn confirm(prompt: String, action: Action) -> Step {
    Step::Ask(Dialog::confirm(&prompt, action).into())
}

impl Screens {
    fn run_in_view(&self) -> Option<&Run> {
        match self.view() {
            View::Page => None,
            View::Home => self.home.run(),
            View::Run | View::Agent => self.run.as_ref().filter(|it| !it.is_loading()).map(|it| &it.run),
        }
    }

    fn agent_in_view(&self) -> Option<&Agent> {
        match self.view() {
            View::Agent => self.agent.as_ref().map(|screen| &screen.agent),
            View::Run => self.run.as_ref()?.agent(),
            View::Home | View::Page => None,
        }
    }

    fn workflow_in_view(&self) -> Option<&(SavedWorkflow, bool)> {
        match (self.view(), &self.page) {
            (_, Some(Page { topic: Topic::Workflow(workflow), .. })) => Some(workflow),
            (View::Home, _) => self.home.workflow(),
            _ => None,
        }
    }

    pub(super) fn control(&self, key: char) -> Option<Step> {
        if let Some((workflow, of_team)) = self.workflow_in_view() {
            return (key == 'x').then(|| delete_workflow(workflow, *of_team));
        }
        let run = self.run_in_view()?;
        let (id, is_finished) = (run.run_id.clone(), run.status().is_finished());
        let resume = |rule| Action::Resume(run.run_id.clone(), rule);
        Some(match key {
            'v' => Step::Act(Action::ShowScript(id)),
            'p' => Step::Act(Action::Pause(id)),
            'a' => match run.questions.first() {
                Some(open) => Step::Ask(Dialog::answer(id, open).into()),
                None => Step::Refuse(format!("{id} has no open question.")),
            },
            'c' if run.live && !run.questions.is_empty() => Step::Refuse(format!("{id} needs an answer. Press a.")),
            'c' | 'r' if run.live => Step::Refuse(format!("{id} is still going. Pause it or stop it first.")),
            'c' if is_finished => confirm(
                format!("Resume {id} as a new run? Its finished work is reused."),
                resume(ReuseRule::Unspecified),
            ),
            'c' => Step::Act(resume(ReuseRule::Unspecified)),
            'r' => {
                confirm(format!("Restart {id} as a new run? Every call is paid for again."), resume(ReuseRule::None))
            }
            'x' if is_finished => {
                confirm(format!("Delete {id} and its transcripts? That cannot be undone."), Action::Delete(id))
            }
            'x' => confirm(format!("Stop {id}? All of its agents are cancelled."), Action::Stop(id)),
            's' => Step::Ask(self.save(run).into()),
            'm' | 'X' | 'R' => match self.agent_in_view() {
                Some(agent) => steer(key, run, agent),
                None => Step::Refuse(format!("{key} acts on an agent. Open the run, and move to one.")),
            },
            _ => return None,
        })
    }

    fn save(&self, run: &Run) -> Dialog {
        let taken = |folder: &str| {
            let own = self.home.saved.iter().filter(|(_, of_team)| !of_team);
            let files = own.filter_map(|(workflow, _)| workflow.path.strip_prefix(folder)?.strip_prefix('/'));
            files.filter_map(|file| file.strip_suffix(".js")).map(Into::into).collect()
        };
        let places = self.home.locations.iter().map(|place| (place.clone(), taken(&place.folder)));
        Dialog::save(run.run_id.clone(), run.name.clone(), places.collect())
    }

    /// The keys that are of use now, the most useful first.
    pub(super) fn hints(&self) -> Vec<&'static str> {
        let (view, run, is_paging) = (self.view(), self.run_in_view(), self.is_paging());
        let is = |fits: fn(&Run) -> bool| run.is_some_and(fits);
        let is_on_run = run.is_some() && view != View::Agent;
        let hints = [
            (is(|run| !run.questions.is_empty()), "a answer"),
            (view == View::Agent && !is_paging, "Enter transcript"),
            (view == View::Agent && is_paging, "Enter summary"),
            (view != View::Agent && !is_paging, "Enter open"),
            (view != View::Home, "Esc back"),
            (view == View::Agent, "t tail"),
            (is_on_run && !is_paging, "o output"),
            (is(|run| run.live) && self.agent_in_view().is_some_and(|it| it.status().is_open()), "m message"),
            (is(|run| run.status() == RunStatus::Running), "p pause"),
            (is(|run| !run.live && !run.status().is_finished()), "c continue"),
            (is_on_run && is(|run| run.status().is_finished()), "c resume"),
            (is_on_run && is(|run| !run.status().is_finished()), "x stop"),
            (is_on_run && is(|run| run.status().is_finished()), "x delete"),
            (self.workflow_in_view().is_some_and(|(workflow, _)| workflow.scope() != Scope::BuiltIn), "x delete"),
            (true, "/ search"),
            (is_on_run, "s save"),
            (true, "q quit"),
        ];
        hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint)).collect()
    }
}

fn steer(key: char, run: &Run, agent: &Agent) -> Step {
    let (run_id, number) = (run.run_id.clone(), agent.number);
    let command = |kind| Action::Steer(run_id.clone(), AgentCommand { agent: number, kind: Some(kind) });
    match key {
        _ if !agent.status().is_open() => Step::Refuse(format!("Agent {number} has ended.")),
        _ if !run.live => Step::Refuse(format!("{run_id} is not running. Press c to continue it first.")),
        'X' => {
            confirm(format!("Cancel agent {number}? The script gets null for it."), command(Kind::Cancel(Cancel {})))
        }
        'R' => confirm(format!("Start agent {number} again from its prompt?"), command(Kind::Restart(Restart {}))),
        _ => Step::Ask(Dialog::message(run_id, number).into()),
    }
}

fn delete_workflow(workflow: &SavedWorkflow, of_team: bool) -> Step {
    let SavedWorkflow { name, path, .. } = workflow;
    let (what, action) = match workflow.scope() {
        Scope::BuiltIn => return Step::Refuse(format!("{name} is built in, and cannot be deleted.")),
        _ if of_team => (format!("{name} for the whole team"), Action::DeleteTeamWorkflow(name.clone())),
        _ => (path.clone(), Action::DeleteWorkflow(path.clone())),
    };
    confirm(format!("Delete {what}? That cannot be undone."), action)
}
