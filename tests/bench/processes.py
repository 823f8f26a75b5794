"""Starts every process of a sample, and counts its CPU and memory. Linux only."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from figures import BenchError, Sample

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
HOST = "127.0.0.1"
# A process that has said nothing for this long is taken to have hung.
PATIENCE_S = 900


@dataclass(frozen=True)
class Usage:
    cpu: float = 0
    peak_mb: float = 0
    written_mb: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.cpu + other.cpu, self.peak_mb + other.peak_mb, self.written_mb + other.written_mb)


def proc_fields(pid: int, file: str) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def usage_of_tree(pid: int) -> Usage:
    """What a live process and its descendants have used so far."""
    # The id that clock_getcpuclockid(3) gives: all threads, exited ones too, to the nanosecond.
    cpu = time.clock_gettime(~pid << 3 | 2)
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    reaped = (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
    status = proc_fields(pid, "status")
    usage = Usage(cpu + reaped, int(status.get("VmHWM", "0").split()[0]) * 1024 / 1e6)
    for task in Path(f"/proc/{pid}/task").iterdir():
        # Either may end while it is being read.
        with suppress(OSError):
            for child in (task / "children").read_text().split():
                of_child = usage_of_tree(int(child))
                # The fork that rewrites Redis's log shares its parent's memory.
                usage += Usage(of_child.cpu) if status["Name"] == "redis-server" else of_child
    return usage


class Process:
    def __init__(self, name: str, command: list[str], cwd: Path, env: dict[str, str], log: Path) -> None:
        self.name, self.log = name, log
        self.final: Usage | None = None
        with log.open("a") as errors:
            pipe = subprocess.PIPE
            self.child = subprocess.Popen(
                command, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=errors, text=True, process_group=0
            )
        assert self.child.stdin and self.child.stdout
        self.input: IO[str] = self.child.stdin
        self.output: IO[str] = self.child.stdout

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{self.name} {what}\n{self.log.read_text()[-2000:]}")

    def send(self, line: str) -> None:
        print(line, file=self.input, flush=True)

    def line(self) -> str:
        return self.output.readline() or self._ended()

    def _ended(self) -> str:
        raise self.failure("ended early")

    def finish(self) -> str:
        """Waits for it to succeed, and gives what it printed."""
        self.input.close()
        printed = self.output.read()
        # Left unreaped for a moment, since its IO counters go with it.
        os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOWAIT)
        written = int(proc_fields(self.child.pid, "io")["wchar"])
        _, status, used = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        self.final = Usage(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, written / 1e6)
        self.output.close()
        if self.child.returncode != 0:
            raise self.failure(f"exited with {self.child.returncode}: {printed[-1000:]}")
        return printed

    def usage(self) -> Usage:
        return self.final or usage_of_tree(self.child.pid)

    def kill(self) -> None:
        if self.child.returncode is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.communicate()
            self.final = Usage()


class Rig:
    """A fresh folder with processes of its own, which see nothing of the user's environment."""

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="convoke-bench-", ignore_cleanup_errors=True)
        self.home = Path(self.folder.name)
        self.project = self.home / "project"
        self.project.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "NODE_ENV": "production"}
        self.processes: list[Process] = []
        self.counted: list[Process] = []

    def __enter__(self) -> Self:
        signal.alarm(PATIENCE_S)
        return self

    def __exit__(self, *_: object) -> None:
        signal.alarm(0)
        for process in reversed(self.processes):
            process.kill()
        self.folder.cleanup()

    def start(self, name: str, *command: object, counted: bool = True) -> Process:
        process = Process(name, [str(it) for it in command], self.project, self.env, self.home / f"{name}.log")
        self.processes.append(process)
        if counted:
            self.counted.append(process)
        return process

    def start_redis(self) -> int:
        port = free_port()
        durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "everysec", "--dir", self.home]
        redis = self.start("redis", "redis-server", "--bind", HOST, "--port", port, *durable)
        while "ready to accept" not in redis.line().lower():
            pass
        return port

    def cpu(self) -> float:
        return sum(it.usage().cpu for it in self.counted)

    def peak_mb(self) -> float:
        """The sum of the peaks of the processes that still run."""
        return sum(it.usage().peak_mb for it in self.counted if not it.final)

    def settle(self) -> None:
        """Waits, for 10 s at most, until the processes are all but idle."""
        for _ in range(100):
            before = self.cpu()
            time.sleep(0.1)
            if self.cpu() - before < 0.005:
                return

    @contextmanager
    def timed(self) -> Iterator[Sample]:
        """Times a block. Its CPU and memory include the work that it leaves for afterwards, such as archiving."""
        self.settle()
        self.counted = [it for it in self.counted if not it.final]
        before = {it: it.usage().cpu for it in self.counted}
        sample = Sample()
        began = time.perf_counter()
        yield sample
        sample.figures["wall"] = time.perf_counter() - began
        self.settle()
        for process in self.counted:
            now = process.usage()
            part = sample.processes.setdefault(process.name, {"cpu": 0, "peak_mb": 0})
            part["cpu"] += now.cpu - before.get(process, 0)
            part["peak_mb"] += now.peak_mb
        for figure in ("cpu", "peak_mb"):
            sample.figures[figure] = sum(part[figure] for part in sample.processes.values())


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(holds: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(0.02)
