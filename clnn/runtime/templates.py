"""Render the Mako templates of cl_kernels into OpenCL C."""

from functools import cache
from pathlib import Path

from mako.exceptions import text_error_template
from mako.lookup import TemplateLookup

import cl_kernels
from clnn.errors import ClnnError


@cache
def _lookup() -> TemplateLookup:
    return TemplateLookup(
        [str(Path(cl_kernels.__file__).parent)], strict_undefined=True, filesystem_checks=False
    )


def render(name: str, **parameters: object) -> str:
    """Render ``cl_kernels/<name>.cl.mako``. A failure shows the template's line."""
    try:
        return str(_lookup().get_template(f"/{name}.cl.mako").render(**parameters))
    except Exception as error:
        raise ClnnError(
            f"Kernel template {name} did not render:{text_error_template().render()}"
        ) from error
