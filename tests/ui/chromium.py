"""Finds and starts Chromium. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
MISSING = "there is no Chromium on PATH, and none of Playwright's: install one, or run make browser"


def on_path():
    return next(filter(None, map(shutil.which, NAMES)), None)


def find(playwright):
    own = playwright.chromium.executable_path
    return on_path() or (own if os.path.exists(own) else None)


def launch(playwright):
    # No name resolves, so neither a page nor the browser itself can reach beyond this machine.
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = [rules, "--no-proxy-server", "--disable-gpu", "--disable-quic"]
    return playwright.chromium.launch(executable_path=find(playwright), args=flags)


def install():
    """Debian's package where that is allowed, else Playwright's download."""
    if on_path():
        return
    with sync_playwright() as playwright:
        if shutil.which("apt-get") and os.geteuid() == 0 and not find(playwright):
            quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
            for arguments in (["update"], ["install", "--no-install-recommends", "chromium"]):
                subprocess.run(["apt-get", "-qq", "-y", *arguments], env=quiet, check=False)
        if not find(playwright):
            subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=False)
        if not find(playwright):
            sys.exit(MISSING)


if __name__ == "__main__":
    install()
