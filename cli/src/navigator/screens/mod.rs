//! What is on the screen and what each key does there. Nothing in here waits, or reaches outside.

mod agent;
mod chrome;
mod controls;
mod dialog;
mod home;
mod list;
mod markup;
mod pager;
mod pages;
mod run;
#[cfg(test)]
mod tests;

use ratatui::layout::Rect;

use self::{
    agent::AgentScreen,
    controls::Step,
    dialog::{Dialog, Reply},
    home::Home,
    pager::Pager,
    pages::{Page, Topic},
    run::RunScreen,
};
use super::{
    actions::{Action, Done, Effect},
    feeds::{News, Subject},
    keys::{Key, Motion},
    paint::INK,
};
use crate::{exit::Error, ui::text};

/// The screens lie on top of each other, in the order of these fields.
#[derive(Default)]
pub(super) struct Screens {
    home: Home,
    run: Option<RunScreen>,
    agent: Option<AgentScreen>,
    page: Option<Page>,
    dialog: Option<Dialog>,
    is_searching: bool,
    is_closed: bool,
    /// Shown until the next key.
    message: Option<String>,
    /// Why the screens may be out of date.
    pub(super) trouble: Option<String>,
    server: String,
    cwd: String,
    /// Where the topmost screen was last drawn.
    body: Rect,
}

#[derive(Clone, Copy, PartialEq)]
enum View {
    Home,
    Run,
    Agent,
    Page,
}

