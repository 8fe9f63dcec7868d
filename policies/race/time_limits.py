"""A request's budget and deadline, and when each of its open calls is overdue or must end."""

from collections.abc import Sequence
from math import inf

from policies.race.attempt import Attempt
from policies.race.base import TIMER_SLACK_S
from policies.race.timeouts import first_token_timeout_ms
from policies.specs import RoutingRequest
from policies.state.route import RouteState


class TimeLimits:
    def __init__(
        self,
        route: RouteState,
        request: RoutingRequest,
        open_calls: Sequence[Attempt],
        budget_ms: float,
        now_s: float,
    ) -> None:
        """`open_calls` is the race's own list, which the race keeps current."""
        self._route = route
        self._request = request
        self._open = open_calls
        deadline_ms = route.spec.deadline_ms if request.streaming else None
        self.began_at_s = now_s
        self.deadline_at_s = inf if deadline_ms is None else now_s + deadline_ms / 1000
        self.budget_at_s = min(now_s + budget_ms / 1000, self.deadline_at_s)

    def budget_left_ms(self, now_s: float) -> float:
        return (self.budget_at_s - now_s) * 1000

    def binding_deadline_at_s(self) -> float:
        """The deadline is for a first token, so it spares a call for a whole answer."""
        is_spared = self._request.unstreamed and not all(each.is_timed for each in self._open)
        return inf if is_spared else self.deadline_at_s

    def is_overdue(self, attempt: Attempt, now_s: float) -> bool:
        if attempt.is_timed or self._request.has_side_effects:
            return now_s + TIMER_SLACK_S >= self.timeout_at_s(attempt, now_s)
        return attempt.candidate.state.health.went_down_since(attempt.started_at_s)

    def are_all_overdue(self, now_s: float) -> bool:
        return all(self.is_overdue(attempt, now_s) for attempt in self._open)

    def timeout_at_s(self, attempt: Attempt, now_s: float) -> float:
        """When to look for a way out. A whole answer has no timeout, so its upstream is watched."""
        spec = self._route.spec
        is_excused = attempt.is_thinking and spec.first_token_timeout_ms is None
        if is_excused or self._request.has_side_effects:
            return inf
        if not attempt.is_timed:
            return now_s
        return attempt.due_at_s(first_token_timeout_ms(spec, attempt.candidate), now_s)

    def last_moment_s(self, attempt: Attempt) -> float:
        return attempt.started_at_s + self._route.spec.request_timeout_ms / 1000
