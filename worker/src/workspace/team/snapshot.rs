//! A client's working tree, made into a commit and sent to a server. Nothing is written to the user's repository.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use convoke_proto::{PushObjectsRequest, Snapshot};
use git2::{Oid, Repository};
use url::Url;

use super::{Link, commits_of, ids, scan::Scan, texts};
use crate::{
    sync::blocking,
    workspace::{
        Result, WorkspaceError,
        error::IoContext,
        files::{self, path_from},
        git::{self, Shadow, branch, directory, objects, trees},
        root::has_git,
        root_of, tree,
    },
};

/// The branches that travel besides the current one, whether they are local or a remote's.
const TRUNKS: [&str; 5] = ["HEAD", "develop", "main", "master", "trunk"];
const IDS_PER_REQUEST: usize = 20_000;

pub struct Upload {
    pub snapshot: Snapshot,
    /// What does not travel as the user might expect.
    pub notes: Vec<String>,
    /// How many objects the server lacked.
    pub objects: usize,
}

/// Uploads the working tree around `cwd`, apart from the folders in `skip`.
///
/// A resumed run brings back commits of the `earlier` one, so its snapshot goes to the same store.
pub async fn upload(link: &Link, cwd: PathBuf, skip: Vec<PathBuf>, earlier: Option<Snapshot>) -> Result<Upload> {
    let (shadow, snapshot, notes) = blocking(move || take(&cwd, &skip, earlier)).await?;
    let (store, commits) = (snapshot.store.clone(), commits_of(&snapshot)?);
    let tips = ids(&link.compare(&store, Vec::new()).await?.tips)?;
    let (wanted, haves) = (commits.clone(), tips.clone());
    let (shadow, listing) = blocking(move || shadow.list_objects(&wanted, &haves).map(|it| (shadow, it))).await?;

    let mut lines: Vec<_> = listing.split_inclusive(|&byte| byte == b'\n').collect();
    if let absent @ 1.. = lines.iter().filter(|line| line.starts_with(b"?")).count() {
        return Err(WorkspaceError::PartialClone(absent));
    }
    // Tips rule out what is committed. Uncommitted files that were sent before have to be asked about.
    if !tips.is_empty() {
        let mut lacking = Vec::new();
        for batch in lines.chunks(IDS_PER_REQUEST) {
            let asked =
                batch.iter().map(|line| String::from_utf8_lossy(&line[..snapshot.commit.len()]).into()).collect();
            lacking.extend(link.compare(&store, asked).await?.missing.iter().filter_map(|&at| batch.get(at as usize)));
        }
        lines = lacking;
    }

    let (objects, lines) = (lines.len(), lines.concat());
    let pack = blocking(move || shadow.pack_listed(&lines)).await?;
    let (commits, haves, shallow) = (texts(&commits), texts(&tips), snapshot.shallow.clone());
    link.push(PushObjectsRequest { store, commits, haves, shallow, ..PushObjectsRequest::default() }, pack).await?;
    Ok(Upload { snapshot, notes, objects })
}

fn take(cwd: &Path, skip: &[PathBuf], earlier: Option<Snapshot>) -> Result<(Shadow, Snapshot, Vec<String>)> {
    let cwd = cwd.canonicalize().cannot("read", cwd)?;
    let root = root_of(&cwd);
    let user = git::open(&root)?.ok_or_else(|| WorkspaceError::NothingToSnapshot(cwd.clone()))?;
    let committed = git::head(&user)?;
    let shadow = Shadow::of_user(&user, &root, committed.map_or_else(|| git::parse_id(&user, "0"), Ok)?)?;
    shadow.share_large_files(&user)?;
    let head = committed.map_or_else(|| trees::empty_commit(&shadow.repository), Ok)?;
    files::write(&shadow.repository.path().join("HEAD"), format!("{head}\n"))?;

    let mut notes = Vec::new();
    let tree = working_tree(&user, &shadow, &root, &tree::inside(&root, &tree::resolve(skip)), &mut notes)?;
    let commit = match tree == trees::of(&shadow.repository, head)? {
        true => head,
        false => trees::commit(&shadow.repository, tree, &[head], "Snapshot the uncommitted work\n")?,
    };

    let config = user.config()?;
    let on =
        user.find_reference("HEAD")?.symbolic_target_bytes().map(|name| String::from_utf8_lossy(name).into_owned());
    let mut snapshot = Snapshot {
        commit: commit.to_string(),
        head: head.to_string(),
        branch: on.as_deref().and_then(|name| name.strip_prefix("refs/heads/")).unwrap_or_default().to_owned(),
        root: files::utf8(&root)?,
        folder: files::utf8(cwd.strip_prefix(&root).expect("the root is above the cwd"))?,
        remotes: remotes(&user)?,
        user_name: config.get_string("user.name").unwrap_or_default(),
        user_email: config.get_string("user.email").unwrap_or_default(),
        ..Snapshot::default()
    };
    if objects::is_partial_clone(&user)? {
        // Its history would have to be fetched first.
        snapshot.shallow = vec![head.to_string()];
    } else {
        let listed = fs::read_to_string(user.commondir().join("shallow")).unwrap_or_default();
        snapshot.shallow = listed.lines().map(str::to_owned).collect();
        snapshot.refs = trunks(&user, &snapshot.branch)?;
    }
    snapshot.store = store_of(&snapshot);
    if let Some(earlier) = earlier {
        (snapshot.store, snapshot.shallow) = (earlier.store, earlier.shallow);
    }
    directory::set_shallow(shadow.repository.path(), &ids(&snapshot.shallow)?)?;
    Ok((shadow, snapshot, notes))
}

