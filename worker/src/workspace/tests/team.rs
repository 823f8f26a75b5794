use std::{future::Ready, sync::Arc};

use convoke_proto::{Edits, Snapshot};

use super::{COMMIT, Project, sh};
use crate::{
    sandbox::Host,
    workspace::{
        Result, WorkspaceError, apply,
        team::{self, Checkouts, Depot, Desk, RunFiles, Upload},
    },
};

/// A depot and a worker for a project.
struct Team<'a> {
    project: &'a Project,
    pub depot: Depot,
    checkouts: Arc<Checkouts>,
}

impl<'a> Team<'a> {
    fn new(project: &'a Project) -> Self {
        let (depot, host) = (Depot::new(project.top.join("depot")), Arc::new(Host::new(Vec::new(), Vec::new())));
        Self { project, checkouts: Checkouts::new(project.top.join("worker"), depot.link(), host), depot }
    }

    async fn upload(&self) -> Upload {
        team::upload(&self.depot.link(), self.project.repo.clone(), Vec::new(), None).await.unwrap()
    }

    async fn start(&self, run_id: &str, snapshot: &Snapshot) -> (Arc<RunFiles>, Edits) {
        self.depot.admit(run_id, Some(snapshot), None).unwrap();
        let edits = Edits { base: snapshot.commit.clone(), commit: String::new() };
        (self.checkouts.of_run(run_id, snapshot).await.unwrap(), edits)
    }

    /// Runs a script in a checkout, and gives its output and the commit of what it left.
    async fn work(&self, run_id: &str, snapshot: &Snapshot, script: &str) -> (String, String) {
        let (run, edits) = self.start(run_id, snapshot).await;
        let desk = run.desk(&edits, false);
        open(&desk, &edits).await;
        (sh(&desk.files, script), desk.save(&edits, "Work", None).await.unwrap())
    }

    fn in_store(&self, snapshot: &Snapshot, script: &str) -> String {
        sh(self.project.top.join("depot/stores").join(&snapshot.store), script)
    }
}

async fn open(desk: &Desk, edits: &Edits) {
    desk.open(edits, None::<Ready<Result<()>>>).await.unwrap();
    desk.touch().await;
}

#[tokio::test]
async fn only_what_the_server_lacks_is_sent() {
    let project = Project::new();
    let team = Team::new(&project);
    project.sh("echo draft > src/draft");
    // Two commits, three folders and two more versions of them, and five files.
    assert_eq!(team.upload().await.objects, 12);
    assert_eq!(team.upload().await.objects, 0);
    project.sh("echo more >> a");
    assert_eq!(team.upload().await.objects, 3);
    project.sh(COMMIT);
    assert_eq!(team.upload().await.objects, 1);
}

#[tokio::test]
async fn a_snapshot_is_what_git_add_would_take() {
    const PATHS: [&str; 9] = ["a", "a/b", "a/b/c", "a.b", "src", "src/b", "docs/c", "x.log", "'sp ace/*'"];
    for seed in 0..12 {
        let (project, mut random) = (Project::new(), fastrand::Rng::with_seed(seed));
        let mut script = String::new();
        for step in 0..14 {
            let path = PATHS[random.usize(..PATHS.len())];
            let make_room = format!("rm -rf {path}; mkdir -p \"$(dirname {path})\"");
            let action = match random.usize(..9) {
                0..3 => format!("{make_room} && echo {step} > {path}"),
                3 => format!("{make_room} && ln -s nowhere {path}"),
                4 => format!("rm -rf {path}"),
                5 => format!("chmod +x {path}"),
                6 => format!("git add -f {path}"),
                7 => format!("git rm -rqf --cached {path}"),
                _ => "git commit -qm step".into(),
            };
            script += &format!("({action}) >/dev/null 2>&1 || true\n");
        }
        project.sh(&script);
        let team = Team::new(&project);
        let snapshot = team.upload().await.snapshot;
        let sent = team.in_store(&snapshot, &format!("git ls-tree -r {}", snapshot.commit));
        assert_eq!(sent, project.sh("git add -A; git ls-tree -r $(git write-tree)"), "{script}");
    }
}

