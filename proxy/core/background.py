"""Work that runs for as long as the process does."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable

logger = logging.getLogger(__name__)

RESTART_AFTER_S = 1.0
CANCEL_AGAIN_AFTER_S = 1.0


async def keep_running(job: Callable[[], Awaitable[None]]) -> None:
    """A bug in background work must neither stop the proxy nor pass in silence."""
    task = asyncio.current_task()
    assert task is not None
    while True:
        try:
            return await job()
        except (Exception, asyncio.CancelledError):
            # A job that awaits something cancelled fails so too, though nobody has stopped it.
            if task.cancelling():
                raise
            logger.exception("Background work failed, and will be started again")
        await asyncio.sleep(RESTART_AFTER_S)


async def cancel_and_wait(tasks: Iterable[asyncio.Task[None]]) -> None:
    """A library can drop a cancellation, so it is repeated until every task has ended."""
    while tasks := [task for task in tasks if task.cancel()]:
        await asyncio.wait(tasks, timeout=CANCEL_AGAIN_AFTER_S)
