//! Writes git directories that borrow the user's objects and such of their settings as are plain data.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use git2::{ObjectFormat, Oid, Repository};

use super::{EMAIL, NAME, branch};
use crate::workspace::{
    Result,
    error::IoContext,
    files::{self, bytes_of, path_from},
};

/// Settings that are carried over. None names a command, since an agent may have written the repository's config.
const CARRIED: &[&str] = &[
    "core.attributesfile",
    "core.autocrlf",
    "core.eol",
    "core.excludesfile",
    "core.sparsecheckout",
    "core.sparsecheckoutcone",
    "extensions.partialclone",
    "lfs.url",
    "user.email",
    "user.name",
];
const CARRIED_FOR_REMOTES: &[&str] = &["fetch", "partialclonefilter", "promisor", "url"];
/// Settings that describe the file system which holds the user's working files, and so hold for those files alone.
const FILE_SYSTEM: &[&str] = &[
    "core.checkstat",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
    "core.trustctime",
];

/// Whose working files a git directory is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Files {
    User,
    Checkout,
}

/// Makes a git directory at `folder`, with `head` as the content of its HEAD.
pub(crate) fn create(folder: &Path, user: &Repository, head: &str, files: Files) -> Result<()> {
    files::write(&folder.join("HEAD"), format!("{head}\n"))?;
    files::write(&folder.join("objects/info/alternates"), alternates(user))?;
    fs::create_dir_all(folder.join("refs/heads")).cannot("create", folder)?;
    let (common, own) = (user.commondir(), user.path());
    for (source, name) in
        [(common, "info/attributes"), (common, "info/exclude"), (common, "shallow"), (own, "info/sparse-checkout")]
    {
        let source = source.join(name);
        if source.is_file() {
            files::write(&folder.join(name), fs::read(&source).cannot("read", &source)?)?;
        }
    }

    files::write(&folder.join("config"), config_text(settings(folder, user, files)?))
}

/// libgit2 would lock, parse and replace the file for each value, which took longer than all the rest of a small checkout.
fn config_text(settings: impl IntoIterator<Item = (String, Vec<String>)>) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (mut text, mut last_heading) = (String::new(), String::new());
    for (name, values) in settings {
        let (section, key) = name.rsplit_once('.').unwrap_or_default();
        let heading = section.split_once('.').map_or(section.into(), |(kind, name)| format!("{kind} {}", quoted(name)));
        if heading != last_heading {
            text += &format!("[{heading}]\n");
            last_heading = heading;
        }
        text.extend(values.iter().map(|value| format!("\t{key} = {}\n", quoted(value))));
    }
    text
}

/// Makes a bare repository that has no objects yet, and no history before the `shallow` commits.
pub(crate) fn create_bare(folder: &Path, format: ObjectFormat, shallow: &[Oid], more_config: &str) -> Result<()> {
    let format = if format == ObjectFormat::Sha256 { "sha256" } else { "sha1" };
    let config = format!("[extensions]\nobjectformat = {format}\n[core]\nrepositoryformatversion = 1\n{more_config}");
    files::write(&folder.join("config"), config)?;
    files::write(&folder.join("HEAD"), "ref: refs/heads/unused\n")?;
    set_shallow(folder, shallow)?;
    ["objects/pack", "refs"].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)).cannot("create", folder))
}

pub(crate) fn set_shallow(folder: &Path, shallow: &[Oid]) -> Result<()> {
    if shallow.is_empty() {
        return Ok(());
    }
    files::write(&folder.join("shallow"), shallow.iter().map(|id| format!("{id}\n")).collect::<String>())
}

/// The content of an `objects/info/alternates` that lends the user's objects.
pub(crate) fn alternates(user: &Repository) -> Vec<u8> {
    [bytes_of(&objects_of(user)), b"\n"].concat()
}

pub(crate) fn objects_of(repository: &Repository) -> PathBuf {
    repository.commondir().join("objects")
}

