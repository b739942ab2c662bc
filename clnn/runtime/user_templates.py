"""Render a user's Mako template, and trace the lines of the result back to it."""

import posixpath
import re
from pathlib import Path
from typing import Any

from mako import parsetree
from mako.exceptions import RichTraceback, TemplateLookupException
from mako.lexer import Lexer
from mako.lookup import TemplateCollection
from mako.template import Template

from clnn.errors import InputError
from clnn.runtime.templates import TEMPLATES

PUBLIC = tuple(f"/lib/{name}.mako" for name in ("types", "group", "tile_cpu", "tile_gpu"))
_MARK = re.compile("\x02(.*?)\x03")


class UserTemplate(TemplateCollection):
    """A template's `text`, and the files that it includes, which are found from the `folder`.

    Each is read once by this object, and nothing is kept between objects.
    """

    def __init__(self, name: str, text: str, folder: Path, parameters: dict[str, Any]) -> None:
        self._name, self._texts = name, {name: text}
        self._folder, self._parameters = folder, parameters
        self._lexer = Lexer

    def adjust_uri(self, uri: str, relative_to: str | None) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(relative_to or ""), uri))

    def get_template(self, uri: str, relative_to: str | None = None) -> Template:
        if uri not in self._texts:
            path = TEMPLATES / uri[1:] if uri in PUBLIC else self._folder / uri
            if not path.is_file():
                raise TemplateLookupException(
                    f"There is no {path}. Of clnn's own, a kernel may include {', '.join(PUBLIC)}."
                )
            self._texts[uri] = path.read_text("utf-8-sig")
        options = {"strict_undefined": True, "lexer_cls": self._lexer}
        template = Template(
            self._texts[uri], filename=uri, uri=uri.replace("..", "_"), lookup=self, **options
        )
        template.uri = template.module._template_uri = uri  # Mako refuses one that begins with ..
        return template

    def render(self) -> str:
        try:
            return str(self.get_template(self._name).render(**self._parameters))
        except Exception as error:
            places = [(name, line) for name, line, *_ in RichTraceback().traceback]
            places += [(getattr(error, "filename", None), getattr(error, "lineno", None))]
            shown = [
                self._quoted(name, line or self._first_use(name, error))
                for name, line in places
                if name in self._texts
            ]
            problem = f"{self._name} did not render: {type(error).__name__}: {error}"
            raise InputError("\n".join([problem, *shown[-1:]])) from error

    def explained(self, log: str) -> str:
        """Put the templates' own lines in place of the numbers in a compiler's errors."""
        self._lexer = _MarkingLexer
        lines, errors = self.render().split("\n"), []
        for before, number, after in re.findall(r"^(.*?):(\d+):\d+(.*)", log, re.MULTILINE):
            if "error" in before + after and (
                mark := _MARK.search("".join(lines[int(number) - 1 :]))
            ):
                name, _, line = mark[1].rpartition(":")
                what = re.sub(r"^( <Spelling=.*?>)?:? *(error: )?", "", after)
                errors.append(f"{what}\n{self._quoted(name, int(line))}")
        return "\n".join(dict.fromkeys(errors)) or log.rpartition("Build on")[2]

    def _first_use(self, name: str, error: Exception) -> int:
        """Find a variable that has no value. Mako gives no line for that."""
        word = re.escape(str(error).partition("'")[2].partition("'")[0])
        found = re.search(rf"(\$\{{|^\s*%|<%)[^}}\n]*\b{word}\b", self._texts[name], re.MULTILINE)
        return self._texts[name].count("\n", 0, found.end() if found else 0) + 1

    def _quoted(self, name: str, line: int) -> str:
        text = "".join(self._texts[name].split("\n")[line - 1 : line])
        return f"  {name}, line {line}: {text.strip()}"


class _MarkingLexer(Lexer):
    """Ends each line of literal text with its place in the template."""

    def append_node(self, kind: Any, *arguments: Any, **options: Any) -> None:
        if kind is parsetree.Text:
            lines = enumerate(arguments[0].split("\n"), self.matched_lineno)
            marked = (f"{text}\x02{self.filename}:{n}\x03" for n, text in lines)
            arguments = (re.sub(r"\n\x02[^\x03]*\x03\Z", "\n", "\n".join(marked)),)
        super().append_node(kind, *arguments, **options)
