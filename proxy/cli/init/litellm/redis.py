"""The Redis that a LiteLLM file names, for its router or else for its cache, as one URL."""

import re

from proxy.cli.init.litellm.source import Setting
from proxy.cli.init.litellm.variables import Variables
from proxy.config.redis_url import parse_redis_url

_NAME, _NUMBER, _PORT = r"\w[\w.-]*", r"[0-9]+", r"[1-9][0-9]{0,4}"
_VARIABLE = r"\$\{\w+\}"


def redis_url(source: Setting, variables: Variables) -> str | None:
    router, cache = source["router_settings"], source["litellm_settings"]["cache_params"]
    if url := _url(router, "redis_", variables):
        return url
    if (cache["type"].scalar or "redis").startswith("redis"):
        cache["type"].is_used = True
        cache.caveat = "its Redis shares measurements and caps; answers are not cached"
        if url := _url(cache, "", variables):
            return url
    cache.drop("answers are not cached; to share measurements and caps, set `redis` to a URL")
    return None


def _url(section: Setting, prefix: str, variables: Variables) -> str | None:
    if url := variables.url(section[f"{prefix}url"], "REDIS_URL"):
        return _if_valid(url, section[f"{prefix}url"])
    scheme = "rediss" if section[f"{prefix}ssl"].flag() else "redis"
    database = _part(section[f"{prefix}db"], _NUMBER)
    path = f"/{database}" if database else ""
    if nodes := (place := section["redis_startup_nodes"]).each():
        addresses = [_address(node["host"], node["port"]) for node in nodes]
        scheme, address, path = f"{scheme}+cluster", addresses[0], ""
    elif nodes := (place := section["sentinel_nodes"]).each():
        pairs = [node.each() for node in nodes]
        address = ",".join(_address(*pair) for pair in pairs if len(pair) == 2)
        scheme, path = f"{scheme}+sentinel", f"/{section['service_name'].text()}/{database or 0}"
    elif place := section[f"{prefix}host"]:
        address = _address(place, section[f"{prefix}port"])
    else:
        return None
    if not _if_valid(f"{scheme}://{address}{path}", place):
        return None
    user = _part(section[f"{prefix}username"], _NAME) or ""
    if password := variables.key(section[f"{prefix}password"], "REDIS_PASSWORD"):
        section[f"{prefix}password"].caveat = "it goes in a URL, so percent-encode / ? # and %"
        address = f"{user}:{password}@{address}"
    query = _sentinel_query(section, variables) if scheme.endswith("+sentinel") else ""
    return f"{scheme}://{address}{path}{query}"


def _sentinel_query(section: Setting, variables: Variables) -> str:
    setting = section["sentinel_password"]
    if not (password := variables.key(setting, "REDIS_SENTINEL_PASSWORD")):
        return ""
    setting.caveat = "it goes in a URL's query, so percent-encode & + # and %"
    return f"?sentinel_password={password}"


def _if_valid(url: str, place: Setting) -> str | None:
    try:
        parse_redis_url(re.sub(_VARIABLE, "1", url))  # 1 fits wherever a variable may stand.
    except ValueError as problem:
        place.drop(f"it gives no Redis URL: {problem}")
        return None
    return url


def _address(host: Setting, port: Setting) -> str:
    return f"{_part(host, _NAME) or 'localhost'}:{_part(port, _PORT) or 6379}"


def _part(setting: Setting, pattern: str) -> str | None:
    text = setting.text()
    if text and not re.fullmatch(f"{_VARIABLE}|{pattern}", text):
        setting.drop("it cannot be part of a Redis URL; check `redis`")
        return None
    return text
