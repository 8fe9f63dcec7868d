"""Moves the secrets that a LiteLLM file spells out into environment variables."""

import re
from collections.abc import Container
from typing import Any

from proxy.cli.init.litellm.source import Setting, as_config_text
from proxy.config import secrets
from proxy.config.environment import REFERENCE
from proxy.config.values import with_json_types

# What people write for a server that asks for no key.
_PLACEHOLDER = re.compile(
    r"(?i)(sk-)?(none|null|n/?a|empty|dummy|fake|placeholder|anything|unused|local|ollama|x+"
    r"|lm.?studio|not.?(needed|required|used)|no.?key(.required)?)(.key)?"
)


class Variables:
    def __init__(self, source: Setting) -> None:
        self.places: dict[str, str] = {}  # where each variable's value is written
        self._by_value: dict[str, str] = {}
        self._taken = set(re.findall(r"\w+", " ".join(_names_in(source))))
        for name, setting in source["environment_variables"].mapping().items():
            setting.is_used = True
            self.places[name] = setting.place

    def key(self, setting: Setting, name: str) -> str | None:
        """A reference to the secret, under this name unless it is in a variable already."""
        text = setting.text()
        if text is None or _is_only_references(text):
            return text
        if text not in self._by_value:
            stem = re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")
            stem = f"KEY_{stem}" if stem[0].isdigit() else stem
            self._by_value[text] = variable = unique(stem, self._taken, "_")
            self._taken.add(variable)
            self.places[variable] = setting.place
        return f"${{{self._by_value[text]}{':-' if _PLACEHOLDER.fullmatch(text) else ''}}}"

    def url(self, setting: Setting, name: str) -> str | None:
        text = setting.text() or ""
        bare = REFERENCE.sub(lambda it: it[2] or "", text)
        try:
            has_secret = any(secrets.in_url(bare if "://" in bare else f"//{bare}"))
        except ValueError:
            has_secret = True
        return self.key(setting, name) if has_secret else text or None

    def header(self, setting: Setting, header: str, name: str) -> str | None:
        text = setting.text() or ""
        is_secret = any(secrets.in_headers({header.lower(): text}))
        return self.key(setting, f"{name}_{header}") if is_secret else text or None

    def json(self, setting: Setting, name: str) -> Any:
        if setting.empty is not None:
            return setting.empty
        if setting.entries:
            return {key: self.json(it, name) for key, it in setting.mapping().items()}
        if setting.items:
            return [self.json(item, name) for item in setting.each()]
        if any(secrets.in_body(setting.scalar, setting.key)):
            return self.key(setting, f"{name}_{setting.key}")
        typed = with_json_types(setting.scalar)
        setting.is_used = True
        return as_config_text(typed) if isinstance(typed, str) else typed


def unique(stem: str, taken: Container[str], separator: str) -> str:
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}{separator}{number}"
    return name


def _is_only_references(text: str) -> bool:
    """A default could be the secret itself."""
    return re.fullmatch(r"(\w+ )?(\$\{\w+(:-)?\})+", text) is not None


def _names_in(setting: Setting) -> list[str]:
    """Text that may name a variable, which a new one must not clash with."""
    inner = (*setting.entries.values(), *setting.items)
    return [setting.key, setting.scalar or "", *(name for it in inner for name in _names_in(it))]
