"""A sweep's results: a CSV file for each machine, and a journal from which a broken run resumes."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from clnn.formats.files import replacing

HOST = "host"  # in place of a device
_WHO = ["method", "device", "driver", "threads"]

Record = dict[str, Any]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def _read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"machine": str, "driver": str}).fillna({"driver": ""})


def load(out: Path, sweep: str) -> pd.DataFrame | None:
    """The rows of every machine that has run the sweep."""
    files = sorted((out / "results" / sweep).glob("*.csv"))
    return pd.concat(map(_read, files), ignore_index=True) if files else None


def store(out: Path, sweep: str, axes: Sequence[str], records: Sequence[Record]) -> None:
    """Add one machine's rows to its file. They replace those of the same point and device."""
    path = out / "results" / sweep / f"{slug(records[0]['machine'])}.csv"
    rows = pd.DataFrame(records)
    if path.exists():
        old, keys = _read(path), [*axes, *_WHO]
        again = pd.MultiIndex.from_frame(old[keys]).isin(pd.MultiIndex.from_frame(rows[keys]))
        rows = pd.concat([old[~again], rows], ignore_index=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        rows.to_csv(stream, index=False, float_format="%.5g", lineterminator="\n")


class Journal:
    """The points that a run has finished. A run with other `conditions` has another journal."""

    def __init__(self, out: Path, conditions: object) -> None:
        digest = hashlib.sha256(repr(conditions).encode()).hexdigest()[:12]
        self._path = out / "results" / f"unfinished-{digest}.json"
        self.points: dict[str, list[Record]] = (
            json.loads(self._path.read_text()) if self._path.exists() else {}
        )

    def add(self, point: str, records: list[Record]) -> None:
        self.points[point] = records
        self._write()

    def forget(self, points: Sequence[str]) -> None:
        for point in points:
            self.points.pop(point, None)
        self._write()

    def _write(self) -> None:
        if not self.points:
            self._path.unlink(missing_ok=True)
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as stream:
            stream.write(json.dumps(self.points).encode())
