"""The cases of `wide` on a large repository. The model notes when it is asked, which times what lies between turns."""

import json
import re
import shutil
import statistics
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise

from figures import expect
from model import event_stream, text_of
from processes import HOST
from sites import META, Site, Timing

FOLDERS = 500
EDIT = "for i in 0 1 2 3 4 5 6 7 8 9; do echo more >> d$i/f$i.rs; done"
NOTHING = ["bash", {"command": "true"}]
# Each with ripgrep's arguments for the same.
SEARCHES = {
    "`grep`, a rare word": (["grep", {"pattern": "needle"}], ["-n", "needle"]),
    "`grep`, a regular expression": (["grep", {"pattern": r"\w+_7\(\d+771\)"}], ["-n", r"\w+_7\(\d+771\)"]),
    "`glob`": (["glob", {"pattern": "**/f4*7.rs"}], ["--files", "--glob", "f4*7.rs"]),
}


def prompt(calls: list) -> str:
    return f"CALLS {json.dumps(calls)} END"


class Puppet(ThreadingHTTPServer):
    """A model that makes the tool calls that its prompt lists, one a turn, and then answers with the last result."""

    daemon_threads = True

    def __init__(self) -> None:
        asked: list[float] = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                asked.append(time.perf_counter())
                messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
                prompt = "".join(text_of(it) for it in messages if it["role"] == "user")
                calls = json.loads(re.findall(r"CALLS (.*) END", prompt)[0])
                results = [text_of(it) for it in messages if it["role"] == "tool"]
                if len(results) == len(calls):
                    self.wfile.write(event_stream([{"content": results[-1]}], "stop"))
                    return
                name, arguments = calls[len(results)]
                function = {"name": name, "arguments": json.dumps(arguments)}
                call = {"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}
                self.wfile.write(event_stream([{"tool_calls": [call]}], "tool_calls"))

        super().__init__((HOST, 0), Handler)
        self.asked = asked
        provider = f'[providers.local]\napi = "openai"\nbase_url = "http://{HOST}:{self.server_port}/v1"\n'
        self.config = f'model = "local/m1"\n{provider}'
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def play(self, site: Site, *agents: list, options: str = "{}") -> tuple[dict, list[float]]:
        """Runs agents in turn. Gives the run, and the times in ms between its start, each request and its end."""
        prompts = json.dumps([prompt(calls) for calls in agents])
        script = site.convoke.home / "play.js"
        script.write_text(
            f"{META}let last; for (const it of {prompts}) last = await agent(it, {options}); return last;"
        )
        self.asked[:] = [time.perf_counter()]
        run = site.convoke.command("run", script)
        return run, [(later - earlier) * 1000 for earlier, later in pairwise([*self.asked, time.perf_counter()])]


def shell(site: Site, command: str) -> str:
    return site.convoke.start("sh", "sh", "-ec", command).finish()


def beside(site: Site, step: str, name: str, command: str = "", repeat: int = 1) -> None:
    site.time(step, lambda: shell(site, command or name), repeat, by=f"`{name}`")


def make_repository(site: Site, files: int) -> None:
    stream = site.convoke.home / "import"
    with stream.open("w") as out:
        out.write("commit refs/heads/main\ncommitter bench <bench> 0 +0000\ndata 0\n")
        for number in range(files):
            text = "".join(f"let value_{line} = compute_{line}({number});\n" for line in range(30))
            text += "// needle\n" if number == files // 2 else ""
            out.write(f"M 644 inline d{number % FOLDERS}/f{number}.rs\ndata {len(text)}\n{text}\n")
    site.convoke.env |= {f"GIT_{who}_{what}": "bench" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    # Git reads again the files that were written in the same second as the index, so that second is let pass.
    shell(site, f"git init -qb main; git fast-import --quiet < {stream}; git reset -q --hard; sleep 1; git status")


def with_puppet(site: Site) -> Puppet:
    model = Puppet()
    site.convoke.configure(model.config)
    if site.mode == "team":
        next(it for it in site.convoke.processes if it.name == "worker").kill()
        site.convoke.add_worker(8)
    return model


def repository(site: Site, scale: float) -> None:
    files = round(50_000 * scale)
    site.case = f"{files:,} files"
    make_repository(site, files)
    model = with_puppet(site)
    if site.mode == "team":
        on_a_team(site, model)
    else:
        searches(site, model)
        in_a_worktree(site, model)
    model.shutdown()


def many_editors(site: Site, scale: float) -> None:
    count = round(100 * scale)
    site.case = f"{count:,} agents that each write a file"
    make_repository(site, 100)
    model = with_puppet(site)
    prompts = [prompt([["write", {"path": f"new{it}.txt", "content": "new"}]]) for it in range(count)]
    script = site.write("../edit.js", f"{META}await parallel({json.dumps(prompts)}.map((it) => () => agent(it)));")
    run = json.loads(site.cli("`run`, 8 at once", "run", script, "--json"))
    site.convoke.command("apply", run["runId"])
    expect("files written", len(list(site.convoke.project.glob("new*.txt"))), count)
    model.shutdown()


def searches(site: Site, model: Puppet) -> None:
    for step, (call, arguments) in SEARCHES.items():
        run, times = model.play(site, [call] * 3)
        site.record(step, Timing(statistics.median(times[1:4])))
        found = site.time(step, lambda it=arguments: site.convoke.start("rg", "rg", *it, ".").finish(), 3, by="`rg`")
        expect(f"a line of {step} among ripgrep's", f"./{run['result'].splitlines()[0]}" in found.splitlines(), True)
    site.record("Record the tree at a run's end", Timing(times[-1]))
    beside(site, "Record the tree at a run's end", "git status", repeat=3)


def in_a_worktree(site: Site, model: Puppet) -> None:
    run, times = model.play(site, [NOTHING, ["bash", {"command": EDIT}]], options='{ isolation: "worktree" }')
    site.record("A first checkout", Timing(times[0] + times[1]))
    beside(site, "A first checkout", "git worktree add", "git worktree add -q ../linked")
    site.record("Bring 10 edits home as a branch", Timing(times[-1]))
    commit = f"cd ../linked; {EDIT}; git add -A; git -c gc.auto=0 commit -qm edits"
    beside(site, "Bring 10 edits home as a branch", "git add; git commit", commit)
    apply(site, run)
    shell(site, "git checkout -q .")
    beside(site, "`apply`", "git diff; git apply", "git diff main linked | git apply")
    site.cli("`discard`", "discard", run["runId"])
    beside(site, "`discard`", "git worktree remove", "git worktree remove ../linked")


def on_a_team(site: Site, model: Puppet) -> None:
    run, times = model.play(site, [NOTHING, NOTHING, ["bash", {"command": EDIT}]], [NOTHING])
    site.record("A first snapshot", Timing(times[0]))
    beside(site, "A first snapshot", "git clone --bare", "git clone -q --bare --no-local . ../bare")
    site.record("A first checkout", Timing(times[1]))
    site.record("Save a turn with no edit", Timing(times[2]))
    beside(site, "Save a turn with no edit", "git status", repeat=3)
    site.record("Save a turn with 10 edits", Timing(times[3]))
    site.record("Merge, and recycle the checkout", Timing(times[4] + times[5]))
    site.record("Bring 10 edits home as a branch", Timing(times[6]))
    apply(site, run)
    script = site.write("../empty.js", META)
    site.cli("A later snapshot", "run", script, "--dry-run")


def apply(site: Site, run: dict) -> None:
    applied = json.loads(site.cli("`apply`", "apply", run["runId"], "--json"))
    expect("files changed", len(applied[0]["changed"]), 10)


def check_tools() -> None:
    for tool in ("git", "rg", "time"):
        expect(f"{tool} is installed", bool(shutil.which(tool)), True)