impl Screens {
    pub(super) fn new(server: &str, cwd: &str, run_id: Option<String>) -> Self {
        Self { server: text::line(server), cwd: cwd.into(), run: run_id.map(RunScreen::new), ..Self::default() }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The run and the agent that are open.
    pub(super) fn subjects(&self) -> [Option<Subject>; 2] {
        let run_id = self.run.as_ref().map(|screen| screen.run.run_id.clone());
        let agent = run_id.clone().zip(self.agent.as_ref()).map(|(id, it)| Subject::Agent(id, it.agent.number));
        [run_id.map(Subject::Run), agent]
    }

    fn view(&self) -> View {
        match (&self.page, &self.agent, &self.run) {
            (Some(_), ..) => View::Page,
            (_, Some(_), _) => View::Agent,
            (.., Some(_)) => View::Run,
            _ => View::Home,
        }
    }

    pub(super) fn hear(&mut self, news: News) {
        match (news, &mut self.run, &mut self.agent) {
            (News::Runs { changes, afresh }, ..) => self.home.hear(changes, afresh),
            (News::OlderRuns(runs), ..) => self.home.hear_older(runs),
            (News::Saved(workflows, locations), ..) => self.home.hear_saved(workflows, locations),
            (News::Run(news), Some(screen), _) => {
                screen.hear(*news);
                self.home.update(&screen.run);
            }
            (News::Agent(news), _, Some(screen)) => screen.hear(*news),
            (News::Gone(run_id), ..) => {
                self.message = Some(INK.warn(format!("{} has been deleted.", text::line(&run_id))));
                self.forget(run_id);
            }
            (News::Run(_) | News::Agent(_), ..) => {}
        }
    }

    /// Takes in how an action has ended.
    pub(super) fn conclude(&mut self, done: Result<Done, Error>) {
        let Done { message, effect } = match done {
            Ok(done) => done,
            Err(error) => return self.message = Some(format!("{} {}", INK.bad("error:"), text::block(&error.message))),
        };
        self.message = Some(text::block(&message));
        match effect {
            Effect::None => {}
            Effect::Changed(run) => self.home.update(&run),
            Effect::Launched(run) => {
                self.home.update(&run);
                self.home.select(&run.run_id);
                if self.run.as_ref().is_some_and(|screen| screen.run.run_id != run.run_id) {
                    (self.run, self.agent) = (Some(RunScreen::new(run.run_id)), None);
                }
            }
            Effect::Offer { question, action } if self.dialog.is_none() => {
                (self.dialog, self.message) = (Some(Dialog::confirm(&format!("{message}\n{question}"), action)), None);
            }
            Effect::Offer { .. } => {}
            Effect::Deleted(run_id) => self.forget(run_id),
            Effect::SavedWorkflows => drop(self.page.take_if(|page| matches!(page.topic, Topic::Workflow(_)))),
            Effect::Script { title, source, args_json } => self.page = Some(Page::script(&title, &source, args_json)),
            Effect::TeamWorkflow(workflow) => self.page = Some(Page::workflow(workflow, true)),
        }
    }

    fn forget(&mut self, run_id: String) {
        if self.run.take_if(|screen| screen.run.run_id == run_id).is_some() {
            self.agent = None;
        }
        self.home.remove(run_id);
    }

    pub(super) fn press(&mut self, key: Key) -> Option<Action> {
        self.is_closed |= key == Key::Ctrl('c');
        if self.is_closed {
            return None;
        }
        self.message = None;
        let action = match self.dialog.as_mut().map(|dialog| dialog.press(&key)) {
            Some(Reply::Pending) => return None,
            Some(Reply::Dismissed) => None,
            Some(Reply::Chosen(action)) => Some(action),
            None if self.is_searching => {
                self.type_search(&key);
                return None;
            }
            None => match self.command(&key)? {
                Step::Act(action) => Some(action),
                Step::Ask(dialog) => {
                    self.dialog = Some(*dialog);
                    return None;
                }
                Step::Refuse(reason) => {
                    self.message = Some(INK.warn(text::line(&reason)));
                    None
                }
            },
        };
        self.dialog = None;
        action.inspect(|_| self.message = Some(INK.dim("Working…")))
    }

    fn command(&mut self, key: &Key) -> Option<Step> {
        match key {
            _ if let Some(motion) = key.motion() => self.go(motion),
            Key::Char('q') => self.is_closed = true,
            Key::Char('?') if matches!(self.page, Some(Page { topic: Topic::Keys, .. })) => self.page = None,
            Key::Char('?') => self.page = Some(Page::keys()),
            Key::Char('/') => self.start_search(),
            Key::Char('n') => self.seek(1),
            Key::Char('N') => self.seek(-1),
            Key::Char('t') => self.toggle_tailing(),
            Key::Char('o') => self.toggle_output(),
            Key::Char('f') if self.view() == View::Home => {
                self.home.folder = self.home.folder.is_none().then(|| self.cwd.clone());
                self.home.arrange();
            }
            Key::Char(letter) => return self.control(*letter),
            Key::Enter | Key::Right => return self.open(*key == Key::Enter),
            Key::Esc if !self.search().is_empty() => self.type_search(key),
            Key::Esc | Key::Left => self.back(),
            Key::Tab => match (self.view(), &mut self.run) {
                (View::Home, _) => self.home.switch_list(),
                (View::Run, Some(run)) => run.is_on_agents = !run.is_on_agents,
                _ => {}
            },
            _ => {}
        }
        None
    }

    fn is_paging(&self) -> bool {
        match (&self.page, &self.agent, &self.run) {
            (Some(_), ..) => true,
            (_, Some(agent), _) => agent.shows_transcript,
            (.., run) => run.as_ref().is_some_and(|run| run.shows_output),
        }
    }

    /// The text that keys scroll and search, laid out. For an agent that is its transcript, even behind its summary.
    fn pager(&mut self) -> Option<&mut Pager> {
        let pager = match (&mut self.page, &mut self.agent, &mut self.run) {
            (Some(page), ..) => &mut page.pager,
            (_, Some(agent), _) => &mut agent.transcript,
            (.., Some(run)) if run.shows_output => &mut run.output,
            _ => return None,
        };
        pager.fit(chrome::text_area(self.body));
        Some(pager)
    }

    /// Says whether it took the place of the summary.
    fn show_transcript(&mut self) -> bool {
        let agent = self.agent.as_mut().filter(|_| self.page.is_none());
        agent.is_some_and(|agent| !std::mem::replace(&mut agent.shows_transcript, true))
    }

    fn go(&mut self, motion: Motion) {
        let left_summary = self.show_transcript();
        match self.pager() {
            // Reading on from a summary that shows the answer means reading the answer.
            Some(pager) if left_summary && !pager.is_tailing && matches!(motion, Motion::Down | Motion::PageDown) => {
                pager.go_to_ending();
            }
            Some(pager) => pager.scroll(motion),
            None => match &mut self.run {
                Some(run) => run.go(motion),
                None => self.home.go(motion),
            },
        }
    }

    fn toggle_tailing(&mut self) {
        let left_summary = self.show_transcript();
        if let Some(pager) = self.pager() {
            pager.is_tailing = left_summary || !pager.is_tailing;
        }
    }

    fn toggle_output(&mut self) {
        if let (View::Home, Some(run)) = (self.view(), self.home.run()) {
            self.run = Some(RunScreen::new(run.run_id.clone()));
        }
        if let (View::Run, Some(run)) = (self.view(), &mut self.run) {
            run.shows_output = !run.shows_output;
        }
    }

    fn open(&mut self, may_toggle: bool) -> Option<Step> {
        match (&self.page, &mut self.agent, &mut self.run) {
            (Some(_), ..) => {}
            (_, Some(agent), _) => agent.shows_transcript = !(may_toggle && agent.shows_transcript),
            (.., Some(run)) if (run.is_on_phases() || run.is_loading()) && !run.shows_output => run.is_on_agents = true,
            (.., Some(run)) => self.agent = run.agent().cloned().map(AgentScreen::new),
            _ => match self.home.workflow() {
                Some((workflow, true)) => return Some(Step::Act(Action::ShowTeamWorkflow(workflow.name.clone()))),
                Some((workflow, false)) => self.page = Some(Page::workflow(workflow.clone(), false)),
                None => self.run = self.home.run().map(|run| RunScreen::new(run.run_id.clone())),
            },
        }
        None
    }

    fn back(&mut self) {
        match (&self.page, &mut self.agent, &mut self.run) {
            (Some(_), ..) => self.page = None,
            (_, Some(agent), _) if agent.shows_transcript => agent.shows_transcript = false,
            (_, Some(_), _) => self.agent = None,
            (.., Some(run)) if run.shows_output => run.shows_output = false,
            (.., Some(run)) if run.has_phases() && run.is_on_agents => run.is_on_agents = false,
            (.., Some(_)) => self.run = None,
            _ => self.is_closed = true,
        }
    }

    fn search(&mut self) -> &mut String {
        match (&mut self.page, &mut self.agent, &mut self.run) {
            (Some(page), ..) => &mut page.pager.search,
            (_, Some(agent), _) => &mut agent.transcript.search,
            (.., Some(run)) => match run.shows_output {
                true => &mut run.output.search,
                false => &mut run.search,
            },
            _ => &mut self.home.search,
        }
    }

    fn start_search(&mut self) {
        self.show_transcript();
        if let (View::Run, Some(run)) = (self.view(), &mut self.run) {
            run.is_on_agents |= !run.shows_output;
        }
        self.is_searching = true;
        self.type_search(&Key::Ctrl('u'));
    }

    fn type_search(&mut self, key: &Key) {
        match key {
            Key::Enter => return self.is_searching = false,
            Key::Move(motion) => return self.go(*motion),
            Key::Esc => (*self.search(), self.is_searching) = (String::new(), false),
            key => key.edit(self.search()),
        }
        match (self.is_paging(), &mut self.run) {
            (true, _) => self.seek(0),
            (false, Some(run)) => run.arrange(),
            (false, None) => {
                self.home.arrange();
                if !self.home.search.is_empty() {
                    self.home.go(Motion::Start);
                }
            }
        }
    }

    fn seek(&mut self, step: isize) {
        if self.pager().is_some_and(|pager| !pager.seek(step) && !pager.search.is_empty()) {
            self.message = Some(INK.warn("No match."));
        }
    }
}
