"""A folder of tables, bundles and scores. What is already in it is not made again."""

import json
import logging
import resource
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import polars as pl

from ruld.cli import ruld
from ruld.model.bundle import Bundle, load_bundle


class Workshop:
    def __init__(self, folder: Path, flags: Sequence[object] = ()) -> None:
        """`flags` are added to every `ruld train`."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._flags = folder, flags

    def kept(self, name: str, work: Callable[..., Any], *arguments: object) -> Any:
        if not (file := self._folder / f"{name}.json").exists():
            file.write_text(json.dumps(work(*arguments)))
        return json.loads(file.read_text())

    def table(self, name: str, table: pl.DataFrame) -> Path:
        table.write_parquet(file := self._folder / f"{name}.parquet")
        return file

    def train(self, name: str, command: Sequence[object]) -> dict[str, float]:
        """Runs a `ruld train` command line in this process. Its memory is the process's peak so far."""
        return self.kept(f"{name}.training", self._train, name, command)

    def path(self, name: str) -> Path:
        return self._folder / name

    def bundle(self, name: str) -> Bundle:
        return load_bundle(self._folder / name)

    def _train(self, name: str, command: Sequence[object]) -> dict[str, float]:
        program, *arguments = map(str, [*command, *self._flags, "--out", self._folder / name])
        logging.basicConfig()  # or the command would tie it to a file that is then closed
        start = time.process_time()
        with (self._folder / f"{name}.log").open("w") as log, redirect_stdout(log), redirect_stderr(log):
            ruld.main(arguments, program, standalone_mode=False)
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        return {"seconds": time.process_time() - start, "megabytes": megabytes}
