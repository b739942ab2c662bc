"""A Parquet file, read by pyarrow."""

import io

from clnn.errors import MissingExtraError
from clnn.formats.files import damage_reported
from clnn.formats.limits import require_memory
from clnn.formats.request import Request
from clnn.formats.source import Source
from clnn.formats.table import Table


def read_parquet(source: Source, request: Request) -> Table:
    try:
        from pyarrow import compute, parquet
    except ImportError as error:
        raise MissingExtraError(f"{source.path} is Parquet, so run: pip install pyarrow") from error
    with damage_reported(source.path, "not a sound Parquet file"):
        about = parquet.read_metadata(stream := io.BytesIO(source.content))
        stored = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        cells = about.num_rows * about.num_columns
        require_memory(f"{source.path}, as {cells} cells,", 2 * stored + 24 * cells)
        types = {field.name: str(field.type) for field in about.schema.to_arrow_schema()}
        # As a dictionary, a text that many rows share can be measured before it is copied.
        texts = [name for name, own in types.items() if own.endswith(("string", "binary"))]
        whole = parquet.read_table(stream, read_dictionary=texts)
        parts = (part for name in texts for part in whole[name].chunks)
        sizes = (compute.binary_length(own.dictionary).take(own.indices).sum() for own in parts)
        require_memory(f"The text in {source.path}", 3 * sum(size.as_py() or 0 for size in sizes))
        data = whole.to_pandas(integer_object_nulls=True)
        data = data.reset_index(drop=None in data.index.names)
    table = Table(data, list(map(str, data.columns)), source.path)
    table.categorical = [at for at in table.columns if "dict" in types.get(table.names[at], "")]
    return table
