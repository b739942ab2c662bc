"""Train on scikit-learn's bundled digits, beside scikit-learn."""

import argparse
import time
import warnings
from typing import Any

import clnn
from clnn.cli.options import Model, add_device, picture_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument(
        "--plot",
        type=picture_file,
        default="clnn-demo.png",
        metavar="PNG",
        help="where the loss plot goes (default: %(default)s)",
    )


def run(options: argparse.Namespace) -> int:
    from clnn.runtime.selection import get_devices, only_device

    device = only_device(get_devices(options.device), "The demo")
    print(f"Device: {device}", flush=True)

    from sklearn import neural_network
    from sklearn.datasets import load_digits
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.model_selection import train_test_split

    from clnn.cli.display import progress_bar
    from clnn.cli.plots import plot_losses

    images, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        (images / 16).astype("float32"), digits, stratify=digits, random_state=0
    )
    settings: dict[str, Any] = {
        "hidden_layer_sizes": (128, 64),
        "batch_size": 32,
        "random_state": 0,
    }
    print(f"Data: {len(X)} images of 8 x 8 digits to train on, {len(X_test)} to test; 64-128-64-10")

    def seconds_to_fit(model: Model) -> float:
        start = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(X, y)
        return time.perf_counter() - start

    first = seconds_to_fit(clnn.MLPClassifier(**settings, max_iter=1, device=device))
    print(f"Kernels ready in {first:.2f} s (the driver keeps them for next time)", flush=True)
    ours = clnn.MLPClassifier(**settings, device=device)
    with progress_bar(ours):
        our_seconds = seconds_to_fit(ours)
    if ours.stop_reason_ == "interrupt":
        raise KeyboardInterrupt
    theirs = neural_network.MLPClassifier(**settings)
    their_seconds = seconds_to_fit(theirs)

    print(f"\n{'':14}{'test accuracy':>14}{'epochs':>8}{'time':>10}")
    for name, model, seconds in (
        ("clnn", ours, our_seconds),
        ("scikit-learn", theirs, their_seconds),
    ):
        print(f"{name:14}{model.score(X_test, y_test):14.1%}{model.n_iter_:8}{seconds:8.3f} s")
    print(f"\nclnn ran at {their_seconds / our_seconds:.1f} times scikit-learn's speed.")
    curves = {"clnn": ours.loss_curve_, "scikit-learn": theirs.loss_curve_}
    plot_losses(options.plot, f"Training loss on digits, {device.name}", curves)
    print(f"Wrote {options.plot}")
    return 0
