"""A real TensorBoard server on loopback, asked as its own page asks."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
from support import eventually

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, url):
        self.url = url

    def fetch(self, route, body=None, **query):
        address = f"{self.url}data/{route}?{urllib.parse.urlencode(query)}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(address, data, {"Content-Type": "text/plain"})
        with DIRECT.open(request, timeout=30) as response:
            return response.read()

    def get(self, route, body=None, **query):
        return json.loads(self.fetch(route, body, **query))

    def scalars(self, run, tag):
        if tag not in self.get("plugin/scalars/tags").get(run, {}):
            return []
        found = self.get("plugin/scalars/scalars", run=run, tag=tag)
        return [(step, float(value)) for _, step, value in found]

    def images(self, run, tag):
        return {
            image["step"]: self.fetch(
                "plugin/images/individualImage", **dict(urllib.parse.parse_qsl(image["query"]))
            )
            for image in self.get("plugin/images/images", run=run, tag=tag)
        }

    def sessions(self):
        request = {"allowedStatuses": ["STATUS_UNKNOWN"], "startIndex": 0, "sliceSize": 100}
        groups = self.get("plugin/hparams/session_groups", request).get("sessionGroups", [])
        return {group["name"]: group for group in groups}


@contextlib.contextmanager
def tensorboard(logdir, loader):
    """`loader` is "rust", the default, or "python". Neither falls back on the other."""
    flags = [f"--logdir={logdir}", f"--load_fast={str(loader == 'rust').lower()}", "--port=0"]
    flags += ["--host=127.0.0.1", "--reload_interval=1", "--samples_per_plugin=scalars=100000"]
    with tempfile.NamedTemporaryFile("w") as output:
        arguments = [sys.executable, "-m", "tensorboard.main", *flags]
        process = psutil.Popen(arguments, stdout=output, stderr=subprocess.STDOUT)
        try:
            announced = r"TensorBoard \S+ at (http://127\.0\.0\.1:\d+/)"
            yield Server(
                eventually(lambda: re.search(announced, Path(output.name).read_text()), 90)[1]
            )
        finally:
            for each in [*process.children(recursive=True), process]:
                each.kill()
            process.wait()