#[tokio::test]
async fn a_filter_runs_at_home_and_never_on_a_worker() {
    let project = Project::with("", "echo '*.up filter=upper' > .gitattributes; echo LOUD > old.up");
    let team = Team::new(&project);
    let snapshot = team.upload().await.snapshot;
    let (seen, commit) = team.work("run", &snapshot, "cat old.up; git status --porcelain; echo quiet > new.up").await;
    assert_eq!(seen, "loud");
    let work = snapshot.work("convoke/run/1".into(), &snapshot.commit, &commit);
    apply(&team::bring_home(&team.depot.link(), &snapshot, &work, &project.repo).await.unwrap()).unwrap();
    assert_eq!(project.sh("cat old.up new.up"), "LOUD\nQUIET");
}

#[tokio::test]
async fn a_sparse_checkout_travels_whole_unless_its_objects_are_missing() {
    let project = Project::new();
    project.sh("git sparse-checkout set src; git clone -q --sparse --filter=blob:none file://$PWD ../partial");
    let team = Team::new(&project);
    assert_eq!(team.work("run", &team.upload().await.snapshot, "cat docs/c").await, ("c".into(), String::new()));
    let refused = team::upload(&team.depot.link(), project.top.join("partial"), Vec::new(), None).await;
    assert!(matches!(refused, Err(WorkspaceError::PartialClone(2))));
}

#[tokio::test]
async fn objects_go_when_no_run_needs_them() {
    let project = Project::new();
    let team = Team::new(&project);
    let snapshot = team.upload().await.snapshot;
    let (_, deleted) = team.work("deleted", &snapshot, "echo 1 > one").await;
    let (_, kept) = team.work("kept", &snapshot, "echo 2 > two").await;
    team.depot.forget("deleted", &snapshot).unwrap();

    team.in_store(&snapshot, "find . -type f -exec touch -t 202001010000 {} +");
    team.depot.collect().join().unwrap();
    let present = team.in_store(&snapshot, "git fsck --no-dangling; git cat-file --batch-all-objects --batch-check");
    assert!(present.contains(&kept) && !present.contains(&deleted));

    team.depot.forget("kept", &snapshot).unwrap();
    assert_eq!(sh(project.top.join("depot"), "ls -A stores"), "");
}

#[tokio::test]
async fn a_snapshot_that_names_what_it_should_not_is_refused() {
    let project = Project::new();
    let team = Team::new(&project);
    let good = team.upload().await.snapshot;
    let refs = |name: &str| [(name.to_owned(), good.head.clone())].into();
    for bad in [
        Snapshot { store: "../../../../../../../../../../x1".into(), ..good.clone() },
        Snapshot { commit: "--all".into(), ..good.clone() },
        Snapshot { commit: "1".repeat(40), ..good.clone() },
        Snapshot { folder: "../up".into(), ..good.clone() },
        Snapshot { folder: "/etc".into(), ..good.clone() },
        Snapshot { branch: "../../config".into(), ..good.clone() },
        Snapshot { refs: refs("refs/heads/a\nb"), ..good.clone() },
        Snapshot { remotes: refs("a\"]\n[core"), ..good.clone() },
    ] {
        assert!(team.depot.admit("run", Some(&bad), None).is_err(), "{bad:?}");
    }
    assert!(team.depot.admit("../run", Some(&good), None).is_err());
    team.depot.admit("run", Some(&good), None).unwrap();
}

#[tokio::test]
async fn an_idle_shared_checkout_waits_for_readers_while_other_calls_run() {
    let project = Project::new();
    let team = Team::new(&project);
    let (run, edits) = team.start("run", &team.upload().await.snapshot).await;
    let (other_call, shared) = (run.desk(&edits, false), run.desk(&edits, true));
    open(&shared, &edits).await;
    let files = shared.files.clone();
    drop(shared);

    assert_ne!(run.desk(&edits, false).files, files);
    assert_eq!(run.desk(&edits, true).files, files);
    drop(other_call);
    assert_eq!(run.desk(&edits, false).files, files, "a call on its own makes no second checkout");
}
