"""Runs trainings side by side, one thread each, and keeps their bundles."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import polars as pl

from ruld.model.bundle import Bundle, load_bundle


class Workshop:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def table(self, name: str, table: pl.DataFrame) -> Path:
        table.write_parquet(file := self._folder / f"{name}.parquet")
        return file

    def train_all(self, commands: dict[str, list[object]], jobs: int) -> None:
        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(lambda name: self.train(name, commands[name], OMP_NUM_THREADS="1"), commands))

    def train(self, name: str, command: list[object], **variables: str) -> None:
        """`command` is a module and its arguments. One that has already run in this folder is skipped."""
        if not (record := self._folder / f"{name}.seconds").exists():
            click.echo(f"training {name}", err=True)
            arguments = [sys.executable, "-m", *map(str, command), "--out", str(self._folder / name)]
            start = time.perf_counter()
            with (self._folder / f"{name}.log").open("w") as log:
                subprocess.run(arguments, stdout=log, stderr=log, env=os.environ | variables, check=True)
            record.write_text(f"{time.perf_counter() - start:.0f}\n")

    def bundle(self, name: str) -> Bundle:
        return load_bundle(self._folder / name)

    def minutes(self, name: str) -> float:
        return float((self._folder / f"{name}.seconds").read_text()) / 60
