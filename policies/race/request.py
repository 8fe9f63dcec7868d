"""A request's race: which upstream to call next, after a failure or when a timer fires.

Each further call is planned afresh, since a failure or a stall changes it. Moving on
waits for nothing, but for a slot when all are full, or a short Retry-After when all have failed.
"""

from math import inf

from policies.candidate import NO_THINKING, Candidate
from policies.choice import Choice, Planner
from policies.exploring import risk
from policies.failure import Failure, Fault
from policies.money import Usage
from policies.race import billing, hedging, second_opinions
from policies.race.attempt import Attempt, RaceContext
from policies.race.base import TIMER_SLACK_S, Race
from policies.race.commands import Command, Fail, Start, WakeAt
from policies.race.giving_up import all_failed, none_can_be_called
from policies.race.hedger import Hedger
from policies.race.time_limits import TimeLimits
from policies.ranking import rank
from policies.specs import RoutingRequest
from policies.state.route import RouteState
from policies.state.slots import Waiter
from policies.tuning import JITTER_MS, LONGEST_RETRY_WAIT_S, MOST_CALLS, PAUSE_S
from policies.types import Reason, Standing

# The choices for which a plan had promised the budget, or a trial knowingly risked it.
_PLANNED = frozenset({Reason.CHEAPEST, Reason.FASTEST, Reason.AFFINITY, Reason.EXPLORING})
_LAST_RESORTS = (Standing.LACKS_STATE, Standing.FALLBACK)


