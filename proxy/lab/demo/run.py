"""Starts the demo's parts, and ends them on a signal."""

import asyncio
import signal
from collections.abc import Coroutine, Sequence

from rich.console import Console

from proxy.app import Service
from proxy.config.urls import is_loopback
from proxy.core.background import cancel_and_wait
from proxy.core.errors import UsageError
from proxy.lab.demo.output import DemoOutput
from proxy.lab.demo.script import DemoScript
from proxy.lab.demo.tiers import DemoTiers, add_controls
from proxy.lab.demo.traffic import send_traffic
from proxy.lab.provider.server import SimulatedProvider
from proxy.server.listener import Listener
from proxy.server.port import open_port


async def run_demo(host: str, ports: Sequence[int], console: Console) -> None:
    """Serve on the first of the ports that is free."""
    async with SimulatedProvider() as provider:
        tiers = DemoTiers(provider)
        service = Service(tiers.config(is_public=not is_loopback(host)))
        add_controls(service.api, tiers, service.auth.admin_only)
        server = _listen(service, host, ports, console)
        for stop_signal in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop_signal, server.request_stop)
        # "Every address" is something to listen on, and not to call.
        url = server.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        output = DemoOutput(console, url)
        script = DemoScript(tiers, service.store, output)
        async with server.running():
            output.introduce()
            await _until_one_ends(
                script.run(), send_traffic(url, script.answers.append), server.stop_requested()
            )


async def _until_one_ends(*jobs: Coroutine[None, None, None]) -> None:
    """Unlike a TaskGroup, this raises an error as it is: a closed pipe must end us quietly."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        await cancel_and_wait(tasks)


def _listen(service: Service, host: str, ports: Sequence[int], console: Console) -> Listener:
    port, *others = ports
    try:
        return service.listen(open_port(host, port, service.config))
    except UsageError:
        if not others:
            raise
    server = _listen(service, host, others, console)
    console.print(f"Port {port} is taken, so the demo is on another.\n")
    return server
