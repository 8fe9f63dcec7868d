"""redis-py's client for each kind of URL, as one way to send a pipeline to our keys' primary."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Protocol

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection, ConnectionPool, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import MasterNotFoundError
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, MovedError

from proxy.config.redis_url import Address, RedisUrl

Pipeline = Sequence[Sequence[str | bytes | int | float]]
Handshake = Callable[[AbstractConnection], Awaitable[None]]

# Short enough that a frozen sentinel leaves time to ask the next.
_SENTINEL_TIMEOUT_S = 0.7
# A URL cannot override these. Retries and time limits are ours.
_FIXED_OPTIONS = {"protocol": 2, "decode_responses": False, "socket_timeout": None}


class Topology(Protocol):
    async def execute(self, commands: Pipeline) -> list[Any]:
        """A command that is refused has the error for its reply."""

    async def disconnect(self) -> None:
        """The next pipeline finds the primary afresh."""


def topology_of(url: RedisUrl, key_prefix: str, on_connect: Callable[[], None]) -> Topology:
    async def handshake(connection: AbstractConnection) -> None:
        await connection.on_connect()
        on_connect()

    options: dict[str, Any] = {**parse_url(url.plain_url), **_FIXED_OPTIONS}
    if url.topology == "single":
        return SingleServer(options, handshake)
    options["ssl"] = options.pop("connection_class", None) is not None
    options["retry"] = Retry(NoBackoff(), 0)
    if url.topology == "cluster":
        return ClusterShard(url.hosts, key_prefix, options, handshake)
    return WatchedPrimary(url.hosts, url.primary_name, options, handshake)


class SingleServer:
    def __init__(self, options: dict[str, Any], handshake: Handshake) -> None:
        options = options | {"retry_on_timeout": False, "redis_connect_func": handshake}
        self._client = Redis.from_pool(ConnectionPool(**options))

    async def execute(self, commands: Pipeline) -> list[Any]:
        replies = await _execute(self._client, commands)
        if any(isinstance(reply, MovedError | ClusterCrossSlotError) for reply in replies):
            raise ValueError("it is a cluster, so the URL's scheme needs +cluster")
        if isinstance(replies[0], Exception) and "unknown command 'TIME'" in str(replies[0]):
            raise ValueError("it knows no TIME; if it is a sentinel, the scheme needs +sentinel")
        return replies

    async def disconnect(self) -> None:
        await self._client.aclose()


class ClusterShard:
    """The shard with the one slot that all our keys are in."""

    def __init__(
        self, seeds: Iterable[Address], any_key: str, options: dict[str, Any], handshake: Handshake
    ) -> None:
        self._seeds = set(seeds)
        self._last_known: set[Address] = set()
        self._any_key = any_key
        self._options = options
        self._handshake = handshake
        self._client: RedisCluster | None = None

    async def execute(self, commands: Pipeline) -> list[Any]:
        client = self._client = self._client or self._new_client()
        await client.initialize()
        # With the node named, TIME is by the clock that numbers our entries, and redis-py has no
        # need to ask the server which of XREAD's arguments are keys.
        return await _execute(
            client, commands, target_nodes=client.get_node_from_key(self._any_key)
        )

    async def disconnect(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            known = {(node.host, int(node.port)) for node in client.get_nodes()}
            self._last_known = known or self._last_known
            await client.aclose()

    def _new_client(self) -> RedisCluster:
        # The URL may name only the node that has just failed.
        nodes = [ClusterNode(*host) for host in self._seeds | self._last_known]
        random.shuffle(nodes)  # so that a frozen one is not always asked first
        client = RedisCluster(startup_nodes=nodes, require_full_coverage=False, **self._options)
        client.get_connection_kwargs()["redis_connect_func"] = self._handshake
        return client


class WatchedPrimary:
    """The server that the sentinels name."""

    def __init__(
        self, hosts: Iterable[Address], name: str, options: dict[str, Any], handshake: Handshake
    ) -> None:
        credentials = {
            key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")
        }
        for_sentinels = {
            **options,
            **credentials,
            "db": 0,
            "socket_timeout": _SENTINEL_TIMEOUT_S,
            "socket_connect_timeout": _SENTINEL_TIMEOUT_S,
        }
        self._sentinels: list[Redis] = [
            _SentinelClient(host=host, port=port, **for_sentinels) for host, port in hosts
        ]
        manager = Sentinel([])
        manager.sentinels = self._sentinels
        self._client: Redis = manager.master_for(name, redis_connect_func=handshake, **options)

    async def execute(self, commands: Pipeline) -> list[Any]:
        try:
            return await _execute(self._client, commands)
        except MasterNotFoundError as error:
            if "AuthenticationError" in str(error):
                raise ValueError(
                    "a sentinel refuses us: check the URL's sentinel_password"
                ) from None
            raise

    async def disconnect(self) -> None:
        # One that is cut off from the others goes on naming the old primary.
        random.shuffle(self._sentinels)
        for client in (self._client, *self._sentinels):
            await client.aclose()


class _SentinelClient(Redis):
    async def execute_command(self, *args: Any, **options: Any) -> Any:
        """With a socket timeout redis-py uses `wait_for`, which on 3.11 can drop a cancellation."""
        task = asyncio.current_task()
        assert task is not None
        cancellations = task.cancelling()
        try:
            return await super().execute_command(*args, **options)  # type: ignore[no-untyped-call]
        finally:
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError

    def __repr__(self) -> str:
        """redis-py puts this in its errors. Its own lists every option, the password too."""
        return "{host}:{port}".format_map(self.connection_pool.connection_kwargs)


async def _execute(client: Redis | RedisCluster, commands: Pipeline, **routing: Any) -> list[Any]:
    pipeline = client.pipeline(transaction=False)
    for command in commands:
        pipeline.execute_command(*command, **routing)
    return await pipeline.execute(raise_on_error=False)
