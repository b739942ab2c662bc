"""The inputs of a network that begins with an embedding, as ONNX operators."""

import numpy as np
from sklearn.utils import murmurhash3_32

from clnn.columns.embedding import Encoding
from clnn.columns.onnx_cells import column_input, without_gaps
from clnn.columns.outlook import Outlook
from clnn.columns.percentiles import LARGEST, SPACING, Percentiles
from clnn.columns.text import BUCKETS, WordWeights
from clnn.formats.onnx_graph import Graph, Value, joined


def cells(
    encoding: Encoding, names: list[str], graph: Graph, dtype: np.dtype, by_columns: bool
) -> tuple[Value, list[Value]]:
    """Add the inputs, and do as `Encoding.read` does."""
    if by_columns:
        each = zip(encoding.columns, names, strict=True)
        read = [column_input(graph, column, name, dtype) for column, name in each]
        parts = [values for values, _ in read if values and values.dtype != object]
        parts += [_guesses(read[at][0], words) for at, words in encoding.texts.items()]
        codes = [own for _, own in read if own]
    else:
        x = without_gaps(graph.input("X", dtype, len(names)), list(encoding.columns))
        parts, codes = [x.take(encoding.numbered or [0], axis=1)], []
    # Without any numbers the layer has one, which is always 0.
    numbers = joined([own.astype(np.float64) for own in parts or [codes[0] * 0]])
    for at, levels in encoding.levels.items():
        values = numbers.take([encoding.numbered.index(at)], axis=1)
        is_whole = values.apply("Equal", values.apply("Floor"))
        codes.append(_places(values.astype(np.int64), levels) * is_whole.astype(np.int64))
    return numbers, codes


def _places(keys: Value, known: np.ndarray) -> Value:
    """Give each key's place among those `known`, from 1, or else 0."""
    given = {"keys_int64s": list(map(int, known)), "values_int64s": range(1, len(known) + 1)}
    return keys.apply("LabelEncoder", default_int64=0, **given)


def _guesses(text: Value, words: WordWeights) -> Value:
    """Do as `WordWeights.numbers` does. The padding after a text's words hashes to 0."""
    lower = text.reshape(-1).apply("StringNormalizer", case_change_action="LOWER", locale="C")
    pattern = {"tokenexp": r"[\p{L}\p{N}_]+", "mark": 1, "mincharnum": 1, "pad_value": ""}
    hashes = lower.apply("Tokenizer", **pattern).apply("MurmurHash3", dtype=np.int32, positive=0)
    hashes, marks = hashes.astype(np.int64), [murmurhash3_32(mark) for mark in ("", "\x02", "\x03")]
    is_word = _places(hashes, np.array(marks)).apply("Equal", 0).astype(np.float32)
    weights = np.vstack([0 * words.weights[0], words.weights])
    rows = _places(abs(hashes).apply("Mod", BUCKETS), words.buckets)
    sums = is_word.reshape(0, 1, -1) @ text.graph.constant(weights, np.float32).take(rows)
    counts = is_word.apply("ReduceSum", text.graph.constant([1], np.int64))
    return sums.reshape(0, -1) / counts.apply("Max", 1).apply("Sqrt")


def inputs(encoding: Encoding, numbers: Value, codes: list[Value], dtype: np.dtype) -> Value:
    """Do as `Encoding.inputs` does."""
    lookups = [joined(codes).take(encoding.sources, axis=1) + encoding.firsts] if codes else []
    return joined(
        [own.astype(dtype) for own in (*_numbers(numbers, encoding.percentiles), *lookups)]
    )


def outside(outlook: Outlook, numbers: Value) -> tuple[Value, Value]:
    """Do as `Outlook.is_outside` and `Outlook.shown` do."""
    graph, steps, times = numbers.graph, outlook.steps, numbers.take(outlook.main, axis=1)
    for at, gain, shift in zip(outlook.tied, *outlook.stretches, strict=True):
        is_own = graph.constant(np.arange(len(steps)) == at, bool)
        numbers = numbers.replaced(is_own, (numbers.take([at], axis=1) - times) * gain + shift)
    rounded = (numbers / np.maximum(steps, 1)).apply("Floor") * steps
    shown = numbers.replaced(graph.constant(steps > 0, bool), rounded)
    shown = shown.clip(outlook.lows, outlook.highs).replaced(numbers.apply("IsNaN"), np.nan)
    return (times < outlook.span[0]).apply("Or", times > outlook.span[1]), shown


def _numbers(numbers: Value, percentiles: Percentiles) -> tuple[Value, Value]:
    """Do as `Percentiles.write` does, with a binary search for the interpolation."""
    gaps, graph = numbers.apply("IsNaN"), numbers.graph
    scaled = (numbers.clip(-LARGEST, LARGEST) - percentiles.median) / percentiles.scale
    scaled = scaled.clip(-LARGEST, LARGEST).replaced(gaps, 0)
    values = scaled / (scaled * scaled / 9 + 1).apply("Sqrt")
    size = (abs(scaled) + (scaled * scaled + 1).apply("Sqrt")).apply("Log")  # asinh, in float64
    places = size.replaced(scaled < 0, -size) + SPACING * np.arange(len(percentiles.median))
    places = places.clip(*percentiles.ends)

    firsts, lasts = percentiles.knots.searchsorted(percentiles.ends)
    steps = max(1, int((lasts - firsts).max()).bit_length())
    knots = graph.constant(np.append(percentiles.knots, [np.inf] * 2**steps), np.float64)
    below = graph.constant(firsts, np.int64)
    for step in reversed(range(steps)):
        below = (below + 2**step).replaced(knots.take(below + 2**step) > places, below)
    slopes = np.hstack([np.diff(percentiles.of_knots) / np.diff(percentiles.knots), 0])
    start, slope = (graph.constant(a, float).take(below) for a in (percentiles.of_knots, slopes))
    found = start + slope * (places - knots.take(below))
    return values, found.replaced(gaps, percentiles.of_gaps)
