import pytest
from redis.asyncio import Redis

from tests.fleet.wire import RedisWire
from tests.harness import config_for


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr("proxy.fleet.fleet.SYNC_EVERY_S", 0.02)
    monkeypatch.setattr("proxy.fleet.membership.IDLE_READ_EVERY_S", 0.1)
    monkeypatch.setattr("proxy.fleet.membership.IDLE_CHECK_EPOCH_EVERY_S", 0.3)


@pytest.fixture
def a(provider):
    return provider.add("a", ttft_ms=5)


@pytest.fixture
def b(provider):
    return provider.add("b", ttft_ms=5)


@pytest.fixture
def config(a, b, redis_server):
    return config_for(a, b) | {"redis": redis_server.url}


@pytest.fixture
async def redis(redis_server):
    async with Redis.from_url(redis_server.url, protocol=2) as client:
        yield client


@pytest.fixture
async def wire(redis_server):
    async with RedisWire(redis_server.port) as wire:
        yield wire
