"""Reading a large numeric CSV file, beside plain pandas."""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import clnn
from experiments.bench.row import Row
from experiments.child import in_child, peak_bytes
from experiments.harness.timing import duration, in_turn

_ROWS_A_MEGABYTE = 5325


def csv() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (_written(Path(folder), megabytes) for megabytes in (10, 100))
        dataset = clnn.read_dataset(large)
        ours = np.column_stack([dataset.data, np.asarray(dataset.target)])
        np.testing.assert_allclose(ours, pd.read_csv(large), rtol=1e-15)
        del dataset, ours
        readers = {"clnn": clnn.read_dataset, "pandas": pd.read_csv}
        calls = {name: partial(read, large) for name, read in readers.items()}
        timings = in_turn(calls | {"clnn, 10 MB": partial(clnn.read_dataset, small)}, rounds=9)
        peaks = [in_child(__name__, [str(path)]) for path in (small, large)]
    long, plain, short = (timing.median for timing in timings.values())
    detail = f"{duration(long)}; pandas {duration(plain)}"
    work = "Reading a 100 MB numeric CSV: time over plain pandas'"
    yield Row(work, long / plain, "{:.2f}×", 1.5, None, True, detail, timings)
    detail = f"{duration(short)} and {duration(long)}"
    yield Row("Its time over that for 10 MB", long / short, "{:.1f}×", 12, 10, True, detail)
    detail = "{:.0f} and {:.0f} MiB above the imports".format(*(peak / 2**20 for peak in peaks))
    work = "Its peak memory over that for 10 MB"
    yield Row(work, peaks[1] / peaks[0], "{:.1f}×", 12, 10, True, detail)


def _written(folder: Path, megabytes: int) -> Path:
    values = np.random.default_rng(0).normal(size=(megabytes * _ROWS_A_MEGABYTE, 20)).round(6)
    path = folder / f"{megabytes}.csv"
    pd.DataFrame(values).add_prefix("x").to_csv(path, index=False)
    return path


if __name__ == "__main__":
    read = clnn.read_dataset
    before = peak_bytes()
    read(sys.argv[1])
    print(json.dumps(peak_bytes() - before))
