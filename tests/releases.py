"""The released commits, from git. The promises are checked against these, not against the tree."""

import io
import subprocess
import tarfile

import pytest
from support import ROOT

RELEASES = ["1d5d699"]

each_release = pytest.mark.parametrize("release", RELEASES)


def git(*arguments):
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=False)
    assert done.returncode == 0, f"this needs a clone with its history: {done.stderr.decode()}"
    return done.stdout


def text_at(release, path):
    return git("show", f"{release}:{path}").decode()


def extract(release, path, folder):
    """A folder of the release, written below `folder`."""
    with tarfile.open(fileobj=io.BytesIO(git("archive", release, path))) as archive:
        for member in archive:
            if member.isfile():
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder / path
