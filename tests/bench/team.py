#!/usr/bin/env python3
"""Times a team on this machine: Redis, a coordinator and workers, each a process of its own. Linux only.

usage: tests/bench/team.py [--binary PATH] [--repeat N]
"""

import argparse
import json
import os
import queue
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from run import HERE, against, release_binary

META = 'export const meta = { name: "bench", description: "One call" };\n'
# A name, the script's arguments, the calls at once, and how long each takes.
THROUGHPUT = [
    ("10,000 calls, 64 at once", {"calls": 10_000}, 64, "0s"),
    ("10,000 calls of noise, 64 at once", {"calls": 10_000, "text": "noise"}, 64, "0s"),
    ("100,000 calls, 64 at once", {"calls": 100_000}, 64, "0s"),
    ("a chain of 2,000", {"calls": 2_000, "shape": "chain"}, 1, "0s"),
    ("2,000 one-second calls, 1,000 at once", {"calls": 2_000}, 1_000, "1s"),
]


class SilentModel(ThreadingHTTPServer):
    """Notes when each request arrives, and never answers."""

    daemon_threads = True

    def __init__(self) -> None:
        arrivals: queue.Queue[float] = queue.Queue()

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                arrivals.put(time.perf_counter())
                self.rfile.read()

        super().__init__(("127.0.0.1", 0), Handler)
        self.arrivals = arrivals
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Team:
    def __init__(self, binary: Path, home: Path) -> None:
        self.binary, self.home, self.processes = binary, home, []
        self.env = {"PATH": os.environ["PATH"], "CONVOKE_HOME": str(home), "CONVOKE_TOKEN": os.urandom(16).hex()}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = str(probe.getsockname()[1])

    def start(self) -> None:
        durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "everysec"]
        log = self.spawn("redis-server", "--bind", "127.0.0.1", "--port", self.port, *durable).stdout
        next(line for line in log if "ready to accept" in line.lower())
        self.env["CONVOKE_REDIS_URL"] = f"redis://127.0.0.1:{self.port}"
        server = self.spawn(self.binary, "serve", "--listen", "0", "--json")
        self.env["CONVOKE_SERVER"] = json.loads(server.stdout.readline())["url"]

    def spawn(self, *command: str | Path) -> subprocess.Popen[str]:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.processes.append(subprocess.Popen(command, cwd=self.home, env=self.env, text=True, **pipes))
        return self.processes[-1]

    def worker(self, slots: int) -> subprocess.Popen[str]:
        worker = self.spawn(self.binary, "worker", "--slots", str(slots), "--json")
        joined = json.loads(worker.stdout.readline())["id"]
        while joined not in [it["id"] for it in self.convoke("workers")["workers"]]:
            pass
        return worker

    def convoke(self, *arguments: str) -> dict:
        done = subprocess.run([self.binary, *arguments, "--json"], cwd=self.home, env=self.env, capture_output=True)
        if done.returncode != 0:
            sys.exit(f"convoke {' '.join(arguments)} exited with {done.returncode}: {done.stderr.decode()}")
        return json.loads(done.stdout)

    def redis(self, *words: str) -> list[str]:
        return subprocess.check_output(["redis-cli", "-p", self.port, *words], text=True).split()

    def cpu(self) -> float:
        """Of the team's processes, and of the clients that have exited."""
        stats = [Path(f"/proc/{it.pid}/stat").read_text().rpartition(")")[2].split() for it in self.processes]
        ticks, clients = sum(int(stat[11]) + int(stat[12]) for stat in stats), os.times()
        return ticks / os.sysconf("SC_CLK_TCK") + clients.children_user + clients.children_system

    def peak_mb(self) -> float:
        statuses = [Path(f"/proc/{it.pid}/status").read_text() for it in self.processes]
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6

    def bytes_kept(self) -> int:
        """Every key of ours, once the finished runs have been archived."""
        while self.redis("exists", "convoke:untidy") == ["1"]:
            time.sleep(0.01)
        return sum(int(self.redis("memory", "usage", key, "samples", "0")[0]) for key in self.redis("keys", "convoke:*"))


@contextmanager
def team(binary: Path, config: str = "") -> Iterator[Team]:
    with tempfile.TemporaryDirectory(prefix="convoke-bench-") as home:
        Path(home, "config.toml").write_text(config)
        running = Team(binary, Path(home))
        try:
            running.start()
            yield running
        finally:
            for process in reversed(running.processes):
                process.kill()
                process.wait()


def throughput(binary: Path, args: dict, at_once: int, delay: str) -> tuple[float, float, float, float]:
    def run(args: dict, delay: str) -> None:
        flags = ["--workspace", "none", "--dry-run", "--dry-run-delay", delay, "--args", json.dumps(args)]
        limits = ["--max-agents", str(args["calls"]), "--concurrency", str(at_once)]
        if running.convoke("run", str(HERE / "calls.js"), *flags, *limits)["result"] != args["calls"]:
            sys.exit(f"wrong result for {args}")

    with team(binary) as running:
        running.worker(at_once)
        run({"calls": 100}, "0s")
        kept, cpu, began = running.bytes_kept(), running.cpu(), time.perf_counter()
        run(args, delay)
        wall, cpu = time.perf_counter() - began, running.cpu() - cpu
        return wall, cpu, running.peak_mb(), (running.bytes_kept() - kept) / 1000


def restart_time(binary: Path, model: SilentModel) -> float:
    """From `kill -9` of a worker to the model getting the same request from another."""
    provider = f'[providers.local]\napi = "openai"\nbase_url = "http://127.0.0.1:{model.server_port}/v1"\n'
    with team(binary, f'model = "local/m"\n{provider}') as running:
        first, script = running.worker(1), running.home / "one.js"
        script.write_text(f'{META}return agent("hello");')
        running.convoke("run", str(script), "--workspace", "none", "--detach")
        model.arrivals.get(timeout=10)
        running.worker(1)
        # So that the kill does not always fall at the same point between two sweeps.
        time.sleep(0.5 + random.random() / 10)
        began = time.perf_counter()
        first.kill()
        return model.arrivals.get(timeout=60) - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="skip the build and time this binary")
    parser.add_argument("--repeat", type=int, default=9, help="the median of this many fresh teams is shown")
    options = parser.parse_args()
    binary = release_binary(options.binary)

    print("| case | wall s | CPU s | peak MB | KB left in Redis | target |")
    print("|---|--:|--:|--:|--:|---|")
    for name, args, at_once, delay in THROUGHPUT:
        samples = [throughput(binary, args, at_once, delay) for _ in range(options.repeat)]
        wall, cpu, peak, kept = map(statistics.median, zip(*samples))
        print(f"| {name} | {wall:.3f} | {cpu:.2f} | {peak:.0f} | {kept:.1f} | {against(kept, 10, 'KB')} |", flush=True)

    model = SilentModel()
    times = [restart_time(binary, model) for _ in range(options.repeat)]
    print(
        f"\nA killed worker's job restarts elsewhere in {statistics.median(times):.3f} s, and at worst in "
        f"{max(times):.3f} s: {against(max(times), 0.3, 's')}."
    )


if __name__ == "__main__":
    main()
