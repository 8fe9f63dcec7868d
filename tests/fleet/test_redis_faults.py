"""Whatever Redis does, requests succeed, the log says so once, and sharing resumes unaided."""

import asyncio
import logging

import msgspec
import pytest
import trustme

from policies.specs import RoutingRequest
from proxy.core.clock import now_s
from proxy.fleet.fleet import Fleet
from tests.fleet.waiting import MEDIAN_KEY, all_count, all_show, send, start_fleet
from tests.harness import config_for, eventually
from tests.redis_server import RedisServer


@pytest.fixture(autouse=True)
def info_log(caplog):
    caplog.set_level(logging.INFO, "proxy.fleet")


async def check_sharing(proxies, redis, requests_so_far):
    """Nothing was lost or doubled, and figures, samples and the median all flow."""
    await all_show(proxies, "fleet.redis", "up")
    await all_count(proxies, requests_so_far)
    samples = (await proxies[-1].upstream("a"))["samples"]
    await send(proxies[:1], each=2)
    await all_count(proxies, requests_so_far + 2)

    async def samples_arrived():
        return (await proxies[-1].upstream("a"))["samples"] >= samples + 2

    async def median_published():
        key = MEDIAN_KEY.format("a")
        return await redis.type(key) == b"hash" and await redis.hexists(key, "p50_ms")

    await eventually(samples_arrived)
    await eventually(median_published)


@pytest.mark.parametrize("fault", ["killed", "frozen", "full", "read-only"])
async def test_an_outage(start_proxy, config, redis_server, redis, caplog, fault):
    harm, mend = {
        "killed": (lambda: asyncio.to_thread(redis_server.kill), redis_server.start),
        "frozen": (lambda: asyncio.to_thread(redis_server.freeze), redis_server.thaw),
        "full": (lambda: redis.config_set("maxmemory", 1), ("CONFIG", "SET", "maxmemory", 0)),
        "read-only": (
            lambda: redis.execute_command("REPLICAOF", "127.0.0.1", redis_server.port),
            ("REPLICAOF", "NO", "ONE"),
        ),
    }[fault]
    proxies = await start_fleet(start_proxy, config)
    await send(proxies, each=2)

    await harm()
    await send(proxies, each=2)
    await all_show(proxies, "fleet.redis", "down")
    await send(proxies, each=2)
    await all_show(proxies, "fleet.probing", True)
    await (asyncio.to_thread(mend) if callable(mend) else redis.execute_command(*mend))

    await check_sharing(proxies, redis, 12)
    await all_show(proxies, "upstreams.a.samples", 1 + 14)
    assert caplog.text.count("is unavailable") == caplog.text.count("is back") == len(proxies)


async def test_redis_is_down_at_start(start_proxy, config, redis_server, redis, caplog):
    redis_server.kill()
    proxies = [await (await start_proxy(config)).measured() for _ in range(2)]
    await send(proxies, each=3)
    assert "connect" in (await proxies[0].stats())["fleet"]["cause"].lower()

    await asyncio.to_thread(redis_server.start)

    await check_sharing(proxies, redis, 6)
    assert caplog.text.count("is unavailable") == len(proxies)


async def test_reconnecting_backs_off_and_starts_afresh_after_a_success(
    start_proxy, config, wire, monkeypatch
):
    waits_s = []

    async def skip_wait(self, wait_s):
        waits_s.append(wait_s)
        await asyncio.sleep(0.005)

    monkeypatch.setattr(Fleet, "_wait_out_outage", skip_wait)
    proxy = await start_proxy(config | {"redis": wire.url})
    for _ in range(2):
        waits_s.clear()
        await wire.refuse()
        await eventually(lambda: len(waits_s) >= 40)
        await wire.listen()
        await all_show([proxy], "fleet.redis", "up")

        assert 0.1 <= waits_s[0] <= 0.2
        assert 1 < max(waits_s) <= 2
        assert len(set(waits_s)) == len(waits_s)


