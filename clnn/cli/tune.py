"""Search for the tile sizes, group sizes and thresholds that suit a device, and keep them."""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import asdict
from typing import Any

from clnn.cli import options as shared
from clnn.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--budget",
        type=shared.count,
        default=180,
        metavar="SECONDS",
        help="the most time to take, to within one build (default: %(default)s)",
    )
    add("--reset", action="store_true", help="forget the device's tuning instead")
    add("--json", action="store_true", help="print one object instead of text")
    shared.add_device(parser)


def run(options: argparse.Namespace) -> int:
    from tqdm import tqdm

    from clnn.formats.files import replacing
    from clnn.runtime import tuning_file
    from clnn.runtime.selection import get_devices, only_device
    from clnn.tuning.search import Search
    from clnn.tuning.trials import TRIALS

    device = only_device(get_devices(options.device), "Tuning")
    path = tuning_file.path_for(device)
    if options.reset:
        path.unlink(missing_ok=True)
        tuning_file.forget()
        print(json.dumps({"device": device.name}) if options.json else f"{device} has the defaults")
        return 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(
            f"The tuning cannot be kept in {path.parent}: {error.strerror}. "
            "Set CLNN_CACHE to a writable folder."
        ) from error
    findings, start = [], time.perf_counter()
    shape = "{desc} {percentage:3.0f}%|{bar}| {n:.0f}/{total} s"
    with tqdm(total=options.budget, bar_format=shape, file=sys.stderr, leave=False) as bar:

        def tick(name: str) -> None:
            bar.set_description_str(name, refresh=False)
            bar.update(min(time.perf_counter() - start, options.budget) - bar.n)

        search = Search(device, TRIALS, options.budget, tick=tick)
        for finding in search.run():
            findings.append(finding)
            with replacing(path) as stream:  # at once, so that Ctrl-C loses nothing
                stream.write(tuning_file.content(device, search.device.tuning))
            tuning_file.forget()
            if not options.json:
                bar.write(_line(finding), sys.stdout)
    result = {"device": device.name, "driver": device.driver, "file": str(path)}
    if options.json:
        print(json.dumps(result | {"findings": list(map(asdict, findings))}, indent=2))
    else:
        print(f"Tuned {device}, in {path}")
        if left := sum(not finding.complete for finding in findings):
            print(f"Time ran out for {left} of {len(findings)} knobs. Give a larger --budget.")
    return 0


def _line(finding: Any) -> str:
    gain = f"{finding.speed_up - 1:.0%} faster, ± {finding.noise:.0%}"
    if finding.value is not None:
        verdict = f"{finding.value}: {gain}"
    elif not finding.complete:
        verdict = "unchanged"
    else:
        verdict = "the default" + f"; the best other was {gain}" * (finding.speed_up > 1)
    refused = f"; refused {', '.join(map(str, finding.refused))}" * bool(finding.refused)
    return f"{finding.knob:20} {verdict}{refused}{'; out of time' * (not finding.complete)}"
