"""Fleet-wide stats and spend: each replica appends what it counts, and adds up what all append.

So each replica's memory holds the whole sum, and Redis can lose it without harm. A snapshot of
the sum, written now and then, lets a newcomer start from there instead of from the beginning.

A journal and its snapshot belong to an *epoch*. Whoever finds none (Redis is new, or was flushed)
starts one from its own memory. The others adopt it, unless their own counts reach further back,
and all send their latest deltas again, since some may have been lost unread.
"""

import secrets
from collections import deque

from msgspec import msgpack

from policies.router import Router
from proxy.core import clock
from proxy.fleet.deltas import Deltas
from proxy.fleet.keys import RedisKeys
from proxy.fleet.peers import LastReport, Peers
from proxy.fleet.records import DeltaV1, Position, ProgressV1, ReportV1, SnapshotV1, decode
from proxy.fleet.redis_client import KeyClearedError, RedisClient
from proxy.fleet.streams import RedisStream, read_new

SNAPSHOT_EVERY_S = 15.0
EXPIRY_S = 7 * 86_400
# At the rate of reports, these are 40 s of them or more: well past the last snapshot.
_REPORTS_KEPT_PER_REPLICA = 200
_MOST_REPORTS_KEPT = 4000
_DELTAS_RESENT = 25
# Joining reads this far back: a newcomer finds everyone's last heartbeat there, and one who was
# late to leave a replaced primary finds what the others had by then written to the new one.
_REREAD_MS = 5000
_REMEMBER_REPLICA_S = 86_400


