import gzip
import struct

import numpy as np
import pytest

import clnn


def idx(array, code=0x08):
    return struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()


IMAGES = np.arange(24, dtype="u1").reshape(4, 2, 3)
LABELS = np.array([3, 1, 4, 1], "u1")


def test_labels_are_found_beside_the_images(tmp_path):
    (tmp_path / "a-images-idx3-ubyte").write_bytes(idx(IMAGES))
    assert clnn.read_dataset(tmp_path / "a-images-idx3-ubyte").target is None
    (tmp_path / "a-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS)))
    dataset = clnn.read_dataset(tmp_path / "a-images-idx3-ubyte")
    np.testing.assert_array_equal(dataset.data, IMAGES.reshape(4, 6), strict=True)
    np.testing.assert_array_equal(dataset.target, LABELS)


@pytest.mark.parametrize(
    ("code", "dtype"), [(9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")]
)
def test_every_type(tmp_path, code, dtype):
    (tmp_path / "x").write_bytes(idx((IMAGES.astype(int) - 9).astype(dtype), code))
    (tmp_path / "y").write_bytes(idx(LABELS))
    assert clnn.read_dataset(tmp_path / "x", tmp_path / "y").data[0].tolist() == list(range(-9, -3))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (idx(IMAGES)[:-1], idx(LABELS), "promises 24 bytes.* has 23"),
        (idx(IMAGES)[:9], idx(LABELS), "whole idx header"),
        (b"\0\0\x08\x03" + b"\xff" * 12, idx(LABELS), "promises 7922"),
        (idx(IMAGES), idx(LABELS[1:]), r"4 samples.*shape \(3,\)"),
        (idx(IMAGES), b"3,1,4,1", "whole idx header"),
        (idx(LABELS), idx(LABELS), "Name the images file"),
    ],
    ids=range(6),
)
def test_errors(tmp_path, images, labels, message):
    (tmp_path / "x").write_bytes(images)
    (tmp_path / "y").write_bytes(labels)
    with pytest.raises(ValueError, match=message):
        clnn.read_dataset(tmp_path / "x", tmp_path / "y")


def test_mnist(data_folder):
    dataset = clnn.read_dataset(data_folder / "mnist/t10k-images-idx3-ubyte.gz")
    assert dataset.data.shape == (10000, 784) and dataset.target[:3].tolist() == [7, 2, 1]
