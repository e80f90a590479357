"""Redraws demo.svg from a real run: python docs/images/draw_demo.py"""

import os
import pty
import subprocess
import sys
from contextlib import suppress
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.text import Text

COLUMNS = 104
ERASE_LINE = "\x1b[2K"

ours, theirs = pty.openpty()
terminal = {"COLUMNS": str(COLUMNS), "LINES": "24", "TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8"}
command = [sys.executable, "-m", "ruld", "demo", "--seconds", "2"]
with subprocess.Popen(command, stdout=theirs, env=os.environ | terminal) as demo:
    os.close(theirs)
    output = b""
    with suppress(OSError):  # how a terminal says that the other end has closed
        while drawn := os.read(ours, 65536):
            output += drawn
if demo.returncode:
    sys.exit(demo.returncode)

last_frame = output.decode().rpartition(ERASE_LINE)[2].replace("\r", "").removesuffix("\n\x1b[?25h")
console = Console(file=StringIO(), width=COLUMNS, record=True)
console.print(Text.from_ansi(last_frame))
svg = console.export_svg(title="ruld demo")
# Without the web fonts, so that the picture loads nothing.
svg = svg[: svg.index("@font-face")] + svg[svg.index(".terminal-") :].replace("Fira Code, ", "")
Path(__file__).with_name("demo.svg").write_text(svg, encoding="utf-8")
