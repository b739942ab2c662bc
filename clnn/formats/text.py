"""Bytes to text."""

from collections.abc import Iterable
from mmap import mmap

import chardet
import numpy as np

from clnn.errors import InputError, warn
from clnn.formats.doubts import option
from clnn.formats.files import FilePath

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = (*(f"cp{page}" for page in range(1250, 1258)), "cp932", "cp949", "gb18030", "big5")
# Without this much more confidence, chardet takes one short Western table in five for another.
_HEAD_START = {"cp1252": 0.04}
_WINDOW = 2**12


def guess_encoding(content: bytes | mmap, path: FilePath, known_words: Iterable[str] = ()) -> str:
    """Guess from where the content stops being ASCII, among encodings with the `known_words`."""
    starts = range(0, len(content), _WINDOW)
    highest = np.maximum.reduceat(np.frombuffer(content, np.uint8), starts) if starts else [0]
    start = _WINDOW * int(np.argmax(np.greater(highest, 127)))
    sample, letters = content[start : start + 4 * _WINDOW], "".join({*"".join(known_words)})
    pages = [page for page in _CODE_PAGES if letters.encode(page, "ignore").decode(page) == letters]
    guesses = chardet.detect_all(
        sample, True, include_encodings=[*_UNICODE, *(pages or _CODE_PAGES)], compat_names=False
    )
    best = max(guesses, key=lambda g: g["confidence"] + _HEAD_START.get(g["encoding"] or "", 0))
    encoding = best["encoding"] or "cp1252"  # it names none if there are control characters
    if encoding not in _UNICODE and not sample.isascii() and b"\0" not in sample:
        warn(
            f"{path} is not Unicode, and is read as {encoding}. If that garbles its letters, "
            "name the encoding with --encoding (encoding=)."
        )
    return encoding


def decode(content: bytes, path: FilePath, encoding: str, formats: str) -> str:
    """Text with ``\\n`` line ends. `formats` lists what the caller reads, for a binary file."""
    try:
        text, failure = content.decode(encoding), None
    except UnicodeError as error:
        text, failure = content.decode("latin-1"), error
    if "\0" in text:
        before = text[: text.index("\0")]
        if (line := before.count("\n") + 1) > 1 and "".join(before.split()).isprintable():
            raise InputError(f"{path}, line {line}: the text has a NUL byte, as damaged files do.")
        if not failure or not encoding.startswith("utf"):
            raise InputError(
                f"{path} is neither text nor a known binary file. clnn reads {formats}."
            )
    if failure:
        line = text.count("\n", 0, getattr(failure, "start", 0)) + 1
        raise InputError(
            f"{path} is not in {encoding} at line {line}: {failure}. Name its encoding, as in "
            f"{option('encoding', 'cp1252')}."
        ) from failure
    text = text.removeprefix("\N{BYTE ORDER MARK}").removesuffix("\x1a")  # DOS ended with Ctrl-Z
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
