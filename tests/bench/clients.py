"""The smallest clients that can time a server: HTTP, unary gRPC, and MCP."""

import http.client
import json
import socket
import struct
from urllib.parse import urlsplit

from figures import BenchError
from processes import Process


class Http:
    def __init__(self, url: str, token: str) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)
        self.headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}

    def send(self, path: str, body: object = None) -> http.client.HTTPResponse:
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, path, text, self.headers)
        response = self.connection.getresponse()
        if response.status != 200:
            raise BenchError(f"{path}: {response.status} {response.read()!r}")
        return response

    def read(self, path: str, body: object = None) -> bytes:
        return self.send(path, body).read()

    def first_event(self, path: str) -> bytes:
        event = next(line for line in self.send(path) if line.startswith(b"data:"))
        self.connection.close()
        return event


def field(number: int, value: int | str | bytes) -> bytes:
    """One field of a protobuf message."""

    def varint(rest: int) -> bytes:
        return bytes([rest]) if rest < 128 else bytes([rest & 127 | 128]) + varint(rest >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


class Grpc:
    """One call at a time over HTTP/2, with requests of one frame. A call that fails has no message."""

    DATA, HEADERS, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 4, 6, 8
    END_OR_ACK, END_HEADERS = 1, 4

    def __init__(self, url: str, token: str) -> None:
        address = urlsplit(url)
        self.socket = socket.create_connection((address.hostname, address.port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies, self.stream = self.socket.makefile("rb"), -1
        self.headers = {":authority": address.netloc, "content-type": "application/grpc", "te": "trailers"}
        self.headers["authorization"] = f"Bearer {token}"
        window = 2**31 - 2**16
        settings = self.frame(self.SETTINGS, 0, 0, struct.pack(">HI", 4, window))
        opening = settings + self.frame(self.WINDOW_UPDATE, 0, 0, struct.pack(">I", window))
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + opening)

    @staticmethod
    def frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
        return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload

    def call(self, method: str, *fields: bytes) -> bytes:
        self.stream += 2
        headers = {":method": "POST", ":scheme": "http", ":path": f"/convoke.v1.ControlService/{method}"} | self.headers
        block = b"".join(b"\0" + b"".join(bytes([len(it)]) + it.encode() for it in pair) for pair in headers.items())
        message = b"".join(fields)
        data = self.frame(self.DATA, self.END_OR_ACK, self.stream, struct.pack(">BI", 0, len(message)) + message)
        self.socket.sendall(self.frame(self.HEADERS, self.END_HEADERS, self.stream, block) + data)
        parts = []
        while True:
            length_and_kind, flags, stream = struct.unpack(">IBI", self.replies.read(9))
            kind, payload = length_and_kind & 255, self.replies.read(length_and_kind >> 8)
            if kind in (self.SETTINGS, self.PING) and not flags & self.END_OR_ACK:
                self.socket.sendall(self.frame(kind, self.END_OR_ACK, 0, payload if kind == self.PING else b""))
            elif kind == self.DATA:
                parts.append(payload)
            elif kind == self.HEADERS and stream == self.stream and flags & self.END_OR_ACK:
                if not parts:
                    raise BenchError(f"{method} failed")
                return b"".join(parts)[5:]


class Mcp:
    def __init__(self, process: Process) -> None:
        self.process, self.sent = process, 0
        client = {"name": "bench", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client})
        self.write({"method": "notifications/initialized"})

    def write(self, message: dict) -> None:
        self.process.send(json.dumps({"jsonrpc": "2.0"} | message))

    def request(self, method: str, params: dict) -> dict:
        self.sent += 1
        self.write({"id": self.sent, "method": method, "params": params})
        replies = map(json.loads, iter(self.process.line, ""))
        return next(reply for reply in replies if reply.get("id") == self.sent)["result"]

    def tool(self, name: str, **arguments: object) -> dict:
        reply = self.request("tools/call", {"name": name, "arguments": arguments})
        if reply["isError"]:
            raise BenchError(f"{name}: {reply['content']}")
        return reply["structuredContent"]
