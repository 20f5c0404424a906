import json
import re
import textwrap

import jsonschema
import pytest
import yaml

from hubport import CardOptions, Delivery, Project, Recipe, UsageError
from hubport.project.entries import CARD_KEYS, KEYS
from tests.conftest import ROOT

SCHEMA = json.loads((ROOT / "hubport/project/hubport.schema.json").read_bytes())
HASH = "ab" * 32


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "hubport.yaml").write_text(f"version: 1\n{textwrap.dedent(text).strip()}\n")
        return Project.load(tmp_path / "hubport.yaml")

    return load


def test_flags_win_over_the_entry_and_the_entry_over_the_defaults(load):
    project = load("""
        defaults:
          dtype: float16
          private: true
          set: {a: 1, b: 1, c: 1}
          card: {license: mit, language: de}
        models:
          acme/m:
            dtype: bfloat16
            task: fill-mask
            set: {b: 2, c: 2}
            language: fr
    """)
    flags = Recipe(task="feature-extraction", set={"c": 3}, card=CardOptions(license="bsd"))

    job = project.job("acme/m", None, flags, Delivery(direct=True))

    assert (job.recipe.dtype, job.recipe.task) == ("bfloat16", "feature-extraction")
    assert job.recipe.set == {"a": 1, "b": 2, "c": 3}
    assert job.recipe.card == CardOptions(license="bsd", language=["fr"])
    assert job.delivery == Delivery(direct=True, private=True)
    assert project.job("acme/other").recipe == Recipe()


def test_text_stays_text_and_config_values_are_typed(load):
    project = load("""
        models:
          acme/m:
            part: 1.10
            labels: [no, yes, 007, null]
            language: no
            set: {layer_norm_eps: 1e-5, tied: no, name: "1e-5", sizes: [1, 2]}
    """)

    recipe = project.job("acme/m").recipe

    assert (recipe.part, recipe.card.language) == ("1.10", ("no",))
    assert recipe.labels == ("no", "yes", "007", "null")
    assert recipe.set == {"layer_norm_eps": 1e-5, "tied": False, "name": "1e-5", "sizes": [1, 2]}


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / "lab.py").touch()
    project = load("""
        models:
          acme/m:
            from: runs/best.pt
            tokenizer: [data/bin/dict.txt, acme/vocabulary, "https://host.invalid/v.txt"]
            class: lab:Net
            inputs: inputs.npz
    """)

    job = project.job("acme/m")

    assert job.source == f"{tmp_path}/runs/best.pt"
    assert job.recipe.tokenizer == (
        f"{tmp_path}/data/bin/dict.txt",
        "acme/vocabulary",
        "https://host.invalid/v.txt",
    )
    assert job.recipe.model_class == f"{tmp_path}/lab.py:Net"
    assert job.recipe.inputs == f"{tmp_path}/inputs.npz"


def test_a_hash_stays_with_its_source(load):
    project = load(f"""
        sources:
          run: {{from: "https://host.invalid/run.tar", sha256: {HASH}}}
        models:
          acme/named: {{from: "named:run", tokenizer: "named:run"}}
          acme/own: {{from: a.pt, sha256: {HASH}}}
    """)

    named = project.job("acme/named")

    assert (named.source, named.recipe.sha256) == ("https://host.invalid/run.tar", HASH)
    assert named.recipe.tokenizer == (f"{named.source}#sha256={HASH}",)
    assert project.job("acme/own").recipe.sha256 == HASH
    assert project.job("acme/own", "b.pt").recipe.sha256 is None


def test_a_flags_renames_join_the_files(load):
    project = load("models:\n  acme/m: {rename: {a: b, c: d}}")

    job = project.job("acme/m", None, Recipe(rename={"c": "e"}))

    assert job.recipe.rename == {"a": "b", "c": "e"}


def test_anchors_and_merges_work(load):
    project = load("""
        models:
          acme/a: &shared {dtype: float16, part: generator}
          acme/b: {<<: *shared, part: discriminator}
    """)

    assert project.job("acme/b").recipe == Recipe(dtype="float16", part="discriminator")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("model:\n  acme/m:", "line 2: unknown key model (did you mean models?)"),
        ("models:\n  acme/m:\n    lables: a", "line 4: unknown key lables (did you mean labels?)"),
        ("models:\n  acme/m:\n    card:\n      licence: mit", "line 5: unknown key licence (did"),
        ("models:\n  acme/m:\n  acme/m:", "line 4: acme/m is given twice; the first is on line 3"),
        ("defaults:\n  set:\n    a: 1\n    a: 2", "line 5: a is given twice"),
        ("defaults:\n  set:\n    a: {b: 1, b: 2}", "line 4: b is given twice"),
        ("defaults:\n  license: mit\n  card: {license: bsd}", "line 4: license is given twice"),
        ("models:\n  xlmr:", "line 3: xlmr is not a Hub repo"),
        ("models:\n  acme/m:\n    dtype: half", "line 4: dtype: Input should be 'float32'"),
        ("models:\n  acme/m:\n    sha256: abc", "line 4: sha256: expected 64 hex digits"),
        ("models:\n  acme/m:\n    direct: maybe", "line 4: direct: Input should be a valid bool"),
        ("models:\n  acme/m:\n    task: [a, b]", "line 4: expected one value"),
        ("models: [acme/m]", "line 2: expected keys and values"),
        ("sources: {run: a}\ndefaults:\n  from: named:rum", "line 4: no source is named rum (did"),
        ("sources:\n  a: named:a", "line 3: a source cannot name another"),
        ("models:\n  acme/m: [", "line 4: expected the node content"),
        ("defaults: &a\n  <<: *a", "*a is inside the value that it stands for"),
    ],
)
def test_a_mistake_gives_its_line(load, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        load(text)


@pytest.mark.parametrize(
    ("text", "said"), [("", "is empty"), ("models:", "version: 1"), ("version: 2\nnew:", "upgrade")]
)
def test_the_version_is_required(tmp_path, text, said):
    (tmp_path / "hubport.yaml").write_text(text)

    with pytest.raises(UsageError, match=said):
        Project.load(tmp_path / "hubport.yaml")


def test_the_schema_knows_the_same_keys():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert set(SCHEMA["$defs"]["options"]["properties"]) == set(KEYS)
    assert set(SCHEMA["$defs"]["card"]["properties"]) == set(CARD_KEYS)


def test_the_schema_takes_the_manual_example_and_rejects_a_misspelling():
    [text] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/hubport-yaml.md").read_text(), re.S)

    jsonschema.validate(yaml.safe_load(text), SCHEMA)
    with pytest.raises(jsonschema.ValidationError, match="dtpye"):
        jsonschema.validate(yaml.safe_load(text.replace("dtype", "dtpye")), SCHEMA)
