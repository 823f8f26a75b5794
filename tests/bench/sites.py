"""One installation of Convoke with a client for each of its interfaces, and a stopwatch for single steps."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from clients import Grpc, Http, Mcp
from convoke import Convoke, Mode, started

META = 'export const meta = { name: "wide", description: "A large input" };\n'
T = TypeVar("T")


@dataclass
class Timing:
    wall_ms: float
    # Of every process, where that can be told apart from the steps around it.
    cpu_ms: float | None = None
    # Of the command's own process.
    peak_mb: float | None = None


# By case and step, then by mode or by the name of another tool.
Timings = dict[tuple[str, str], dict[str, Timing]]


class Site:
    def __init__(self, convoke: Convoke, mode: Mode, timings: Timings, case: str) -> None:
        self.convoke, self.mode, self.timings, self.case = convoke, mode, timings, case
        self.no_files = ["--workspace", "none"] if mode == "team" else []

    @cached_property
    def server(self) -> tuple[str, str]:
        """Its address and token. In local mode it is a `serve` on the same database as the commands."""
        env = self.convoke.env
        if self.mode == "team":
            return env["CONVOKE_SERVER"], env["CONVOKE_TOKEN"]
        env["CONVOKE_TOKEN"] = os.urandom(16).hex()
        serving = self.convoke.start("coordinator", self.convoke.binary, "serve", "--listen", 0, "--json")
        return json.loads(serving.line())["url"], env["CONVOKE_TOKEN"]

    def write(self, name: str, text: str) -> Path:
        path = self.convoke.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def record(self, step: str, timing: Timing, by: str = "") -> None:
        self.timings.setdefault((self.case, step), {})[by or self.mode] = timing
        print(f"{self.case}, {step}, {by or self.mode}: {timing}", file=sys.stderr)

    def time(self, step: str, work: Callable[[], T], repeat: int = 1, by: str = "") -> T:
        walls, cpus = [], []
        for _ in range(repeat):
            cpu, began = self.convoke.cpu(), time.perf_counter()
            result = work()
            walls.append(time.perf_counter() - began)
            cpus.append(self.convoke.cpu() - cpu)
        self.record(step, Timing(statistics.median(walls) * 1000, statistics.median(cpus) * 1000), by)
        return result

    def cli(self, step: str, *arguments: object, repeat: int = 1) -> str:
        # A child of this process would inherit its peak, so the first sample goes through time(1).
        peak = self.convoke.home / "peak"
        wrappers = iter([["time", "--format", "%M", "--output", peak]])

        def run() -> str:
            return self.convoke.start("convoke", *next(wrappers, []), self.convoke.binary, *arguments).finish()

        printed = self.time(step, run, repeat)
        self.timings[self.case, step][self.mode].peak_mb = int(peak.read_text()) * 1024 / 1e6
        return printed

    def http(self, step: str, path: str, body: object = None, repeat: int = 1) -> bytes:
        client = Http(*self.server)
        return self.time(step, lambda: client.read(path, body), repeat)

    def grpc(self, method: str, *fields: bytes, repeat: int = 1) -> bytes:
        client = Grpc(*self.server)
        return self.time(f"gRPC `{method}`", lambda: client.call(method, *fields), repeat)

    @cached_property
    def host(self) -> Mcp:
        return Mcp(self.convoke.start("mcp", self.convoke.binary, "mcp", *self.no_files))

    def mcp(self, step: str, tool: str, **arguments: object) -> dict:
        host = self.host
        return self.time(f"MCP {step}", lambda: host.tool(tool, **arguments))


@contextmanager
def site(binary: Path, mode: Mode, timings: Timings) -> Iterator[Site]:
    with started(binary, mode, 64, "keep_runs = 1000000") as convoke:
        yield Site(convoke, mode, timings, "")
