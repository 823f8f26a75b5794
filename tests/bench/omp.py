"""`omp acp`, driven over the Agent Client Protocol: one process, with a session for each agent."""

import json
import subprocess
from collections.abc import Generator
from typing import Any

from figures import BenchError
from processes import ROOT, Rig

PROGRAMS = ROOT / "target/omp/bin"
Request = tuple[str, dict[str, Any]]
# A conversation yields its requests, and is sent each one's result.
Conversation = Generator[Request, Any, None]


def install() -> None:
    subprocess.run([ROOT / "tests/omp/install"], check=True)


class Omp:
    def __init__(self, rig: Rig, model_url: str) -> None:
        settings = rig.home / ".omp/agent"
        settings.mkdir(parents=True)
        (settings / "config.yml").write_text((ROOT / "tests/omp/config.yml").read_text())
        model = {"id": "m1", "name": "m1", "contextWindow": 128_000, "maxTokens": 4096}
        provider = {"baseUrl": model_url, "api": "openai-completions", "apiKey": "none", "models": [model]}
        (settings / "models.yml").write_text(json.dumps({"providers": {"mock": provider}}))
        rig.env |= dict.fromkeys(["OMP_SKIP_SETUP", "PI_NO_TITLE", "DO_NOT_TRACK"], "1")
        rig.env |= dict.fromkeys(["OTEL_SDK_DISABLED", "AWS_EC2_METADATA_DISABLED"], "true")
        rig.env["PATH"] = f"{PROGRAMS}:{rig.env['PATH']}"
        self.process = rig.start("omp", PROGRAMS / "omp", "acp", "--no-extensions")
        self.cwd = str(rig.project)
        self.said: dict[str, str] = {}
        self.converse([self.greeting()], 1)

    def greeting(self) -> Conversation:
        yield "initialize", {"protocolVersion": 1, "clientCapabilities": {}}

    def session(self, prompt: str) -> Conversation:
        session = {"sessionId": (yield "session/new", {"cwd": self.cwd, "mcpServers": []})["sessionId"]}
        yield "session/prompt", session | {"prompt": [{"type": "text", "text": prompt}]}
        yield "session/close", session

    def replies(self, prompts: list[str], at_once: int) -> list[str]:
        self.said.clear()
        self.converse([self.session(it) for it in prompts], at_once)
        return list(self.said.values())

    def converse(self, waiting: list[Conversation], at_once: int) -> None:
        """Each has one request open at a time, so its identity serves as the request's id."""
        open_ones: dict[int, Conversation] = {}

        def advance(conversation: Conversation, result: object) -> None:
            try:
                method, params = conversation.send(result)
            except StopIteration:
                return
            open_ones[id(conversation)] = conversation
            self.process.send(
                json.dumps({"jsonrpc": "2.0", "id": id(conversation), "method": method, "params": params})
            )

        while waiting or open_ones:
            if waiting and len(open_ones) < at_once:
                advance(waiting.pop(), None)
                continue
            match json.loads(self.process.line()):
                case {"id": request, "result": result}:
                    advance(open_ones.pop(request), result)
                case {"id": _} as unexpected:
                    raise BenchError(f"omp sent {unexpected}")
                case {"params": {"sessionId": session, "update": {"sessionUpdate": "agent_message_chunk"} as update}}:
                    self.said[session] = self.said.get(session, "") + update["content"]["text"]
