//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};

use crate::{
    client::Target,
    commands::{
        ListArgs, McpArgs, ModelsCommand, SaveArgs, ServeArgs, SetupArgs, TeamArgs, TokensCommand, WorkerArgs,
        WorkersCommand, WorkflowsCommand,
    },
    units,
};

const EXIT_CODES: &str = "Exit codes: 0 completed, 1 failed, 2 refused (nothing ran), 3 completed with failures, 4 paused, \
     5 server unreachable or token refused, 130 stopped.";

/// Runs JavaScript workflows of LLM agents, and never pays for the same work twice.
#[derive(Parser)]
#[command(name = "convoke", version, after_help = EXIT_CODES, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print JSON
    #[arg(long, global = true, display_order = 100)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) target: Target,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a workflow and follow it
    #[command(after_help = EXIT_CODES)]
    Run {
        /// A script, the name of a saved workflow, or - for standard input
        #[arg(value_hint = ValueHint::FilePath)]
        workflow: String,
        #[command(flatten)]
        flags: RunFlags,
    },
    /// Continue a paused or interrupted run, or run one again and reuse its finished work
    #[command(after_help = EXIT_CODES)]
    Resume(ResumeArgs),
    /// Validate a script and print its outline, without running it
    Check {
        /// A script, the name of a saved workflow, or - for standard input
        #[arg(value_hint = ValueHint::FilePath)]
        workflow: String,
    },
    /// List runs, newest first
    Ls(ListArgs),
    /// Show a run, or one of its agents
    Show {
        #[command(flatten)]
        run: RunOrNewest,
        /// Show this agent's prompt, transcript and answer
        #[arg(long, value_name = "N")]
        agent: Option<u32>,
    },
    /// Follow a run until it comes to rest
    Watch(RunOrNewest),
    /// Browse and control runs in the terminal
    Ui {
        /// The run to start at: its id, or the start of one
        id: Option<String>,
    },
    /// Write a run's script, journal and transcripts to a folder
    Export {
        #[command(flatten)]
        run: RunId,
        dir: PathBuf,
        /// Replace an earlier export in that folder
        #[arg(long)]
        force: bool,
    },
    /// Let a run's requests in flight finish, and start nothing more
    Pause(RunId),
    /// Cancel a run's agents at once and end it
    Stop(RunId),
    /// Answer a run's checkpoint
    Answer {
        #[command(flatten)]
        run: RunId,
        /// JSON, or plain text
        #[arg(allow_negative_numbers = true)]
        value: String,
        /// Which question, when several are open [default: the oldest]
        #[arg(long, value_name = "N")]
        call: Option<u32>,
    },
    /// Cancel one agent; the script gets null for it
    Cancel(AgentId),
    /// Start one agent again from its prompt
    Restart(AgentId),
    /// Send an agent a message, which it reads on its next turn
    Message {
        #[command(flatten)]
        agent: AgentId,
        #[arg(required = true)]
        text: Vec<String>,
    },
    /// Merge a run's kept work into the working tree
    Apply(KeptSelection),
    /// List kept work: that of isolated agents, and the edits of a team's runs
    Kept {
        /// A run's id, or the start of one [default: every run]
        id: Option<String>,
    },
    /// Delete kept work: its worktrees and their branches
    Discard(KeptSelection),
    /// Delete runs
    Rm {
        /// Runs' ids, or the starts of them
        #[arg(required = true)]
        ids: Vec<String>,
        /// Also delete their kept work, which otherwise makes this refuse
        #[arg(long)]
        discard_work: bool,
    },
    /// Serve gRPC, HTTP and the console on one port
    Serve(ServeArgs),
    /// Host agents for a team, until a signal or `workers drain` makes it hand them over
    Worker(WorkerArgs),
    /// Start Redis, a coordinator and workers on this machine, until Ctrl-C
    Team(TeamArgs),
    /// List a server's workers and the jobs that wait for them, or drain one
    Workers {
        #[command(subcommand)]
        command: Option<WorkersCommand>,
    },
    /// Make, list and revoke a server's tokens
    Tokens {
        #[command(subcommand)]
        command: Option<TokensCommand>,
    },
    /// Save a run's script as a workflow that runs by name
    Save(SaveArgs),
    /// List the saved and built-in workflows, or show or delete one
    Workflows {
        #[command(subcommand)]
        command: Option<WorkflowsCommand>,
    },
    /// Show the models and tiers, or set a tier
    Models {
        #[command(subcommand)]
        command: Option<ModelsCommand>,
    },
    /// Give an agent host the tools `workflow` and `workflow_control`, over MCP on standard input and output
    Mcp(McpArgs),
    /// Give an agent host `convoke mcp` or a plugin, and install the skills for writing workflows
    Setup(SetupArgs),
    /// Check that a workflow could run here, and say how to mend what would stop it
    Doctor {
        /// Also ask each configured model for one word, which costs a little
        #[arg(long)]
        live: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// The background half of --detach
    #[command(hide = true)]
    Host,
    /// What an agent host's plugin starts and talks to
    #[command(hide = true)]
    Bridge {
        /// Print the tools and commands that a plugin registers
        #[arg(long)]
        manifest: bool,
    },
    /// The MCP server that an ACP agent is told to start
    #[command(hide = true)]
    ToolRelay { socket: PathBuf },
}

#[derive(Args)]
pub(crate) struct RunId {
    /// A run's id, or the start of one
    pub(crate) id: String,
}

