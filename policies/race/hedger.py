"""One request's hedge timer: when to look at its open calls again, by the rules in `hedging.py`."""

from collections.abc import Iterable
from math import inf

from policies.backups import Backups
from policies.candidate import Candidate
from policies.race import hedging
from policies.race.attempt import Attempt
from policies.race.base import TIMER_SLACK_S
from policies.race.time_limits import TimeLimits
from policies.specs import RoutingRequest
from policies.state.route import RouteState
from policies.tuning import MOST_CALLS


class Hedger:
    def __init__(
        self,
        route: RouteState,
        request: RoutingRequest,
        open_calls: list[Attempt],
        limits: TimeLimits,
    ) -> None:
        """`open_calls` is the race's own list, which the race keeps current."""
        self._route = route
        self._request = request
        self._open = open_calls
        self._limits = limits
        self.check_at_s = inf

    def may_hedge(self) -> bool:
        is_allowed = self._route.spec.hedge_share > 0 and not self._request.has_side_effects
        return is_allowed and self._open[-1].is_timed and len(self._open) < MOST_CALLS

    def backups(self, candidates: list[Candidate], tried: Iterable[str]) -> list[Candidate]:
        """Those that a hedge may go to now."""
        if not self.may_hedge():
            return []
        barred = {*tried, *self._request.unstreamed, *self._route.spec.fallback}
        if pinned := self._request.pinned:  # being late is no reason to lose state
            candidates = [each for each in candidates if each.upstream in pinned]
        return hedging.eligible([each for each in candidates if each.upstream not in barred])

    def plan(self, backups: list[Candidate], now_s: float) -> None:
        options = Backups(backups, self._route.allowed_miss).for_hedge(None)
        wait_ms = hedging.next_check_ms(options, self._limits.budget_left_ms(now_s))
        if wait_ms is None:
            self.check_when_stuck(backups, now_s)
        else:
            self.check_after(wait_ms, now_s)

    def check_after(self, wait_ms: float, now_s: float) -> None:
        self.check_at_s = now_s + max(wait_ms / 1000, TIMER_SLACK_S)

    def check_when_stuck(self, backups: list[Candidate], now_s: float) -> None:
        self.check_at_s = inf
        if backups and self._stuck_at_s() > now_s + TIMER_SLACK_S:
            self.check_at_s = self._stuck_at_s()

    def choose(
        self, candidates: list[Candidate], backups: list[Candidate], now_s: float
    ) -> Candidate | None:
        if not backups:
            return None
        if now_s + TIMER_SLACK_S >= self._stuck_at_s():
            return hedging.choose_rescuer(backups, self._route.hedges(self._request).left)
        left_ms = self._limits.budget_left_ms(now_s)
        return hedging.choose_backup(
            self._open, candidates, backups, self._route, self._request, left_ms, now_s
        )

    def _stuck_at_s(self) -> float:
        newest = self._open[-1]
        stuck_at_s = newest.started_at_s + newest.candidate.stuck_after_ms / 1000
        if newest.candidate.forecast:
            return max(stuck_at_s, self._limits.budget_at_s)
        return max(stuck_at_s, self._limits.began_at_s + self._route.spec.ttft_budget_ms / 1000)
