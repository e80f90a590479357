"""One known history, written as a plant's systems might export it, under names that mean nothing."""

import csv
import gzip
import random
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

ALPHABETS = ("bcdfghjklmpqwxz", "бвгджзклмнпрстфц", "βγδζθλμξπφψω", "温圧振流速力機番号値時点", "äöüßbgkpz")
LEVELS = {("in", "p"): 4.0, ("out", "p"): 31.0, ("in", "t"): 62.0, ("out", "t"): 410.0}  # place, quantity
DAYS, SCANS = 36, 6  # a day's scans
SENTINEL = 65535
ZONE = "Europe/Berlin"
SHAPES = (
    "wide",
    "long",
    "engine in tag",
    "place beside tag",
    "place in wide",
    "time for each",
    "tag columns",
)
FAULTS = {"time for each": (None, "sentinel"), "tag columns": (None, "sentinel", "stray time")}
TIME_FORMS = (
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M:%S.000",
    "%Y-%m-%dT%H:%M:%S%z",
    "%d.%m.%Y %H:%M",
    "%m/%d/%Y %I:%M:%S %p",
    "%d/%m/%Y %H:%M",
    "%d %b %Y %H:%M",
    "%Y%m%d%H%M%S",
    "%Y/%m/%d|%H:%M:%S",  # two columns
    "unix",
)


@dataclass
class Export:
    files: list[Path]
    given: dict[str, str]  # the options that no file could show, and that its user therefore starts with
    known: dict[str, str]  # the right value of each other option, for when a refusal asks for it
    engines: list[str]
    means: np.ndarray  # by engine, day and series
    failure_days: list[int]  # by engine, counted from 1


def write_export(seed: int, folder: Path) -> Export:
    return _Writer(seed, folder).write()


