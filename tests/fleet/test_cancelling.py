"""A call to Redis ends when it is cancelled, as by its time limit or a shutdown."""

import asyncio
import contextlib

import pytest

from proxy.fleet.redis_client import RedisClient, RedisUnavailableError
from tests.fleet.deployments import PASSWORD, PRIMARY_NAME, Cluster, Sentinels

# Each turn of the event loop finds a call at another step: connecting, sending or reading.
TURNS = 120


async def is_cancelled_after(turns, client):
    async def keep_calling():
        while not asyncio.current_task().cancelling():
            with contextlib.suppress(RedisUnavailableError):
                await client.call("TIME")
                await client.close()

    calling = asyncio.create_task(keep_calling())
    for _ in range(turns):
        await asyncio.sleep(0)
    calling.cancel()
    await asyncio.wait([calling])
    await client.close()
    return calling.cancelled()


async def check_every_turn(url):
    client = RedisClient(url, "ttft:{default}:")
    with contextlib.suppress(RedisUnavailableError):
        await client.call("TIME")  # The first call spends its turns on importing redis-py.
    assert [turn for turn in range(TURNS) if not await is_cancelled_after(turn, client)] == []


async def test_on_a_single_server(redis_server):
    await check_every_turn(redis_server.url)


@pytest.mark.parametrize("kind", [Cluster, Sentinels])
async def test_while_finding_the_primary_or_failing_to(kind):
    async with kind() as deployment:
        url = deployment.url
        for each in {url, url.replace(PASSWORD, "wrong"), url.replace(PRIMARY_NAME, "shoe")}:
            await check_every_turn(each)
