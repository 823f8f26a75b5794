//! Following each page from top to bottom, in one shell, as its reader would.

use std::{env, fs, iter::once, path::Path};

use convoke_test_redis::Redis;

use super::{
    assert_no,
    pages::{Block, Page, ROOT, pages},
};
use crate::{harness::*, server::ADMIN_TOKEN};

/// A server takes a free port in place of the usual one, and is left running as if in another terminal.
const PRELUDE: &str = r#"
set -euo pipefail
trap 'for pid in ${SERVERS-}; do kill "$pid"; wait "$pid" || true; done' EXIT
newest() { convoke ls --json | jq -r '.[0].runId'; }
convoke() {
  case $1 in
    serve | team) set -- "$@" --listen 0 ;;
    worker) ;;
    *) command convoke "$@"; return ;;
  esac
  local ready=$HOME/ready line
  mkfifo "$ready"
  "$CONVOKE" "$@" --json >"$ready" &
  SERVERS="$! ${SERVERS-}"
  read -r line <"$ready"
  rm "$ready"
  [[ $1 == worker ]] || PORT=$(jq -r '.url | split(":")[-1]' <<<"$line")
}
"#;
const REDIS_URL: &str = "redis://:PASSWORD@127.0.0.1:6379";

/// A repository on a branch that is ahead of `main`, with the files that the pages speak of.
fn reader() -> Project {
    let project = Project::new();
    fs::remove_dir_all(&project.state).unwrap();
    project.write("review.js", fs::read(Path::new(ROOT).join("docs/examples/review.js")).unwrap());
    for path in ["README.md", "src/a.js", "src/b.js", "src/billing/tax.js"] {
        project.write(path, "var one = 1;\n");
    }
    project.commit();
    project.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    project.git(&["checkout", "-qb", "feature"]);
    project.write("src/a.js", "var one = 2;\n");
    project.commit();

    let binary = Path::new(env!("CARGO_BIN_EXE_convoke"));
    let usual = env::var_os("PATH").unwrap();
    let path = env::join_paths(once(binary.parent().unwrap().into()).chain(env::split_paths(&usual))).unwrap();
    project.set_env("PATH", path.to_str().unwrap());
    project.set_env("CONVOKE", binary.to_str().unwrap());
    project.set_env("CONVOKE_TOKEN", ADMIN_TOKEN);
    project.set_env("ANTHROPIC_API_KEY", "the-readers-key");
    project.set_env("ANTHROPIC_BASE_URL", &project.model.base_url(Api::Anthropic));
    project.model.script(diligent);
    project
}

/// Reads a file or, where it may, makes one and commits it if so told. Then it answers in whatever form is asked.
fn diligent(request: &Request) -> Reply {
    let tools = request.body["tools"].as_array().unwrap();
    let schema = tools.iter().find(|tool| tool["name"] == "structured_output").map(|tool| &tool["input_schema"]);
    let commits = schema.is_some_and(|schema| schema["properties"]["commit"].is_object());
    match (request.results.last(), schema) {
        (None, _) if commits => {
            bash("mktemp note-XXXXXX >/dev/null && git add -A && git commit -qm Note && git rev-parse HEAD")
        }
        (None, _) if request.tools.contains(&"write".into()) => bash("mktemp note-XXXXXX"),
        (None, _) => Reply::call("read", json!({ "path": "README.md" })),
        (Some(result), Some(schema)) => Reply::call("structured_output", fitting(schema, result.trim())),
        (Some(result), None) => Reply::text(result),
    }
}

fn fitting(schema: &Value, text: &str) -> Value {
    let field = |(name, schema): (&String, &Value)| {
        let is_address = ["url", "sources"].contains(&name.as_str());
        (name.clone(), fitting(schema, if is_address { "https://example.invalid/page" } else { text }))
    };
    match (schema["enum"].as_array(), schema["type"].as_str().unwrap_or_default()) {
        // The last is the mildest.
        (Some(choices), _) => choices.last().unwrap().clone(),
        (_, "object") => schema["properties"].as_object().into_iter().flatten().map(field).collect(),
        (_, "array") => json!([fitting(&schema["items"], text)]),
        (_, "integer" | "number") => json!(1),
        (_, "boolean") => json!(true),
        _ => json!(text),
    }
}

/// A script that is saved nowhere gets a dry run.
fn as_commands(block: &Block) -> Option<String> {
    let here = |text: &str| format!("<<'END OF BLOCK'\n{text}END OF BLOCK\n");
    match (block.language.as_str(), &block.path) {
        ("sh", _) if block.cannot_run => None,
        ("sh", _) => {
            Some(block.text.replace("<id>", "$(newest)").replace("<run id>", "$(newest)").replace(":7420", ":$PORT"))
        }
        (_, Some(path)) => Some(format!("mkdir -p \"$(dirname {path})\"; cat >{path} {}", here(&block.text))),
        ("js", None) => {
            let meta = if block.text.contains("export const meta") { "" } else { META };
            Some(format!("convoke run - --dry-run {}", here(&format!("{meta}{}", block.text))))
        }
        _ => None,
    }
}

/// Gives what went wrong.
fn follow(page: &Page) -> Option<String> {
    let mut commands: String = page.blocks.iter().filter_map(as_commands).collect();
    if commands.is_empty() {
        return None;
    }
    let redis = commands.contains(REDIS_URL).then(|| Redis::start(&[]));
    if let Some(redis) = &redis {
        commands = commands.replace(REDIS_URL, &redis.url());
    }
    let project = reader();
    let script = project.write("../page.sh", format!("{PRELUDE}set -v\n{commands}"));
    let (code, Output { err, .. }) = Process::spawn(project.program("bash").arg(script)).wait();
    let last: Vec<_> = err.lines().skip(err.lines().count().saturating_sub(25)).collect();
    (code != Some(0)).then(|| {
        format!(
            "{} ended with {code:?}. If no test can run that block, open it with ```sh needs …\n{}",
            page.name,
            last.join("\n")
        )
    })
}

#[test]
fn every_page_can_be_followed() {
    assert_no(pages().iter().filter_map(follow));
}
