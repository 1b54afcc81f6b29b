"""Prices that rise with the size of a request, and the clouds' rows of the table."""

import msgspec
import pytest

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Usage
from notebook_chat.errors import ChatError
from tests.client.helpers import new_providers

HAIKU = "anthropic/claude-haiku-5-5"


def facts_of(route=HAIKU, **override):
    return new_providers(models={route: override}).facts(route, {})


@pytest.mark.parametrize(
    ("usage", "dollars"),
    [
        (Usage(input=100_000, output=1000), 0.0105),
        (Usage(input=150_000, output=1000), 0.0775),
        (Usage(input=150_000, output=0, cache_read=100_000, cache_write=40_000), 0.035),
    ],
)
def test_a_long_request_is_priced_whole_at_its_tier(usage, dollars):
    logged = msgspec.json.decode(msgspec.json.encode(facts_of()), type=ModelFacts)
    assert logged.cost(usage) == pytest.approx(dollars)


def test_the_models_setting_replaces_tiers():
    long = Usage(input=1_000_000, output=0)
    tiers = [{"above": n * 1000, "input_price": n, "output_price": 0} for n in (9, 2000, 5)]
    assert facts_of(price_tiers=tiers).cost(long) == 9
    assert facts_of(price_tiers=[]).cost(long) == pytest.approx(0.1)
    assert facts_of(input_price=2).cost(long) == 2
    assert facts_of(context=5000).cost(long) == 0.5
    for bad in ({"above": 5}, tiers[0] | {"input_price": -1}, tiers[0] | {"price": 1}):
        with pytest.raises(ChatError, match="bad 'price_tiers'"):
            facts_of(price_tiers=[bad])


@pytest.mark.parametrize(
    "route",
    [
        "bedrock/global.anthropic.claude-haiku-5-5",
        "bedrock/new.anthropic.claude-haiku-5-5",
        "bedrock/arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-haiku-5-5",
        "vertex/claude-haiku-5-5@20270101",
    ],
)
def test_claude_is_known_on_the_clouds(route):
    facts = facts_of(route)
    assert (facts.thinking, facts.price_tiers[0].above) == ("adaptive", 100_000)