/// Only for commands that leave the run as it is, since a shell script's empty variable also means the newest.
#[derive(Args)]
pub(crate) struct RunOrNewest {
    /// A run's id, or the start of one [default: this folder's newest]
    pub(crate) id: Option<String>,
}

#[derive(Args)]
pub(crate) struct AgentId {
    #[command(flatten)]
    pub(crate) run: RunId,
    /// The agent's number, as `convoke show` gives it
    pub(crate) agent: u32,
}

#[derive(Args)]
pub(crate) struct KeptSelection {
    #[command(flatten)]
    pub(crate) run: RunId,
    /// Only this agent's work; may be repeated
    #[arg(long = "agent", value_name = "N")]
    pub(crate) agents: Vec<u32>,
}

#[derive(Args)]
pub(crate) struct ResumeArgs {
    #[command(flatten)]
    pub(crate) run: RunId,
    /// Use this script in place of the run's own
    #[arg(long, value_name = "FILE")]
    pub(crate) script: Option<PathBuf>,
    /// Run this agent again, and whatever waited for it; may be repeated
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub(crate) rerun: Vec<u32>,
    /// What to reuse [default: every call whose causes are unchanged]
    #[arg(long, value_name = "RULE", ignore_case = true)]
    pub(crate) reuse: Option<Reuse>,
    /// Replay failed calls as they failed, instead of running them again
    #[arg(long)]
    pub(crate) keep_failures: bool,
    /// Show what would be reused and what would run first, and spend nothing
    #[arg(long, conflicts_with = "detach")]
    pub(crate) plan: bool,
    /// Run a dry run for real
    #[arg(long, conflicts_with = "dry_run")]
    pub(crate) no_dry_run: bool,
    #[command(flatten)]
    pub(crate) flags: RunFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Reuse {
    /// Only the calls before the first one that changed or failed
    Prefix,
    /// As the default, even though files have changed since
    Anyway,
    /// Nothing
    None,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Switch {
    On,
    Off,
}

#[derive(Args)]
pub(crate) struct RunFlags {
    /// The script's `args`: words make one string, and any key=value makes an object
    #[arg(value_name = "KEY=VALUE|WORD")]
    pub(crate) words: Vec<String>,
    /// The script's `args`, as JSON, as text, or from a file (@- for standard input)
    #[arg(long, value_name = "JSON|TEXT|@FILE", conflicts_with = "words", allow_hyphen_values = true)]
    pub(crate) args: Option<String>,
    /// The model for calls that name none
    #[arg(long, value_name = "PROVIDER/ID")]
    pub(crate) model: Option<String>,
    /// What hosts the sessions: native, or an agent with its own login (claude, codex, gemini, omp, opencode)
    #[arg(long, value_name = "NAME")]
    pub(crate) runner: Option<String>,
    /// Call no model and no tool: text calls echo their prompt, and schema calls get a value that fits
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// How long each call of a dry run takes
    #[arg(long, value_name = "TIME", value_parser = units::millis)]
    pub(crate) dry_run_delay: Option<u64>,
    /// Return as soon as the run exists, and leave it running in the background
    #[arg(long)]
    pub(crate) detach: bool,
    /// Ask nobody: a checkpoint takes its default, or else pauses the run
    #[arg(long)]
    pub(crate) headless: bool,
    /// Exit with 0, not 3, when the run completes with failures
    #[arg(long)]
    pub(crate) allow_failures: bool,
    /// Let agents write here too; may be repeated
    #[arg(long, value_name = "DIR", help_heading = "Sandbox")]
    pub(crate) allow_write: Vec<PathBuf>,
    /// With off, agents may write anywhere that you can [default: on]
    #[arg(long, value_name = "on|off", hide_possible_values = true, ignore_case = true, help_heading = "Sandbox")]
    pub(crate) sandbox: Option<Switch>,
    #[command(flatten)]
    pub(crate) workspace: crate::commands::upload::WorkspaceFlags,
    #[command(flatten)]
    pub(crate) limits: LimitFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitFlags {
    /// Agents at once [default: 8]
    #[arg(long, value_name = "N", value_parser = units::count::<u32>)]
    pub(crate) concurrency: Option<u32>,
    /// Agents and checkpoints in all [default: 1000]
    #[arg(long, value_name = "N", value_parser = units::count::<u32>)]
    pub(crate) max_agents: Option<u32>,
    /// Further tries for an agent that fails, up to 3 [default: 0]
    #[arg(long, value_name = "N")]
    pub(crate) retries: Option<u32>,
    /// The limit for one try of an agent, such as 90s
    #[arg(long, value_name = "TIME", value_parser = units::millis)]
    pub(crate) agent_timeout: Option<u64>,
    /// Start no agent once this many tokens are spent, such as 2m
    #[arg(long, value_name = "N", value_parser = units::count::<u64>)]
    pub(crate) token_budget: Option<u64>,
    /// Start no agent once this many output tokens are spent, such as 500k
    #[arg(long, value_name = "N", value_parser = units::count::<u64>)]
    pub(crate) output_budget: Option<u64>,
    /// Send no more requests once this many US dollars are spent
    #[arg(long, value_name = "USD", value_parser = units::dollars)]
    pub(crate) max_cost: Option<f64>,
    /// Drop the budgets and the cost ceiling of config.toml or of the earlier run
    #[arg(long)]
    pub(crate) no_budget: bool,
}
