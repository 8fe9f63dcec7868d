"""Reloads the config when its file changes, or when asked to."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from proxy.config.advice import warnings_about
from proxy.config.load import load_config
from proxy.config.model import Config
from proxy.core.errors import UsageError

logger = logging.getLogger(__name__)

POLL_S = 0.4


class Reloader:
    def __init__(
        self,
        path: Path,
        current: Callable[[], Config],
        apply: Callable[[Config], Awaitable[None]],
        on_result: Callable[[bool], None],
    ) -> None:
        """`apply` raises a UsageError, having changed nothing, for a config that it cannot take."""
        self._path = path
        self._current = current
        self._apply = apply
        self._on_result = on_result
        self._asked = asyncio.Event()
        self._loaded = self._read()

    def ask(self) -> None:
        self._asked.set()

    async def run(self) -> None:
        # Contents are compared, not times, so a swapped link or a restored file counts too.
        seen = self._loaded
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_S):
                    await self._asked.wait()
            before, seen = seen, await asyncio.to_thread(self._read)
            # A file that differs from one look to the next is still being written.
            if (is_asked := self._asked.is_set()) or before == seen != self._loaded:
                self._asked.clear()
                self._loaded = seen
                await self._reload(is_asked)

    def _read(self) -> bytes | None:
        try:
            return self._path.read_bytes() if self._path.is_file() else None
        except OSError:
            return None

    async def _reload(self, is_asked: bool) -> None:
        try:
            config = await asyncio.to_thread(load_config, self._path)
            if not is_asked and (opening := _opening(self._current(), config)):
                raise UsageError(
                    f"{self._path}: {opening}, as in a file that is only half written. "
                    "If that is meant, send SIGHUP."
                )
            await self._apply(config)
        except UsageError as error:
            logger.error("The new config was rejected, and the old one stays.\n%s", error)
            self._on_result(False)
            return
        except Exception:
            logger.exception("The new config was rejected by a bug in the proxy.")
            self._on_result(False)
            return
        logger.info("Reloaded %s", self._path)
        self._on_result(True)
        for warning in warnings_about(config):
            logger.warning("%s", warning)


def _opening(old: Config, new: Config) -> str | None:
    """How the new config lets in those who have no key, if it does."""
    if not new.clients:
        if old.clients:
            return "without `clients`, no key would be asked for"
        if old.admin_key and not new.admin_key:
            return "without `admin_key`, /stats and the dashboard would be open"
    was, now = _keys(old), _keys(new)
    for name, keys in now.items():
        before = was.get(name, ())
        if any(old.startswith(key) for key in keys if key not in before for old in before):
            return f"{name} is cut short"
    return None


def _keys(config: Config) -> dict[str, tuple[str, ...]]:
    keys = {f"clients.{name}.key": client.key for name, client in config.clients.items()}
    return keys | {"admin_key": (config.admin_key,) if config.admin_key else ()}
