"""Render the Mako templates of cl_kernels into OpenCL C.

Loading Mako and its templates takes longer than a small fit, so rendered programs are kept on disk.
"""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import cl_kernels
from clnn.errors import ClnnError, InputError
from clnn.runtime import disk_cache

TEMPLATES, _PACKAGE = Path(cl_kernels.__file__).parent, Path(__file__).parents[1]


added: dict[str, str] = {}  # The text of templates that are not in the package, by their paths.


def add(path: str, text: str) -> None:
    """Give or replace a template as text, such as that of a layer kind outside the package."""
    added[path] = text
    _lookup.cache_clear()


def render(name: str, **parameters: object) -> str:
    """Render ``cl_kernels/<name>.cl.mako``. Each parameter's repr must show all of its value."""
    key = repr((_fingerprint(), name, added, sorted(parameters.items())))
    if source := disk_cache.read("sources", key):
        return source.decode()
    from mako.exceptions import text_error_template

    try:
        text = str(_lookup().get_template(f"/{name}.cl.mako").render(**parameters))
    except Exception as error:
        raise ClnnError(
            f"Kernel template {name} did not render:{text_error_template().render()}"
        ) from error
    disk_cache.store("sources", key, text.encode())
    return text


def dump(folder: str, name: str, source: str) -> None:
    """Write a rendered program. A template's renderings differ by a checksum in their names."""
    checksum = hashlib.sha256(source.encode()).hexdigest()[:8]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        Path(folder, f"{name.replace('/', '-')}-{checksum}.cl").write_text(source, "utf-8")
    except OSError as error:
        raise InputError(f"CLNN_DUMP is {folder!r}, which cannot be written: {error}") from error


@cache
def _lookup() -> Any:
    from mako.lookup import TemplateLookup

    lookup = TemplateLookup([str(TEMPLATES)], strict_undefined=True, filesystem_checks=False)
    for path, text in added.items():
        lookup.put_string(path, text)
    return lookup


@cache
def _fingerprint() -> str:
    """Hash all that a rendering can depend on: the templates, and the code of their parameters."""
    digest = hashlib.sha256()
    for path in sorted(map(str, [*TEMPLATES.rglob("*.mako"), *_PACKAGE.rglob("*.py")])):
        with open(path, "rb", buffering=0) as file:
            digest.update(file.readall())
    return digest.hexdigest()
