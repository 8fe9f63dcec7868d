"""Shares what routing learns (samples, cooldowns, cached prefixes) within one region.

Each upstream has a stream of its own, so a busy one never pushes a quiet one's history out. Live
samples and doubts are thinned to a fleet-wide rate; probes and cooldowns always pass. The router
ignores what it has already learned, so whatever may have been lost is simply sent again.
"""

import secrets
from collections import deque

from msgspec import msgpack

from policies.observations import CachedPrefixes, Doubt, Observation, Sample
from policies.recent import RecentSet
from policies.router import Router
from proxy.core import clock
from proxy.core.pacing import in_slices
from proxy.fleet.keys import RedisKeys
from proxy.fleet.observations import from_record, suits_first_release, to_record
from proxy.fleet.peers import Peers
from proxy.fleet.records import MOST_OBSERVATIONS, BatchV1, Position
from proxy.fleet.redis_client import RedisClient
from proxy.fleet.streams import RedisStream
from proxy.fleet.throttles import FleetRate
from proxy.stats.batching import Batcher

# What the whole fleet sends of one upstream, however many replicas measure it.
SAMPLES_PER_S = 20
PREFIXES_PER_S = 200
BURST = 300
BATCHES_KEPT = 1000
EXPIRY_S = 3600
_OBSERVATIONS_RESENT = 50
_SHARED_IDS_KEPT = 2000
_FURTHEST_AHEAD_S = 5.0


class Topic:
    """One stream, and our latest observations for it. In an outage the oldest are dropped."""

    def __init__(self, stream: RedisStream[BatchV1], fleet_rate_per_s: float) -> None:
        self.stream = stream
        self.rate = FleetRate(fleet_rate_per_s, BURST)
        self.latest: deque[Observation] = deque(maxlen=MOST_OBSERVATIONS)
        self.unsent = 0  # how many of them, counted from the newest


class Replication:
    def __init__(self, router: Router, peers: Peers, keys: RedisKeys) -> None:
        self._router = router
        self._peers = peers
        self._keys = keys
        self._replica = secrets.token_hex(6)
        self._prefixes = self._topic(keys.placements, PREFIXES_PER_S)
        self._by_fingerprint: dict[str, Topic] = {}
        self._shared_ids = RecentSet(_SHARED_IDS_KEPT)
        self.unqueued = Batcher(self._queue)
        self.follow_upstreams()

    def follow_upstreams(self) -> None:
        self._by_fingerprint = {
            spec.fingerprint: self._by_fingerprint.get(spec.fingerprint)
            or self._topic(self._keys.samples(spec.fingerprint), SAMPLES_PER_S)
            for spec in self._router.specs.upstreams.values()
        }

    def rejoin(self, redis: RedisClient) -> None:
        """Redis may have lost our latest batches before the others read them, or everything."""
        for topic in self._topics():
            topic.stream.rejoin(redis.now_s())
            topic.unsent = len(topic.latest)

    async def send(self, redis: RedisClient) -> None:
        self.unqueued.flush()
        sending = {topic: topic.unsent for topic in self._topics() if topic.unsent}
        commands = []
        for topic, count in sending.items():
            batch = BatchV1(self._replica, redis.offset_s, [])
            for seen in list(topic.latest)[-count:]:
                records = (
                    batch.observations if suits_first_release(seen) else batch.further_observations
                )
                records.append(to_record(seen))
            commands += topic.stream.append(msgpack.encode(batch), BATCHES_KEPT, EXPIRY_S)
        await redis.run(commands)
        for topic, count in sending.items():
            topic.unsent -= count
            while len(topic.latest) > topic.unsent + _OBSERVATIONS_RESENT:
                topic.latest.popleft()

    def streams(self) -> list[RedisStream[BatchV1]]:
        return [topic.stream for topic in self._topics()]

    async def _receive(self, redis: RedisClient, _: Position, batch: BatchV1) -> None:
        if batch.replica == self._replica:
            return
        async for record in in_slices(batch.observations + batch.further_observations):
            now_s, at_s = clock.now_s(), record.at_s + batch.clock_offset_s - redis.offset_s
            if now_s - EXPIRY_S <= at_s <= now_s + _FURTHEST_AHEAD_S:
                self._router.learn(from_record(record, min(at_s, now_s)), now_s)

    def _queue(self, seen: Observation) -> None:
        is_prefixes = isinstance(seen, CachedPrefixes)
        topic = self._prefixes if is_prefixes else self._by_fingerprint.get(seen.fingerprint)
        if topic is None:
            return
        # A correction is not thinned: it always follows the sample that it corrects.
        is_live = isinstance(seen, Sample) and not seen.probe and seen.id not in self._shared_ids
        is_thinned = is_prefixes or is_live or isinstance(seen, Doubt)
        if is_thinned and not topic.rate.take(self._peers.replicas, clock.now_s()):
            return
        topic.latest.append(seen)
        topic.unsent += 1
        if isinstance(seen, Sample):
            self._shared_ids.add([seen.id], seen.at_s)

    def _topic(self, key: str, fleet_rate_per_s: float) -> Topic:
        return Topic(RedisStream(key, BatchV1, self._receive), fleet_rate_per_s)

    def _topics(self) -> list[Topic]:
        return [*self._by_fingerprint.values(), self._prefixes]