async def test_a_reconnection_between_rounds_restores_what_was_lost(start_proxy, config, redis):
    """As after a failover to a replica that was behind."""
    await start_fleet(start_proxy, config, size=1)

    async def both_streams():
        keys = await redis.keys("*:samples:*")
        return len(keys) == 2 and keys

    keys = await eventually(both_streams)
    await redis.pipeline().delete(*keys).client_kill_filter(_type="normal", skipme=True).execute()

    await eventually(both_streams)


async def test_flushes_during_traffic_lose_and_double_nothing(start_proxy, config, redis, caplog):
    proxies = await start_fleet(start_proxy, config, size=3)

    for _ in range(10):
        await asyncio.gather(send(proxies, each=2), redis.flushall())

    await check_sharing(proxies, redis, 60)
    newcomer = await start_proxy(config)
    await all_count([newcomer], 62)
    assert (await newcomer.upstream("a"))["samples"] > 1
    assert caplog.text.count("has lost") == len(proxies)


async def test_a_newcomer_to_an_emptied_redis_does_not_erase_the_totals(
    start_proxy, config, wire, redis
):
    veteran = await (await start_proxy(config | {"redis": wire.url})).measured()
    await send([veteran], each=5)
    await eventually(lambda: not veteran.service.store.own)
    await wire.refuse()
    await redis.flushall()
    newcomer = await (await start_proxy(config)).measured()
    await send([newcomer], each=2)

    await wire.listen()

    await check_sharing([veteran, newcomer], redis, 7)


async def test_an_upstream_with_no_samples_neither_breaks_nor_captures_routing(
    start_proxy, config, a, redis
):
    config["probes"] = {"interval": "100ms", "max_daily_usd": 1000}
    a.status = 503
    proxy = await (await start_proxy(config)).measured()

    async def served_by():
        await redis.flushall()
        [response] = await send([proxy])
        return response.headers["x-ttft-upstream"]

    assert {await served_by() for _ in range(10)} == {"b"}
    assert len(a.requests) <= 2

    async def a_is_back():
        return await served_by() == "a"

    a.status = None
    await eventually(a_is_back)


async def test_a_link_that_stalls_then_refuses_then_recovers(start_proxy, config, wire, redis):
    cut_off = await (await start_proxy(config | {"redis": wire.url})).measured()
    proxies = [cut_off, await start_proxy(config)]

    wire.commands_pass.clear()
    await send(proxies, each=3)
    await wire.refuse()
    await all_show([cut_off], "fleet.redis", "down")
    await send(proxies, each=3)
    wire.mend()
    await wire.listen()

    await check_sharing(proxies, redis, 12)


@pytest.mark.parametrize("written", [b"journal", b"samples"])
async def test_a_write_whose_reply_comes_too_late_counts_once_and_shifts_nothing(
    start_proxy, config, wire, redis, b, written
):
    b.ttft_ms = 700
    cut_off = await (await start_proxy(config | {"redis": wire.url})).measured()
    proxies = [cut_off, await start_proxy(config)]
    [key] = [k for k in await redis.keys(b"*" + written + b"*") if is_for_a(k, cut_off)]

    wire.hold_replies_after = key + b"\r\n$6\r\nMAXLEN"
    await send([cut_off], each=3)
    await all_show([cut_off], "fleet.redis", "down")
    wire.mend()

    await check_sharing(proxies, redis, 3)
    await all_show(proxies, "upstreams.a.samples", 1 + 5)
    for proxy in proxies:
        upstreams = (await proxy.stats())["upstreams"]
        assert upstreams["a"]["ttft_ms"]["p50"] < upstreams["b"]["ttft_ms"]["p50"]
        assert upstreams["b"]["samples"] == 1


def is_for_a(key, proxy):
    return not key.endswith(proxy.service.config.upstreams["b"].fingerprint.encode())


async def test_each_keeps_its_share_of_a_cap_while_redis_is_away(
    start_proxy, config, redis_server, a, b
):
    config["upstreams"]["a"]["max_concurrent"] = 4
    proxies = await start_fleet(start_proxy, config)
    await all_show(proxies, "upstreams.a.in_flight", 0)
    redis_server.kill()
    await all_show(proxies, "fleet.redis", "down")
    await all_show(proxies, "upstreams.a.in_flight", 0)
    release = asyncio.Event()
    a.script = lambda *_: release.wait()

    sending = asyncio.create_task(send(proxies, each=4))
    await eventually(lambda: len(a.requests) + len(b.requests) == 8)
    release.set()
    await sending

    assert a.peak_in_flight == 4