class _Writer:
    def __init__(self, seed, folder):
        self.rng = rng = random.Random(seed)
        self.folder, self.used, self.alphabet = folder, set(), rng.choice(ALPHABETS)
        self.shape, self.time_form = SHAPES[seed % len(SHAPES)], rng.choice(TIME_FORMS)
        self.separator = rng.choice(",;\t|")
        self.mark = "." if self.separator == "," else rng.choice(".,")
        self.start = datetime(2025, rng.choice((1, 3, 6, 10)), rng.randrange(1, 28), tzinfo=timezone.utc)
        is_local = "%z" in self.time_form or (self.time_form[-1] not in "Zx" and rng.random() < 0.3)
        self.zone = ZoneInfo(ZONE) if is_local else timezone.utc
        self.engines = rng.choice([["P1", "P2", "P3"], ["1", "2", "3"], ["017", "104"], self.words(3)])
        self.series = {key: self.word() for key in LEVELS}
        self.parts = {part: self.word() for key in LEVELS for part in key}
        if rng.random() < 0.3:  # numbers in place of names
            self.parts |= {"in": "1", "out": "2"}
            if self.shape == "long":
                self.series = {key: str(100 + 7 * at) for at, key in enumerate(LEVELS)}
        self.good, self.bad = rng.choice([("Good", "Bad"), ("192", "0"), ("0", "8"), self.words(2)])
        self.fault = rng.choice(FAULTS.get(self.shape, (None, "quality", "sentinel", "stray time")))
        self.extras = {
            self.word(): rng.choice([self.words(1), self.words(3)]) for _ in range(rng.randrange(3))
        }
        self.name = {role: self.word() for role in ("engine", "time", "clock", "tag", "value", "place", "q")}
        self.given, self.known = {"--every": "1d"}, {"--engine-column": self.name["engine"]}
        if is_local and "%z" not in self.time_form:
            self.given["--timezone"] = ZONE

    def word(self):
        while (word := "".join(self.rng.choices(self.alphabet, k=self.rng.randint(4, 7)))) in self.used:
            pass
        self.used.add(word)
        return word

    def words(self, count):
        return [self.word() for _ in range(count)]

    def write(self):
        rng, count = self.rng, DAYS * SCANS + 1  # one more scan closes the last day
        noise = np.random.default_rng(rng.randrange(2**32)).normal(0, 0.01, (len(self.engines), count, 4))
        wear = np.linspace(1, 1.2, count)[:, None]
        values = (np.array([*LEVELS.values()]) * (wear + noise)).round(2)
        for engine in range(len(self.engines)) if self.fault in ("quality", "sentinel") else ():
            values[engine, [SCANS * day + 2 for day in rng.sample(range(DAYS), 5)]] = np.nan
        rows = [
            row
            for scan in range(count)
            for at, engine in enumerate(self.engines)
            for row in self.rows(engine, scan, dict(zip(LEVELS, values[at, scan].tolist(), strict=True)))
        ]
        if self.fault == "stray time":
            moment = self.start + timedelta(days=rng.choice((-9000, 4000)))
            scan, engine, cells = rng.choice(rows)
            rows.append(
                (scan, engine, cells | self.time_cells(moment, self.name["time"], self.name["clock"]))
            )
        failure_days = [rng.randrange(14, DAYS - 4) for _ in self.engines]
        files = self.files(self.slipped(rows) if self.shape == "time for each" else rows)
        self.given["--failures"] = str(self.work_orders(failure_days))
        means = np.nanmean(values[:, :-1].reshape(len(self.engines), DAYS, SCANS, 4), axis=2)
        return Export(files, self.given, self.known, self.engines, means, failure_days)

    def rows(self, engine, scan, values):
        """Each is the scan's number, its engine, and its cells by name."""
        name, moment = self.name, self.start + scan * timedelta(days=1) / SCANS
        shared = {name["engine"]: engine, **self.time_cells(moment, name["time"], name["clock"])}
        shared |= {extra: words[scan // 20 % len(words)] for extra, words in self.extras.items()}
        self.known["--time-column"] = name["time"]
        is_bad = np.isnan(values["in", "p"])
        if self.fault == "quality":
            shared[name["q"]] = self.bad if is_bad else self.good
            self.known |= {"--quality-column": name["q"], "--good-quality": self.good}
        if self.fault == "sentinel":
            self.known["--missing"] = str(SENTINEL)
        if is_bad:
            values = dict.fromkeys(values, 0 if self.fault == "quality" else SENTINEL)
        return [(scan, engine, cells) for cells in self.shaped(shared, engine, moment, values)]

    def shaped(self, shared, engine, moment, values):
        name, series, parts = self.name, self.series, self.parts
        if self.shape == "wide":
            return [shared | {series[key]: value for key, value in values.items()}]
        if self.shape == "tag columns":
            del shared[name["engine"]]
            self.known = {flag: each for flag, each in self.known.items() if flag != "--engine-column"}
            self.known["--tag-pattern"] = r"(?P<engine>.+)[.](?P<tag>.+)"
            empty = {f"{each}.{tag}": None for each in self.engines for tag in series.values()}
            return [shared | empty | {f"{engine}.{series[key]}": value for key, value in values.items()}]
        if self.shape == "place in wide":
            self.known["--tag-column"] = name["place"]
            return [
                shared | {name["place"]: parts[place]} | {parts[each]: values[place, each] for each in "pt"}
                for place in ("in", "out")
            ]
        if self.shape == "time for each":
            self.known["--time-column"] = ",".join(f"{each}2" for each in series.values())
            cells = {name["engine"]: engine}
            for key, value in values.items():
                cells |= self.time_cells(moment, f"{series[key]}2") | {series[key]: value}
            return [cells]
        self.known |= {"--tag-column": name["tag"], "--value-column": name["value"]}
        rows = {key: shared | {name["tag"]: series[key], name["value"]: values[key]} for key in values}
        for (place, quantity), cells in rows.items():
            if self.shape == "engine in tag":
                cells[name["tag"]] = f"{cells.pop(name['engine'])}.{cells[name['tag']]}"
                self.known.pop("--engine-column", None)
            if self.shape == "place beside tag":
                cells |= {name["place"]: parts[place], name["tag"]: parts[quantity]}
                self.known["--tag-column"] = f"{name['place']},{name['tag']}"
        return [*rows.values()]

    def slipped(self, rows):
        """The last sensor's cells stand a day further down, so a row is no longer of one time."""
        moved, step = list(rows[0][2])[-2:], SCANS * len(self.engines)
        blanks = [
            (scan, engine, dict.fromkeys(cells) | {self.name["engine"]: engine})
            for scan, engine, cells in rows[-step:]
        ]
        return [
            (scan, engine, cells | {name: earlier[name] for name in moved})
            for (scan, engine, cells), (_, _, earlier) in zip(rows + blanks, blanks + rows, strict=True)
        ]

    def time_cells(self, moment, *names):
        if self.time_form == "unix":
            return {names[0]: int(moment.timestamp())}
        text = moment.astimezone(self.zone).strftime(self.time_form)
        self.known["--date-order"] = "mdy" if self.time_form.startswith("%m") else "dmy"
        parts = text.split("|") if len(names) > 1 else [text.replace("|", " ")]
        return dict(zip(names, parts, strict=False))

    def files(self, rows):
        rng, names = self.rng, list(rows[0][2])
        if self.shape != "time for each" and rng.random() < 0.5:
            rng.shuffle(names)
        order = rng.choice(["time", "newest first", "engine", "shuffled"])
        if order == "shuffled":
            rng.shuffle(rows)
        rows = sorted(rows, key=lambda row: row[1]) if order == "engine" else rows
        rows = rows[::-1] if order == "newest first" else rows
        split = rng.choice(["none", "by time", "by engine" if self.name["engine"] in names else "none"])
        if split == "by engine":
            self.given["--file-per-engine"] = ""
            names.remove(self.known.pop("--engine-column"))
        groups = {}
        for scan, engine, cells in rows:
            stem = {"none": "all", "by time": f"part{scan // 110}", "by engine": engine}[split]
            groups.setdefault(stem, []).append([cells[name] for name in names])
        form = rng.choice(["csv", "csv", "csv", "csv.gz", "parquet", "json"])
        return [self.table(self.folder / f"{stem}.{form}", names, each) for stem, each in groups.items()]

    def work_orders(self, failure_days):
        rng, (engine, when, kind), (broken, planned) = self.rng, self.words(3), self.words(2)
        has_planned, rows = rng.random() < 0.5, []
        for name, day in zip(self.engines, failure_days, strict=True):
            for days, word in [(day, broken), (day - 9, planned)][: 1 + has_planned]:
                moment = self.start + timedelta(days=days, minutes=1)
                rows.append([name, *self.time_cells(moment, when).values(), word])
        self.known["--failures-where"] = f"{kind} == {broken}"
        self.known["--rename"] = f"{when}=time"
        return self.table(self.folder / "orders.csv", [engine, when, kind], rows)

    def table(self, path, names, rows):
        if path.suffix in (".parquet", ".json"):
            frame = pl.DataFrame(rows, schema=names, orient="row", infer_schema_length=None)
            frame.write_parquet(path) if path.suffix == ".parquet" else frame.write_json(path)
            return path
        with (gzip.open if path.suffix == ".gz" else open)(path, "wt", encoding="utf-8", newline="") as file:
            quoting = self.rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            writer = csv.writer(file, delimiter=self.separator, quoting=quoting)
            writer.writerows([[self.word()], []] * (self.rng.random() < 0.3))
            writer.writerow(names)
            writer.writerows([self.cell(each) for each in row] for row in rows)
        return path

    def cell(self, value):
        return str(value).replace(".", self.mark) if isinstance(value, float) else value
