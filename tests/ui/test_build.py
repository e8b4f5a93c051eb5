"""The build hook, through hatchling."""

import os
import subprocess
import sys
import tarfile
import zipfile

import pytest
from support import ROOT

import steplog
from steplog.ui import page


def build(source, target, output, **environment):
    command = [sys.executable, "-m", "hatchling", "build", "-t", target, "-d", output]
    subprocess.run(command, cwd=source, env=os.environ | environment, check=True, timeout=150)
    (built,) = output.iterdir()
    return built


def unpacked(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder / "steplog/ui/static"


def test_an_sdist_has_no_bundle_and_builds_a_wheel_that_has_one(tmp_path):
    with tarfile.open(build(ROOT, "sdist", tmp_path / "sdist")) as archive:
        assert not [
            name for name in archive.getnames() if "node_modules" in name or "app.js" in name
        ]
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    assert "://registry" not in (source / "web/package-lock.json").read_text()
    static = unpacked(build(source, "wheel", tmp_path / "wheel"), tmp_path / "site")
    assert {file.name for file in static.iterdir()} == {"app.js", "app.css"}
    assert (static / "app.js").read_text().count("Permission is hereby granted") == 2


def test_a_failed_bundle_costs_only_the_dashboard_which_says_why(tmp_path, monkeypatch):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name, script in (("node", "echo v22.0.0"), ("npm", "echo npm error offline >&2; exit 1")):
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    wheel = build(ROOT, "wheel", tmp_path / "wheel", PATH=str(tools))
    monkeypatch.setattr(page, "STATIC", unpacked(wheel, tmp_path / "site"))
    with pytest.raises(steplog.SteplogError, match=r"because npm .*offline.*install steplog again"):
        page.dashboard()
