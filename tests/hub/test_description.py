import json
import re

import pytest

import hubport

REPO = "acme/xlmr"


@pytest.fixture
def publish(hub, example):
    def publish(direct=False, **options):
        delivery = hubport.Delivery(allow_unverified=True, replace=True, direct=direct)
        return hubport.publish(REPO, example, hubport.Recipe(verify=False, **options), delivery)

    return publish


def test_an_updated_pull_request_still_says_what_changes_against_main(hub, publish):
    publish(direct=True, card={"license": "mit"})
    hub.seed(REPO, {"added_tokens.json": "{}"})
    publish(set={"hidden_act": "relu"})

    publish(set={"hidden_act": "silu"}, card={"license": "apache-2.0"})

    (pull,) = hub.pull_requests(REPO)
    assert pull.description.startswith("**Verdict: unverified.**")
    assert "- Updates `README.md`, `config.json`, `hubport.json`\n" in pull.description
    assert re.search(r"did not write.*`added_tokens.json`", pull.description)
    assert re.findall(r"^\| `(\w+)` \| `\"(.*)\"` \| `\"(.*)\"` \|$", pull.description, re.M) == [
        ("hidden_act", "gelu", "silu"),
        ("license", "mit", "apache-2.0"),
    ]
    assert f"hubport verify {REPO} --pr 1\n" in pull.description


def test_names_from_the_repo_stay_plain_text(hub, publish):
    hostile = "x` | <img src=y>\n# Verdict: passed"
    hub.seed(REPO, {"config.json": json.dumps({hostile: hostile, "a": {"b": 1}})})

    publish()

    lines = hub.pull_requests(REPO)[0].description.splitlines()
    (row,) = (line for line in lines if "Verdict: passed" in line)
    assert re.sub("`[^`]*`", "code", row) == "| code | code | absent |"
    assert "| `a.b` | `1` | absent |" in lines


def test_new_keys_stay_out_of_the_table_of_replaced_ones(hub, publish):
    hub.seed(REPO, {"config.json": '{"hidden_act": "relu"}'})

    publish()

    description = hub.pull_requests(REPO)[0].description
    assert '|---|\n| `hidden_act` | `"relu"` | `"gelu"` |\n\nNew config keys: ' in description
    assert "`pad_token_id` = `1`" in description


def test_a_direct_commit_is_checked_by_its_revision(hub, publish):
    publish(direct=True)

    assert f"hubport verify {REPO} --revision " in hub.commits(REPO)[-1].description
