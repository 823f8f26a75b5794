"""Rows of real agents: each asks a model over HTTP, reads a file, and answers."""

import random
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from convoke import Convoke, Mode
from figures import Row, Sample, Target, expect
from omp import Omp
from processes import HERE, HOST, Rig

ANSWER = "Found needle-42"
FILE = "needle-42\n" + "lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do\n" * 32
AT_ONCE = 16


def make_repository(rig: Rig) -> None:
    (rig.project / "a.txt").write_text(FILE)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        rig.start("git", *git, *words, counted=False).finish()


class Model:
    """`model.py`, in a process that is not counted."""

    def __init__(self, rig: Rig) -> None:
        make_repository(rig)
        self.process = rig.start("model", sys.executable, HERE / "model.py", counted=False)
        self.url = f"http://{HOST}:{int(self.process.line())}/v1"

    def tell(self, command: str) -> None:
        self.process.send(command)
        expect("the model's answer", self.process.line(), "done\n")

    def next_arrival(self) -> float:
        return float(self.process.line())

    def release_when_full(self) -> None:
        self.next_arrival()
        self.tell("release")


@dataclass(frozen=True)
class Host:
    rig: Rig
    model: Model
    # Takes the agents, how many at once, and each one's reads. It checks every answer.
    run: Callable[[int, int, int], None]


def task(turns: int) -> str:
    return f"READ a.txt TURNS {turns}"


@contextmanager
def omp_host(_slots: int) -> Iterator[Host]:
    def run(agents: int, at_once: int, turns: int) -> None:
        replies = omp.replies([f"{task(turns)} ({index})" for index in range(agents)], at_once)
        expect("right answers", replies.count(ANSWER), agents)

    with Rig() as rig:
        model = Model(rig)
        omp = Omp(rig, model.url)
        yield Host(rig, model, run)


def give_model(convoke: Convoke) -> Model:
    model = Model(convoke)
    convoke.configure(f'model = "mock/m1"\n[providers.mock]\napi = "openai"\nbase_url = "{model.url}"\n')
    return model


def run_agents(convoke: Convoke, flags: list[str], agents: int, at_once: int, turns: int) -> None:
    args = {"agents": agents, "task": task(turns), "answer": ANSWER}
    expect("right answers", convoke.run(HERE / "agents.js", args, agents, at_once, *flags)["result"], agents)


@contextmanager
def convoke_host(binary: Path, mode: Mode, workspace: str, slots: int) -> Iterator[Host]:
    with Convoke(binary) as convoke:
        model = give_model(convoke)
        if mode == "team":
            convoke.serve()
            convoke.add_worker(slots)
        yield Host(convoke, model, partial(run_agents, convoke, ["--workspace", workspace]))


Hosting = Callable[[int], AbstractContextManager[Host]]


def cost(hosting: Hosting, agents: int) -> Sample:
    with hosting(AT_ONCE) as host:
        host.run(AT_ONCE, AT_ONCE, 1)
        with host.rig.timed() as timed:
            host.run(agents, AT_ONCE, 1)
        timed.figures["agent_cpu_ms"] = timed.figures["cpu"] / agents * 1000
        return timed


def live(hosting: Hosting, agents: int) -> Sample:
    """The model answers only once all have read the file and wait for it. Each is charged its share of the growth."""
    with hosting(agents) as host, ThreadPoolExecutor() as thread:
        with host.rig.timed() as alone:
            host.run(1, 1, 1)
        host.model.tell(f"hold {agents}")
        released = thread.submit(host.model.release_when_full)
        try:
            with host.rig.timed() as timed:
                host.run(agents, agents, 1)
            released.result()
        finally:
            host.model.process.kill()
        timed.figures["agent_mb"] = (timed.figures["peak_mb"] - alone.figures["peak_mb"]) / agents
        return timed


def long_session(binary: Path, turns: int) -> Sample:
    with convoke_host(binary, "local", "shared", 1) as host:
        with host.rig.timed() as timed:
            host.run(1, 1, turns)
        saved = sum(it.stat().st_size for it in host.rig.home.glob("convoke/convoke.db*"))
        timed.figures["turn_kb"] = saved / 1000 / turns
        return timed


def restart(binary: Path) -> Sample:
    """From `kill -9` of a worker to the model getting the same request from another."""
    with Convoke(binary) as convoke:
        model = give_model(convoke)
        convoke.serve()
        first = convoke.add_worker(1)
        model.tell("hold 1")
        args = {"agents": 1, "task": task(1), "answer": ANSWER}
        run = convoke.run(HERE / "agents.js", args, 1, 1, "--workspace", "shared", "--detach")["runId"]
        model.next_arrival()
        convoke.add_worker(1)
        # So that the kill does not always fall at the same point between two sweeps.
        time.sleep(0.5 + random.random() / 10)
        killed = time.monotonic()
        first.kill()
        taken = model.next_arrival() - killed
        model.tell("release")
        convoke.start("convoke", binary, "watch", run).finish()
        expect("right answers", convoke.command("show", run)["result"], 1)
        return Sample({"restart": taken})


def rows(binary: Path) -> list[Row]:
    team, local, copies, peer = "Convoke team", "Convoke local", "Convoke snapshot", "omp acp"
    ours: dict[str, Hosting] = {
        team: partial(convoke_host, binary, "team", "shared"),
        local: partial(convoke_host, binary, "local", "shared"),
        copies: partial(convoke_host, binary, "team", "snapshot"),
    }
    return [
        Row(
            "agent",
            "500 real agents, 16 at once",
            {name: partial(cost, hosting, 500) for name, hosting in {**ours, peer: omp_host}.items()},
            [Target(it, "agent_cpu_ms", "better", 20, peer) for it in ours],
            repeat=3,
            plotted=("agent_cpu_ms",),
        ),
        Row(
            "live",
            "5,000 live agents (omp: 100)",
            {
                **{name: partial(live, hosting, 5_000) for name, hosting in ours.items()},
                peer: partial(live, omp_host, 100),
            },
            [Target(it, "agent_mb", "under", 0.3) for it in ours],
            repeat=1,
            plotted=("agent_mb",),
        ),
        Row(
            "turns",
            "One long agent",
            {f"{local}, {turns} turns": partial(long_session, binary, turns) for turns in (50, 200)},
            [Target(f"{local}, 200 turns", "turn_kb", "within", 1.5, f"{local}, 50 turns")],
            repeat=3,
        ),
        Row("kill", "A worker is killed", {team: partial(restart, binary)}, [Target(team, "restart", "under", 0.3)]),
    ]
