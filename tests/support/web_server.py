"""HTTP servers on loopback that log their requests and fail on demand."""

import http.client
import re
import threading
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
    request_headers: dict
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    cut_at: int | None = None  # Hang up after this many bytes of the body.
    stall_at: int | None = None  # Go silent there instead.

    def fail(self, status):
        self.status, self.body, self.headers = status, b"", {"Content-Length": "0"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def answer(self):
        path, _, query = self.path.partition("?")
        exchange = Exchange(self.command, unquote(path), query, dict(self.headers))
        self.server.fill(exchange, self)
        self.server.tamper(exchange)
        self.server.log.append(exchange)
        self.send_response_only(exchange.status)
        for name, value in exchange.headers.items():
            self.send_header(name, value)
        self.end_headers()
        body = exchange.body
        if "Transfer-Encoding" in exchange.headers:
            body = b"%x\r\n%b\r\n" % (len(body), body) * bool(body) + b"0\r\n\r\n"
        self.wfile.write(body[: exchange.cut_at][: exchange.stall_at])
        if exchange.stall_at is not None:
            self.server.closing.wait()
        if exchange.cut_at is not None or "Content-Length" not in exchange.headers:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.log = []
        self.tamper = lambda exchange: None
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def bytes_sent(self):
        """The bytes sent of each file that was downloaded from."""
        sent = {}
        for exchange in self.log:
            if (
                exchange.method == "GET"
                and exchange.status < 300
                and "list-type" not in exchange.query
            ):
                sent[exchange.path] = sent.get(exchange.path, 0) + len(exchange.body)
        return sent


class WebServer(_Server):
    """Serves `files`, a dict from "/path" to bytes."""

    def __init__(self):
        super().__init__()
        self.files = {}
        self.serves_ranges = True
        self.gives_version = True

    def fill(self, exchange, handler):
        if exchange.path not in self.files:
            exchange.fail(404)
            return
        exchange.body = data = self.files[exchange.path]
        if self.gives_version:
            exchange.headers["ETag"] = f'"{zlib.crc32(data):x}"'
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", handler.headers.get("Range", ""))
        if wanted and self.serves_ranges:
            start = int(wanted[1])
            exchange.body = data[start : int(wanted[2]) + 1 if wanted[2] else None]
            span = f"{start}-{start + len(exchange.body) - 1}" if exchange.body else "*"
            exchange.status = 206 if exchange.body else 416
            exchange.headers["Content-Range"] = f"bytes {span}/{len(data)}"
        exchange.headers["Content-Length"] = str(len(exchange.body))


class Proxy(_Server):
    """Passes each request on to the server at a loopback `port`."""

    def __init__(self, port):
        super().__init__()
        self._port = port

    def fill(self, exchange, handler):
        data = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        connection = http.client.HTTPConnection("127.0.0.1", self._port)
        try:
            connection.request(handler.command, handler.path, data, exchange.request_headers)
            reply = connection.getresponse()
            exchange.status, exchange.body = reply.status, reply.read()
        finally:
            connection.close()
        dropped = ("transfer-encoding", "connection")
        exchange.headers = {k: v for k, v in reply.getheaders() if k.lower() not in dropped}
        if handler.command != "HEAD":
            exchange.headers["Content-Length"] = str(len(exchange.body))