class RequestRace(Race):
    def __init__(
        self, route: RouteState, request: RoutingRequest, context: RaceContext, now_s: float
    ) -> None:
        budget_ms = route.budget_ms(request)
        super().__init__(request, context, budget_ms, route.spec.first_token)
        self._route = route
        self._limits = TimeLimits(route, request, self._open, budget_ms, now_s)
        self._hedger = Hedger(route, request, self._open, self._limits)
        self._tried: dict[str, Attempt] = {}  # those that are not to be called again
        self._rejected: tuple[Attempt, ...] = ()  # those that called the request wrong
        self._has_waited_to_retry = False
        self._reservation = route.reservation(request)
        self._risked = 0.0
        self._was_promised = False

    def begin(self, now_s: float) -> list[Command]:
        route, request = self._route, self._request
        route.count_request(request)
        if request.shape:
            specs = (upstream.spec for upstream in route.upstreams)
            request.rejected_by = route.memory.rejections.divert(request.shape, specs, now_s)
        return self._call_next(now_s)

    def _rank(self, now_s: float, left_ms: float | None = None) -> list[Candidate]:
        budget_ms = left_ms or self._route.budget_ms(self._request)
        route, request, lag_ms = self._route, self._request, self._context.lag.total_ms(now_s)
        return rank(route, request, budget_ms, lag_ms, now_s, self._reservation, self._waiter)

    def _untried(self, candidates: list[Candidate], now_s: float) -> list[Candidate]:
        """Only a request that has tried nothing overrides a Retry-After."""
        untried = [
            each
            for each in candidates
            if each.upstream not in self._tried and not each.state.health.asked_to_wait(now_s)
        ]
        return second_opinions.worth_asking(untried, self._rejected) if self._rejected else untried

    def _call_next(self, now_s: float) -> list[Command]:
        """With no call open: start one, wait, or give up."""
        # With the budget lost there is no hurry, and the next call is chosen as a first would be.
        left_ms = self._limits.budget_left_ms(now_s)
        budget_ms = self._route.budget_ms(self._request)
        if self._tried and left_ms > 0:
            budget_ms = left_ms
        candidates = self._rank(now_s, budget_ms)
        if self._tried:
            candidates = self._untried(candidates, now_s)
        planner = Planner(candidates, self._route, self._request, budget_ms)
        choice = planner.choose(may_explore=not self.attempts)
        if not self.attempts:
            self._note_first_choice(choice)
        if choice.reason is None or choice.plan is None:
            return self._wait_or_fail(candidates, now_s)
        start = self._start(candidates[0], Reason.FAILOVER if self._tried else choice.reason, now_s)
        wait_ms = choice.plan.hedge_ms
        # A plan for more time than is left says nothing of when to hedge.
        if wait_ms is None or budget_ms > left_ms + JITTER_MS:
            quickest = choice.quickest_backup
            wait_ms = hedging.next_check_ms([quickest] if quickest else [], left_ms)
        if wait_ms is not None and self._hedger.may_hedge():
            self._hedger.check_after(wait_ms, now_s)
        else:
            self._hedger.check_when_stuck(self._hedge_backups(candidates), now_s)
        return [start, self._next_timer(now_s)]

    def _note_first_choice(self, choice: Choice) -> None:
        self.candidates, self.plan, memory = choice.candidates, choice.plan, self._route.memory
        # A caller's own budget says nothing of the route.
        if self._request.budget_ms is None:
            memory.leader = choice.leader or memory.leader
            self._was_promised = choice.reason in _PLANNED
        if choice.reason is Reason.EXPLORING:
            self._risked = risk(self.candidates[0])
            memory.trial_misses.spend(self._risked)

    def _start(self, candidate: Candidate, reason: Reason, now_s: float) -> Start:
        if reason is Reason.FAILOVER and candidate.upstream in self._route.spec.fallback:
            reason = Reason.FALLBACK
        start = super()._start(candidate, reason, now_s)
        self._tried[candidate.upstream] = start.attempt
        return start

    def _wait_or_fail(self, candidates: list[Candidate], now_s: float) -> list[Command]:
        if full := [each.state for each in candidates if each.standing is Standing.FULL]:
            wait_s = min(self._route.spec.ttft_budget_ms / 1000, PAUSE_S)
            waiter = self._waiter = self._waiter or Waiter(until_s=now_s + wait_s)
            if now_s + TIMER_SLACK_S < waiter.until_s:
                waiter.wait_for(full)
                return [WakeAt(min(waiter.until_s, self._limits.deadline_at_s), waiter)]
            fail = Fail("full", retry_after_s=PAUSE_S)
        elif self._tried:
            fail = all_failed(self._tried.values())
            if retry_at_s := self._retry_at_s(fail, now_s):
                self._tried = {each.upstream: each for each in self._rejected}
                self._leave_queues()
                self._has_waited_to_retry = True
                return [WakeAt(retry_at_s)]
        else:
            fail = none_can_be_called(candidates)
        return self._give_up(fail, now_s)

    def _give_up(self, fail: Fail, now_s: float) -> list[Command]:
        """A rejection that no upstream has refuted stands, whatever became of the other calls."""
        rejected = second_opinions.to_hand_back(self._rejected)
        return [*self._close(now_s), Fail("caller", rejected) if rejected else fail]

    def _retry_at_s(self, fail: Fail, now_s: float) -> float | None:
        """When to try every upstream once more, if the last one asked for only a short wait."""
        failure = fail.attempt and fail.attempt.failure
        if self._has_waited_to_retry or not (failure and failure.refused and failure.retry_after_s):
            return None
        at_s = now_s + failure.retry_after_s
        latest_s = min(now_s + LONGEST_RETRY_WAIT_S, self._limits.deadline_at_s)
        return at_s if at_s <= latest_s else None

    def _commit(self, winner: Attempt, now_s: float) -> list[Command]:
        commands: list[Command] = []
        # A call that a later one has beaten was stuck, unless the request asked for hard thought.
        if self._open and self._request.reasoning in ("", *NO_THINKING):
            beaten = [each for each in self._open if each.started_at_s < winner.started_at_s]
            stuck = [each for each in beaten if self._limits.is_overdue(each, now_s)]
            commands += [self._time_out(each, now_s) for each in stuck]
        commands += super()._commit(winner, now_s)
        if self._rejected or self._request.shape:
            memory = self._route.memory.rejections
            second_opinions.learn(memory, self._request.shape, self.attempts, winner, now_s)
            self._rejected = tuple(filter(second_opinions.is_final, self._rejected))
        if self._request.plain and winner.is_timed:
            commands.append(WakeAt(self._limits.last_moment_s(winner)))
        return commands

    def _after_failure(self, attempt: Attempt, failure: Failure, now_s: float) -> list[Command]:
        if failure.needs_whole:
            self._request.unstreamed = {*self._request.unstreamed, attempt.upstream}
            del self._tried[attempt.upstream]
            has_answered = attempt.first_token_ms is not None
            if has_answered and not self._open and self._can_afford(attempt.candidate, now_s):
                # It has shown that it can answer, in time, and its slot is still free.
                reason = Reason.FAILOVER if attempt.reason is Reason.HEDGE else attempt.reason
                start = self._start(attempt.candidate, reason, now_s)
                self._hedger.check_at_s = inf
                return [start, self._next_timer(now_s)]
        elif failure.needs_less_state:
            del self._tried[attempt.upstream]
        if failure.fault is Fault.CALLER:
            self._rejected += (attempt,)
            # A hedge's refusal does not end a call that has not objected, and is still on time.
            is_hedge = attempt.reason is Reason.HEDGE
            is_contested = is_hedge and not self._limits.are_all_overdue(now_s)
            if failure.is_final and not is_contested:
                return self._give_up(Fail("caller", attempt), now_s)
        if self._open:
            self._hedger.check_at_s = now_s
            return self._on_timer(now_s)
        return self._move_on(now_s, may_have_acted=not failure.refused)

    def _move_on(self, now_s: float, *, may_have_acted: bool) -> list[Command]:
        """Every call has failed. The losers to a plain answer that broke get another turn."""
        self._tried = {name: each for name, each in self._tried.items() if each.failure}
        is_too_late = now_s >= self._limits.deadline_at_s and self._tried
        if is_too_late or (self._request.has_side_effects and may_have_acted):
            return self._give_up(all_failed(self._tried.values()), now_s)
        return self._call_next(now_s)

    def _on_timer(self, now_s: float) -> list[Command]:
        soon_s = now_s + TIMER_SLACK_S
        if winner := self.winner:  # of a plain request
            if soon_s < self._limits.last_moment_s(winner):
                return [WakeAt(self._limits.last_moment_s(winner))]
            return [self._time_out(winner, now_s), *self._move_on(now_s, may_have_acted=True)]
        if soon_s >= self._limits.binding_deadline_at_s():
            return self._give_up(Fail("deadline"), now_s)
        if not self._open:
            return self._call_next(now_s)

        expired = [each for each in self._open if soon_s >= self._limits.last_moment_s(each)]
        commands: list[Command] = [self._time_out(each, now_s) for each in expired]
        if any(self._limits.is_overdue(each, now_s) for each in self._open):
            commands += self._rescue(now_s)
        if not self._open:
            return commands + self._move_on(now_s, may_have_acted=True)
        if self._rejected and self._is_waiting_in_vain(now_s):
            return commands + self._give_up(Fail("timeout"), now_s)
        if soon_s >= self._hedger.check_at_s:
            commands += self._hedge(now_s)
        return [*commands, self._next_timer(now_s)]

    def _rescue(self, now_s: float) -> list[Command]:
        """Races the calls that are overdue, as they may be thinking; a set timeout ends them."""
        backups = [each for each in self._untried(self._rank(now_s), now_s) if each.can_be_called]
        has_backup = any(each.is_sound or each.standing in _LAST_RESORTS for each in backups)
        commands: list[Command] = []
        if self._route.spec.first_token_timeout_ms is not None:
            for attempt in list(self._open):
                if (has_backup or len(self._open) > 1) and self._limits.is_overdue(attempt, now_s):
                    commands.append(self._time_out(attempt, now_s))
        # One that is cooling is still better than a hang, though no call is ended for its sake.
        if backups and self._open and self._limits.are_all_overdue(now_s):
            if len(self._open) == MOST_CALLS:
                commands.append(self._time_out(self._open[0], now_s))
            commands.append(self._start(backups[0], Reason.FAILOVER, now_s))
            self._hedger.plan(self._hedge_backups(backups[1:]), now_s)
        return commands

    def _is_waiting_in_vain(self, now_s: float) -> bool:
        """Whether a rejection is in hand, and every call that might refute it hangs."""
        is_hung = self._limits.are_all_overdue(now_s) and not any(
            map(second_opinions.may_yet_answer, self._open)
        )
        return is_hung and second_opinions.to_hand_back(self._rejected) is not None

    def _next_timer(self, now_s: float) -> WakeAt:
        at_s = min(self._limits.binding_deadline_at_s(), self._hedger.check_at_s)
        is_last = len(self._open) == 1 and len(self._tried) == len(self._route.upstreams)
        for attempt in self._open:
            timeout_at_s = (
                inf if is_last and not self._rejected else self._limits.timeout_at_s(attempt, now_s)
            )
            if timeout_at_s <= now_s + TIMER_SLACK_S:
                timeout_at_s = now_s + PAUSE_S
            at_s = min(at_s, timeout_at_s, self._limits.last_moment_s(attempt))
        return WakeAt(at_s)

    def _hedge_backups(self, candidates: list[Candidate]) -> list[Candidate]:
        if self._rejected:
            candidates = second_opinions.worth_asking(candidates, self._rejected)
        return self._hedger.backups(candidates, self._tried)

    def _hedge(self, now_s: float) -> list[Command]:
        candidates, hedges = self._rank(now_s), self._route.hedges(self._request)
        commands: list[Command] = []
        if backup := self._hedger.choose(candidates, self._hedge_backups(candidates), now_s):
            if hedges.left < 1:
                self.hedges_denied = 1
            else:
                hedges.spend(1)
                commands.append(self._start(backup, Reason.HEDGE, now_s))
        self._hedger.plan(self._hedge_backups(candidates), now_s)
        return commands

    def _expected_usage(self) -> Usage:
        return self._route.expected_usage(self._request)

    def _settle(self, billed: Usage, reported: Usage | None, now_s: float) -> None:
        memory, winner = self._route.memory, self.winner
        if reported:
            limits = winner.cost_limits if winner else None
            choices = limits.choices if limits else 1
            memory.learn_usage(reported, self._request.prompt_tokens, choices)
        ended_at_s = winner.started_at_s + (winner.waited_ms or 0) / 1000 if winner else now_s
        faults = (each.failure.fault for each in self.attempts if each.failure)
        is_past_budget = ended_at_s > self._limits.budget_at_s
        is_late = is_past_budget and bool(winner or Fault.CALLER not in faults)
        if self._risked:
            memory.trial_misses.earn(self._risked - is_late)
        if self._was_promised and self.attempts[-1].is_timed and (winner or is_late):
            self._route.count_result(missed=is_late)
        if winner:
            self.fastest_cost_usd = billing.cost_at_fastest_usd(
                self.candidates, self.attempts, winner, billed
            )
