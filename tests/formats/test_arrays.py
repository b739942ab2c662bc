import gzip
import io

import numpy as np
import pytest
import scipy.sparse

X, Y = np.arange(12, dtype="f4").reshape(4, 3) / 2, np.array([0, 1, 1, 0])


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def npz(*arrays, **named):
    np.savez_compressed(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


TABLE = np.column_stack([X, Y])
FORMS = {
    "table": npy(TABLE),
    "by column, big-endian": npy(np.asfortranarray(TABLE.astype(">f8"))),
    "gzip": gzip.compress(npy(TABLE)),
    "records": npy(np.rec.fromarrays([*X.T, Y], names="a,b,c,kind")),
    "text": npy(TABLE.astype(str)),
    "one array": npz(TABLE),
    "X and y": npz(y=Y, X=X),
    "scikit-learn's names": npz(data=X, target=Y, feature_names=["a", "b", "c"]),
    "no names": npz(X, Y),
    "other names": npz(kind=Y, sizes=X),
    "images": npz(images=X.reshape(4, 1, 3), labels=Y[:, None]),
    "columns": npz(a=X[:, 0], b=X[:, 1], c=X[:, 2], kind=Y),
    "parts": npz(x_test=X[3:], y_test=Y[3:], x_train=X[:3], y_train=Y[:3]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form):
    dataset = read(FORMS[form])
    np.testing.assert_array_equal(dataset.data, X)
    np.testing.assert_array_equal(dataset.target, Y, strict=True)


def test_parts_are_the_split(read):
    split = read(FORMS["parts"]).split
    assert {name: rows.tolist() for name, rows in split.items()} == {
        "train": [0, 1, 2],
        "test": [3],
    }


def test_labels_in_another_file(read, tmp_path):
    np.save(labels := tmp_path / "y.npy", np.array(list("abba")))
    scipy.sparse.save_npz(sparse := io.BytesIO(), scipy.sparse.coo_array(X))
    for content in (npy(X), npy(X.reshape(4, 3, 1)), sparse.getvalue()):
        dataset = read(content, labels)
        assert (dataset.data == X).sum() == X.size and dataset.target.tolist() == list("abba")


def test_features_alone_for_a_trained_model(read):
    like = read(FORMS["table"])
    for content in (npy(X), npy(TABLE), npz(X=X)):
        np.testing.assert_array_equal(read(content, False, like=like).data, X)


def test_missing_values(read):
    content = npz(X=np.where(X == 2, np.nan, X), y=Y)
    with pytest.raises(ValueError, match="row 2, column '2': the value is missing"):
        read(content)
    assert read(content, fill="median").data[1].tolist() == [1.5, 3.5, 2.5]


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the pickle ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([[Bomb()]])), "Python objects"),
        (npz(X=X, y=np.array([Bomb()] * 4)), r"\(y.npy\) holds Python objects"),
        (npy(X)[:-4], "promises 48 bytes.*and has 44"),
        (npy(X)[:20], "not a sound .npy"),
        (npy(X).replace(b"(4, 3), }" + b" " * 14, b"(400000000000000, 3), }"), "promises 48000"),
        (npy(X * 1j), "complex64"),
        (npy(np.empty((0, 3))), "no values"),
        (npz(X=X, y=Y[1:]), r"4 samples, but their labels have shape \(3,\)"),
        (npz(X=X, y=np.where(Y, np.nan, 0)), "row 2, column 'y': the value is missing"),
        (npz(p=X, q=X, r=Y), r"which of its arrays has the features: p \(4, 3\)"),
        (npz(X=X, q=Y, r=Y), "which of its arrays is the target.*--target"),
        (npz(X=X, y=Y)[:-30], "cut-off archive"),
    ],
    ids=range(12),
)
def test_errors(read, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv.*{message}"):
        read(content)
