"""Turns this replica's stats and spend into the journal's deltas, and adds deltas to them."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from msgspec import msgpack

from proxy.core import clock
from proxy.core.outcome import Outcome
from proxy.core.pacing import in_slices
from proxy.fleet.outcomes import decode_outcome, encode_outcome
from proxy.fleet.records import DECODE_ERRORS, DeltaV1, NoteV1, SeriesV1, SubjectKind
from proxy.fleet.spend import FleetSpend, SpendTable, move_spend, spend_record
from proxy.fleet.throttles import FleetRate
from proxy.stats.recent import LATEST_KEPT, varied_sample
from proxy.stats.series import Series
from proxy.stats.store import Note, SeriesTable, StatsStore

OUTCOMES_PER_S = 10
# Misses have a rate of their own, so that good requests never crowd them out.
MISSES_PER_S = 20
MISSES_BURST = 200
MISSES_IN_SNAPSHOT = 200


class Deltas:
    def __init__(self, store: StatsStore, spend: FleetSpend) -> None:
        self.store = store
        self._spend = spend
        self._outcome_rate = FleetRate(OUTCOMES_PER_S, LATEST_KEPT)
        self._miss_rate = FleetRate(MISSES_PER_S, MISSES_BURST)
        self._taken: list[bytes] = []  # kept here, so that a cancellation midway loses nothing

    def has_own(self) -> bool:
        """Whether there are counts or spend that only we know."""
        return bool(self.store.own or self._spend.own or self._taken)

    def has_own_requests(self) -> bool:
        """Whether a client's request is among what only we know."""
        return any(key[0] in ("route", "client") for key in chain(self.store.own, self._spend.own))

    async def take_own(self, offset_s: float, replicas: int) -> DeltaV1 | None:
        """Move what only we know into the shared tables, and return it."""
        store, spend, now_s = self.store, self._spend, clock.now_s()
        async for key in in_slices(list(spend.own)):
            if usd := spend.own.pop(key, 0.0):
                spend.shared[key] += usd
                self._taken.append(msgpack.encode(spend_record(key, usd)))
        async for subject in in_slices(list(store.own)):
            record = _series_record(subject, store.own.pop(subject))
            store.shared[subject].add(*record.counters, 0.0, clock.now_s())
            self._taken.append(msgpack.encode(record))
        outcomes = list(store.unreported_outcomes)
        del outcomes[: len(outcomes) - self._outcome_rate.take(replicas, now_s, len(outcomes))]
        misses = store.unreported_misses
        outcomes += varied_sample(misses, self._miss_rate.take(replicas, now_s, len(misses)))
        delta = _delta(offset_s, self._taken, store.unreported_notes, outcomes)
        self._taken = []
        store.unreported_outcomes.clear()
        misses.clear()
        store.unreported_notes.clear()
        return delta if delta.series or delta.notes else None

    async def whole_sum(self, offset_s: float) -> DeltaV1:
        store, spend = self.store, self._spend
        series = [
            msgpack.encode(spend_record(*item))
            async for item in in_slices(list(spend.shared.items()))
        ]
        async for item in in_slices(list(store.shared.items())):
            series.append(msgpack.encode(_series_record(*item)))
        misses = varied_sample(store.requests.misses(), MISSES_IN_SNAPSHOT)
        return _delta(offset_s, series, store.notes()[::-1], misses + store.latest()[::-1])

    async def add(self, delta: DeltaV1, offset_s: float) -> None:
        await self._add_to(self.store.shared, self._spend.shared, delta, offset_s)

    async def replace_sum(self, delta: DeltaV1, offset_s: float) -> None:
        table = SeriesTable(self.store.resolution)
        spend: SpendTable = defaultdict(float)
        await self._add_to(table, spend, delta, offset_s)
        table.set_resolution(self.store.resolution)  # in case of a reload meanwhile
        self.store.shared, self._spend.shared = table, spend
        self.store.active_routes.update(name for kind, name in table if kind == "route")

    async def _add_to(
        self, table: SeriesTable, spend: SpendTable, delta: DeltaV1, offset_s: float
    ) -> None:
        store, shift_s = self.store, delta.clock_offset_s - offset_s
        async for encoded in in_slices(delta.series):
            with contextlib.suppress(*DECODE_ERRORS):
                record = msgpack.decode(encoded, type=SeriesV1)
                move_spend(record, spend)
                table[record.kind, record.name].add(*record.counters, shift_s, clock.now_s())
                if record.kind == "route":
                    store.active_routes.add(record.name)
        async for note in in_slices(delta.notes):
            store.keep_note(
                Note(note.at_s + shift_s, note.text, note.kind, note.route, note.upstream)
            )
        for raw in delta.outcomes:
            if (outcome := decode_outcome(raw)) and store.find(outcome.id) is None:
                outcome.at_s += shift_s
                for attempt in outcome.attempts:
                    attempt.started_at_s += shift_s
                store.requests.keep(outcome)


def _series_record(subject: tuple[SubjectKind, str], series: Series) -> SeriesV1:
    return SeriesV1(*subject, (series.total(), series.buckets(clock.now_s())))


def _delta(
    offset_s: float, series: list[bytes], notes: Iterable[Note], outcomes: list[Outcome]
) -> DeltaV1:
    records = [NoteV1(note.at_s, note.text, note.kind, note.route, note.upstream) for note in notes]
    return DeltaV1(offset_s, series, records, list(map(encode_outcome, outcomes)))
