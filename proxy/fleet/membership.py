"""This replica's part in one namespace and region of one Redis: a round of sharing at a time.

While any replica has clients, every round reads Redis. An idle fleet's rounds mostly send nothing,
since some services bill each command. What there is to write for routing is never held back.
"""

import hashlib
import logging
import math

from policies.router import Router
from proxy.core import clock
from proxy.fleet.journal import SNAPSHOT_EVERY_S, Journal
from proxy.fleet.keys import RedisKeys
from proxy.fleet.lease import Lease
from proxy.fleet.medians import Medians
from proxy.fleet.peers import Peers
from proxy.fleet.redis_client import WARN_EVERY_S, RedisClient
from proxy.fleet.replication import Replication
from proxy.fleet.streams import read_new
from proxy.fleet.throttles import Interval

log = logging.getLogger(__name__)

IDLE_READ_EVERY_S = 1.0
IDLE_CHECK_EPOCH_EVERY_S = 3.0
_RENEW_EVERY_S = 0.7
_READ_CLOCK_EVERY_S = 10.0
_VERIFY_LEASE_EVERY_S = 30.0
# After a pause this long, the journal may no longer reach back to where we left it.
_LONGEST_PAUSE_S = 10.0


class Membership:
    def __init__(
        self,
        redis: RedisClient,
        keys: RedisKeys,
        router: Router,
        peers: Peers,
        journal: Journal,
        replication: Replication,
    ) -> None:
        self.redis = redis
        self._keys = keys
        self._router = router
        self._peers = peers
        self._journal = journal
        self._replication = replication
        self.probe_lease = Lease(redis, self._probe_lease_key(), journal.replica)
        self._snapshot_lease = Lease(redis, keys.snapshot_lease, journal.replica)
        self._medians = Medians(redis, keys, router)
        self._idle_read = Interval(IDLE_READ_EVERY_S)
        self._idle_epoch_check = Interval(IDLE_CHECK_EPOCH_EVERY_S)
        self._renewal = Interval(_RENEW_EVERY_S)
        self._clock_reading = Interval(_READ_CLOCK_EVERY_S)
        self._lease_verification = Interval(_VERIFY_LEASE_EVERY_S)
        self._loss_warning = Interval(WARN_EVERY_S)
        self._snapshot_due_at_s = -math.inf
        self._synced_at_s = -math.inf
        self._joined_on_connection: int | None = None

    async def sync(self) -> None:
        """Write what is new here, and read what the others have written."""
        redis, is_idle = self.redis, self._peers.is_fleet_idle
        # It is set again only if this round succeeds, so any failure is followed by a fresh join.
        paused_s, self._synced_at_s = clock.now_s() - self._synced_at_s, -math.inf
        # redis-py reconnects unasked, perhaps to a new primary that lacks our last writes.
        if paused_s > _LONGEST_PAUSE_S or redis.connections_made != self._joined_on_connection:
            await self._join()
        elif not is_idle or self._idle_epoch_check.due():
            await self._restore_if_lost()
        await self._replication.send(redis)
        await self._journal.report(redis)
        if not is_idle or self._idle_read.due():
            await self._read()
        if self._renewal.due():
            await self._renew()
        self._synced_at_s = clock.now_s()

    async def leave(self) -> None:
        """Write what the others have not yet heard, and hand over the leases.

        Time may run out on a slow Redis, so the totals go first, and without a join if they can.
        """
        if self._joined_on_connection is None:
            await self._join()
        else:
            await self._restore_if_lost()
        await self._journal.report_everything(self.redis)
        await self._replication.send(self.redis)
        await self.probe_lease.release()
        await self._snapshot_lease.release()
        await self._journal.report(self.redis, leaving=True)

    async def _restore_if_lost(self) -> None:
        if not await self._journal.is_current(self.redis):
            if self._loss_warning.due():
                log.warning("Redis has lost the fleet's data; the replicas are restoring it.")
            await self._join()

    async def _join(self) -> None:
        await self.redis.read_clock()
        connection = self.redis.connections_made
        # A cheap write first: a full or read-only Redis refuses it before any snapshot is read.
        await self._snapshot_lease.claim()
        await self._journal.join(self.redis)
        self._joined_on_connection = connection
        self._replication.rejoin(self.redis)
        self._medians.forget_written()
        self._snapshot_due_at_s = -math.inf
        for interval in (self._idle_read, self._renewal, self._lease_verification):
            interval.reset()

    async def _read(self) -> None:
        replicas = self._peers.replicas
        await read_new(self.redis, [*self._replication.streams(), self._journal.stream])
        self._peers.forget_silent(clock.now_s())
        if self._peers.replicas < replicas:
            self._renewal.reset()  # whoever left may have freed a lease

    async def _renew(self) -> None:
        """Keep the clock and the lease up to date, and the prober's medians and snapshot."""
        is_idle = self._peers.is_fleet_idle
        if not is_idle or self._clock_reading.due():
            await self.redis.read_clock()
        if self.probe_lease.key != self._probe_lease_key():
            await self.probe_lease.release()
            self.probe_lease = Lease(self.redis, self._probe_lease_key(), self._journal.replica)
        if not is_idle or self._lease_verification.due():
            await self.probe_lease.claim()
        else:
            await self.probe_lease.keep()
        if not self.probe_lease.held:
            self._medians.forget_written()
            return
        await self._medians.publish(is_idle=is_idle)
        is_snapshot_due = clock.now_s() >= self._snapshot_due_at_s
        if is_snapshot_due or not is_idle:  # of several regions' probers, one is enough
            await self._snapshot_lease.claim()
        if is_snapshot_due and self._snapshot_lease.held:
            await self._journal.save_snapshot(self.redis)
            self._snapshot_due_at_s = clock.now_s() + SNAPSHOT_EVERY_S

    def _probe_lease_key(self) -> str:
        # Replicas with other upstreams, as during a roll-out, must probe those for themselves.
        fingerprints = sorted(spec.fingerprint for spec in self._router.specs.upstreams.values())
        return self._keys.probe_lease(hashlib.sha256(repr(fingerprints).encode()).hexdigest()[:12])
