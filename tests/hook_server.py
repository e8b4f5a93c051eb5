"""A webhook's server, on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.bodies.append(body)
        self.server.paths.append(self.path)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    do_GET = do_POST  # noqa: N815

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def hook_server():
    """It answers with each of `statuses`, and then with 200. `bodies` are those that got 200."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.bodies, server.paths = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/notify/quietword"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
