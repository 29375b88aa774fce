"""HTTP servers on loopback that log their requests and fail on demand."""

import http.client
import re
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass
class Exchange:
    """A request and its reply, which a server's `tamper` may change before it is sent."""

    method: str
    path: str
    query: str
    request_headers: dict  # Their names are in lower case.
    request_body: bytes
    target: str  # The path and query as they were sent.
    time: float = field(default_factory=time.monotonic)
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    cut_at: int | None = None  # Hang up after this many bytes of the body.
    stall_at: int | None = None  # Go silent there instead; at -1, before the headers.
    drip_seconds: float = 0  # Spread the body over so long.

    @property
    def right(self):
        """What a store would ask of whoever sent this."""
        if "list-type" in self.query or "comp=list" in self.query or "/tree/" in self.path:
            return "list"
        if self.method == "GET" and self.path.endswith("/o"):
            return "list"
        return {"GET": "get", "HEAD": "get", "DELETE": "delete"}.get(self.method, "create")

    def send(self, body, headers):
        self.body, self.headers = body, headers | {"Content-Length": str(len(body))}

    def fail(self, status, headers=None):
        self.status = status
        self.send(b"", headers or {})


def send_range(exchange, data, header="range"):
    wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", exchange.request_headers.get(header, ""))
    if not wanted:
        return exchange.send(data, {})
    start = int(wanted[1])
    body = data[start : int(wanted[2]) + 1 if wanted[2] else None]
    span = f"{start}-{start + len(body) - 1}" if body else "*"
    exchange.status = 206 if body else 416
    exchange.send(body, {"Content-Range": f"bytes {span}/{len(data)}"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def answer(self):
        target = re.sub("^http://[^/]*", "", self.path)  # A proxy is told the host too.
        path, _, query = target.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        data = self.rfile.read(int(headers.get("content-length", 0)))
        exchange = Exchange(self.command, unquote(path), query, headers, data, target)
        if exchange.right not in self.server.rights:
            exchange.fail(403)
        elif not self.server.intercept(exchange):
            self.server.fill(exchange)
        self.server.tamper(exchange)
        self.server.log.append(exchange)
        if exchange.stall_at == -1:
            self.server.closing.wait()
        self.send_response_only(exchange.status)
        for name, value in exchange.headers.items():
            self.send_header(name, value)
        self.end_headers()
        body = b"" if self.command == "HEAD" else exchange.body
        if "Transfer-Encoding" in exchange.headers:
            body = b"%x\r\n%b\r\n" % (len(body), body) * bool(body) + b"0\r\n\r\n"
        body = body[: exchange.cut_at][: exchange.stall_at]
        drips = 20 if exchange.drip_seconds else 1
        for n in range(drips):
            self.wfile.write(body[len(body) * n // drips : len(body) * (n + 1) // drips])
            time.sleep(exchange.drip_seconds / drips)
        if exchange.stall_at is not None:
            self.server.closing.wait()
        if exchange.cut_at is not None or "Content-Length" not in exchange.headers:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = []
        self.reset()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reset(self):
        self.log.clear()
        self.rights = {"get", "list", "create", "delete"}
        self.intercept = lambda exchange: False  # True if it has answered in the server's place.
        self.tamper = lambda exchange: None

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def bytes_sent(self):
        """The bytes sent of each file that was downloaded from."""
        sent = {}
        for exchange in self.log:
            if exchange.method == "GET" and exchange.status < 300 and exchange.right == "get":
                sent[exchange.path] = sent.get(exchange.path, 0) + len(exchange.body)
        return sent


class WebServer(Server):
    """Serves `files`, a dict from "/path" to bytes."""

    def __init__(self):
        super().__init__()
        self.files = {}
        self.serves_ranges = True
        self.gives_version = True

    def fill(self, exchange):
        if exchange.path not in self.files:
            exchange.fail(404)
            return
        data = self.files[exchange.path]
        send_range(exchange, data) if self.serves_ranges else exchange.send(data, {})
        if self.gives_version:
            exchange.headers["ETag"] = f'"{zlib.crc32(data):x}"'


class Proxy(Server):
    """Passes each request on to the server at a loopback `port`, or else at its host's port."""

    def __init__(self, port=None):
        super().__init__()
        self._port = port

    def fill(self, exchange):
        port = self._port or int(exchange.request_headers["host"].rpartition(":")[2])
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            sent = exchange.method, exchange.target, exchange.request_body, exchange.request_headers
            connection.request(*sent)
            reply = connection.getresponse()
            exchange.status, exchange.body = reply.status, reply.read()
        finally:
            connection.close()
        dropped = ("transfer-encoding", "connection")
        exchange.headers = {k: v for k, v in reply.getheaders() if k.lower() not in dropped}
        if exchange.method != "HEAD":
            exchange.headers["Content-Length"] = str(len(exchange.body))


def serving(folder):
    """A `WebServer` of what the folder holds now."""
    server = WebServer()
    paths = (path for path in folder.rglob("*") if path.is_file())
    server.files = {f"/{path.relative_to(folder)}": path.read_bytes() for path in paths}
    return server
