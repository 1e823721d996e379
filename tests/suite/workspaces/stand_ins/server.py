"""A stand-in for a hosted sandbox service, on loopback: server.py SERVICE FOLDER.

It prints its URL, and serves until its input ends. A sandbox is a folder in FOLDER, and its
programs really run. `GET /test` reports on the sandboxes, and `POST /test/FAULT` causes a fault.
Lifetimes are recorded, and run out only at `/test/expire`, so that a slow machine fails no test.
"""

import contextlib
import importlib
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from sandboxes import Sandbox


class Refusal(Exception):
    """An HTTP status, the service's code for the error, and a message."""


class Cut(Exception):
    """Ends the connection in the middle of an answer."""


class World:
    sandboxes = {}
    # Each fault that is on.
    faults = set()
    # The routes that have answered 429.
    limited = []
    cuts = 0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    world = World

    def log_message(self, *_):
        pass

    def handle(self):
        # A test may kill the client.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        pieces = []
        while size := int(self.rfile.readline(), 16):
            pieces.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(pieces)

    def json(self):
        return json.loads(self.body or "{}")

    def form_file(self):
        """The content of a form whose one field is `file`."""
        boundary = self.headers["content-type"].split("boundary=")[1].encode()
        start, end = self.body.index(b"\r\n\r\n") + 4, self.body.rindex(b"\r\n--" + boundary)
        self.need(b'name="file"' in self.body[:start], 400, "BAD_REQUEST", "no field `file`")
        return memoryview(self.body)[start:end]

    def need(self, condition, *refusal):
        if not condition:
            raise Refusal(*refusal)

    def create(self, name, seconds):
        World.sandboxes[name] = Sandbox(sys.argv[2], name, seconds, self.json())
        return World.sandboxes[name]

    def renew(self, sandbox, deadline):
        self.need("refuse-renewals" not in World.faults, 400, "BAD_REQUEST", "the plan's limit")
        sandbox.renew(deadline)

    def took_input(self, data):
        """Call this once input has been written."""
        if "lose-answer" in World.faults and b'"call"' in data:
            World.faults.remove("lose-answer")
            raise Cut

    def reply(self, value, status=200, headers=()):
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        for name, text in [("content-type", "application/json"), *headers]:
            self.send_header(name, text)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def follow(self, sandbox, process, start=0):
        cuts = World.cuts

        def check():
            if World.cuts != cuts or sandbox.state != "running":
                raise Cut

        return process.follow(start, check)

    def stream(self, content_type, pieces):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def control(self, fault):
        if fault == "cut":
            World.cuts += 1
        elif fault == "expire":
            for sandbox in World.sandboxes.values():
                sandbox.end("expired")
        elif fault == "expire-tokens":
            for sandbox in World.sandboxes.values():
                sandbox.token += "+"
        elif fault == "own":
            self.create("own", 3600)
        elif fault:
            World.faults.add(fault)
        sandboxes = [it.report() for it in list(World.sandboxes.values())]
        self.reply({"sandboxes": sandboxes, "limited": World.limited})

    def route(self, path):
        if path.startswith("/test"):
            return self.control(path.removeprefix("/test").strip("/"))
        for pattern, serve in service.ROUTES:
            if found := re.fullmatch(pattern.replace("*", "([^/]+)"), f"{self.command} {path}"):
                if "limit-each-route" in World.faults and pattern not in World.limited:
                    World.limited.append(pattern)
                    raise Refusal(429, "RATE_LIMITED", "too many requests")
                if "lose-logs" in World.faults and "/logs" in path:
                    World.faults.remove("lose-logs")
                    self.need(False, 404, "NOT_FOUND", "no such process")
                self.need("quota" not in World.faults, 429, "LIMIT_EXCEEDED", "over the quota")
                return serve(self, *found.groups())
        raise Refusal(501, "NOT_IMPLEMENTED", f"the stand-in has no {self.command} {path}")

    def serve(self):
        url = urlsplit(self.path)
        self.query, self.body = dict(parse_qsl(url.query)), self.read_body()
        try:
            self.route(url.path)
        except Refusal as refusal:
            status, code, message = refusal.args
            pause = 3600 if code == "LIMIT_EXCEEDED" else 0
            headers = [("retry-after", str(pause))] * (status == 429)
            self.reply(service.error(status, code, message), status, headers)
        except (Cut, ConnectionError):
            self.close_connection = True
        self.body = None

    do_GET = do_POST = do_PATCH = do_DELETE = serve


service = importlib.import_module(f"{sys.argv[1]}_api")
server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
Handler.url = f"http://127.0.0.1:{server.server_port}"
threading.Thread(target=server.serve_forever, daemon=True).start()
print(Handler.url, flush=True)
sys.stdin.read()
for each in list(World.sandboxes.values()):
    each.end("deleted")
