"""One entry of LiteLLM's `model_list`, as an upstream."""

import math
import re
from dataclasses import dataclass
from typing import Any

from msgspec.structs import asdict

from proxy.cli.init.discovery import listed_price
from proxy.cli.init.litellm.endpoint import NotCarriedError, endpoint_of
from proxy.cli.init.litellm.source import Setting, first
from proxy.cli.init.litellm.variables import Variables
from proxy.config.presets import PROVIDERS

_MODES = ("chat", "completion", "responses", "embedding")
_NO_TEXT_MODEL = re.compile(
    r"(?i)whisper|\btts\b|transcribe|gpt-[\w.-]*realtime|gemini-[\w.-]*\blive\b"
    r"|dall-e|gpt-image|imagen|\bflux\.\d|stable-diffusion|^(openai/|azure/)?sora\b|\bveo-\d"
    r"|rerank|(omni|text|mistral)-moderation"
)
_ONLY_TEXT = "only text and embedding models are routed"
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([\w.-]+)")
_COUNTS = {
    "requests_per_minute": "rpm",
    "tokens_per_minute": "tpm",
    "max_concurrent": "max_parallel_requests",
    "context_tokens": "max_input_tokens",
    "max_output_tokens": "max_output_tokens",
}
_PRICES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
_FEATURES = {
    "tools": "supports_function_calling",
    "images": "supports_vision",
    "json_schema": "supports_response_schema",
}
_BODY_FIELDS = (
    *("temperature", "top_p", "top_k", "seed", "stop", "frequency_penalty", "presence_penalty"),
    *("reasoning_effort", "thinking", "verbosity", "dimensions", "chat_template_kwargs"),
)
_LARGEST_COUNT = 10**12


@dataclass
class Deployment:
    group: str
    upstream: dict[str, Any]
    order: float
    timeout_s: float | None
    stream_timeout_s: float | None
    has_listed_price: bool

    @property
    def embeds(self) -> bool:
        return self.upstream.get("supports") == ["embeddings"]


def deployment_from(
    entry: Setting, credentials: dict[str, Setting], variables: Variables
) -> Deployment:
    params, info = entry["litellm_params"], entry["model_info"]

    def anywhere(key: str) -> Setting:
        return first(params[key], entry[key], info[key])

    if (group := entry["model_name"].text()) is None:
        raise NotCarriedError("it has no model_name")
    mode = info["mode"].text()
    if mode is None and _NO_TEXT_MODEL.search(params["model"].scalar or ""):
        raise NotCarriedError(f"{_ONLY_TEXT}; if its name misleads, give it a model_info.mode")
    if mode is not None and mode not in _MODES:
        raise NotCarriedError(_ONLY_TEXT)
    if params["mock_response"]:
        raise NotCarriedError("it is a mock")
    if credential := credentials.get(params["litellm_credential_name"].text() or ""):
        params.entries = credential.mapping() | params.entries

    upstream = endpoint_of(params, variables)
    base_model = (anywhere("base_model").text() or "").rpartition("/")[2] or None
    model = base_model or upstream["model"]
    # An Azure deployment or a local model may be called anything, so the group's name counts too.
    is_named_so = "embed" in model.lower() or "embedding" in group.lower()
    embeds = mode == "embedding" if mode else is_named_so
    written_price = _written_price({key: anywhere(name) for key, name in _PRICES.items()}, embeds)
    price = written_price or _listed_price(upstream["provider"], model)
    counts = {key: anywhere(name).number() for key, name in _COUNTS.items()}
    lacks = {key: False for key, name in _FEATURES.items() if info[name].flag() is False}
    if is_named_so and not embeds:
        lacks["embeddings"] = False  # or the config would go by the name too
    stem = upstream["provider"] or "upstream"
    # LiteLLM calls the deployment that an Azure URL names, whatever `model` says.
    if stem == "azure" and (in_url := _AZURE_DEPLOYMENT.search(params["api_base"].scalar or "")):
        upstream["model"] = in_url[1]
    upstream |= {
        "service_tier": params["service_tier"].text(),
        "price": price,
        **{key: it and min(math.ceil(it), _LARGEST_COUNT) for key, it in counts.items()},
        "supports": ["embeddings"] if embeds else lacks,
        "embedding_space": base_model if embeds else None,
        "headers": _headers(params, variables, stem),
        "body": _body(params, variables, stem),
    }
    order = anywhere("order").number(allow_zero=True)
    return Deployment(
        group=group,
        upstream={key: value for key, value in upstream.items() if value},
        order=math.inf if order is None else order,
        timeout_s=first(params["timeout"], params["request_timeout"]).number(),
        stream_timeout_s=params["stream_timeout"].number(),
        has_listed_price=bool(price and not written_price and any(price.values())),
    )


def _written_price(settings: dict[str, Setting], embeds: bool) -> dict[str, float] | None:
    per_token = {key: setting.number(allow_zero=True) for key, setting in settings.items()}
    price = {key: round(usd * 1e6, 9) for key, usd in per_token.items() if usd is not None}
    if embeds and "input" in price:
        price.setdefault("output", 0)
    if "input" in price and "output" in price:
        return price
    for key in price:
        settings[key].drop("a price needs both the input's and the output's")
    return None


def _listed_price(provider: str | None, model: str) -> dict[str, float] | None:
    if provider is None:
        return None
    if not PROVIDERS[provider].is_hosted:
        return {"input": 0, "output": 0}
    price = listed_price(PROVIDERS[provider], model)
    return {key: usd for key, usd in asdict(price).items() if usd is not None} if price else None


def _headers(params: Setting, variables: Variables, stem: str) -> dict[str, str | None]:
    written = params["headers"].mapping() | params["extra_headers"].mapping()
    if params["organization"]:
        written["openai-organization"] = params["organization"]
    return {header: variables.header(value, header, stem) for header, value in written.items()}


def _body(params: Setting, variables: Variables, stem: str) -> dict[str, Any]:
    defaults = {name: params[name] for name in _BODY_FIELDS if params[name]}
    for setting in defaults.values():
        setting.caveat = "it is in `body`, where it overrides what a client sends"
    fields = defaults | params["extra_body"].mapping()
    dropped = filter(None, [name.text() for name in params["additional_drop_params"].each()])
    return {name: variables.json(it, stem) for name, it in fields.items()} | dict.fromkeys(dropped)
