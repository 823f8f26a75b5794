"""The row of many runs on one coordinator, with control calls timed all the while."""

import json
import statistics
import time
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from convoke import Convoke, started
from figures import BenchError, Row, Sample, Target, expect
from processes import HERE

RUNS = 1_000
# Each run is a chain that takes 30 s, so that all are live together.
STEPS, STEP_MS = 30, 1_000
# Keeps under a token's limit of 500 requests a second.
PAUSE_S = 0.0025


class Api:
    def __init__(self, convoke: Convoke) -> None:
        self.connection = HTTPConnection(urlsplit(convoke.env["CONVOKE_SERVER"]).netloc)
        self.headers = {"authorization": f"Bearer {convoke.env['CONVOKE_TOKEN']}"}
        self.script = (HERE / "calls.js").read_text()
        self.times_ms: list[float] = []

    def call(self, path: str, body: object = None) -> Any:
        time.sleep(PAUSE_S)
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        began = time.perf_counter()
        self.connection.request(method, f"/api/{path}", text, self.headers)
        response = self.connection.getresponse()
        text = response.read()
        self.times_ms.append((time.perf_counter() - began) * 1000)
        answer = json.loads(text)
        if response.status != 200 or answer.get("ok") is False:
            raise BenchError(f"{method} {path}: {response.status} {answer}")
        return answer

    def start_run(self) -> str:
        options = {"args": {"calls": STEPS, "batch": 1}, "dryRun": True, "dryRunDelayMs": STEP_MS}
        return str(self.call("runs", {"script": self.script, **options})["runId"])


def sample(binary: Path) -> Sample:
    # More runs are kept than by default, so that each result is still there to check.
    with started(binary, "team", RUNS + 100, f"keep_runs = {RUNS * 10}") as convoke:
        api = Api(convoke)
        with convoke.timed() as timed:
            runs = [api.start_run() for _ in range(RUNS)]
            expect("the first run, once the last had started", api.call(f"runs/{runs[0]}/report")["status"], "running")
            turn = 0
            while api.call("runs?status=running&limit=100")["runs"]:
                extra = api.start_run()
                for _ in range(5):
                    turn += 1
                    api.call(f"runs/{runs[turn % RUNS]}/report")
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
