"""MLflow's real client, against a server of our own on loopback that has limits and outages."""

import json
import math
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support import eventually

import steplog
from steplog.sinks import MLflowSink

IMAGE = steplog.Image(np.eye(3))


class Server(ThreadingHTTPServer):
    """Keeps one run. It answers 400 to a batch that it `refuses`, and `upload` to an artifact."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.refuses = lambda batch: False
        self.upload = lambda path: 200
        self.run, self.batches, self.files = None, 0, {}
        self.held = {"metrics": [], "params": [], "tags": []}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def points(self, key):
        return [(int(m["step"]), m["value"]) for m in self.held["metrics"] if m["key"] == key]

    def answer(self, call, body):
        if call == "create":
            artifacts = f"{self.address}/api/2.0/mlflow-artifacts/artifacts/r"
            ids = dict.fromkeys(["run_id", "run_uuid"], f"r{self.server_port}")
            self.run = {"info": ids | {"artifact_uri": artifacts, "lifecycle_stage": "active"}}
        if call in ("create", "log-batch", "set-tag"):
            self.batches += 1
            batch = {field: body.get(field, []) for field in self.held}
            if self.refuses(batch):
                return 400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "over the limit"}
            for field, items in batch.items():
                self.held[field] += items
        if call == "search":
            return 200, {"runs": [self.run] if self.run else []}
        return 200, {"run": self.run, "run_info": self.run and self.run["info"]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        call = self.path.partition("?")[0].rpartition("/")[2]
        self._reply(*self.server.answer(call, json.loads(content or "{}")))

    do_GET = do_POST  # noqa: N815

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["content-length"]))
        path = self.path.partition("/artifacts/r/")[2]
        if (status := self.server.upload(path)) == 200:
            self.server.files[path] = content
        self._reply(status, {})

    def _reply(self, status, answer):
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with Server() as server:
        yield server
        server.shutdown()


def test_parameters_over_the_limit_are_named_once_and_the_rest_flows(start, server, warnings):
    server.refuses = lambda batch: len(server.held["params"] + batch["params"]) > 200
    config = {f"p{number}": number for number in range(230)}
    with start(sinks=[MLflowSink(server.address)], config=config) as run:
        run.log({"x": 1})
        run.log_config({"p0": 0, "p229": -1})
        run.log({"x": 2})
    assert server.points("x") == [(0, 1), (1, 2)]
    assert [each["key"] for each in server.held["params"]] == list(config)[:200]
    (warning,) = warnings()
    assert "'p204' and 25 more" in warning
    assert "over the limit" in warning


def test_a_request_that_is_too_large_is_split_and_loses_nothing(start, server):
    server.refuses = lambda batch: len(batch["metrics"]) > 25
    with start(sinks=[MLflowSink(server.address)], strict=True) as run:
        for step in range(200):
            run.log({"x": step})
    assert server.points("x") == [(step, step) for step in range(200)]


def test_refused_series_and_tags_cost_no_other_and_few_requests(start, server, warnings):
    def is_bad(item):
        return "bad" in item["key"] or item["value"] == "NaN"

    server.refuses = lambda batch: any(map(is_bad, batch["metrics"] + batch["tags"]))
    with start(sinks=[MLflowSink(server.address)], tags=["bad", "good"]) as run:
        for step in range(300):
            run.log({"bad": 1, "x": math.nan if step < 10 else step})
    assert server.points("x") == [(step, step) for step in range(10, 300)]
    assert "steplog_tag/good" in [each["key"] for each in server.held["tags"]]
    assert [" ".join(warnings()).count(key) for key in ("'bad'", "'x'", "tag/bad'")] == [1, 1, 1]
    assert server.batches < 100


def test_nothing_is_skipped_while_the_whole_run_is_refused(start, server, warnings):
    with start(sinks=[MLflowSink(server.address)]) as run:
        assert run.flush()
        server.refuses = lambda batch: True
        run.log({"x": 1})
        eventually(warnings)
        server.refuses = lambda batch: False
    assert server.points("x") == [(0, 1)]


def test_an_image_of_an_outage_arrives_afterwards_and_delays_no_metric(start, server, warnings):
    server.upload = lambda path: 503
    with start(sinks=[MLflowSink(server.address)]) as run:
        run.log({"image": IMAGE, "x": 1})
        assert not run.flush()
        run.log({"image": IMAGE, "x": 2})
        eventually(lambda: len(server.points("x")) == 2)
        server.upload = lambda path: 200
    assert server.files == {f"image/step_0000000{step}.png": IMAGE.encoded for step in (0, 1)}
    assert not list(run.dir.glob("sinks/mlflow-unsent-*"))
    assert len(warnings()) == 1


def test_a_sync_sends_the_files_that_an_outage_outlasted(start, server, warnings):
    server.upload = lambda path: 503
    with start(sinks=[MLflowSink(server.address)]) as run:
        run.log({"huge": IMAGE, "image": IMAGE})
    assert "may lack records" in warnings()[-1]
    server.upload = lambda path: 413 if path.startswith("huge") else 200
    steplog.sync(run.dir, [MLflowSink(server.address)])
    assert list(server.files) == ["image/step_00000000.png"]
    assert "refused files of 'huge' are left out" in warnings()[-1]