fn settings(folder: &Path, user: &Repository, files: Files) -> Result<BTreeMap<String, Vec<String>>> {
    let mut settings = BTreeMap::new();
    let mut set = |name: &str, value: &str| settings.insert(name.to_owned(), vec![value.to_owned()]);
    set("core.repositoryformatversion", "1");
    if user.object_format() == ObjectFormat::Sha256 {
        set("extensions.objectformat", "sha256");
    }
    if files == Files::Checkout {
        set("core.filemode", "true");
        set("core.ignorecase", &folder.join("head").exists().to_string());
        set("core.precomposeunicode", "true");
        set("user.name", NAME);
        set("user.email", EMAIL);
        // No one is there to unlock a key, and no background process should outlive the agent.
        for name in ["commit.gpgsign", "tag.gpgsign", "core.fsmonitor", "maintenance.auto"] {
            set(name, "false");
        }
        set("gc.auto", "0");
    }

    user.config()?.entries(None)?.for_each(|entry| {
        let name = String::from_utf8_lossy(entry.name_bytes());
        let of_remote = name.strip_prefix("remote.").and_then(|rest| rest.rsplit_once('.')).map(|(_, key)| key);
        if CARRIED.contains(&&*name)
            || (files == Files::User && FILE_SYSTEM.contains(&&*name))
            || of_remote.is_some_and(|key| CARRIED_FOR_REMOTES.contains(&key))
        {
            let values = settings.entry(name.to_string()).or_default();
            if of_remote.is_none() {
                values.clear();
            }
            values.push(if entry.has_value() {
                String::from_utf8_lossy(entry.value_bytes()).into()
            } else {
                "true".into()
            });
        }
    })?;
    Ok(settings)
}

/// Gives each of the git directories a copy of the user's branches, tags and remote branches.
pub(crate) fn copy_refs(user: &Repository, folders: &[&Path]) -> Result<()> {
    let mut packed = Vec::new();
    for reference in user.references()? {
        let reference = reference?;
        let name = reference.name_bytes();
        let is_kept_work =
            name.strip_prefix(b"refs/heads/").is_some_and(|name| branch::is_ours(&String::from_utf8_lossy(name)));
        if is_kept_work || !(reference.is_branch() || reference.is_tag() || reference.is_remote()) {
            continue;
        }
        if let Some(id) = reference.target() {
            packed.extend([format!("{id} ").as_bytes(), name, b"\n"].concat());
        } else if let Some(target) = reference.symbolic_target_bytes() {
            let content = [b"ref: ", target, b"\n"].concat();
            folders.iter().try_for_each(|folder| files::write(&folder.join(path_from(name)), &content))?;
        }
    }
    folders.iter().try_for_each(|folder| files::write(&folder.join("packed-refs"), &packed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_reads_back_from_a_config_as_it_was() {
        let odd = " a\\b\"c\" # d;\n[core]\n\tfsmonitor = e\\";
        let settings =
            [("remote.a.b\"]\\.url", vec![odd, "second"]), ("user.email", vec![""]), ("user.name", vec![odd])];
        let file = tempfile::NamedTempFile::new().unwrap();
        let owned =
            settings.iter().map(|(name, values)| (name.to_string(), values.iter().map(|it| it.to_string()).collect()));
        fs::write(&file, config_text(owned)).unwrap();

        let wanted = settings.iter().flat_map(|(name, values)| values.iter().map(move |it| format!("{name}\n{it}\0")));
        let (wanted, mut by_libgit2) = (wanted.collect::<String>(), String::new());
        let config = git2::Config::open(file.path()).unwrap();
        let note = |entry: &git2::ConfigEntry| {
            by_libgit2 += &String::from_utf8_lossy(&[entry.name_bytes(), b"\n", entry.value_bytes(), b"\0"].concat());
        };
        config.entries(None).unwrap().for_each(note).unwrap();
        assert_eq!(by_libgit2, wanted);
        let by_git =
            std::process::Command::new("git").args(["config", "-z", "--list", "--file"]).arg(file.path()).output();
        assert_eq!(String::from_utf8(by_git.unwrap().stdout).unwrap(), wanted);
    }
}
