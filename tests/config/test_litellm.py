"""`init --from-litellm`."""

import copy
import random
import re
from pathlib import Path

import pytest
import yaml

from proxy.cli.init.litellm.facts import PREFIXES
from proxy.cli.main import main
from proxy.config.load import load_config
from tests.harness import text_of

TEAMS = (Path(__file__).parent / "litellm" / "teams.yaml").read_text()
SOURCE, WRITTEN = Path("litellm.yaml"), Path("ttft-proxy.yaml")


@pytest.fixture
def carry(tmp_path, monkeypatch, capsys):
    """Gives the status and the output, having exported each variable that the output asks for."""
    monkeypatch.chdir(tmp_path)

    def carry(content):
        WRITTEN.unlink(missing_ok=True)
        SOURCE.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        status = main(["init", "--from-litellm", str(SOURCE)])
        said = "".join(capsys.readouterr())
        for name in re.findall(r"^  ([A-Z0-9_]+)\b", said.partition("Export these")[2], re.M):
            monkeypatch.setenv(name, name.lower().replace("_", "-"))
        return status, said

    return carry


def one(params, **more):
    return {"model_list": [{"model_name": "chat", "litellm_params": params}], **more}


def test_groups_become_routes(carry):
    assert carry(TEAMS)[0] == 0

    config = load_config(WRITTEN)
    assert list(config.routes) == ["smart", "small", "claude-*", "vectors"]
    smart = config.routes["smart"]
    assert smart.upstreams == ("azure-gpt-east", "openai-gpt-4o")
    small = ("vllm-qwen3-8b", "vllm-qwen3-8b-2")
    assert smart.fallback == ("openrouter-gpt-4o", "anthropic-claude-haiku-4-5", *small)
    assert (smart.policy, smart.request_timeout_s, smart.percentile) == ("cheapest", 90, 95)
    aliases = [route.aliases for route in config.routes.values()]
    assert aliases == [("gpt-4o",), ("mini",), ("claude-*",), ()]
    assert config.routes["vectors"].fallback == ()
    assert config.clients["master"].key == ("litellm-master-key",)
    assert config.redis == "redis://:redis-password@cache.internal:6379"


def test_deployments_become_upstreams(carry):
    carry(TEAMS)

    azure, openai, _, gpu, other_gpu, claude, vectors = load_config(WRITTEN).upstreams.values()
    assert (azure.base_url, azure.model) == ("https://east.openai.azure.com/openai/v1", "gpt-east")
    assert (azure.request_headers["api-key"], azure.requests_per_minute) == ("east-key", 600)
    assert azure.price.input == openai.price.input > 0
    assert (openai.tokens_per_minute, openai.api_key) == (90_000, vectors.api_key)
    assert (gpu.model, gpu.max_concurrent, gpu.context_tokens) == ("Qwen/Qwen3-8B", 8, 32768)
    assert (gpu.price.input, gpu.price.output) == (0.05, 0.2)
    assert gpu.body_set == {"top_k": 20, "chat_template_kwargs": {"enable_thinking": False}}
    assert other_gpu.supports - gpu.supports == {"images"}
    assert other_gpu.request_headers["x-team"] == "search"
    assert claude.api_key == "claude-key"
    assert vectors.probe.api == "embeddings"


def test_no_secret_is_written_and_each_has_its_line(carry):
    _, said = carry(TEAMS)

    assert "hush" not in said + WRITTEN.read_text()
    places = dict(re.findall(r"(\w+): the value at litellm.yaml:(\d+)", said))
    lines = {name: TEAMS.splitlines()[int(line) - 1] for name, line in places.items()}
    assert "sk-hush-openai" in lines["OPENAI_KEY"]
    assert "hush-claude" in lines["CLAUDE_KEY"]
    assert "hush-header" in lines["VLLM_AUTHORIZATION"]


def test_what_is_left_out_is_listed_with_its_reason(carry):
    _, said = carry(TEAMS)

    listed = said.partition("Not carried over:")[2].partition("Carried over,")[0]
    assert set(re.findall(r"^    (.+) \(", listed, re.M)) == {
        *("api_version", "weight", "num_retries", "success_callback", "database_url"),
        *("the deployment of speech", "the deployment of openai/*", "smart's fallback gone"),
    }
    assert "needs no version:\n    api_version (litellm.yaml:7)" in listed
    assert "api_version" in WRITTEN.read_text()


