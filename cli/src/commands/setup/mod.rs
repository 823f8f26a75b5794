//! `setup`: giving an agent host `convoke mcp` or a plugin, and installing the skills for it.

mod claude;
mod codex;
mod dsh;
mod plugin;
mod skills;

use std::{
    env, fs,
    path::{self, PathBuf},
};

use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::{
    Outcome,
    client::Target,
    config::{Config, Folders},
    exit::{Error, Exit},
    ui::{self, Palette, report, text},
};

/// What the server is called in a host's settings.
const NAME: &str = "convoke";
/// The plugin that ours takes the place of.
const OMPS_OWN: &str = "omp-dynamic-workflows";

#[derive(Args)]
pub(crate) struct SetupArgs {
    #[arg(ignore_case = true)]
    host: Host,
    /// Take the server or plugin, and the skills out again
    #[arg(long)]
    remove: bool,
    /// Replace skills or plugin files of the same names that are not Convoke's, or that have been edited
    #[arg(long, conflicts_with = "remove")]
    force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Host {
    #[value(alias = "claude-code")]
    Claude,
    Codex,
    Dsh,
    Omp,
}

/// How a host starts the server.
struct Launcher {
    command: String,
    /// Set in its environment. None of them is a secret.
    settings: Vec<(&'static str, String)>,
    /// The variables that it needs from the host's own environment.
    inherited: Vec<String>,
}

pub(super) fn setup(target: &Target, SetupArgs { host, remove, force }: SetupArgs, json: bool) -> Outcome {
    let home = env::home_dir().ok_or_else(|| Error::refused("there is no home folder. Set HOME"))?;
    let launcher = (!remove).then(|| Launcher::of(target)).transpose()?;
    let (title, settings, skills_folder) = match host {
        Host::Claude => {
            let moved = folder_in("CLAUDE_CONFIG_DIR");
            let settings = moved.as_ref().unwrap_or(&home).join(".claude.json");
            ("Claude Code", settings, moved.unwrap_or_else(|| home.join(".claude")).join("skills"))
        }
        Host::Codex => {
            let own = folder_in("CODEX_HOME").unwrap_or_else(|| home.join(".codex"));
            ("Codex", own.join("config.toml"), own.join("skills"))
        }
        Host::Dsh => {
            let own = folder_in("DSH_HOME").unwrap_or_else(|| home.join(".dsh"));
            ("DSH", own.join(NAME), own.join("skills"))
        }
        Host::Omp => {
            let own = folder_in("PI_CODING_AGENT_DIR").unwrap_or_else(|| home.join(".omp/agent"));
            ("omp", own.join("extensions").join(NAME), own.join("skills"))
        }
    };
    let mut edited = Vec::new();
    let mut install = |host| {
        let plugin = plugin::install(&settings, host, launcher.as_ref(), force)
            .map_err(|error| Error::failed(format!("cannot write {}: {error}", settings.display())))?;
        edited = plugin.left;
        Ok::<_, Error>(plugin.changed)
    };
    let (what, registered) = match host {
        Host::Claude => ("MCP server", claude::register(&settings, launcher.as_ref())?),
        Host::Codex => ("MCP server", codex::register(&settings, launcher.as_ref())?),
        // DSH does not start while it is told to load a plugin that is not there.
        Host::Dsh if remove => ("plugin", dsh::register(&settings, false)? | install("dsh")?),
        Host::Dsh => ("plugin", install("dsh")? | dsh::register(&settings, true)?),
        Host::Omp => ("plugin", install("omp")?),
    };
    let mut skills = skills::install(&skills_folder, !remove, force)
        .map_err(|error| Error::failed(format!("cannot write the skills in {}: {error}", skills_folder.display())))?;
    skills.left.extend(edited);

    let said = |changed| match (changed, remove) {
        (true, false) => "written to",
        (true, true) => "removed from",
        (false, false) => "up to date in",
        (false, true) => "not in",
    };
    ui::say(&text::block(&format!("The {what} is {} {}.\n", said(registered), settings.display())));
    ui::say(&text::block(&format!("The skills are {} {}.\n", said(skills.changed), skills_folder.display())));
    for path in &skills.left {
        let way_out = if remove { "" } else { ". --force replaces it" };
        let note = format!("{} is not as Convoke wrote it, and was left alone{way_out}", path.display());
        ui::say(&report::note(&note, Palette::stderr()));
    }
    if matches!(host, Host::Omp)
        && !remove
        && let Some(package) = omps_own_plugin(&home)
    {
        let note = format!(
            "{OMPS_OWN} is installed too, and has the same tools and commands. Finish its runs, then run \
             `omp plugin uninstall {package}`"
        );
        ui::say(&report::note(&note, Palette::stderr()));
    }
    if registered && !remove {
        // `doctor` cannot see the model that a plugin's host lends, and would call its absence a problem.
        let next = match host {
            Host::Claude | Host::Codex => "`convoke doctor` checks that one could run",
            Host::Dsh | Host::Omp => "Its agents use the conversation's model",
        };
        ui::say(&format!("Restart {title}, and ask it for a workflow. {next}.\n"));
    }
    if json {
        let (settings, folder) = (settings.display().to_string(), skills_folder.display().to_string());
        let left: Vec<_> = skills.left.iter().map(|path| path.display().to_string()).collect();
        ui::print_json(
            &json!({ "settings": settings, "skills": folder, "changed": registered || skills.changed, "left": left }),
        )?;
    }
    Ok(Exit::Done)
}

impl Launcher {
    fn of(target: &Target) -> Result<Self, Error> {
        let own = env::current_exe().and_then(|path| path.canonicalize()).map_err(Error::failed)?;
        // A package manager's link outlasts an upgrade, and what it points to does not.
        let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join(NAME))
            .find(|path| path.is_absolute() && path.canonicalize().is_ok_and(|real| real == own));
        let home = folder_in("CONVOKE_HOME").map(|home| ("CONVOKE_HOME", home.display().to_string()));

