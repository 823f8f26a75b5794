"""The row of many runs on one coordinator, with control calls timed all the while."""

import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from clients import Grpc, Http, field
from convoke import Convoke, started
from figures import BenchError, Row, Sample, Target, expect
from processes import HERE, proc_fields

RUNS = 1_000
# Each run is a chain that takes 30 s, so that all are live together.
STEPS, STEP_MS = 30, 1_000
# Keeps under a token's limit of 500 requests a second.
PAUSE_S = 0.0025


class Api:
    def __init__(self, convoke: Convoke) -> None:
        server = convoke.env["CONVOKE_SERVER"], convoke.env["CONVOKE_TOKEN"]
        self.http, self.connect_grpc = Http(*server), partial(Grpc, *server)
        self.script = (HERE / "calls.js").read_text()
        self.times_ms: list[float] = []

    def timed(self, request: Callable[..., bytes], *arguments: object) -> bytes:
        time.sleep(PAUSE_S)
        began = time.perf_counter()
        reply = request(*arguments)
        self.times_ms.append((time.perf_counter() - began) * 1000)
        return reply

    def call(self, path: str, body: object = None) -> Any:
        answer = json.loads(self.timed(self.http.read, f"/api/{path}", body))
        if answer.get("ok") is False:
            raise BenchError(f"{path}: {answer}")
        return answer

    def start_run(self) -> str:
        options = {"args": {"calls": STEPS, "batch": 1}, "dryRun": True, "dryRunDelayMs": STEP_MS}
        return str(self.call("runs", {"script": self.script, **options})["runId"])


def sample(binary: Path) -> Sample:
    with started(binary, "team", RUNS + 100) as convoke:
        api = Api(convoke)
        with convoke.timed() as timed:
            runs = [api.start_run() for _ in range(RUNS)]
            expect("the first run, once the last had started", api.call(f"runs/{runs[0]}/report")["status"], "running")
            coordinator = next(it for it in convoke.processes if it.name == "coordinator").child.pid
            timed.figures["threads"] = int(proc_fields(coordinator, "status")["Threads"])
            timed.figures["files"] = len(os.listdir(f"/proc/{coordinator}/fd"))
            turn, grpc = 0, api.connect_grpc()
            while api.call("runs?status=running&limit=100")["runs"]:
                extra = api.start_run()
                for _ in range(5):
                    turn += 1
                    api.call(f"runs/{runs[turn % RUNS]}/report")
                api.timed(grpc.call, "GetRun", field(1, runs[turn % RUNS]), field(2, True))
                api.timed(grpc.call, "PauseRun", field(1, extra))
                api.call("fleet")
                api.call(f"runs/{extra}/stop", {})
        percentiles = statistics.quantiles(api.times_ms, n=100)
        timed.figures |= {"p50_ms": percentiles[49], "p99_ms": percentiles[98]}
        for run in runs:
            report = api.call(f"runs/{run}/report")
            expect(f"run {run}", (report["status"], report["result"]), ("completed", STEPS))
        return timed


def rows(binary: Path) -> list[Row]:
    team = "Convoke team"
    targets = [Target(team, "p99_ms", "under", 50)]
    return [Row("runs", "1,000 runs at once", {team: partial(sample, binary)}, targets, repeat=1)]