@pytest.mark.parametrize("prefix", PREFIXES)
def test_every_provider_gives_an_upstream(carry, prefix):
    assert carry(one({"model": f"{prefix}/some/model"}))[0] == 0

    assert load_config(WRITTEN).upstreams.popitem()[1].model == "some/model"


@pytest.mark.parametrize(
    ("model", "written", "called"),
    [
        ("ollama/m", "http://box:11434/api/chat", "http://box:11434/v1"),
        ("azure/m", "https://a.openai.azure.com/openai/deployments/m", "https://a.openai.azure.com/openai/v1"),
        ("anthropic/m", "https://gateway.test/claude", "https://gateway.test/claude/v1"),
        ("openai/m", "https://api.groq.com/openai/v1", "https://api.groq.com/openai/v1"),
        ("openai/m", "http://box:8080", "http://box:8080"),
        ("newcomer/m", "https://new.test/v2", "https://new.test/v2"),
    ],
)  # fmt: skip
def test_a_url_leads_to_the_compatible_api(carry, model, written, called):
    carry(one({"model": model, "api_base": written, "api_key": "os.environ/KEY"}))

    assert load_config(WRITTEN).upstreams.popitem()[1].base_url == called


@pytest.mark.parametrize(
    ("cache", "url"),
    [
        ({"host": "r", "port": 6380, "ssl": True, "db": 2}, "rediss://r:6380/2"),
        ({"url": "redis://:hush@r"}, "${REDIS_URL}"),
        ({"url": "http://r"}, None),
        ({"sentinel_nodes": [["a", 26379]], "service_name": "a b"}, None),
        ({"redis_startup_nodes": [{"host": "r", "port": "7000"}]}, "redis+cluster://r:7000"),
        (
            {"sentinel_nodes": [["a", 26379], ["b", 26379]], "service_name": "main"},
            "redis+sentinel://a:26379,b:26379/main/0",
        ),
        ({"type": "s3", "host": "r"}, None),
    ],
)
def test_the_caches_redis_is_used(carry, cache, url):
    carry(one({"model": "gpt-4o"}, litellm_settings={"cache_params": cache}))

    assert yaml.safe_load(WRITTEN.read_text()).get("redis") == url
    assert bool(load_config(WRITTEN).redis) == bool(url)


def test_the_sentinels_own_password_is_carried(carry):
    cache = {"sentinel_nodes": [["a", 26379]], "service_name": "main"}
    cache |= {"password": "hush-server", "sentinel_password": "hush-sentinel"}

    _, said = carry(one({"model": "gpt-4o"}, litellm_settings={"cache_params": cache}))

    assert load_config(WRITTEN).redis == (
        "redis+sentinel://:redis-password@a:26379/main/0?sentinel_password=redis-sentinel-password"
    )
    assert "hush" not in said + WRITTEN.read_text()


def test_a_redis_may_be_named_by_variables_alone(carry):
    router = {f"redis_{it}": f"os.environ/{it.upper()}" for it in ("host", "port", "password")}

    carry(one({"model": "gpt-4o"}, router_settings=router))

    assert yaml.safe_load(WRITTEN.read_text())["redis"] == "redis://:${PASSWORD}@${HOST}:${PORT}"


def test_text_in_a_body_keeps_its_spaces_and_lines(carry):
    body = {"stop": ["\n\n", "\nUser:", " END "], "chat_template": "a\n# b\n${c", "user": ""}

    carry(one({"model": "gpt-4o", "extra_body": body}))

    assert load_config(WRITTEN).upstreams.popitem()[1].body_set == body


def test_what_is_empty_in_a_body_is_sent_empty(carry):
    body = {"stop": [], "provider": {"ignore": [], "max_price": {}}, "plugins": [{}]}

    carry(one({"model": "gpt-4o", "extra_body": body}))

    assert load_config(WRITTEN).upstreams.popitem()[1].body_set == body


