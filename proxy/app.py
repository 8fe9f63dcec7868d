"""One replica's parts, wired together, and the background work that keeps them current."""

import asyncio
import logging
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI

from policies.router import Router
from proxy.config.model import Config
from proxy.core.background import cancel_and_wait, keep_running
from proxy.core.clock import follow_system_clock, now_s
from proxy.core.outcome import Outcome
from proxy.dashboard.data import DashboardData
from proxy.dashboard.feed.watcher import watch_routing
from proxy.dashboard.routes import dashboard_router
from proxy.fleet.fleet import Fleet
from proxy.relay.prober import keep_probing
from proxy.relay.relay import Relay
from proxy.server.admission import Admission
from proxy.server.auth import Auth
from proxy.server.cors import Cors
from proxy.server.endpoints import create_api
from proxy.server.inference import Inference
from proxy.server.listener import Listener
from proxy.server.models import model_endpoints
from proxy.server.operations import health_endpoints, operator_endpoints
from proxy.server.port import Port
from proxy.server.saturation import CHECK_EVERY_S
from proxy.server.spend import spend_endpoints
from proxy.stats.metrics import Metrics
from proxy.stats.monitor import Monitor
from proxy.stats.request_log import RequestLog
from proxy.stats.store import StatsStore
from proxy.stats.traces import start_tracing

logger = logging.getLogger(__name__)

FOLLOW_CLOCK_EVERY_S = 0.5


class Service:
    def __init__(self, config: Config, worker_metrics: Path | None = None) -> None:
        self.config = config
        self.router = Router(config.specs(), random.Random())
        self.store = StatsStore(config, now_s())
        self.relay = Relay(config, self.router, self.record)
        self.relay.overdue.on_missed = self.record_overdue
        self.fleet = Fleet(config, self.router, self.store, self.relay.overdue.by_route)
        self.admission = Admission(self.fleet)
        self.fleet.open_requests = lambda: self.admission.open_requests
        self.monitor = Monitor(config, self.router, self.store, self.fleet, now_s)
        self.request_log = RequestLog(config.request_log)
        self.metrics = Metrics(self.router, self.fleet, self.monitor, worker_metrics)
        self.metrics.failing_keys = self.relay.keys.failing
        self.metrics.open_requests = lambda: self.admission.open_requests
        self.metrics.dropped_log_lines = lambda: self.request_log.dropped_lines
        self._corrected: asyncio.Queue[str] = asyncio.Queue()
        self.tracing = start_tracing(logger.warning)
        self.auth = Auth(self.current_config)
        self.api = self._build_api()
        inference = Inference(
            self.api,
            self.current_config,
            self.auth,
            self.admission,
            self.relay,
            self.metrics.refused,
            self.tracing,
        )
        # The whole proxy, for any ASGI server that runs lifespans.
        self.app = Cors(inference, self.current_config)

    def _build_api(self) -> FastAPI:
        config, admin_only = self.current_config, self.auth.admin_only
        api = create_api(lambda _: self.running())
        api.include_router(model_endpoints(config, self.auth))
        api.include_router(spend_endpoints(self.auth, self.router, self.store, self.fleet))
        api.include_router(health_endpoints(self.admission))
        sources = config, self.router, self.store, self.fleet, self.monitor
        api.include_router(
            operator_endpoints(*sources, self.metrics, self.relay.keys), dependencies=[admin_only]
        )
        api.include_router(dashboard_router(DashboardData(*sources), admin_only))
        return api

    def listen(self, port: Port) -> Listener:
        return Listener(self.app, port, self.current_config, self.admission, self.relay.cut_short)

    def current_config(self) -> Config:
        return self.config

    def reconfigure(self, config: Config) -> None:
        self.relay.configure(config)  # First, as the only step that can fail.
        self.router.configure(config.specs())
        self.store.configure(config)
        self.fleet.configure(config)
        self.monitor.configure(config)
        self.request_log.configure(config.request_log)
        for name, upstream in config.upstreams.items():
            is_edited = upstream != self.config.upstreams.get(name, upstream)
            if is_edited and self.router.status(name, now_s()).state == "down":
                self._corrected.put_nowait(name)
        self.config = config

    def record(self, outcome: Outcome) -> None:
        self.fleet.spend.record(outcome)
        self.store.record(outcome)
        self.metrics.record(outcome)
        self.request_log.record(outcome)

    def record_overdue(self, route: str) -> None:
        self.store.record_overdue(route, now_s())
        self.metrics.record_overdue(route)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        work = (
            self.fleet.run,
            self.request_log.run,
            self.metrics.keep_sharing,
            self._probe,
            self._retry_corrected,
            self._follow_clock,
            self._watch_lag,
            self._feed,
            self._watch_states,
            self.relay.tend_connections,
            self.relay.keys.keep_fresh,
        )
        await self.relay.keys.prepare(self.config)
        tasks = [asyncio.create_task(keep_running(job)) for job in work]
        try:
            await self.fleet.ready.wait()
            yield
        finally:
            await cancel_and_wait(tasks)
            await self.relay.aclose()
            await asyncio.gather(self.fleet.close(), self.request_log.close(), self.metrics.share())
            if self.tracing:
                await self.tracing.close()

    async def _probe(self) -> None:
        await self.fleet.ready.wait()
        await keep_probing(
            self.relay, self.router, self.fleet.may_probe, lambda: self.admission.is_leaving
        )

    async def _retry_corrected(self) -> None:
        """An upstream that was down and has been edited, as with a new key, is probed at once."""

        async def probe(name: str) -> None:
            if self.router.may_probe(name, now_s()):
                await self.relay.probe(name)

        async with asyncio.TaskGroup() as probes:
            while True:
                probes.create_task(probe(await self._corrected.get()))

    async def _follow_clock(self) -> None:
        while True:
            if step_s := follow_system_clock():
                logger.warning("The system's clock was set by %+.0f s. Dates follow it.", step_s)
            self.fleet.update_meters()
            await asyncio.sleep(FOLLOW_CLOCK_EVERY_S)

    async def _feed(self) -> None:
        await watch_routing(self.router, self.store, self.fleet.may_probe)

    async def _watch_states(self) -> None:
        await self.fleet.ready.wait()  # or the fleet's whole past would look like the last moment's
        await self.monitor.run()

    async def _watch_lag(self) -> None:
        saturation = self.admission.saturation
        while True:
            due_at_s = now_s() + CHECK_EVERY_S
            await asyncio.sleep(CHECK_EVERY_S)
            now = now_s()
            lag_ms = max(0.0, now - due_at_s) * 1000
            saturation.note(lag_ms, saturation.backlog(), self.config.limits.loop_lag_ms)
            self.router.report_lag(lag_ms, now)
            self.metrics.lag(lag_ms)
