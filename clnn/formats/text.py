"""Bytes to text."""

from typing import Any

import chardet

from clnn.errors import InputError, warn
from clnn.formats.files import FilePath

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{page}" for page in range(1250, 1257)), "cp932", "cp949", "gb18030", "big5")


def guess_encoding(content: Any, path: FilePath) -> str:
    known, size = _UNICODE + _CODE_PAGES, len(content) + 1
    guess = chardet.detect(content, max_bytes=size, include_encodings=known, compat_names=False)
    if guess["encoding"] and guess["encoding"] not in _UNICODE:
        warn(
            f"{path} is not Unicode, and is read as {guess['encoding']}. If that garbles its "
            "letters, name the encoding with --encoding (encoding=)."
        )
    return guess["encoding"] or "utf-8"  # it names none for what is no text


def decode(content: bytes, path: FilePath, encoding: str, formats: str) -> str:
    """Text with ``\\n`` line ends. `formats` lists what the caller reads, for a binary file."""
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path} is not in {encoding} at line {line}: {error}. Save it as UTF-8, or name its "
            f"true encoding with --encoding (encoding=). clnn reads {formats}."
        ) from error
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InputError(
            f"{path}, line {line}: the text has a NUL byte, as a damaged or binary file does. "
            f"clnn reads {formats}."
        )
    text = text.removeprefix("\N{BYTE ORDER MARK}").removesuffix("\x1a")  # DOS ended with Ctrl-Z
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