@pytest.mark.parametrize(
    ("model", "mode", "is_carried"),
    [
        ("openai/gpt-realtime", None, False),
        ("azure/gpt-4o-mini-realtime-preview", None, False),
        ("openai/omni-moderation-latest", None, False),
        ("openai/sora-2", None, False),
        ("azure/sora-prod", None, False),
        ("gemini/veo-3.0-generate-preview", None, False),
        ("gemini/gemini-2.0-flash-live-001", None, False),
        ("together_ai/black-forest-labs/FLUX.1-schnell", None, False),
        ("azure/live", "realtime", False),
        ("azure/realtime-moderation-bot", None, True),
        ("hosted_vllm/sora-7b-chat", None, True),
        ("hosted_vllm/rerank-with-a-prompt", "chat", True),
    ],
)
def test_a_models_name_tells_what_it_serves_unless_its_mode_does(carry, model, mode, is_carried):
    source = one({"model": model})
    source["model_list"][0]["model_info"] = {"mode": mode}

    _, said = carry(source)

    assert WRITTEN.exists() == is_carried
    assert ("only text and embedding models are routed" in said) != is_carried


def test_a_chat_model_is_one_whatever_its_name_says_of_embedding(carry):
    source = one({"model": "hosted_vllm/embedded-c-coder"})
    source["model_list"][0]["model_info"] = {"mode": "chat"}

    carry(source)

    assert load_config(WRITTEN).upstreams.popitem()[1].probe.api == "chat"


def test_a_group_named_for_embeddings_is_probed_for_them(carry):
    params = {"model": "azure/ada", "api_base": "https://a.openai.azure.com"}

    carry({"model_list": [{"model_name": "text-embedding-ada-002", "litellm_params": params}]})

    assert load_config(WRITTEN).upstreams.popitem()[1].probe.api == "embeddings"


def test_the_deployment_in_an_azure_url_is_the_model(carry):
    url = "https://a.openai.azure.com/openai/deployments/east/chat/completions?api-version=1"

    carry(one({"model": "azure/gpt-4o", "api_base": url}))

    (upstream,) = load_config(WRITTEN).upstreams.values()
    assert upstream.model == "east"
    assert upstream.price.input > 0


def test_included_files_are_read(carry):
    Path("more.yaml").write_text(yaml.safe_dump(one({"model": "groq/small", "weight": 2})))

    _, said = carry(one({"model": "gpt-4o"}, include=["more.yaml"]))

    assert load_config(WRITTEN).routes["chat"].upstreams == ("openai-gpt-4o", "groq-small")
    assert "weight (more.yaml:4)" in said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("model_list: []", "has no models under `model_list`"),
        ("- a list", "has no models under `model_list`"),
        ("upstreams: {a: {}}\nroutes: {a: b}", "is a ttft-proxy config already"),
        ("model_list: [a]\nmodel_list: [b]", "litellm.yaml:2: model_list: duplicate key"),
        ("include: [gone.yaml]", "gone.yaml: no such file"),
        (one({"model": "bedrock/anthropic.claude-v2"}), "does not serve this model"),
    ],
)
def test_a_file_with_nothing_to_carry_says_why(carry, content, message):
    status, said = carry(content)

    assert (status, WRITTEN.exists()) == (2, False)
    assert message in said


def test_check_points_a_litellm_file_to_init(carry, capsys):
    SOURCE.write_text(TEAMS)

    assert main(["check", "--config", str(SOURCE)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "`ttft-proxy init --from-litellm litellm.yaml`" in line


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_written_loads_and_holds_no_secret(carry, seed):
    rng = random.Random(seed)
    odd = [None, "", -1, 0, 1.5, "1e99", True, "a b", "${", "two\nlines", [], ["a"], {"a": "b"}]

    def places(value):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    for _ in range(25):
        data = yaml.safe_load(TEAMS)
        for holder, key in rng.sample(list(places(data)), 4):
            holder[key] = copy.deepcopy(rng.choice(odd))
        status, said = carry(data)
        assert "hush" not in said
        if status == 0:
            assert load_config(WRITTEN).routes
            assert "hush" not in WRITTEN.read_text()


async def test_the_written_config_serves(carry, provider, spawn_proxy):
    gpu = provider.add("gpu")
    aliased = {"model_group_alias": {"gpt-4o": "chat"}}
    carry(one({"model": "hosted_vllm/m", "api_base": gpu.base_url}, router_settings=aliased))

    proxy = await spawn_proxy(yaml.safe_load(WRITTEN.read_text()))

    response = await proxy.chat(model="gpt-4o")
    assert (response.headers["x-ttft-upstream"], bool(text_of(response))) == ("vllm-m", True)
