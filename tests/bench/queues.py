"""The other queues. Each is a server, a worker and a driver; `peers/` has their JavaScript."""

import json
import platform
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from figures import BenchError, Sample, expect
from processes import HERE, HOST, Process, Rig, free_port

PEERS = HERE / "peers"
WARM_UP = 100


@dataclass(frozen=True)
class Plan:
    calls: int
    at_once: int
    delay_ms: int = 0

    def warm_up(self) -> "Plan":
        return Plan(WARM_UP, min(self.at_once, 64))


def install(slow: bool) -> None:
    if slow and not shutil.which("temporal"):
        raise BenchError("--slow needs Temporal's CLI, `temporal`, on PATH")
    for folder in [PEERS, PEERS / "slow"] if slow else [PEERS]:
        installed = folder / "node_modules/.package-lock.json"
        if not installed.exists() or installed.stat().st_mtime < (folder / "package-lock.json").stat().st_mtime:
            # Without install scripts, since one of Restate's reports the install.
            flags = ["--silent", "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run(["npm", "ci", *flags], cwd=folder, check=True)


def role(rig: Rig, module: Path, name: str, **options: object) -> Process:
    process = rig.start(name, "node", PEERS / "role.mjs", module, name, json.dumps(options))
    while process.line() != "ready\n":
        pass
    return process


def bullmq(rig: Rig, at_once: int) -> Process:
    module, port = PEERS / "bullmq.mjs", rig.start_redis()
    role(rig, module, "worker", port=port, concurrency=at_once)
    return role(rig, module, "driver", port=port)


def restate(rig: Rig, _at_once: int) -> Process:
    module = PEERS / "slow/restate.mjs"
    fabric, admin, ingress, flow, steps = (free_port() for _ in range(5))
    rig.env |= {
        "AWS_EC2_METADATA_DISABLED": "true",
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOGGING": "ERROR",
        "RESTATE_BIND_IP": HOST,
        "RESTATE_ADVERTISED_HOST": HOST,
        "RESTATE_BIND_ADDRESS": f"{HOST}:{fabric}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"{HOST}:{admin}",
        "RESTATE_INGRESS__BIND_ADDRESS": f"{HOST}:{ingress}",
    }
    arch = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
    server = PEERS / f"slow/node_modules/@restatedev/restate-server-linux-{arch}/bin/restate-server"
    rig.start("server", server, "--no-logo", "--listen-mode", "tcp", "--log-filter", "error")
    role(rig, module, "worker", port=steps)
    role(rig, module, "orchestrator", port=flow)
    return role(rig, module, "driver", admin=admin, ingress=ingress, services=[flow, steps])


def temporal(rig: Rig, at_once: int) -> Process:
    module, port = PEERS / "slow/temporal.mjs", free_port()
    rig.env["TEMPORAL_VERSION_CHECK_DISABLED"] = "1"
    storage = ["--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"]
    # As it ships, it looks for new tasks 20 times a second, which would add 50 ms to each step of a chain.
    settings = ["history.transferProcessorMaxPollRPS=10000", "frontend.enableServerVersionCheck=false"]
    flags = [word for it in settings for word in ("--dynamic-config-value", it)]
    rig.start("server", "temporal", "server", "start-dev", "--headless", "--ip", HOST, "--port", port, *storage, *flags)
    role(rig, module, "bundler").finish()
    driver = role(rig, module, "driver", port=port)
    role(rig, module, "orchestrator", port=port)
    role(rig, module, "worker", port=port, concurrency=max(at_once, 64))
    return driver


Queue = Callable[[Rig, int], Process]
QUEUES: dict[str, Queue] = {"BullMQ": bullmq, "Restate": restate, "Temporal": temporal}
SLOW = {"Restate", "Temporal"}


def sample(queue: Queue, plan: Plan) -> Sample:
    def carry_out(plan: Plan) -> None:
        driver.send(json.dumps(asdict(plan)))
        expect("right results", int(driver.line()), plan.calls)

    with Rig() as rig:
        driver = queue(rig, plan.at_once)
        carry_out(plan.warm_up())
        with rig.timed() as timed:
            carry_out(plan)
        return timed
