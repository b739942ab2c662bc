"""A table is read one way: whatever holds it, and whichever other rows come with a row."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clnn
from tests.export.test_onnx import answers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 60
TINY = {"n_estimators": 1, "hidden_layer_sizes": 16, "max_iter": 3, "random_state": 0}


def generated(seed):
    """A column of every kind, with gaps."""
    random = np.random.default_rng(seed)
    amounts = random.uniform(-900, 9000, ROWS).round(2)
    times = pd.Timestamp("2023-01-13") + pd.to_timedelta(random.integers(10**4, size=ROWS), "h")
    table = pd.DataFrame(
        {
            "float": amounts,
            "whole": pd.array(random.integers(9, size=ROWS), "Int64"),
            "truth": pd.array(random.random(ROWS) < 0.5, "boolean"),
            "money": [f"(${-v:,.2f})" if v < 0 else f"${v:,.2f}" for v in amounts],
            "weight": [f"{abs(v):.1f} kg" for v in amounts],
            "level": ["<30" if v < 1000 else "lost" if v > 8000 else f"{v:.1f}" for v in amounts],
            "town": random.choice(["Köln", "São Paulo", "Oslo"], ROWS),
            "zip": random.choice(["00501", "10001"], ROWS),
            "sim": [f"894450123456789000{n}" for n in random.integers(3, size=ROWS)],
            "day": times.strftime("%d/%m/%Y"),
            "at": times,
        }
    )
    gaps = random.random(table.shape) < 0.05
    return table.mask(gaps), random.normal(size=ROWS).round(3)


def saved(table, method, **options):
    getattr(table, method)(stream := io.BytesIO(), index=False, **options)
    return io.BytesIO(stream.getvalue())


FRAMES = {
    "arrow-backed": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda t: t.astype(object),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "dict": lambda t: t.to_dict("list"),
    "records": lambda t: t.to_dict("records"),
}
FILES = {
    "csv": lambda t: saved(t, "to_csv"),
    "semicolons": lambda t: saved(t, "to_csv", sep=";", na_rep="NA"),
    "xlsx": lambda t: saved(t, "to_excel", engine="openpyxl"),
    "parquet": lambda t: saved(t, "to_parquet"),
}
TABLE, Y = generated(0)


@pytest.fixture(scope="module", params=["tabular", "perceptron"])
def model(request):
    if request.param == "tabular":
        return clnn.TabularRegressor(**TINY).fit(TABLE, Y)
    file = FILES["csv"](TABLE.assign(y=Y))
    data = clnn.read_dataset(file, fill="mean", ignore=["day", "at"])
    return clnn.MLPRegressor(hidden_layer_sizes=4, scaling="standard").fit(
        data.data, data.target, like=data
    )


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("form", [*FRAMES, *FILES])
@settings(max_examples=4)
@given(st.integers(1, 99), st.sampled_from([1, 5, ROWS]))
def test_every_form_gets_the_same_answers(model, form, seed, rows):
    table = generated(seed)[0][:rows]
    if form in FRAMES:
        later = FRAMES[form](table)
    else:
        later = clnn.read_dataset(FILES[form](table), like=model).data
    close(model.predict(later), model.predict(table))


@pytest.mark.parametrize("form", [*FRAMES, *FILES])
@settings(max_examples=2)
@given(st.integers(0, 99))
def test_every_form_gives_the_same_model(form, seed):
    (table, y), like = generated(seed), None
    if form in FILES:
        like = clnn.read_dataset(FILES[form](table.assign(y=y)), as_frame=True)
    found = clnn.TabularRegressor(**TINY).fit(
        like.data if like else FRAMES[form](table), y, like=like
    )
    wanted = clnn.TabularRegressor(**TINY).fit(table, y)
    assert found.column_kinds_ == wanted.column_kinds_
    if form != "semicolons":  # whose gaps have another name, which may break a tie otherwise
        close(found.predict(table), wanted.predict(table))


ODD = ["12/25/2024", "2024-02-01", "01.02.2024", "1,5", "1.234", "1,234", "€5", "5 lb", "<7", "new"]
CELLS = st.sampled_from([*ODD, None, True, 7, pd.Timestamp(0, tz="UTC")]) | st.text(max_size=6)


@given(st.sampled_from(list(TABLE)), st.lists(CELLS, min_size=1, max_size=30), st.booleans())
def test_a_rows_answer_does_not_depend_on_the_others(model, name, cells, as_file):
    others = TABLE[: len(cells)].assign(**{name: pd.Series(cells, dtype=object)})
    batch = pd.concat([TABLE[:3], others], ignore_index=True)
    try:
        data = clnn.read_dataset(FILES["csv"](batch), like=model).data if as_file else batch
        together = model.predict(data)
    except clnn.ClnnError as error:
        assert as_file or f"column {name!r}" in str(error)
        return
    close(together[:3], model.predict(TABLE[:3]))
    if not as_file:
        close(together[3:4], model.predict(others[:1]))


@settings(max_examples=5)
@given(st.integers(1, 99))
def test_the_graph_gives_the_models_answers(model, seed):
    table = generated(seed)[0]
    since = {"at": table["at"], "day": pd.to_datetime(table["day"], dayfirst=True)}
    given = {name: (own - pd.Timestamp(0)).dt.total_seconds() for name, own in since.items()}
    given |= {"money": table["float"].where(table["money"].notna())}
    table["money"] = table["money"].where(table["float"].notna())
    given |= {"weight": table["weight"].str.removesuffix(" kg").astype(float)}
    given |= {name: table[name].astype(float) for name in ("whole", "truth")}
    (found,) = answers(clnn.to_onnx(model), table.assign(**given))
    close(found, model.predict(table))
