"""The built-in sinks' destinations, behind one interface."""

import stores

from steplog.sinks import DLLoggerSink, MLflowSink, TensorBoardSink, WandBSink
from steplog.testing import MemorySink

STORED = ["tensorboard", "wandb", "dllogger", "mlflow"]


class Destination:
    """Makes sinks for one place, and reads a series back from it."""

    def __init__(self, kind, request):
        self.kind = kind
        self.uri = request.getfixturevalue("mlflow_uri") if kind == "mlflow" else None
        self.memory = MemorySink()

    def sink(self):
        return {
            "tensorboard": TensorBoardSink,
            "wandb": WandBSink,
            "dllogger": DLLoggerSink,
            "mlflow": lambda: MLflowSink(self.uri, "tests"),
            "memory": lambda: self.memory,
        }[self.kind]()

    def series(self, folder):
        """The names of all series."""
        if self.kind == "tensorboard":
            return set(stores.accumulated(folder / "tensorboard").Tags()["scalars"])
        if self.kind == "wandb":
            own = {"step", "_step", "_runtime", "_timestamp"}
            return {key for row in stores.Offline(folder).rows for key in row} - own
        if self.kind == "dllogger":
            return {k for r in stores.dllogger_records(folder / "dllogger.json") for k in r["data"]}
        if self.kind == "mlflow":
            return set(stores.mlflow_run(self.uri, folder)[1].data.metrics)
        return {key for record in self.memory.records for key in getattr(record, "values", ())}

    def points(self, folder, key):
        if self.kind == "tensorboard":
            return stores.scalars(folder / "tensorboard", key)
        if self.kind == "wandb":
            return stores.Offline(folder).points(key)
        if self.kind == "dllogger":
            logged = stores.dllogger_records(folder / "dllogger.json")
            return [(r["step"], r["data"][key]) for r in logged if key in r["data"]]
        if self.kind == "mlflow":
            client, run = stores.mlflow_run(self.uri, folder)
            return [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, key)]
        found = [r for r in self.memory.records if key in getattr(r, "values", ())]
        return [(record.step, record.values[key]) for record in found]
