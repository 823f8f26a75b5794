//! What each well-known agent needs in order to work unattended.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::{bridge::SERVER, omp_project};
use crate::{
    sandbox::{Host, Program},
    tools::ToolDefinition,
};

/// In milliseconds: longer than any of our tools can take.
const TOOL_PATIENCE: u64 = 3_700_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Preset {
    Claude,
    Codex,
    Gemini,
    Omp,
    OpenCode,
}

/// What a preset is told about the process that it prepares.
pub(super) struct Setting<'a> {
    /// An empty folder for this process alone.
    pub(super) scratch: &'a Path,
    pub(super) workspace: &'a Path,
    pub(super) cwd: &'a Path,
    /// Otherwise it is to have no tool but those of our MCP server.
    pub(super) own_tools: bool,
    /// The folders that it writes to.
    pub(super) state: &'a [PathBuf],
    /// The user lets it load what the project has for it.
    pub(super) project_settings: bool,
}

impl Preset {
    pub(super) const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Gemini, Self::Omp, Self::OpenCode];

    /// Also the name of the program that its users know.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Omp => "omp",
            Self::OpenCode => "opencode",
        }
    }

    /// The command, and for an agent that speaks ACP only through an adapter, that adapter's package.
    fn usual_command(self) -> (&'static [&'static str], Option<&'static str>) {
        match self {
            Self::Claude => (&["claude-agent-acp"], Some("@agentclientprotocol/claude-agent-acp@0.117.1")),
            Self::Codex => (&["codex-acp"], Some("@agentclientprotocol/codex-acp@2.14.1")),
            Self::Gemini => (&["gemini", "--acp"], None),
            Self::Omp => (&["omp", "acp"], None),
            Self::OpenCode => (&["opencode", "acp"], None),
        }
    }

    pub(super) fn command(self, is_installed: impl Fn(&str) -> bool) -> Vec<String> {
        match self.usual_command() {
            (usual, Some(adapter)) if !is_installed(usual[0]) && is_installed(self.name()) && is_installed("npx") => {
                ["npx", "--yes", "--prefer-offline", adapter].map(String::from).into()
            }
            (usual, _) => usual.iter().map(|&word| word.to_owned()).collect(),
        }
    }

    /// The agent that a user's own command starts, if it is one of these.
    pub(super) fn run_by(command: &[String]) -> Option<Self> {
        let programs = || command.iter().filter_map(|word| word.rsplit('/').next()?.split('@').next());
        let is_run = |preset: &Self| preset.usual_command().0.iter().all(|word| programs().any(|it| it == *word));
        Self::ALL.into_iter().find(is_run)
    }

    pub(super) fn install(self) -> &'static str {
        match self {
            Self::Claude => "npm install -g @agentclientprotocol/claude-agent-acp",
            Self::Codex => "npm install -g @agentclientprotocol/codex-acp",
            Self::Gemini => "npm install -g @google/gemini-cli",
            Self::Omp => "bun install -g @oh-my-pi/pi-coding-agent",
            Self::OpenCode => "npm install -g opencode-ai",
        }
    }

    pub(super) fn tiers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Claude => &[("small", "haiku"), ("medium", "sonnet"), ("big", "opus"), ("fable", "fable")],
            _ => &[],
        }
    }

    /// The folders that it writes to.
    pub(super) fn state(self, host: &Host) -> Vec<PathBuf> {
        let folder =
            |variable: &str, usual: &str| host.path_in(variable).or_else(|| Some(host.path_in("HOME")?.join(usual)));
        let xdg = |name: &str| {
            [("DATA", ".local/share"), ("STATE", ".local/state"), ("CACHE", ".cache"), ("CONFIG", ".config")]
                .map(|(kind, usual)| Some(folder(&format!("XDG_{kind}_HOME"), usual)?.join(name)))
        };
        let folders = match self {
            Self::Claude => vec![folder("CLAUDE_CONFIG_DIR", ".claude")],
            Self::Codex => vec![folder("CODEX_HOME", ".codex")],
            Self::Gemini => vec![folder("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini"))],
            Self::Omp => {
                let moved = xdg("omp").map(|it| it.filter(|it| it.exists()));
                let usual =
                    [host.path_in("HOME").map(|it| it.join(".omp")), folder("PI_CODING_AGENT_DIR", ".omp/agent")];
                usual.into_iter().chain(moved).collect()
            }
            Self::OpenCode => xdg("opencode").into(),
        };
        folders.into_iter().flatten().collect()
    }

    /// What lies in those folders and could have the user's next session run a command, outside any sandbox.
    pub(super) fn settings(self) -> &'static [&'static str] {
        match self {
            Self::Claude => {
                &["settings.json", "CLAUDE.md", "agents", "commands", "hooks", "local", "skills", "workflows"]
            }
            Self::Codex => &["config.toml", "hooks.json", "AGENTS.md", "rules"],
            Self::Gemini => &["settings.json", "trustedFolders.json", ".env", "GEMINI.md", "extensions", "policies"],
            Self::Omp => &[
                "config.yml",
                "models.yml",
                "mcp.json",
                ".env",
                "agents",
                "extensions",
                "hooks",
                "plugins",
                "skills",
                "tools",
                "workflows",
            ],
            Self::OpenCode => &["opencode.json", "opencode.jsonc", "AGENTS.md", "plugin", "plugins", "tool", "tools"],
        }
    }

    /// Whether it is kept from the project's settings in a way that also hides the project's instructions.
    pub(super) fn lacks_guidance(self) -> bool {
        self != Self::Omp
    }

    /// Completes the command and its environment. This blocks.
    pub(super) fn prepare(self, program: &mut Program, setting: &Setting) -> io::Result<()> {
        let Setting { scratch, workspace, cwd, own_tools, .. } = *setting;
        let path = |name: &str| scratch.join(name).display().to_string();
        let file = |name: &str, text: &str| fs::write(scratch.join(name), text).map(|()| path(name));
        let (mut arguments, mut env) = (Vec::<String>::new(), Vec::<(&str, String)>::new());
        match self {
            Self::Claude => {
                // A subscription's token is the agent's own login, and no key of ours.
                program.pass_env.push("CLAUDE_CODE_OAUTH_TOKEN".into());
                env.extend([("CLAUDE_CODE_TMPDIR", path("")), ("ENABLE_TOOL_SEARCH", "false".into())]);
            }
            Self::Codex => {
                let untrusted = json!({ "trust_level": "untrusted" });
                let projects = [workspace, cwd].map(|it| (it.display().to_string(), untrusted.clone()));
                let mut config = json!({ "projects": Value::Object(projects.into_iter().collect()) });
                if !own_tools {
                    config["web_search"] = "disabled".into();
                    config["features"] = json!({
                        "shell_tool": false, "unified_exec": false, "view_image": false, "multi_agent": false,
                        "apps": false, "plugins": false, "goals": false,
                    });
                }
                // Its own sandbox cannot be set up inside ours.
                env.extend([("INITIAL_AGENT_MODE", "agent-full-access".into()), ("CODEX_CONFIG", config.to_string())]);
            }
            Self::Gemini => {
                // It starts no MCP server in a folder that it does not trust. Where the project has settings that trust
                // would bring into force, that stays the user's decision.
                let folders = cwd.ancestors().filter(|folder| folder.starts_with(workspace));
                if !folders.flat_map(|it| [it.join(".gemini"), it.join(".env")]).any(|it| it.exists()) {
                    env.push(("GEMINI_CLI_TRUST_WORKSPACE", "true".into()));
                }
                env.push(("GEMINI_SANDBOX", "false".into()));
                if !own_tools {
                    let policy = "[[rule]]\ntoolName = '*'\ndecision = 'deny'\npriority = 998\n\
                                  [[rule]]\ntoolName = 'mcp_*'\ndecision = 'allow'\npriority = 999\n";
                    arguments.extend(["--allowed-mcp-server-names".into(), SERVER.into()]);
                    arguments.extend(["--policy".into(), file("policy.toml", policy)?]);
                }
            }
            Self::Omp => {
                let mut config = omp_project::settings_against(setting)?;
                // Left on, this keeps MCP tools out of the model's list of tools.
                config["tools"] = json!({ "xdev": false });
                let config = file("config.yml", &config.to_string())?;
                // Linked plugins would bring their tools, our own workflow tool among them.
                arguments.extend(["--no-extensions".into(), "--config".into(), config]);
                arguments.extend(["--session-dir".into(), path("")]);
                arguments.extend((!own_tools).then(|| "--no-tools".into()));
                env.extend([("PI_NO_TITLE", "1".into()), ("OMP_MCP_TIMEOUT_MS", TOOL_PATIENCE.to_string())]);
            }
            Self::OpenCode => {
                let mut config = json!({ "experimental": { "mcp_timeout": TOOL_PATIENCE } });
                // Naming a session takes a request that its usage leaves out.
                config["agent"] = json!({ "title": { "disable": true } });
                config["permission"] = match own_tools {
                    true => json!({ "question": "deny" }),
                    false => json!({ "*": "deny", format!("{SERVER}_*"): "allow" }),
                };
                env.push(("OPENCODE_CONFIG_CONTENT", config.to_string()));
                env.extend(
                    ["OPENCODE_DISABLE_PROJECT_CONFIG", "OPENCODE_DISABLE_AUTOUPDATE"].map(|it| (it, "1".into())),
                );
            }
        }
        program.command.extend(arguments);
        program.env.extend(env.into_iter().map(|(name, value)| (name.to_owned(), value)));
        // npx and bun take settings, and programs to run, from the folder that they start in.
        program.folder = Some("/".into());
        Ok(())
    }

    /// Gemini hides a server's tool along with its own of the same name, so it gets those two under other spellings.
    pub(super) fn lend(self, tool: &mut ToolDefinition) {
        match (self, tool.name.as_str()) {
            (Self::Gemini, "glob") => tool.name = "find".into(),
            (Self::Gemini, "web_fetch") => tool.name = "webfetch".into(),
            _ => {}
        }
    }

    /// The `_meta` of a new session.
    pub(super) fn session_meta(self, own_tools: bool) -> Option<Value> {
        let mut options = json!({
            "disallowedTools": ["Workflow", "AskUserQuestion", "EnterPlanMode", "EnterWorktree", "CronCreate", "ScheduleWakeup"],
            "settingSources": ["user"],
            "settings": { "sandbox": { "enabled": false } },
            "persistSession": false,
        });
        if !own_tools {
            (options["tools"], options["strictMcpConfig"]) = (json!([]), true.into());
        }
        (self == Self::Claude).then(|| json!({ "claudeCode": { "options": options } }))
    }

    /// The mode in which it works, and asks us before it acts, whatever the user's own default is.
    pub(super) fn mode(self) -> Option<&'static str> {
        match self {
            Self::Claude | Self::Gemini | Self::Omp => Some("default"),
            Self::Codex | Self::OpenCode => None,
        }
    }
}
