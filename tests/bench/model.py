"""A model on loopback that speaks OpenAI's chat completions. It prints its port.

To a prompt with `READ file TURNS n` it asks to read that file n times, and then answers with the needle in it. After
the line `hold N` on its input it keeps answers back until `release`, and prints the time at the Nth and each later one.
"""

import asyncio
import json
import re
import sys
import time
from typing import Any

from processes import HOST

Json = dict[str, Any]


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def event_stream(deltas: list[Json], finish: str) -> bytes:
    choices: list[Json] = [{"delta": delta, "finish_reason": None} for delta in [{"role": "assistant"}, *deltas]]
    frames: list[Json] = [
        {"choices": [{"index": 0, **it}]} for it in [*choices, {"delta": {}, "finish_reason": finish}]
    ]
    frames.append({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}})
    named = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "m1"}
    events = [*(json.dumps(named | frame) for frame in frames), "[DONE]"]
    body = "".join(f"data: {event}\n\n" for event in events).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


class Model:
    def __init__(self) -> None:
        self.released = asyncio.Event()
        self.released.set()
        self.held = 0
        self.wanted = 0

    async def respond(self, messages: list[Json]) -> bytes:
        prompt = "\n".join(text_of(it) for it in messages if it["role"] == "user")
        results = [text_of(it) for it in messages if it["role"] == "tool"]
        task = re.search(r"READ (\S+) TURNS (\d+)", prompt)
        assert task, f"no task in {prompt!r}"
        if len(results) < int(task[2]):
            call = {"index": 0, "id": f"call_{len(results)}", "type": "function"}
            begun = {"tool_calls": [call | {"function": {"name": "read", "arguments": ""}}]}
            rest = {"tool_calls": [{"index": 0, "function": {"arguments": json.dumps({"path": task[1]})}}]}
            return event_stream([begun, rest], "tool_calls")
        if not self.released.is_set():
            self.held += 1
            if self.held >= self.wanted:
                print(time.monotonic(), flush=True)
            await self.released.wait()
        found = re.search(r"needle-\d+", results[-1])
        return event_stream([{"content": "Found "}, {"content": found[0] if found else "nothing"}], "stop")

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
                if not length:
                    writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                    continue
                writer.write(await self.respond(json.loads(await reader.readexactly(int(length[1])))["messages"]))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def serve(self) -> None:
        server = await asyncio.start_server(self.converse, HOST, 0, backlog=8192)
        print(server.sockets[0].getsockname()[1], flush=True)
        while words := (await asyncio.to_thread(sys.stdin.readline)).split():
            if words[0] == "hold":
                self.held, self.wanted = 0, int(words[1])
                self.released.clear()
            else:
                self.released.set()
            print("done", flush=True)


if __name__ == "__main__":
    asyncio.run(Model().serve())
