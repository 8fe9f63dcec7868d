"""redis-py's client, with a time limit, Redis's clock, and the clearing of foreign values.

redis-py drops a connection whose reply we stop waiting for, so a late reply is never taken for a
later command's.
"""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from proxy.config import secrets
from proxy.config.redis_url import split_redis_url
from proxy.core import clock
from proxy.core.redaction import Redactor
from proxy.fleet.throttles import Interval

if TYPE_CHECKING:
    from proxy.fleet.topologies import Topology

log = logging.getLogger(__name__)

TIMEOUT_S = 2.0
WARN_EVERY_S = 60.0
# Skew below this is noise, and following it would only make instants jitter.
_SKEW_TOLERANCE_S = 0.02
_TYPE_BY_COMMAND_INITIAL = {"X": b"stream", "H": b"hash"}

Command = Sequence[str | bytes | int | float]


class RedisUnavailableError(Exception):
    """Redis cannot be reached, or refuses our commands. The message is safe to log."""


class KeyClearedError(Exception):
    """A key of ours was flushed, or was foreign and deleted, so the step must be done again."""


class RedisClient:
    def __init__(self, url: str, key_prefix: str) -> None:
        self._url = split_redis_url(url)
        self._key_prefix = key_prefix
        self._topology: Topology | None = None
        self._has_failed = False
        self._foreign_warning = Interval(WARN_EVERY_S)
        self._redact = Redactor(secrets.in_url(url))
        self.address = self._url.address
        self.connections_made = 0
        self.offset_s = 0.0  # what to add to this process's clock to get Redis's

    def now_s(self) -> float:
        return clock.now_s() + self.offset_s

    async def read_clock(self) -> None:
        asked_at_s = clock.now_s()
        seconds, microseconds = await self.call("TIME")
        error_s = (clock.now_s() - asked_at_s) / 2
        offset_s = seconds + microseconds / 1e6 - (asked_at_s + error_s)
        if abs(offset_s - self.offset_s) > error_s + _SKEW_TOLERANCE_S:
            self.offset_s = offset_s

    async def call(self, *command: str | bytes | int | float) -> Any:
        return (await self.run([command]))[0]

    async def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send the commands in one pipeline, and return their replies."""
        if not commands:
            return []
        if self._has_failed:
            # The primary may have changed, though the old one still answers or hangs.
            self._has_failed = False
            await self.close()
        try:
            if self._topology is None:
                self._topology = await asyncio.to_thread(self._make_topology)
            async with asyncio.timeout(TIMEOUT_S):
                replies = await self._topology.execute(commands)
        except TimeoutError:
            raise self._fail(TimeoutError(f"no answer within {TIMEOUT_S:g} s")) from None
        except Exception as error:  # redis-py's own, the socket's, TLS's, or a bad URL option's
            raise self._fail(error) from error
        for command, reply in zip(commands, replies, strict=True):
            if isinstance(reply, Exception):
                if "WRONGTYPE" in str(reply):
                    await self._clear_wrong_types(command)
                raise self._fail(reply)
        return replies

    async def clear_foreign(self, *keys: str) -> None:
        await self.call("DEL", *keys)
        self.warn_foreign(", ".join(keys))
        raise KeyClearedError

    def warn_foreign(self, where: str) -> None:
        if self._foreign_warning.due():
            log.warning("Redis held something foreign under %s; it was discarded.", where)

    async def close(self) -> None:
        if self._topology is not None:
            with contextlib.suppress(Exception):  # a broken or frozen connection is gone anyway
                async with asyncio.timeout(TIMEOUT_S):
                    await self._topology.disconnect()

    def _make_topology(self) -> "Topology":
        # Imported only by those who use Redis, and off the event loop: it takes 7 MB and 150 ms.
        from proxy.fleet.topologies import topology_of

        return topology_of(self._url, self._key_prefix, self._count_connection)

    def _count_connection(self) -> None:
        self.connections_made += 1

    async def _clear_wrong_types(self, command: Command) -> None:
        wanted = _TYPE_BY_COMMAND_INITIAL.get(str(command[0])[0], b"string")
        keys = [arg for arg in command if isinstance(arg, str) and arg.startswith(self._key_prefix)]
        types = await self.run([("TYPE", key) for key in keys])
        foreign = [
            key for key, found in zip(keys, types, strict=True) if found not in (wanted, b"none")
        ]
        if not foreign:  # another replica was quicker
            raise KeyClearedError
        await self.clear_foreign(*foreign)

    def _fail(self, error: Exception) -> RedisUnavailableError:
        self._has_failed = True
        return RedisUnavailableError(self._redact(str(error).rstrip(".") or type(error).__name__))
