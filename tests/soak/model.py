"""A model on loopback. A prompt is a JSON list of steps, and each turn plays the next."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Model(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Turn)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def config(self) -> str:
        url = f"http://127.0.0.1:{self.server_port}/v1"
        return f'model = "local/m"\n[providers.local]\napi = "openai"\nbase_url = "{url}"\n'

    def handle_error(self, request: object, address: object) -> None:
        """A stopped run hangs up in mid-request."""


class Turn(BaseHTTPRequestHandler):
    """Steps: {tool, input}, {wait: seconds}, {refuse: status} and {say: characters}. After the last it says "done"."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        prompt = "".join(text_of(it) for it in messages if it["role"] == "user")
        steps = json.loads(re.search(r"<steps>(.*?)</steps>", prompt)[1])
        turn = sum(it["role"] == "assistant" for it in messages)
        step = steps[turn] if turn < len(steps) else {}
        time.sleep(step.get("wait", 0))
        if "refuse" in step:
            return self.send(step["refuse"], "application/json", '{"error": {"message": "refused"}}')
        delta, finish = {"content": "x" * step["say"] if "say" in step else "done"}, "stop"
        if "tool" in step:
            function = {"name": step["tool"], "arguments": json.dumps(step["input"])}
            call = {"index": 0, "id": f"call_{turn}", "type": "function", "function": function}
            delta, finish = {"tool_calls": [call]}, "tool_calls"
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage}
        self.send(200, "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n")

    def send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def text_of(message: dict) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
