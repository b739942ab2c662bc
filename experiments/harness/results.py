"""A sweep's results: a CSV file for each run, and a journal from which a broken run resumes."""

import hashlib
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from clnn.formats.files import replacing

HOST = "host"  # in place of a device

Record = dict[str, Any]


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:100]


def _read(path: Path) -> pd.DataFrame:
    """A file with no `run` counts as the oldest run, and one with no `round` as a single round."""
    texts = dict.fromkeys(("machine", "driver", "run"), str)
    rows = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
    usual = {"run": f"0 {path.name}", "quick": False, "round": 1}
    return rows.fillna({"driver": ""}).assign(**{n: v for n, v in usual.items() if n not in rows})


def load(out: Path, sweep: str) -> pd.DataFrame | None:
    """Return the rows of every run, the oldest first. Quick runs count only if all are quick."""
    if not (files := sorted((out / "results" / sweep).glob("*.csv"))):
        return None
    rows = pd.concat(map(_read, files)).sort_values("run", kind="stable", ignore_index=True)
    return rows if rows.quick.all() else rows[~rows.quick].reset_index(drop=True)


def store(out: Path, sweep: str, axes: Sequence[str], records: Sequence[Record]) -> None:
    """Write one run's rows to a file of their own."""
    path = out / "results" / sweep / f"{slug(records[0]['machine'])}-{records[0]['run']}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        rows = pd.DataFrame(records).astype(
            dict.fromkeys(axes, str)
        )  # which keeps all their digits
        rows.to_csv(stream, index=False, float_format="%.5g", lineterminator="\n")


class Journal:
    """The visits that a run has finished. A run with other `conditions` has another journal.

    The `run` is named by the time at which it first began.
    """

    def __init__(self, out: Path, conditions: object) -> None:
        digest = hashlib.sha256(repr(conditions).encode()).hexdigest()[:12]
        self._path = out / "results" / f"unfinished-{digest}.json"
        earlier = json.loads(self._path.read_text()) if self._path.exists() else {}
        self.run: str = earlier.get("run", f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
        self.visits: dict[str, list[Record]] = earlier.get("visits", {})

    def add(self, visit: str, records: list[Record]) -> None:
        self.visits[visit] = records
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._path) as stream:
            stream.write(json.dumps({"run": self.run, "visits": self.visits}).encode())

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)