        let folders = Folders::find()?;
        let config = Config::load_own(&folders)?;
        let mut inherited = config.equipment(&folders)?.tools.secret_variables().to_vec();
        inherited.extend(config.split(&folders)?.1.variables());
        inherited.extend(PASSED_ON.split_whitespace().map(str::to_owned));
        let settings = home.into_iter().chain(target.as_variables()?).collect();
        Ok(Self { command: on_path.unwrap_or(own).display().to_string(), settings, inherited })
    }
}

/// What Convoke and the programs that it starts read, besides the variables of providers and tools.
const PASSED_ON: &str = "CONVOKE_SERVER CONVOKE_SERVER_CA CONVOKE_TOKEN CONVOKE_HOME XDG_CONFIG_HOME XDG_DATA_HOME \
                         CLAUDE_CONFIG_DIR CLAUDE_CODE_OAUTH_TOKEN CODEX_HOME GEMINI_CLI_HOME PI_CODING_AGENT_DIR \
                         SEARXNG_URL GH_TOKEN GITHUB_TOKEN HTTPS_PROXY HTTP_PROXY NO_PROXY SSL_CERT_FILE \
                         OTEL_EXPORTER_OTLP_ENDPOINT OTEL_EXPORTER_OTLP_HEADERS OTEL_EXPORTER_OTLP_PROTOCOL";

/// Its package's name, if `omp plugin install` has added it.
fn omps_own_plugin(home: &path::Path) -> Option<String> {
    let roots = [Some(home.join(".omp")), folder_in("XDG_DATA_HOME").map(|data| data.join("omp"))];
    roots.iter().flatten().find_map(|root| {
        let listed: Value = serde_json::from_slice(&fs::read(root.join("plugins/package.json")).ok()?).ok()?;
        let mut packages = listed["dependencies"].as_object()?.iter();
        packages.find(|(name, source)| format!("{name} {source}").contains(OMPS_OWN)).map(|(name, _)| name.clone())
    })
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(variable)?).ok()
}
