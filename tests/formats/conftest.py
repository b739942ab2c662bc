import pytest

import clnn


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """Reads text or bytes as a dataset."""
    folder = tmp_path_factory.mktemp("tables")

    def read(content, *arguments, name="table.csv", **options):
        path = folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return clnn.read_dataset(path, *arguments, **options)

    return read
