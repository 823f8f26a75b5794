"""The cases of `wide` that need no model: start-up, and many or large runs, results and scripts."""

import json
from concurrent.futures import ThreadPoolExecutor

from clients import Http, Mcp, field
from figures import expect
from processes import ROOT, wait_until
from sites import META, Site

ONE_CALL = f'{META}return agent("hello");'
FAN_OUT = f"""{META}
const task = (_, i) => () => agent(`Review part ${{i}}. `.repeat(12));
let done = 0;
const batch = () => Array.from({{ length: Math.min(args.calls - done, 100_000) }}, task);
while (done < args.calls) done += (await parallel(batch())).length;
return done;"""
FINDINGS = f"""{META}
const text = (i) => `é ${{(i * 2654435761).toString(36)}} `.repeat(8).slice(0, 70);
return Array.from({{ length: args.findings }}, (_, i) => ({{ id: i, text: text(i) }}));"""
STEP = """async function step{0}(part) {{
  const [a, b] = await parallel([() => agent(`Look at ${{part}}`, {{ label: "look {0}" }}), () => agent("Check")]);
  for (const reply of [a, b]) log(reply);
}}
"""
# Each may make 500 requests a second.
TOKENS = 4


def start_up(site: Site, _: float) -> None:
    site.case = "Start-up"
    script = site.write("one.js", ONE_CALL)
    run = site.convoke.command("run", script, "--dry-run", *site.no_files)["runId"]
    for command in ("--version", "ls", "workflows", "models"):
        site.cli(f"`{command}`", command, repeat=15)
    site.cli("`show`", "show", run, repeat=15)
    site.cli("`check`", "check", script, repeat=15)
    printed = site.cli("`run`, one call", "run", script, "--dry-run", *site.no_files, repeat=15)
    expect("the result", printed, "hello\n")
    site.time("`mcp`, to its first answer", lambda: Mcp(site.convoke.start("mcp", site.convoke.binary, "mcp")), 5)


def stored_runs(site: Site, scale: float) -> None:
    count = round(10_000 * scale / TOKENS) * TOKENS
    site.case = f"{count:,} stored runs"
    url, _ = site.server

    def fill(name: int) -> list[str]:
        made = site.convoke.command("tokens", "create", f"filler-{name}", "--role", "admin", "--server", url)
        client, request = Http(url, made["token"]), {"script": f"{META}return 1;", "dryRun": True}
        return [json.loads(client.read("/api/runs", request))["runId"] for _ in range(count // TOKENS)]

    with ThreadPoolExecutor(TOKENS) as pool:
        (oldest, *_), *_ = pool.map(fill, range(TOKENS))
    wait_until(lambda: not site.convoke.command("ls", "--status", "running"), "the runs to finish")
    if site.mode == "team":
        wait_until(lambda: site.convoke.redis("exists", "convoke:untidy") == ["0"], "the archives", 600)

    site.cli("`ls`", "ls", repeat=5)
    expect("runs listed", len(json.loads(site.cli("`ls --json`, all", "ls", "--json", repeat=3))), count)
    site.cli("`ls --status failed`", "ls", "--status", "failed", repeat=3)
    site.cli("`show`, the oldest", "show", oldest, repeat=5)
    site.cli("`resume --plan`, the oldest", "resume", oldest, "--plan", repeat=3)
    site.grpc("ListRuns", field(2, 100), repeat=9)
    site.http("HTTP `/api/runs`", "/api/runs", repeat=9)
    site.time("The console's list", lambda: Http(*site.server).first_event("/api/streams/runs"), 5)
    site.mcp("`list`", "workflow_control", action="list")


def many_agents(site: Site, scale: float) -> None:
    count = round(100_000 * scale)
    site.case = f"A run of {count:,} agents"
    run = site.convoke.run(site.write("fan.js", FAN_OUT), {"calls": count}, count, 64, "--dry-run", *site.no_files)
    expect("the result", run["result"], count)
    run = run["runId"]
    site.convoke.settle()

    site.cli("`show`", "show", run)
    expect("agents shown", len(json.loads(site.cli("`show --json`", "show", run, "--json"))["agents"]), count)
    site.cli("`show --agent`", "show", run, "--agent", count)
    site.cli("`watch`", "watch", run)
    site.cli("`watch --json`", "watch", run, "--json")
    site.cli("`export`", "export", run, "exported")
    site.cli("`resume --plan`", "resume", run, "--plan")
    site.http("The console's stream", f"/api/streams/runs/{run}")
    site.grpc("GetRun", field(1, run), field(2, True))
    site.http("HTTP `/api/runs/:id`", f"/api/runs/{run}")
    site.http("HTTP `/export`", f"/api/runs/{run}/export")
    site.mcp("`status`, which writes its files", "workflow_control", action="status", runId=run)
    site.cli("`rm`", "rm", run)

    count //= 10
    site.case = f"A run of {count:,} agents"
    options = {"script": FAN_OUT, "args": {"calls": count}, "maxAgents": count, "concurrency": 64, "dryRun": True}
    ended = site.mcp("`workflow`, in the foreground", "workflow", background=False, **options)
    expect("the status", ended["status"], "completed")


def large_result(site: Site, scale: float) -> None:
    site.case = f"A result of {10 * scale:g} MB"
    findings = round(100_000 * scale)
    flags = ["--args", json.dumps({"findings": findings}), "--dry-run", "--json", *site.no_files]
    run = json.loads(site.cli("`run`", "run", site.write("findings.js", FINDINGS), *flags))
    expect("findings", len(run["result"]), findings)
    run = run["runId"]
    site.convoke.settle()
    site.cli("`show`", "show", run, repeat=3)
    site.grpc("GetRun", field(1, run), repeat=3)
    site.http("HTTP `/report`", f"/api/runs/{run}/report", repeat=3)
    site.mcp("`result`", "workflow_control", action="result", runId=run)


def large_script(site: Site, scale: float) -> None:
    # A script may have 1 MiB.
    steps = round(2_600 * min(scale, 2))
    text = META + "".join(map(STEP.format, range(steps))) + "await step0(1);"
    site.case = f"A script of {round(len(text), -4) // 1000:,} KB"
    script = site.write("large.js", text)
    site.cli("`check`", "check", script, repeat=3)
    site.cli("`run`", "run", script, "--dry-run", *site.no_files, repeat=3)
    site.http("HTTP `/api/parse`", "/api/parse", {"script": text}, repeat=3)


def saved_workflows(site: Site, scale: float) -> None:
    count = round(1_000 * scale)
    text = (ROOT / "coordinator/src/catalog/builtin/code-review.js").read_text()
    site.case = f"{count:,} saved workflows of {len(text) // 1000} KB"
    for number in range(count):
        site.write(f".convoke/workflows/w{number}.js", f"{text}// {number}\n")
    site.cli("`workflows`", "workflows", repeat=3)
    site.cli("`run`, one call", "run", site.write("one.js", ONE_CALL), "--dry-run", *site.no_files, repeat=3)
    site.mcp("`workflows`", "workflow_control", action="workflows")
