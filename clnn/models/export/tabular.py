"""A tabular model as ONNX operators: its ranks, its embedding, and all its networks at once."""

from typing import Any

import numpy as np
from sklearn.utils import murmurhash3_32

from clnn.columns.embedding import Encoding
from clnn.columns.ranking import LARGEST, SPACING, Ranking
from clnn.columns.text import BUCKETS, WordWeights
from clnn.models.export import answers, columns
from clnn.models.export.answers import Answer
from clnn.models.export.graph import Graph, Value, joined
from clnn.models.export.layers import ACTIVATIONS
from clnn.models.preprocessing.labels import Labels
from clnn.models.tabular.ensemble import Ensemble
from clnn.network.layers.embedding import WIDTH

# As in cl_kernels/network/layers/embedding.mako.
_SLOPE_GAIN, _COARSE_GAIN, _FINE_GAIN, _CATEGORY_GAIN = 16, 2, 0.25, 2


def ensemble(model: Any, graph: Graph, dtype: np.dtype, by_columns: bool) -> list[Answer]:
    fitted, names = model._fitted, list(model.column_kinds_)
    numbers, codes = _cells(fitted.encoding, names, graph, dtype, by_columns)
    z = _outputs(fitted.within, fitted.encoding, numbers, codes)
    if outlook := fitted.outlook:
        steps, times = outlook.steps, numbers.take(outlook.main, axis=1)
        for at, gain, shift in zip(outlook.tied, *outlook.stretches, strict=True):
            is_own = graph.constant(np.arange(len(steps)) == at, bool)
            numbers = numbers.replaced(is_own, (numbers.take([at], axis=1) - times) * gain + shift)
        rounded = (numbers / np.maximum(steps, 1)).apply("Floor") * steps
        shown = numbers.replaced(graph.constant(steps > 0, bool), rounded)
        shown = shown.clip(outlook.lows, outlook.highs).replaced(numbers.apply("IsNaN"), np.nan)
        is_outside = (times < outlook.span[0]).apply("Or", times > outlook.span[1])
        z = z.replaced(is_outside, _outputs(fitted.outside, fitted.encoding, shown, codes))
    return _averaged(model, z, len(fitted.within.members), dtype)


def _cells(
    encoding: Encoding, names: list[str], graph: Graph, dtype: np.dtype, by_columns: bool
) -> tuple[Value, list[Value]]:
    """Add the inputs, and do as `Encoding.read` does."""
    if by_columns:
        each = zip(encoding.columns, names, strict=True)
        read = [columns.column_input(graph, column, name, dtype) for column, name in each]
        parts = [values for values, _ in read if values and values.dtype != object]
        parts += [_guesses(read[at][0], words) for at, words in encoding.texts.items()]
        codes = [own for _, own in read if own]
    else:
        x = columns.without_gaps(graph.input("X", dtype, len(names)), list(encoding.columns))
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


def _outputs(ensemble: Ensemble, encoding: Encoding, numbers: Value, codes: list[Value]) -> Value:
    """Give the outputs before the head's function, as (members, rows, outputs)."""
    network, members, graph = ensemble.network, ensemble.members, numbers.graph
    tables = np.hstack([member[0]["weights"] for member in members])
    table = graph.constant(tables, network.dtype)
    layer: Any = network.layers[0]
    slots = [_embedded_numbers(numbers, encoding.ranking, layer, table)]
    if codes:
        lookups = joined(codes).take(encoding.sources, axis=1)
        rows = lookups + (layer.numbers * layer.number_rows + encoding.firsts)
        slots.append(table.take(rows) * _CATEGORY_GAIN)
    # From (rows, slots, members × WIDTH) to (members, rows, slots × WIDTH).
    a = joined(slots).reshape(0, 0, len(members), WIDTH).apply("Transpose", perm=[2, 0, 1, 3])
    a = a.reshape(0, 0, layer.fan_out)
    for number, own in enumerate(network.layers[1:], 1):
        weights, biases = (np.array([m[number][n] for m in members]) for n in ("weights", "biases"))
        a = ACTIVATIONS[own.activation](a @ weights + biases[:, None])
    return a


def _averaged(model: Any, z: Value, members: int, dtype: np.dtype) -> list[Answer]:
    targets, output = model._preprocessing.targets, model._fitted.within.network.head.output
    if not isinstance(targets, Labels):
        mean = ACTIVATIONS[output](z).astype(dtype).mean(members)
        return answers.of_values(mean, targets, model.n_outputs_)
    each = answers.probabilities(z.reshape(-1, model.n_outputs_), targets, output).astype(dtype)
    width = max(model.n_outputs_, 2)
    mean = each.reshape(members, -1, width).mean(members)
    if len(targets.classes) == 1:
        mean, width = mean.take([0], axis=1) * 0 + 1, 1
    return answers.of_classes(targets, mean, width, mean - 0.5 if targets.multilabel else mean)


def _embedded_numbers(numbers: Value, ranking: Ranking, layer: Any, table: Value) -> Value:
    """Give each number's weighted sum of the table's rows, as (rows, numbers, table's width)."""
    values, ranks = (own.astype(table.dtype) for own in _ranked(numbers, ranking))
    blocks, is_gap = np.arange(layer.numbers) * layer.number_rows, ranks < 0
    present, ranks = (ranks > -0.5).astype(table.dtype), ranks.apply("Max", 0)

    def term(rows: Value, weights: Value) -> Value:
        return table.take(rows.astype(np.int64) + blocks) * weights.reshape(0, 0, 1)

    total = term(is_gap, (values * _SLOPE_GAIN).replaced(is_gap, _CATEGORY_GAIN))
    edges = (2, layer.coarse, _COARSE_GAIN), (layer.coarse + 3, layer.fine, _FINE_GAIN)
    for first, bins, gain in edges:
        lower = (ranks * bins).apply("Floor").apply("Min", bins - 1)
        above = (ranks * bins - lower) * gain
        total += term(lower + first, (-above + gain) * present) + term(lower + (first + 1), above)
    return total


def _ranked(numbers: Value, ranking: Ranking) -> tuple[Value, Value]:
    """Do as `Ranking.write` does, with a binary search for the interpolation."""
    gaps, graph = numbers.apply("IsNaN"), numbers.graph
    scaled = (numbers.clip(-LARGEST, LARGEST) - ranking.median) / ranking.scale
    scaled = scaled.clip(-LARGEST, LARGEST).replaced(gaps, 0)
    values = scaled / (scaled * scaled / 9 + 1).apply("Sqrt")
    size = (abs(scaled) + (scaled * scaled + 1).apply("Sqrt")).apply("Log")  # asinh, in float64
    places = size.replaced(scaled < 0, -size) + SPACING * np.arange(len(ranking.median))
    places = places.clip(*ranking.ends)

    firsts, lasts = ranking.knots.searchsorted(ranking.ends)
    steps = max(1, int((lasts - firsts).max()).bit_length())
    knots = graph.constant(np.append(ranking.knots, [np.inf] * 2**steps), np.float64)
    below = graph.constant(firsts, np.int64)
    for step in reversed(range(steps)):
        below = (below + 2**step).replaced(knots.take(below + 2**step) > places, below)
    slopes = np.hstack([np.diff(ranking.ranks) / np.diff(ranking.knots), 0])
    starts, slopes_at = (graph.constant(a, np.float64).take(below) for a in (ranking.ranks, slopes))
    ranks = starts + slopes_at * (places - knots.take(below))
    return values, ranks.replaced(gaps, ranking.gap_ranks)
