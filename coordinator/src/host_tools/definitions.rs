//! What a model is told about the tools. Hosts cut a description at about 2 KB.

use serde_json::{Value, json};

use super::Manner;

pub(super) const WORKFLOW: &str = "workflow";
pub(super) const CONTROL: &str = "workflow_control";

pub struct Definition {
    pub name: &'static str,
    pub title: &'static str,
    pub description: String,
    pub input_schema: Value,
    pub output_schema: Value,
}

const WORKFLOW_DESCRIPTION: &str = "\
Runs a workflow: a JavaScript script that directs many LLM agents, each with file, shell and web tools in this \
project. It costs money and its agents may edit files, so use it when the user asks for a workflow or for work by \
many agents.

Give one of `script`, `scriptPath` and `name`. Prefer a built-in to a script of your own: deep-research {question}, \
adversarial-review {task}, code-review {target?: PR number, range or path; by default the uncommitted changes}, \
multi-perspective {topic, perspectives?}, codebase-audit {scope, checks?}.

A script (the workflow-authoring skill has the whole contract):
export const meta = { name: 'audit', description: 'Check each module' }; // first, and a plain literal
phase('Check');
const notes = await parallel(args.map((dir) => () => agent(`Audit ${dir}`, { label: dir })));
return { notes }; // plain JSON

agent(prompt, {label, schema, tier, model, agentType, readOnly, isolation: 'worktree'}) gives text, or an object that \
fits `schema`, or null if it failed. An agent knows only its prompt. parallel(thunks) waits for all; \
pipeline(items, ...stages) takes each item through the stages. Also log(), checkpoint(), workflow(name, args) and \
budget. There are no imports, files, timers, Date.now() or Math.random().";

const AFTERWARDS: &str = "\
Always tell the user of `failures` and of `worktrees`. To mend or extend a run, edit the file at its scriptPath, and \
pass that with `resumeFromRunId`: finished calls that are unchanged are not paid for again.";

const CONTROL_DESCRIPTION: &str = "\
Follows and steers workflow runs. Every action but `list` and `workflows` needs `runId`.
- list: this project's newest runs. workflows: the saved and built-in workflows, with their parameters.
- status: how far a run has come.
- wait: returns when the run ends, pauses or asks a question, or after `timeoutMs`. Call it again while the run is \
running. It gives the result.
- result: the whole result in pages, when it was too long for `wait`.
- answer: answers a question of the run's. Ask the user: never answer in their place.
- pause: finishes the requests in flight and starts nothing more. stop: cancels at once.
- resume: goes on from a pause, a crash, a failure or a stop, and reuses the finished work. It may give a new runId.
Each run lists its `allowedActions`.";

pub fn definitions(manner: Manner) -> [Definition; 2] {
    let (ending, background) = match manner {
        Manner::Polled => (
            "By default this returns a runId at once, and nothing tells you when the run ends: call workflow_control \
             with `wait`.",
            "True",
        ),
        Manner::Delivered => {
            ("By default this returns a runId at once, and the result arrives later as a message. Do not poll.", "True")
        }
        Manner::Jobs | Manner::Foreground => ("By default this waits for the run, and gives its result.", "False"),
    };
    let background =
        format!("{background} by default. With false the call waits for the result, and cancelling it pauses the run.");
    let field = |kind: &str, description: &str| json!({ "type": kind, "description": description });
    let at_least =
        |least: u32, description: &str| json!({ "type": "integer", "minimum": least, "description": description });
    let any = |description: &str| json!({ "description": description });
    let reuse = json!({
        "type": "string",
        "enum": ["anyway", "prefix", "none"],
        "description": "For a resume that was refused because files have changed: `anyway` keeps the earlier answers, \
                        and `none` runs everything again. `prefix` keeps only the calls before the first change.",
    });
    let workflow = json!({
        "script": field("string", "The workflow's JavaScript."),
        "scriptPath": field("string", "A script's file, relative to the project's folder."),
        "name": field("string", "A saved or built-in workflow."),
        "meta": field("object", "`{ name, description }`, for a script that does not declare it."),
        "args": any("The script's `args`: any JSON value."),
        "background": field("boolean", &background),
        "run_in_background": field("boolean", "The same as `background`."),
        "resumeFromRunId": field("string", "Reuse this run's finished calls. What you leave out, script and args too, stays as it was."),
        "reuse": reuse,
        "concurrency": at_least(1, "Agents at once. 8 by default."),
        "maxAgents": at_least(1, "Agents in all. 1000 by default."),
        "agentRetries": at_least(0, "Further tries for an agent that fails, up to 3."),
        "agentTimeoutMs": at_least(1, "The limit for one try of an agent."),
        "tokenBudget": at_least(1, "Start no agent once this many tokens are spent. Only if the user gave a budget."),
        "outputBudget": at_least(1, "The same, for output tokens alone."),
        "maxCost": field("number", "A ceiling in US dollars. Only if the user gave one."),
        "model": field("string", "`provider/id`, for the calls that name no model."),
        "runner": field("string", "What hosts the agents: `native`, or an agent with its own login, such as `claude` or `codex`."),
        "dryRun": field("boolean", "Call no model and no tool, to try a script's logic for free."),
    });
    let control = json!({
        "action": { "type": "string", "enum": super::control::ACTIONS },
        "runId": field("string", "A run's id."),
        "timeoutMs": at_least(0, "For `wait`. 50000 by default, since many hosts give a call a minute."),
        "offset": at_least(0, "For `result`: the `nextOffset` of the page before."),
        "answer": any("For `answer`: true or false, text, or one of the choices."),
        "call": at_least(0, "For `answer`: which question, when several are open. The oldest by default."),
        "reuse": reuse,
    });
    let allowed = json!({ "type": "array", "items": { "type": "string" } });
    let run = json!({
        "runId": { "type": "string" },
        "status": { "type": "string", "enum": ["running", "paused", "interrupted", "completed", "failed", "aborted"] },
        "result": any("What the script returned. Absent until then, and when it is too long: see `resultPreview`."),
        "scriptPath": field("string", "The script, in a file that may be edited."),
        "transcriptDir": field("string", "Holds journal.jsonl and each agent's transcript."),
        "failures": field("array", "The calls that failed, whatever the script made of that."),
        "worktrees": field("array", "Work that isolated agents left on branches, and that has not been applied."),
        "allowedActions": allowed,
    });
    let answer = json!({
        "action": { "type": "string" },
        "result": field("string", "ok, paused, resumed, stopped, answered or error."),
        "run": { "type": "object", "properties": run },
        "runs": { "type": "array" },
        "allowedActions": allowed,
    });
    [
        Definition {
            name: WORKFLOW,
            title: "Run a workflow",
            description: format!("{WORKFLOW_DESCRIPTION}\n\n{ending} {AFTERWARDS}"),
            input_schema: json!({ "type": "object", "properties": workflow }),
            output_schema: json!({ "type": "object", "properties": run }),
        },
        Definition {
            name: CONTROL,
            title: "Follow and steer workflow runs",
            description: CONTROL_DESCRIPTION.into(),
            input_schema: json!({ "type": "object", "properties": control, "required": ["action"] }),
            output_schema: json!({ "type": "object", "properties": answer, "required": ["action", "result"] }),
        },
    ]
}
