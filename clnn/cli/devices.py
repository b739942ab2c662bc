"""List the OpenCL devices and mark the default."""

import argparse
import json
from dataclasses import asdict
from typing import Any

from clnn.errors import ClnnError, DeviceError, format_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="fit a small model on each; fail if the default fails"
    )
    parser.add_argument(
        "--peak",
        action="store_true",
        help="measure the arithmetic and the memory bandwidth of each",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(options: argparse.Namespace) -> int:
    from clnn.cli.check import check_device
    from clnn.runtime import peak
    from clnn.runtime.advice import install_advice
    from clnn.runtime.discovery import hidden_device_advice
    from clnn.runtime.selection import devices, get_device

    listed = devices()
    default, failure = None, None
    try:
        default = get_device()
    except ClnnError as error:
        failure = error
    rows: list[dict[str, Any]] = [
        asdict(device) | {"default": device == default} for device in listed
    ]
    if options.check:
        for row, device in zip(rows, listed, strict=True):
            row["problem"] = check_device(device)
            row["works"] = row["problem"] is None
    for row, device in zip(rows, listed, strict=True):
        if options.peak and not row["problem"]:
            row["peak"] = peak.measure(device)._asdict()

    if options.json:
        print(json.dumps(rows, indent=2))
    else:
        for row, device in zip(rows, listed, strict=True):
            print(f"{'*' if row['default'] else ' '} {device.index}: {device}")
            memory = f"{format_bytes(device.global_memory)} of memory"
            print(f"     {memory}, {'fp64' if device.fp64 else 'no fp64'}, {device.family} kernels")
            if found := row.get("peak"):
                rates = (
                    f"{found[n] / 1e9:.0f} GFLOP/s in {n}"
                    for n in found
                    if "float" in n and found[n]
                )
                print(f"     peak: {', '.join(rates)}, {found['bandwidth'] / 1e9:.1f} GB/s")
            if row["problem"] or options.check:
                print(
                    f"     {'unusable: ' + str(row['problem']) if row['problem'] else 'check: ok'}"
                )
        if default:
            print("* marks the default. CLNN_DEVICE or --device chooses another.")
            if advice := hidden_device_advice():
                print(advice)
    if failure:
        raise failure
    working = [row["index"] for row in rows if not row["problem"]]
    if not working:
        raise DeviceError(f"No device passed the check. {install_advice()}")
    if default and default.index not in working:
        raise DeviceError(
            f"The default device failed the check. Set CLNN_DEVICE to {working[0]}, which passed."
        )
    return 0