class Journal:
    def __init__(self, deltas: Deltas, router: Router, peers: Peers, keys: RedisKeys) -> None:
        self._deltas = deltas
        self._router = router
        self._peers = peers
        self._keys = keys
        self.replica = secrets.token_hex(6)
        self._epoch = ""
        self.stream = self._stream_of("")
        self._heard_up_to: Position = (0, 0)
        self._since_redis_s: float | None = None
        self._progress: dict[str, ProgressV1] = {}
        self._sequence = 0
        self._recent: deque[tuple[int, DeltaV1]] = deque(maxlen=_DELTAS_RESENT)
        self._sent_sequence = 0
        self._reported_at_s = 0.0
        self._reported_load: dict[str, int] = {}
        self._reported_overdue: dict[str, int] = {}
        self._reported_idle = False

    async def is_current(self, redis: RedisClient) -> bool:
        return self._epoch == await self._read_epoch(redis)

    async def join(self, redis: RedisClient) -> None:
        """Agree with the others on an epoch and on the sum so far."""
        while True:
            epoch = await self._read_epoch(redis)
            snapshot = decode(await redis.call("GET", self._keys.snapshot(epoch)), SnapshotV1)
            if snapshot is None or self._reaches_further_back_than(snapshot):
                if await self._start_epoch(redis, replacing=epoch):
                    break
            else:
                if epoch != self._epoch or snapshot.position > self.stream.position:
                    await self._adopt(redis, epoch, snapshot)
                break
        self.stream.rejoin(redis.now_s())
        self._heard_up_to = min(self._heard_up_to, (int(redis.now_s() * 1000), 0))
        self.stream.position = (max(0, self.stream.position[0] - _REREAD_MS), 0)
        await self.listen(redis)
        await self._append(redis, resend=True)
        await self.listen(redis)

    async def listen(self, redis: RedisClient) -> None:
        await read_new(redis, [self.stream])

    async def report(self, redis: RedisClient, *, leaving: bool = False) -> None:
        """Append what is new here, if our turn has come; with nothing new, a heartbeat."""
        peers, quiet_s = self._peers, clock.now_s() - self._reported_at_s
        if quiet_s < peers.report_gap_s and not leaving:
            return
        is_due = (
            leaving or quiet_s >= peers.heartbeat_s or peers.is_idle_here != self._reported_idle
        )
        if peers.is_idle_here and not is_due and not self._has_capped_load_changed():
            return  # what probes have counted can wait for the heartbeat
        await self._take_delta(redis)
        if (
            is_due
            or self._sent_sequence < self._sequence
            or self._peers.admitted_here
            or self._own_load() != self._reported_load
            or self._peers.overdue_here() != self._reported_overdue
        ):
            await self._append(redis, leaving=leaving)

    async def report_everything(self, redis: RedisClient) -> None:
        """Append what is new here, and the latest deltas again, which a failover may have lost."""
        await self._take_delta(redis)
        await self._append(redis, resend=True)

    def has_unreported(self) -> bool:
        return self._sent_sequence < self._sequence or self._deltas.has_own()

    async def save_snapshot(self, redis: RedisClient) -> None:
        for replica, progress in list(self._progress.items()):
            if redis.now_s() - progress.redis_at_s > _REMEMBER_REPLICA_S:
                del self._progress[replica]
        await self._save(redis, self._epoch, self.stream)
        await redis.call("EXPIRE", self._keys.epoch, EXPIRY_S)

    async def _receive(self, redis: RedisClient, position: Position, report: ReportV1) -> None:
        redis_at_s = position[0] / 1000
        progress = self._progress.setdefault(report.replica, ProgressV1(0, redis_at_s))
        progress.redis_at_s = redis_at_s
        # A report may land just after a flush that took the one before. Counting it would
        # mark that one as counted too, and so its second sending would be passed over.
        follows_a_gap = report.deltas and report.deltas[0][0] > progress.sequence + 1
        if follows_a_gap and not await self.is_current(redis):
            raise KeyClearedError
        for sequence, delta in report.deltas:
            if sequence > progress.sequence:
                progress.sequence = sequence
                await self._deltas.add(delta, redis.offset_s)
        if position <= self._heard_up_to:
            return
        self._heard_up_to = position
        at_s = redis_at_s - redis.offset_s
        if report.replica != self.replica:
            self._peers.note_last_minute(report.replica, report.last_minute, at_s)
        if report.leaving:
            self._peers.forget(report.replica)
        elif report.replica != self.replica:
            last = LastReport(at_s, report.load, report.overdue, report.idle)
            self._peers.heard(report.replica, last)
            self._peers.count_admitted(report.admitted, at_s)

    async def _take_delta(self, redis: RedisClient) -> None:
        if delta := await self._deltas.take_own(redis.offset_s, self._peers.replicas):
            self._sequence += 1
            self._recent.append((self._sequence, delta))
            self._progress[self.replica] = ProgressV1(self._sequence, redis.now_s())

    async def _append(
        self, redis: RedisClient, *, leaving: bool = False, resend: bool = False
    ) -> None:
        load, overdue = self._own_load(), dict(self._peers.overdue_here())
        after_sequence = 0 if resend else self._sent_sequence
        unsent = [numbered for numbered in self._recent if numbered[0] > after_sequence]
        admitted = dict(self._peers.admitted_here)
        report = ReportV1(self.replica, load, admitted, unsent, leaving, overdue)
        report.idle = self._peers.is_idle_here
        report.last_minute = self._router.meters.own_last_minute(clock.now_s())
        self._peers.admitted_here.clear()
        keep = min(_MOST_REPORTS_KEPT, _REPORTS_KEPT_PER_REPLICA * self._peers.replicas)
        await redis.run(self.stream.append(msgpack.encode(report), keep, EXPIRY_S))
        self._sent_sequence = self._sequence
        self._reported_at_s, self._reported_load = clock.now_s(), load
        self._reported_overdue, self._reported_idle = overdue, report.idle

    def _reaches_further_back_than(self, snapshot: SnapshotV1) -> bool:
        return self._since_redis_s is not None and self._since_redis_s < snapshot.since_redis_s

    def _own_load(self) -> dict[str, int]:
        return {name: calls for name, calls in self._router.own_load().items() if calls}

    def _has_capped_load_changed(self) -> bool:
        load = self._own_load()
        return any(
            load.get(name) != self._reported_load.get(name)
            for name, spec in self._router.specs.upstreams.items()
            if spec.max_concurrent is not None
        )

    def _stream_of(self, epoch: str, position: Position = (0, 0)) -> RedisStream[ReportV1]:
        return RedisStream(self._keys.journal(epoch), ReportV1, self._receive, position)

    async def _read_epoch(self, redis: RedisClient) -> str:
        stored: bytes | None = await redis.call("GET", self._keys.epoch)
        epoch = "" if stored is None else stored[:32].decode("ascii", "replace") or "?"
        if epoch != self._epoch:
            self._sent_sequence = 0  # what we sent is gone with our epoch
        return epoch

    async def _start_epoch(self, redis: RedisClient, *, replacing: str) -> bool:
        """False if another replica started one at the same moment."""
        epoch = secrets.token_hex(6)
        stream = self._stream_of(epoch)
        since_redis_s = await self._save(redis, epoch, stream)
        only_if_absent = () if replacing else ("NX",)
        if not await redis.call("SET", self._keys.epoch, epoch, "EX", EXPIRY_S, *only_if_absent):
            await self._delete_epoch(redis, epoch)
            return False
        await self._enter(redis, epoch, stream, since_redis_s)
        await self._delete_epoch(redis, replacing)
        return True

    async def _adopt(self, redis: RedisClient, epoch: str, snapshot: SnapshotV1) -> None:
        await self._deltas.replace_sum(snapshot.delta, redis.offset_s)
        self._progress = snapshot.progress
        # Our own that it lacks are added from memory: another flush could take them on their way.
        own = self._progress.setdefault(self.replica, ProgressV1(0, redis.now_s()))
        for sequence, delta in self._recent:
            if sequence > own.sequence:
                own.sequence = sequence
                await self._deltas.add(delta, redis.offset_s)
        stream = self._stream_of(epoch, snapshot.position)
        await self._enter(redis, epoch, stream, snapshot.since_redis_s)

    async def _enter(
        self, redis: RedisClient, epoch: str, stream: RedisStream[ReportV1], since_redis_s: float
    ) -> None:
        left = self._epoch
        self._epoch, self.stream, self._since_redis_s = epoch, stream, since_redis_s
        self._deltas.store.since_s = since_redis_s - redis.offset_s
        if left != epoch:
            self._heard_up_to = (0, 0)
            await self._delete_epoch(redis, left)

    async def _delete_epoch(self, redis: RedisClient, epoch: str) -> None:
        if epoch:
            await redis.call("DEL", self._keys.journal(epoch), self._keys.snapshot(epoch))

    async def _save(self, redis: RedisClient, epoch: str, stream: RedisStream[ReportV1]) -> float:
        delta = await self._deltas.whole_sum(redis.offset_s)
        since_redis_s = self._since_redis_s or self._deltas.store.since_s + redis.offset_s
        snapshot = msgpack.encode(SnapshotV1(since_redis_s, stream.position, self._progress, delta))
        await redis.call("SET", self._keys.snapshot(epoch), snapshot, "EX", EXPIRY_S)
        return since_redis_s
