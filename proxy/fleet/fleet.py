"""The fleet as the rest of the proxy sees it. Nothing here makes a request wait for Redis."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable

import tenacity

from policies.router import Router
from proxy.config.model import Config
from proxy.core import clock
from proxy.fleet.deltas import Deltas
from proxy.fleet.journal import Journal
from proxy.fleet.keys import RedisKeys
from proxy.fleet.membership import Membership
from proxy.fleet.peers import Peers
from proxy.fleet.redis_client import KeyClearedError, RedisClient, RedisUnavailableError
from proxy.fleet.replication import Replication
from proxy.fleet.spend import FleetSpend
from proxy.stats.store import StatsStore

log = logging.getLogger(__name__)

SYNC_EVERY_S = 0.2
LEAVE_WITHIN_S = 3.0
# The longest wait stays under the time after which the others take a replica for dead.
RECONNECT_WAIT = tenacity.wait_random_exponential(multiplier=0.2, min=0.1, max=2)


class Fleet:
    """With no `redis` in the config, it is a fleet of one, which only counts its spend."""

    def __init__(
        self,
        config: Config,
        router: Router,
        store: StatsStore,
        overdue_here: Callable[[], Counter[str]],
    ) -> None:
        self._config = config
        self._router = router
        self.spend = FleetSpend()
        self.so_far = self.spend.so_far
        self.open_requests: Callable[[], int] = lambda: 0
        self._deltas = Deltas(store, self.spend)
        self.state = "off"  # or "up", or "down"
        self.problem: str | None = None  # why Redis is down
        # Set once what Redis holds has been loaded, or it has failed to answer.
        self.ready = asyncio.Event()
        self._peers = Peers(overdue_here)
        self.overdue = self._peers.overdue
        self._keys = RedisKeys(config)
        self._journal = Journal(self._deltas, router, self._peers, self._keys)
        self._replication = Replication(router, self._peers, self._keys)
        self._membership: Membership | None = None
        self._target_changed = asyncio.Event()
        self._attach()

    @property
    def replicas(self) -> int:
        return self._peers.replicas

    def configure(self, config: Config) -> None:
        """Call this after the router has been configured."""
        if _target(config) != _target(self._config):
            self._target_changed.set()
        self._config = config
        self._replication.follow_upstreams()
        self.update_meters()

    def may_probe(self) -> bool:
        if self._membership is None:
            return True
        return self._membership.probe_lease.held or self.problem is not None

    def admitted(self, client: str) -> None:
        """Count a request against the client's rate on the other replicas."""
        if self.state == "up":
            self._peers.admitted_here[client] += 1
        elif self.replicas > 1:
            # We cannot hear the others, so assume that each admits as many as we do.
            self._peers.count_admitted({client: self.replicas - 1}, clock.now_s())

    def admitted_elsewhere(self, client: str) -> float:
        """The client's requests that other replicas have admitted in the last minute."""
        return self._peers.admitted_last_minute(client, clock.now_s())

    async def run(self) -> None:
        while True:
            if self._membership is None:
                await self._target_changed.wait()
            else:
                await self._share(self._membership)
                if self.state == "up":
                    await _leave(self._membership, attempts=1)
                await self._membership.redis.close()
                if self._config.redis is None:  # otherwise it goes to the next target
                    self._warn_of_unreported(self._membership.redis)
            self._attach()

    async def close(self) -> None:
        """Even in an outage Redis is tried, as it may have come back since the last attempt."""
        if self._membership is None:
            return
        await _leave(self._membership, attempts=2)  # it takes one failure to learn of a failover
        await self._membership.redis.close()
        self._warn_of_unreported(self._membership.redis)

    def _warn_of_unreported(self, redis: RedisClient) -> None:
        if self._journal.has_unreported():
            log.warning(
                "Redis at %s did not take this replica's last report, so its totals and spend may "
                "be short.",
                redis.address,
            )

    def _attach(self) -> None:
        """Get ready to share in the Redis, namespace and region that the config names."""
        self._target_changed.clear()
        config, router, peers = self._config, self._router, self._peers
        keys = RedisKeys(config)
        if keys.prefix != self._keys.prefix:
            self._journal = Journal(self._deltas, router, peers, keys)
        if keys.regional_prefix != self._keys.regional_prefix:
            self._replication = Replication(router, peers, keys)
        self._keys = keys
        peers.forget_all()
        router.set_others_load({})
        self.update_meters()
        router.on_observation = self._replication.unqueued.add if config.redis else None
        self.problem = None
        if config.redis is None:
            self.state, self._membership = "off", None
            self.ready.set()
        else:
            redis = RedisClient(config.redis, keys.prefix)
            self.state = "down"
            self._membership = Membership(
                redis, keys, router, peers, self._journal, self._replication
            )

    async def _share(self, membership: Membership) -> None:
        """Sync, through any number of outages, until the config names another target."""
        while not self._target_changed.is_set():
            retrying = tenacity.AsyncRetrying(
                retry=tenacity.retry_if_exception_type(Exception),
                wait=RECONNECT_WAIT,
                sleep=self._wait_out_outage,
            )
            await retrying(self._sync, membership)
            await asyncio.sleep(SYNC_EVERY_S)

    async def _sync(self, membership: Membership) -> None:
        while not self._target_changed.is_set():
            is_serving = self.open_requests() > 0 or self._deltas.has_own_requests()
            self._peers.note_traffic(is_serving, clock.now_s())
            try:
                await membership.sync()
                self._note_success(membership.redis)
                return
            except KeyClearedError:
                await asyncio.sleep(SYNC_EVERY_S / 10)
            except Exception as error:
                self._note_outage(membership.redis, error)
                raise

    async def _wait_out_outage(self, wait_s: float) -> None:
        """However long the back-off, spend caps and reloads are followed at the usual pace."""
        until_s = clock.now_s() + wait_s
        while (left_s := until_s - clock.now_s()) > 0 and not self._target_changed.is_set():
            self.update_meters()
            await asyncio.sleep(min(left_s, SYNC_EVERY_S))
        self._peers.restart_timeouts(clock.now_s())

    def _note_success(self, redis: RedisClient) -> None:
        if self.problem is not None:
            log.info("Redis at %s is back: sharing has resumed.", redis.address)
        elif self.state != "up":
            log.info("Sharing through Redis at %s.", redis.address)
        self.state, self.problem = "up", None
        self._router.set_others_load(self._peers.load())
        self.update_meters()
        self.ready.set()

    def _note_outage(self, redis: RedisClient, error: Exception) -> None:
        expected = isinstance(error, RedisUnavailableError)
        problem = str(error) if expected else "an internal error"
        if self.problem is None:
            log.warning(
                "Redis at %s is unavailable (%s). Routing goes on from this replica's own memory.",
                redis.address,
                problem,
                exc_info=not expected,
            )
            upstreams, own_load = self._router.specs.upstreams, self._router.own_load()
            self._router.set_others_load(self._peers.load_to_assume(upstreams, own_load))
        self.state, self.problem = "down", problem
        self.ready.set()

    def update_meters(self) -> None:
        """Tells the router what the fleet has used, and when its days end if the clock was set."""
        unheard = self.replicas - 1 if self.problem else 0
        now_s, meters, replicas = clock.now_s(), self._router.meters, self.replicas
        for (total, name), meter in meters.by_period.items():
            amount = self.spend.so_far(total, name, now_s, unheard)
            meter.set_fleet_total(amount, now_s, replicas, clock.unix_s(0.0))
        elsewhere = self._peers.used_last_minute(now_s)
        for key, rate in meters.by_minute.items():
            rate.others = max(elsewhere.get(key, 0.0), unheard * rate.own(now_s))
            rate.replicas = replicas


async def _leave(membership: Membership, attempts: int) -> None:
    retrying = tenacity.AsyncRetrying(stop=tenacity.stop_after_attempt(attempts), reraise=True)
    try:
        async with asyncio.timeout(LEAVE_WITHIN_S):
            await retrying(membership.leave)
    except (RedisUnavailableError, KeyClearedError, TimeoutError):
        pass  # it matters only if something is left unreported
    except Exception:
        log.exception(
            "An internal error interrupted leaving Redis at %s.", membership.redis.address
        )


def _target(config: Config) -> tuple[str | None, str, str]:
    return config.redis, config.namespace, config.region
