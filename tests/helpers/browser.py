"""Asking Chromium about a page. The page runs no script, so the question comes from a frame."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--dump-dom"),
]


def ask_chromium(page, question, width=1280, height=800, dark=False):
    """`question` is the body of a function, which has `page`, `all(selector)` and `box(node)`."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    frame = Path("frame.html").absolute()
    frame.write_text(
        f"""<!doctype html><meta charset="utf-8"><pre></pre>
        <iframe width="{width}" height="{height}" srcdoc="{html.escape(Path(page).read_text())}">
        </iframe><script>onload = () => {{
          const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
          const box = node => node.getBoundingClientRect().toJSON();
          document.querySelector("pre").textContent = JSON.stringify((() => {{ {question} }})());
          document.querySelector("iframe").remove();
        }}</script>"""
    )
    flags = [*FLAGS, f"--blink-settings=preferredColorScheme={0 if dark else 1}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [chromium, *flags, f"--user-data-dir={profile}", frame.as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True)
    return json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", done.stdout)[1]))
