"""A LiteLLM file, read so that it knows which of its settings were used and which were not."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proxy.cli.init.litellm.facts import why_not_carried
from proxy.config.document import Document
from proxy.config.environment import REFERENCE
from proxy.config.problems import ConfigError, KeyPath, Problem, unless_secret
from proxy.config.values import read_text

_ENVIRON = re.compile(r"os\.environ/([A-Za-z_]\w*)", re.ASCII)


@dataclass(eq=False)
class Setting:
    """A value in the file. Reading it marks it as used, and one that cannot be read gets a note."""

    key: str
    place: str  # FILE:LINE
    scalar: str | None = None
    entries: dict[str, "Setting"] = field(default_factory=dict)
    items: list["Setting"] = field(default_factory=list)
    empty: dict[str, Any] | list[Any] | None = None  # `{}` or `[]`, where that is the value
    is_used: bool = False
    why_not: str | None = None
    caveat: str | None = None  # how it differs here, though it was carried over

    def __bool__(self) -> bool:
        return bool(self.scalar or self.entries or self.items)

    def __getitem__(self, key: str) -> "Setting":
        self.is_used = self.is_used or bool(self.entries)
        return self.entries.get(key, Setting(key, self.place))

    def mapping(self) -> dict[str, "Setting"]:
        return {key: self[key] for key in self.entries}

    def each(self) -> list["Setting"]:
        """One item needs no brackets."""
        self.is_used = self.is_used or bool(self.items)
        return self.items or ([self] if self else [])

    def drop(self, why: str) -> None:
        self.why_not = why

    def text(self) -> str | None:
        """One line, trimmed, as our config would hold it."""
        if not self:
            return None
        try:
            text = read_text(self.scalar or self.entries)
        except ValueError as error:
            self.drop(str(error))
            return None
        self.is_used = True
        return as_config_text(text)

    def number(self, *, allow_zero: bool = False) -> float | None:
        if (text := self.text()) is None:
            return None
        if REFERENCE.search(text):
            self.drop("it is read from a variable; write the number")
        elif re.fullmatch(r"(?i)\d[\d_]*\.?\d*(e[-+]?\d+)?|\.\d+", text, re.ASCII):
            number = float(text.replace("_", ""))
            if math.isfinite(number) and (number > 0 or allow_zero):
                return number
            self.drop("it is out of range")
        else:
            self.drop("expected a number, with no unit or comma")
        return None

    def flag(self) -> bool | None:
        text = self.text()
        return None if text is None else text.lower() in ("true", "yes", "on", "1")

    def unused(self) -> Iterator[tuple["Setting", str]]:
        """With the reason. A section that was left out whole is named once."""
        if self.why_not or (self and not self.is_used):
            yield self, self.why_not or why_not_carried(self.key)
        else:
            for child in (*self.entries.values(), *self.items):
                yield from child.unused()

    def caveats(self) -> Iterator[tuple["Setting", str]]:
        if self.caveat and not self.why_not:
            yield self, self.caveat
        for child in () if self.why_not else (*self.entries.values(), *self.items):
            yield from child.caveats()


def as_config_text(text: str) -> str:
    """`os.environ/NAME` becomes `${NAME}`.

    References stay, since people fill them in with envsubst. Any other `${` is made literal.
    """
    if variable := _ENVIRON.fullmatch(text):
        return f"${{{variable[1]}}}"
    return re.sub(rf"{REFERENCE.pattern}|\$\{{", lambda it: "$${" if it[0] == "${" else it[0], text)


def first(*settings: Setting) -> Setting:
    """LiteLLM takes many settings in several places. The others are used up too."""
    chosen = next(filter(None, settings), settings[0])
    for other in settings:
        if other and other is not chosen:
            other.drop(f"{chosen.place} takes its place")
    return chosen


def read_source(path: Path) -> Setting:
    """With the files that it includes: as in LiteLLM, their lists add to its own."""
    root = _read(path)
    for name in filter(None, [setting.text() for setting in root["include"].each()]):
        for key, included in _read(path.parent / name).entries.items():
            own = root.entries.setdefault(key, included)
            if own.items and own is not included:
                own.items += included.items
            else:
                root.entries[key] = included
    if not root["model_list"]:
        text = "has no models under `model_list`. Those kept in LiteLLM's database cannot be read"
        if root["upstreams"]:
            text = "is a ttft-proxy config already"
        raise ConfigError(str(path), [Problem((), text)])
    return root


def _read(path: Path) -> Setting:
    if not path.exists():
        raise ConfigError(str(path), [Problem((), "no such file")])
    document = Document(path, expand=str)
    if document.problems:
        raise ConfigError(str(path), document.problems, document.lines)

    def setting(value: Any, at: KeyPath) -> Setting:
        key = next((unless_secret(step) for step in reversed(at) if isinstance(step, str)), "")
        made = Setting(key, f"{path}:{document.lines[at]}")
        if value in ({}, []):
            made.empty = value
        elif isinstance(value, dict):
            made.entries = {name: setting(it, (*at, name)) for name, it in value.items()}
        elif isinstance(value, list):
            made.items = [setting(it, (*at, index)) for index, it in enumerate(value)]
        else:
            made.scalar = value
        return made

    return setting(document.data, ())
