"""What users do to a team. Each function checks how its runs end, and leaves only finished runs without kept work."""

import os

from team import META, PLAY, Team

BUSY = "return parallel([0, 1, 2].map(() => () => play([{ tool: 'bash', input: { command: 'sleep %s' } }])));"


def dry_fan_out(team: Team) -> None:
    script = "return (await parallel(Array.from({ length: 200 }, (_, i) => () => agent(`call ${i}`)))).length;"
    assert team.run(script, "--dry-run", "--workspace", "none")["result"] == 200


def tools(team: Team) -> None:
    script = """return parallel([
      () => play([{ tool: 'read', input: { path: 'a.txt' } }, { tool: 'grep', input: { pattern: 'ne' } }], { readOnly: true }),
      () => play([{ tool: 'bash', input: { command: 'seq 30000 | tee $TMPDIR/left; sleep 600 >/dev/null 2>&1 &' } }]),
      () => play([{ tool: 'store_put', input: { key: 'k', value: 'v' } }, { tool: 'store_get', input: { key: 'k' } }]),
      () => play([{ tool: 'structured_output', input: { n: 1 } }], { schema: { type: 'object' } }),
    ]);"""
    assert team.run(script)["result"] == ["done", "done", "done", {"n": 1}]


def edits(team: Team) -> None:
    (team.repo / "draft.txt").write_text(os.urandom(2000).hex())
    script = """const write = (path, options) => play([{ tool: 'write', input: { path, content: args } }], options);
      return parallel([() => write('b.txt'), () => write('c.txt'), () => write('d.txt', { isolation: 'worktree' })]);"""
    run_id = team.run(script, "--args", f"text {os.urandom(8).hex()}")["runId"]
    team.convoke("apply", run_id)
    team.convoke("discard", run_id)
    assert (team.repo / "d.txt").exists()
    team.git("clean", "-qf")


def large_values(team: Team) -> None:
    script = "return (await play([{ say: 150000 }])) + args;"
    assert len(team.run(script, "--workspace", "none", "--args", f"x{os.urandom(40_000).hex()}")["result"]) == 230_001


def failures_and_resume(team: Team) -> None:
    script = """await parallel([() => play([]), () => play([{ refuse: 400 }]), () => play([{ wait: 2 }], { timeoutMs: 300 })]);
      throw new Error('on purpose');"""
    run_id = team.run(script, "--workspace", "none", code=1)["runId"]
    team.convoke("resume", run_id, code=1)
    team.convoke("rm", run_id)


def stop(team: Team) -> None:
    run_id = team.run(BUSY % 600, "--detach")["runId"]
    team.wait(run_id, lambda run: run["usage"]["total"] == 330)
    team.convoke("stop", run_id)


def pause(team: Team) -> None:
    run_id = team.run(BUSY % 1, "--detach", "--workspace", "none")["runId"]
    team.wait(run_id, lambda run: run["usage"]["total"])
    team.api("POST", f"runs/{run_id}/pause")
    team.wait(run_id, lambda run: run["status"] != "running")
    assert team.convoke("resume", run_id)["result"] == ["done"] * 3


def checkpoint_with_watchers(team: Team) -> None:
    script = f"{META}{PLAY}await play([]); return checkpoint('Go on?');"
    run_id = team.api("POST", "runs", {"script": script})["runId"]
    team.wait(run_id, lambda run: run["questions"])
    watcher = team.client("watch", run_id)
    watcher.stdout.readline()
    for path in ("events", "streams/runs", f"streams/runs/{run_id}", f"streams/runs/{run_id}/agents/1"):
        with team.request("GET", path) as stream:
            stream.readline()
    watcher.kill()
    watcher.communicate()
    with team.request("GET", f"streams/runs/{run_id}") as stream:
        team.api("POST", f"runs/{run_id}/answer", {"answer": True})
        assert b"event: end" in stream.read()
    for path in ("state", "fleet", "workflows", f"runs/{run_id}", f"runs/{run_id}/source"):
        team.api("GET", path)
    team.convoke("show", run_id, "--agent", "1")
    team.convoke("ls")


LOAD = [dry_fan_out, tools, edits, large_values, failures_and_resume, stop, pause, checkpoint_with_watchers]
