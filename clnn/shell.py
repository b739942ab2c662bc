"""Write a command so that the user can paste it."""

import shlex
import subprocess
import sys
from collections.abc import Sequence


def shell_command(words: Sequence[str]) -> str:
    """Quote a command for this system's shell."""
    if sys.platform != "win32":
        return shlex.join(words)
    # cmd.exe and PowerShell both take double quotes, and give a meaning to most punctuation.
    plain = {*"-_./\\:="}
    return " ".join(
        word if word and all(c.isalnum() or c in plain for c in word) else _quoted(word)
        for word in words
    )


def _quoted(word: str) -> str:
    """Escape a word as Windows' programs expect. The space makes `list2cmdline` quote it."""
    return subprocess.list2cmdline([f" {word}"]).replace(" ", "", 1)
