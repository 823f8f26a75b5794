"""Convoke as a user runs it: alone, or as a team of Redis, a coordinator and workers."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from processes import HOST, Process, Rig, wait_until

Mode = Literal["team", "local"]
MODES: tuple[Mode, ...] = ("team", "local")


class Convoke(Rig):
    def __init__(self, binary: Path) -> None:
        super().__init__()
        self.binary = binary
        self.state = self.home / "convoke"
        self.state.mkdir()
        self.env["CONVOKE_HOME"] = str(self.state)
        self.redis_port = 0

    def configure(self, toml: str) -> None:
        (self.state / "config.toml").write_text(toml)

    def serve(self) -> None:
        self.redis_port = self.start_redis()
        self.env |= {"CONVOKE_REDIS_URL": f"redis://{HOST}:{self.redis_port}", "CONVOKE_TOKEN": os.urandom(16).hex()}
        coordinator = self.start("coordinator", self.binary, "serve", "--listen", 0, "--json")
        self.env["CONVOKE_SERVER"] = json.loads(coordinator.line())["url"]

    def add_worker(self, slots: int) -> Process:
        worker = self.start("worker", self.binary, "worker", "--slots", slots, "--json", "--permit-write", self.project)
        joined = json.loads(worker.line())["id"]
        wait_until(lambda: joined in [it["id"] for it in self.command("workers")["workers"]], "the worker")
        return worker

    def command(self, *arguments: object) -> Any:
        return json.loads(self.start("convoke", self.binary, *arguments, "--json").finish())

    def run(self, script: Path, args: dict[str, object], calls: int, at_once: int, *flags: object) -> Any:
        limits = ["--max-agents", calls, "--concurrency", at_once]
        return self.command("run", script, "--args", json.dumps(args), *limits, *flags)

    def redis(self, *words: str) -> list[str]:
        return self.start("redis-cli", "redis-cli", "-p", self.redis_port, *words, counted=False).finish().split()

    def bytes_in_redis(self) -> int:
        return sum(int(self.redis("memory", "usage", key, "samples", "0")[0]) for key in self.redis("keys", "*"))


@contextmanager
def started(binary: Path, mode: Mode, slots: int, config: str = "") -> Iterator[Convoke]:
    """A team has one worker with `slots`. Local mode has no process until a command runs."""
    with Convoke(binary) as convoke:
        convoke.configure(config)
        if mode == "team":
            convoke.serve()
            convoke.add_worker(slots)
        yield convoke
