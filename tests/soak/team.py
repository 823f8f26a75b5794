"""A real team in a folder: Redis, a coordinator and two workers, each with a home and a TMPDIR of its own."""

import http.client
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

META = 'export const meta = { name: "soak", description: "A test load" };\n'
PLAY = "const play = (steps, options) => agent(`<steps>${JSON.stringify(steps)}</steps>`, options);\n"


class Team:
    def __init__(self, binary: Path, root: Path, config: str) -> None:
        self.binary, self.root, self.config = binary, root, config
        self.repo = root / "repo"
        self.processes: dict[str, subprocess.Popen[str]] = {}
        self.env = {"PATH": os.environ["PATH"], "CONVOKE_TOKEN": os.urandom(16).hex()}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.redis_port = str(probe.getsockname()[1])

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes.values()):
            process.kill()
            process.wait()

    def start(self) -> None:
        self.repo.mkdir()
        (self.repo / "a.txt").write_text("needle\n")
        for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Begin"]):
            self.git(*words)
        durable = ["--save", "", "--appendonly", "yes"]
        redis = self.spawn("redis", "redis-server", "--bind", "127.0.0.1", "--port", self.redis_port, *durable)
        next(line for line in redis.stdout if "ready to accept" in line.lower())
        self.env["CONVOKE_REDIS_URL"] = f"redis://127.0.0.1:{self.redis_port}"
        server = self.spawn("coordinator", self.binary, "serve", "--listen", "0", "--json")
        self.env["CONVOKE_SERVER"] = json.loads(server.stdout.readline())["url"]
        for name in ("worker-1", "worker-2"):
            self.spawn(name, self.binary, "worker", "--slots", "8", "--json").stdout.readline()
        until(lambda: len(self.convoke("workers")["workers"]) == 2)

    def environment(self, name: str) -> dict[str, str]:
        home = self.root / name
        if not home.exists():
            (home / "convoke").mkdir(parents=True)
            (home / "tmp").mkdir()
            (home / "convoke/config.toml").write_text(self.config)
        return self.env | {"HOME": str(home), "CONVOKE_HOME": str(home / "convoke"), "TMPDIR": str(home / "tmp")}

    def spawn(self, name: str, *command: str | Path) -> subprocess.Popen[str]:
        env = self.environment(name)
        with open(self.root / f"{name}.log", "w") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
            self.processes[name] = subprocess.Popen(command, cwd=env["HOME"], env=env, text=True, **pipes)
        return self.processes[name]

    def client(self, *arguments: str, as_json: bool = True) -> subprocess.Popen[str]:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.binary, *arguments, *["--json"] * as_json]
        return subprocess.Popen(command, cwd=self.repo, env=self.environment("client"), text=True, **pipes)

    def convoke(self, *arguments: str, script: str = "", code: int = 0) -> dict:
        client = self.client(*arguments)
        out, err = client.communicate(script and META + PLAY + script, timeout=300)
        assert client.returncode == code, f"convoke {' '.join(arguments)} exited with {client.returncode}: {err}"
        return json.loads(out)

    def run(self, script: str, *flags: str, code: int = 0) -> dict:
        return self.convoke("run", "-", *flags, script=script, code=code)

    def request(self, method: str, path: str, body: dict | None = None) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection(self.env["CONVOKE_SERVER"].removeprefix("http://"), timeout=300)
        headers = {"x-workflow-token": self.env["CONVOKE_TOKEN"], "connection": "close"}
        connection.request(method, f"/api/{path}", None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        assert response.status == 200, f"{method} {path} gave {response.status}: {response.read()}"
        return response

    def api(self, method: str, path: str, body: dict | None = None) -> dict:
        with self.request(method, path, body) as response:
            return json.load(response)

    def wait(self, run_id: str, holds: Callable[[dict], object]) -> None:
        until(lambda: holds(self.api("GET", f"runs/{run_id}/report")))

    def git(self, *words: str) -> None:
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, *words], cwd=self.repo, env=self.environment("client"), check=True)

    def redis(self, *words: str) -> str:
        return subprocess.check_output(["redis-cli", "-p", self.redis_port, *words], text=True)


def until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        assert time.monotonic() < deadline, "waited five minutes in vain"
        time.sleep(0.1)