async def test_each_keeps_its_share_of_a_spend_cap_and_gets_the_rest_back(
    start_proxy, config, redis_server
):
    config["upstreams"]["a"]["price"] = {"input": 0, "output": 1000}  # $0.005 an answer
    config["routes"]["chat"] |= {"max_daily_usd": 0.098, "upstreams": ["a"]}
    first, second = await start_fleet(start_proxy, config)
    redis_server.kill()
    await all_show([first, second], "fleet.redis", "down")

    async def answers(status):
        return (await first.chat(max_tokens=5)).status_code == status

    for _ in range(10):  # Half the cap is reached with the last of these.
        assert await answers(200)
    routing = first.service.router
    await eventually(lambda: routing.explain("chat", RoutingRequest(10, 5), now_s()).reason is None)
    assert await answers(429)

    await asyncio.to_thread(redis_server.start)
    await eventually(lambda: answers(200))


async def spoil_type(redis, key):
    await redis.pipeline().delete(key).rpush(key, "junk").execute()


async def spoil_value(redis, key):
    await redis.set(key, b"\xff\x00junk")


async def spoil_entries(redis, key):
    absurd = {0: {"usd": float("nan")}, 1: {"result:ok": -5}, 2: {10**9: 1}}
    series = [
        msgspec.msgpack.encode(["route", "chat", [counters, {}]]) for counters in absurd.values()
    ]
    report = ["stranger", {}, {}, [[1, [0.0, [*series, b"junk"], [], []]]], True]
    if await redis.type(key) == b"stream":
        for payload in (b"\xc1", b"", b"\x91" * 5000, msgspec.msgpack.encode(report)):
            await redis.xadd(key, {"d": payload})


async def spoil_ids(redis, key):
    if await redis.type(key) == b"stream":
        await redis.xadd(key, {"d": "junk"}, id=f"{2**64 - 1}-{2**64 - 1}")


@pytest.mark.parametrize("spoil", [spoil_type, spoil_value, spoil_entries, spoil_ids])
async def test_junk_under_our_keys_heals(start_proxy, config, redis, caplog, spoil):
    proxies = await start_fleet(start_proxy, config)
    await send(proxies, each=2)
    await all_count(proxies, 4)

    for key in await redis.keys():
        await spoil(redis, key)

    await check_sharing(proxies, redis, 4)
    proxies.append(await start_proxy(config))
    await all_count(proxies, 6)

    async def one_probes():
        return sum([(await proxy.stats())["fleet"]["probing"] for proxy in proxies]) == 1

    await eventually(one_probes)
    assert 1 <= caplog.text.count("foreign") <= len(proxies)
    assert "Traceback" not in caplog.text


async def test_a_password_and_tls(start_proxy, a, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    pem = tmp_path / "redis.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = ("--tls-cert-file", pem, "--tls-key-file", pem)

    with RedisServer(*tls, password="open-sesame", tls=True) as server:
        config = config_for(a) | {"redis": f"{server.url}?ssl_ca_certs={tmp_path}/ca.pem"}
        proxies = await start_fleet(start_proxy, config)
        await send(proxies)
        await all_count(proxies, 2)

        distrustful = await start_proxy(config | {"redis": server.url})
        assert "certificate" in (await distrustful.stats())["fleet"]["cause"].lower()


async def test_a_wrong_password_is_reported_and_never_shown(start_proxy, a, caplog):
    with RedisServer(password="open-sesame") as server:
        url = server.url.replace("open-sesame", "wrong-secret")
        proxy = await start_proxy(config_for(a) | {"redis": url})
        await send([proxy])
        stats = await proxy.stats()

    assert "password" in stats["fleet"]["cause"]
    assert f"127.0.0.1:{server.port}" in caplog.text
    assert "wrong-secret" not in caplog.text + str(stats)
