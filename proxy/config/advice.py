"""Warnings: settings that are valid, yet probably not what the operator wants."""

import os
import shutil
from collections.abc import Iterator
from urllib.parse import urlsplit

from proxy.config.aliases import WILDCARD
from proxy.config.model import Client, Config, Route, Upstream
from proxy.config.presets import PROVIDERS, provider_at
from proxy.config.problems import unless_secret
from proxy.config.secrets import names_a_key

_LOWEST_LIKELY_PRICE_USD = 0.001


def warnings_about(config: Config) -> Iterator[str]:
    routed = {name for route in config.routes.values() for name in route.all_upstreams}
    for name, upstream in config.upstreams.items():
        if name not in routed:
            yield f"upstreams.{name}: no route uses it"
        for about in (_about_price, _about_url, _about_key, _about_key_source, _about_requests):
            yield from (f"upstreams.{name}: {warning}" for warning in about(upstream))
    for name, route in config.routes.items():
        upstreams = [config.upstreams[member] for member in route.all_upstreams]
        yield from (f"routes.{name}: {warning}" for warning in _about_route(route, upstreams))
        if route.max_daily_usd is not None and not config.redis:
            yield f"routes.{name}: with no redis, a restart forgets what max_daily_usd has counted"
    for name, client in config.clients.items():
        yield from (f"clients.{name}: {warning}" for warning in _about_client(client, config))
    if config.clients and not config.admin_key:
        yield "admin_key: /stats, /metrics and the dashboard are closed until it is set"
    if config.allow_unauthenticated and not config.clients:
        yield "allow_unauthenticated: whoever can reach the port can spend your providers' credit"
    if config.request_log and not os.access(config.request_log.parent, os.W_OK):
        yield f"request_log: the folder {config.request_log.parent} is missing or read-only"


def _about_price(upstream: Upstream) -> Iterator[str]:
    price = upstream.price
    if price is None:
        yield (
            "it has no price, so its spend is not counted and its probes have no spend cap; "
            "set price: {input: ..., output: ...}"
        )
    elif 0 < max(price.input, price.output) < _LOWEST_LIKELY_PRICE_USD:
        yield "its price looks like USD per token; prices are per million tokens"


def _about_url(upstream: Upstream) -> Iterator[str]:
    url = urlsplit(upstream.base_url)
    hosted = provider_at(url.hostname or "")
    usual_path = hosted.path if hosted else "/v1"
    if usual_path and not url.path:
        yield f"its base_url has no path; it probably needs to end in {usual_path}"
    elif hosted is PROVIDERS["vertex"] and "/endpoints/" not in url.path:
        yield "end base_url in /v1/projects/PROJECT/locations/LOCATION/endpoints/openapi"
    elif upstream.provider == "ollama" and url.path == "/api":
        yield "/api is Ollama's own API; end base_url in /v1"
    elif upstream.dialect == "anthropic" and not url.path.endswith("/v1"):
        yield "requests go to its base_url plus /messages; most servers want it to end in /v1"


def _about_key(upstream: Upstream) -> Iterator[str]:
    url = urlsplit(upstream.base_url)
    hosted = provider_at(url.hostname or "")
    if any(upstream.api_key in preset.key_variables for preset in PROVIDERS.values()):
        yield f"its api_key is a variable's name; to read it, write ${{{upstream.api_key}}}"
    has_key = upstream.api_key or upstream.key_source
    if hosted and has_key and url.scheme == "http":
        yield "its key would travel unencrypted; use https://"
    if hosted and not (has_key or names_a_key(upstream.query, upstream.request_headers)):
        yield f"{url.hostname} needs a key; add api_key: ${{{hosted.key_variables[0]}}}"


def _about_key_source(upstream: Upstream) -> Iterator[str]:
    """Only warnings, since a config is often checked on another machine than it runs on."""
    if (source := upstream.key_source) is None:
        return
    if source.file:
        if not os.access(source.folder / source.file, os.R_OK):
            yield f"its api_key_file {unless_secret(str(source.file))} is missing or unreadable"
        return
    program = source.command[0]
    if not shutil.which(source.folder / program if "/" in program else program):
        name, *rest = program.split()
        fix = "put commas between its words" if rest else "it is missing or not executable"
        yield f"its api_key_command cannot run {unless_secret(name)} here; {fix}"


def _about_requests(upstream: Upstream) -> Iterator[str]:
    tiers = PROVIDERS[upstream.provider].tiers if upstream.provider else ()
    if tiers and upstream.service_tier not in (None, *tiers):
        yield (
            f"{upstream.provider} may refuse or ignore the service_tier {upstream.service_tier!r}; "
            f"its tiers are {', '.join(tiers)}"
        )
    if upstream.context_tokens and upstream.context_tokens < upstream.probe.prompt_tokens:
        yield "its probes exceed its context_tokens; lower probe.prompt_tokens"


def _about_client(client: Client, config: Config) -> Iterator[str]:
    if not client.has_spend_cap:
        return
    if not config.redis:
        yield "with no redis, a restart forgets what it has spent"
    routes = [config.routes[name] for name in client.routes or config.routes]
    if any(config.upstreams[name].price is None for it in routes for name in it.all_upstreams):
        yield "its spend caps cannot count what unpriced upstreams cost"
    daily_usd, monthly_usd = client.max_daily_usd, client.max_monthly_usd
    if daily_usd is not None and monthly_usd is not None and daily_usd > monthly_usd:
        yield "max_daily_usd is above max_monthly_usd, so it never applies"


def _about_route(route: Route, upstreams: list[Upstream]) -> Iterator[str]:
    if WILDCARD in route.name and route.name not in route.aliases:
        yield f'a name is matched exactly; to match a pattern, set aliases: ["{route.name}"]'
    for alias in route.aliases:
        if "," in alias:
            yield f"the alias {alias!r} is one name; put a list in [brackets]"
    if not any(upstream.enabled for upstream in upstreams):
        yield "none of its upstreams is enabled, so it refuses new requests"
    timeouts_ms = {
        "first_token_timeout": route.first_token_timeout_ms,
        "deadline": route.deadline_ms,
        "request_timeout": route.request_timeout_ms,
    }
    for key, timeout_ms in timeouts_ms.items():
        if timeout_ms is not None and timeout_ms < route.ttft_budget_ms:
            yield f"{key} is shorter than ttft_budget, so it ends requests that are still on time"
    if route.max_daily_usd is not None and any(u.price is None for u in upstreams):
        yield "max_daily_usd cannot count what its unpriced upstreams cost"
    embedders = [upstream for upstream in upstreams if upstream.probe.api == "embeddings"]
    if len({upstream.embedding_space for upstream in embedders}) > 1:
        yield (
            "its embedding models differ, so they will not stand in for each other; "
            "if their vectors do mix, give them one embedding_space"
        )