fn working_tree(
    user: &Repository,
    shadow: &Shadow,
    root: &Path,
    skip: &[&Path],
    notes: &mut Vec<String>,
) -> Result<Oid> {
    let index = user.path().join("index");
    let mut scan = Scan::new(shadow, root, &index, skip)?;
    for file in shadow.tracked(&index, true)? {
        let path = root.join(&file.path);
        if !file.entry.is_submodule() {
            if !file.is_skipped || files::stat(&path)?.is_some() {
                scan.add(file.path)?;
            }
        } else if has_git(&path) {
            // A worker may have no way to clone it, and would miss what is uncommitted there.
            scan.add_folder(&file.path)?;
            let tracked = git::open(&path).ok().flatten().and_then(|submodule| submodule.index().ok());
            for entry in tracked.iter().flat_map(git2::Index::iter) {
                scan.add(file.path.join(path_from(&entry.path)))?;
            }
        }
    }
    if !scan.repositories.is_empty() {
        let names = files::names(scan.repositories.iter()).join(", ");
        notes.push(format!("the snapshot leaves out these untracked git repositories: {names}"));
    }
    let attributes = fs::read_to_string(root.join(".gitattributes")).unwrap_or_default();
    if attributes.contains("filter=lfs") {
        notes.push("files in Git LFS reach the agents as pointers, without their contents".into());
    }
    scan.write_tree()
}

fn trunks(user: &Repository, current: &str) -> Result<BTreeMap<String, String>> {
    let mut refs = BTreeMap::new();
    let remotes = user.remotes()?;
    let remotes = remotes.iter_bytes().map(|remote| format!("refs/remotes/{}/", String::from_utf8_lossy(remote)));
    for prefix in remotes.chain([branch::full_name("")]) {
        for name in TRUNKS.iter().chain([&current]).map(|name| format!("{prefix}{name}")) {
            if let Ok(commit) = user.refname_to_id(&name).and_then(|id| user.find_commit(id)) {
                refs.insert(name, commit.id().to_string());
            }
        }
    }
    Ok(refs)
}

fn remotes(user: &Repository) -> Result<BTreeMap<String, String>> {
    let (config, names) = (user.config()?, user.remotes()?);
    let names = names.iter_bytes().map(|name| String::from_utf8_lossy(name).into_owned());
    let url = |name: &str| without_credentials(&config.get_string(&format!("remote.{name}.url")).ok()?);
    Ok(names.filter_map(|name| url(&name).map(|url| (name, url))).collect())
}

/// `None` for an address in which they cannot be told apart, such as a remote helper's command.
fn without_credentials(address: &str) -> Option<String> {
    let address = address.trim();
    if address.split('[').next().is_some_and(|start| start.contains("::")) {
        return None;
    }
    if !address.contains("://") {
        // A path, or `user@host:path`, which has no place for a password.
        return address.split_once('@').is_none_or(|(user, _)| !user.contains(':')).then(|| address.to_owned());
    }
    let mut url = Url::parse(address).ok()?;
    // Over HTTP a token often stands in for the user. These fail only where there is no host, and so no user.
    let _ = url.set_password(None);
    if !url.scheme().contains("ssh") {
        let _ = url.set_username("");
    }
    url.set_query(None);
    url.set_fragment(None);
    // A password that holds a slash is read as the start of the path.
    (!url.path().contains('@')).then(|| url.into())
}

/// Clones of one project share a store, if their history begins at the same place.
fn store_of(snapshot: &Snapshot) -> String {
    let project = snapshot.remotes.get("origin").unwrap_or(&snapshot.root);
    let format = snapshot.commit.len();
    blake3::hash(format!("{project}\n{format}\n{}", snapshot.shallow.join(" ")).as_bytes()).to_hex()[..32].to_owned()
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn a_remote_keeps_no_credentials() {
        for (address, sent) in [
            ("https://me:secret@git.example/a.git", Some("https://git.example/a.git")),
            ("https://secret@git.example/a.git?token=secret#secret", Some("https://git.example/a.git")),
            ("HTTPS://me:se@cret@git.example/a.git", Some("https://git.example/a.git")),
            ("ssh://git:secret@git.example/a.git", Some("ssh://git@git.example/a.git")),
            ("git@git.example:a.git", Some("git@git.example:a.git")),
            ("../other", Some("../other")),
            ("https://me:12/secret@git.example/a.git", None),
            ("https://me:se/cret@git.example/a.git", None),
            ("me:secret@git.example:a.git", None),
            ("ext::tool --password secret", None),
        ] {
            assert_eq!(without_credentials(address).as_deref(), sent, "{address}");
        }
    }
}
