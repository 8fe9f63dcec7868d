"""A replica that stops reports what it has counted, or says that it could not."""

import asyncio
import contextlib

import pytest
import tenacity

from tests.fleet.waiting import all_count, all_show, send
from tests.harness import config_from, eventually
from tests.redis_server import RedisServer


async def everything_reported(proxy):
    await eventually(lambda: not proxy.service.fleet._journal.has_unreported())


@pytest.mark.parametrize("had_joined", [True, False])
async def test_a_stop_between_attempts_to_reconnect_reports_the_outages_requests(
    start_proxy, config, wire, monkeypatch, caplog, had_joined
):
    monkeypatch.setattr("proxy.fleet.fleet.RECONNECT_WAIT", tenacity.wait_fixed(600))
    if not had_joined:
        await wire.refuse()
    proxy = await start_proxy(config | {"redis": wire.url})
    await wire.refuse()
    await all_show([proxy], "fleet.redis", "down")
    await send([proxy], each=5)
    await wire.listen()

    await proxy.stop()

    await all_count([await start_proxy(config)], 5)
    assert "has lost" not in caplog.text and "last report" not in caplog.text


async def test_a_stop_before_a_failover_is_noticed_reports_to_the_new_primary(
    start_proxy, config, wire, redis, monkeypatch
):
    monkeypatch.setattr("proxy.fleet.fleet.SYNC_EVERY_S", 600)
    proxy = await start_proxy(config | {"redis": wire.url})
    await send([proxy], each=5)
    with RedisServer() as promoted:
        wire.redis_port = promoted.port
        await redis.replicaof("127.0.0.1", promoted.port)

        await proxy.stop()

        newcomer = await start_proxy(config | {"redis": promoted.url})
        await all_count([newcomer], 5)
        await newcomer.stop()


@pytest.mark.parametrize("fault", [RedisServer.kill, RedisServer.freeze])
async def test_a_stop_during_an_outage_says_what_is_lost(
    start_proxy, config, redis_server, caplog, fault
):
    proxy = await start_proxy(config)
    fault(redis_server)
    await send([proxy])

    await proxy.stop()

    assert caplog.text.count("did not take this replica's last report") == 1


async def test_the_totals_go_first_in_case_a_slow_redis_takes_no_more(
    start_proxy, config, wire, monkeypatch
):
    monkeypatch.setattr("proxy.fleet.fleet.RECONNECT_WAIT", tenacity.wait_fixed(600))
    proxy = await start_proxy(config | {"redis": wire.url})
    await wire.refuse()
    await all_show([proxy], "fleet.redis", "down")
    await send([proxy], each=5)
    wire.hold_replies_after = b"XADD"
    await wire.listen()

    await proxy.stop()

    await all_count([await start_proxy(config)], 5)


async def test_a_stop_sends_again_the_reports_that_a_failover_lost(start_proxy, config, redis):
    proxy = await (await start_proxy(config)).measured()
    await send([proxy], each=5)
    await everything_reported(proxy)
    [journal] = await redis.keys("*:journal:*")
    await redis.xtrim(journal, 0, approximate=False)

    await proxy.stop()

    await all_count([await start_proxy(config)], 5)


@pytest.mark.parametrize("fault", ["killed", "full"])
async def test_a_stop_with_nothing_to_report_does_not_warn(
    start_proxy, config, redis_server, redis, caplog, fault
):
    proxy = await (await start_proxy(config)).measured()
    await send([proxy])
    await everything_reported(proxy)
    if fault == "killed":
        redis_server.kill()
    else:
        await redis.config_set("maxmemory", 1)

    await proxy.stop()

    assert "last report" not in caplog.text


async def test_a_stop_that_cannot_restore_an_emptied_redis_warns(
    start_proxy, config, redis, caplog
):
    proxy = await (await start_proxy(config)).measured()
    await send([proxy])
    await everything_reported(proxy)
    await redis.pipeline().flushall().config_set("maxmemory", 1).execute()

    await proxy.stop()

    assert caplog.text.count("did not take this replica's last report") == 1


async def test_a_reload_that_removes_a_dead_redis_says_what_is_lost(
    start_proxy, config, redis_server, caplog
):
    proxy = await start_proxy(config)
    redis_server.kill()
    await send([proxy])

    del config["redis"]
    proxy.service.reconfigure(config_from(config))

    await all_show([proxy], "fleet.redis", "off")
    assert caplog.text.count("did not take this replica's last report") == 1


async def test_a_reload_away_from_a_dead_redis_takes_the_report_along(
    start_proxy, config, redis_server, caplog
):
    proxy = await start_proxy(config)
    await send([proxy], each=5)
    with RedisServer() as other:
        moved = config | {"redis": other.url}
        redis_server.kill()
        proxy.service.reconfigure(config_from(moved))

        newcomer = await start_proxy(moved)
        await all_count([newcomer], 5)
        await asyncio.gather(proxy.stop(), newcomer.stop())
    assert "last report" not in caplog.text


async def test_a_server_that_answers_nonsense_does_not_break_a_stop(start_proxy, config, caplog):
    async def answer_ok(reader, writer):
        with contextlib.closing(writer):
            while line := await reader.readline():
                if line.startswith(b"*"):
                    writer.write(b"+OK\r\n")

    async with await asyncio.start_server(answer_ok, "127.0.0.1") as server:
        port = server.sockets[0].getsockname()[1]
        proxy = await start_proxy(config | {"redis": f"redis://127.0.0.1:{port}"})
        await send([proxy])

        await proxy.stop()

    assert caplog.text.count("did not take this replica's last report") == 1
