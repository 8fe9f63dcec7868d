"""Nothing fails in silence, what `check` accepts `serve` accepts, and no edit opens the door."""

import asyncio
import contextlib
import signal
from copy import deepcopy

import pytest
import yaml

from proxy.cli.main import main
from proxy.config.load import config_from
from proxy.server.reload import Reloader
from tests.harness import PATIENCE_S, config_for, eventually


@pytest.fixture
def config(provider):
    return config_for(provider.add("a", ttft_ms=0)) | {"probes": {}}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "config.yaml"


def with_upstream(config, **settings):
    config = deepcopy(config)
    config["upstreams"]["a"] |= settings
    return config


def with_key(config, key):
    return config | {"clients": {"web": {"key": key}}}


async def status_for(proxy, key):
    return (await proxy.chat({"authorization": f"Bearer {key}"})).status_code


async def test_reloading_outlives_a_bad_address_and_a_half_written_file(config, spawn_proxy):
    proxy = await spawn_proxy(with_key(config, "old-key"))

    proxy.write_config(with_upstream(proxy.config, base_url="http://127.0.0.01:8000"))
    await eventually(lambda: "base_url: not a valid host or address" in proxy.log)
    proxy.write_config(with_key(config, "new-key"))
    await eventually(lambda: "Reloaded" in proxy.log)
    assert [await status_for(proxy, key) for key in ("old-key", "new-key")] == [401, 200]

    proxy.write_config(config)
    await eventually(lambda: "send SIGHUP" in proxy.log)
    assert await status_for(proxy, "old-key") == 401
    proxy.process.send_signal(signal.SIGHUP)
    await eventually(lambda: proxy.log.count("Reloaded") == 2)
    assert await status_for(proxy, "old-key") == 200


@pytest.fixture
async def watch(path, monkeypatch):
    """Edits a watched file from one config to another, and gives whether that was applied."""
    monkeypatch.setattr("proxy.server.reload.POLL_S", 0.01)

    async def edit(old, new, apply=lambda _: asyncio.sleep(0)):
        results = []
        path.write_text(yaml.safe_dump(old))
        reloader = Reloader(path, lambda: config_from(old), apply, results.append)
        running = asyncio.create_task(reloader.run())
        path.write_text(yaml.safe_dump(new))
        await eventually(lambda: results)
        assert running.cancel()
        return results[0]

    return edit


async def test_an_edit_neither_opens_the_stats_nor_cuts_a_key_short(config, watch):
    assert not await watch(config | {"admin_key": "admin-key"}, config)
    assert not await watch(with_key(config, "long-key"), with_key(config, "lo"))
    assert await watch(with_key(config, "long-key"), with_key(config, "long-key-2"))


async def test_a_bug_in_a_reload_rejects_it_aloud(config, watch, caplog):
    assert not await watch(config, config | {"window": "1m"}, apply=lambda _: 1 / 0)
    assert "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize(
    ("settings", "environment", "reason"),
    [
        ({"base_url": "http://127.0.0.01:8000"}, {}, "base_url: not a valid host"),
        ({"base_url": "http://127.0.0.256:8000"}, {}, "base_url: not a valid host"),
        ({"proxy": "http://127.0.0.01:3128"}, {}, "proxy: not a valid host"),
        ({}, {"http_proxy": "socks5://127.0.0.1:1080", "no_proxy": ""}, "HTTP_PROXY"),
    ],
)
def test_check_refuses_what_serve_would(
    config, path, capsys, monkeypatch, settings, environment, reason
):
    path.write_text(yaml.safe_dump(with_upstream(config, **settings)))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    assert main(["check", "--config", str(path)]) == 2
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize("error", [KeyError, asyncio.CancelledError])
async def test_background_work_that_dies_is_logged_and_restarted(
    config, start_proxy, monkeypatch, caplog, error
):
    monkeypatch.setattr("proxy.core.background.RESTART_AFTER_S", 0.01)
    errors = [error()]

    def poll_s(_):
        if errors:
            raise errors.pop()
        polls.append(1)
        return 0.01

    polls = []
    monkeypatch.setattr("proxy.relay.prober._poll_s", poll_s)
    await start_proxy(config)

    await eventually(lambda: polls)
    assert error.__name__ in caplog.text


async def test_background_work_that_misses_its_cancellation_does_not_hold_up_shutdown(
    config, start_proxy, monkeypatch
):
    tasks = []

    async def run(fleet):
        tasks.append(asyncio.current_task())
        fleet.ready.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.sleep(PATIENCE_S)

    monkeypatch.setattr("proxy.fleet.fleet.Fleet.run", run)
    proxy = await start_proxy(config)

    await proxy.stop()

    assert [task.cancelled() for task in tasks] == [True]


async def test_a_corrected_key_is_tried_at_once(provider, start_proxy):
    a, b = provider.add("a", api_key="right-key"), provider.add("b")
    config = config_for(a, b) | {"probes": {}}
    proxy = await (await start_proxy(with_upstream(config, api_key="wrong-key"))).measured()
    assert (await proxy.upstream("a"))["state"] == "down"

    proxy.service.reconfigure(config_from(with_upstream(config, api_key="right-key")))

    async def is_served_by_a():
        return (await proxy.chat()).headers["x-ttft-upstream"] == "a"

    await eventually(is_served_by_a)
