"""Build a user's kernel, and learn its parameters from the driver."""

import os
import re
from typing import Any

import pyopencl as cl

from clnn.errors import InputError
from clnn.runtime.building import compiled
from clnn.runtime.contexts import context_of
from clnn.runtime.device import Device
from clnn.runtime.program import C_DTYPES, BuiltKernel, Parameter, driver_errors
from clnn.runtime.queue import Queue
from clnn.runtime.templates import dump
from clnn.runtime.user_templates import UserTemplate

_INFO, _SPACE = cl.kernel_arg_info, cl.kernel_arg_address_qualifier
_SPACES = {_SPACE.PRIVATE: "value", _SPACE.LOCAL: "local"}


class UserProgram:
    """A template's kernel `name`, or its only one. `widths` has the lanes of each parameter."""

    def __init__(self, label: str, template: UserTemplate, name: str | None) -> None:
        self._label, self._template, self._name = label, template, name
        self.source, self.widths = template.render(), dict[str, int]()
        if folder := os.environ.get("CLNN_DUMP"):
            dump(folder, label, self.source)

    def build(self, device: Device) -> BuiltKernel:
        Queue(device)  # which refuses a device that cannot be used in this process
        with driver_errors(f"building {self._label}"):
            try:  # None of clnn's caches is used, since they cannot see what C includes.
                built = compiled(context_of(device).handle, self.source, ["-cl-kernel-arg-info"])
            except cl.Error as error:
                problem = self._template.explained(str(error))
                raise InputError(f"{self._label} did not build: {problem}") from None
            names = [own for own in built.kernel_names.split(";") if own]
            if not names:
                raise InputError(f"There is no function marked __kernel in {self._label}.")
            if (name := self._name or (names[0] if len(names) == 1 else None)) not in names:
                raise InputError(
                    f"name must be that of a kernel in {self._label}, which has "
                    f"{', '.join(names)}; got {self._name!r}."
                )
            handle = cl.Kernel(built, name)
            parameters = dict(self._parameter(handle, place) for place in range(handle.num_args))
            return BuiltKernel(built, self._label, str(name), parameters)

    def _parameter(self, handle: Any, place: int) -> tuple[str, Parameter]:
        fields = _INFO.NAME, _INFO.TYPE_NAME, _INFO.ADDRESS_QUALIFIER, _INFO.TYPE_QUALIFIER
        name, declared, space, qualifiers = (handle.get_arg_info(place, own) for own in fields)
        name = name.removeprefix("_cl_")  # PoCL renames whatever is named as a built-in function is
        found = re.fullmatch(r"([a-z]+)(2|4|8|16)?", self._plain(declared.rstrip("* ")))
        if not found or found[1] not in C_DTYPES or (found[2] and space == _SPACE.PRIVATE):
            raise InputError(
                f"The parameter {name} of {handle.function_name} has the type {declared}. It must "
                "be a number, or a pointer to numbers or to vectors of them."
            )
        self.widths[name] = int(found[2] or 1)
        is_const = space == _SPACE.CONSTANT or bool(qualifiers & cl.kernel_arg_type_qualifier.CONST)
        return name, Parameter.of(place, _SPACES.get(space, "global"), C_DTYPES[found[1]], is_const)

    def _plain(self, kind: str) -> str:
        """Follow typedefs, unless the source has two for one name."""
        for _ in range(8):
            meanings = set(
                re.findall(rf"\btypedef\s+([\w\s]+?)\s+{re.escape(kind)}\s*;", self.source)
            )
            kind = meanings.pop() if len(meanings) == 1 else kind
        return re.sub(r"^unsigned\s+", "u", kind).removeprefix("signed ")
