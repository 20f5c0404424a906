"""What an author gives for the card reaches the Hub, and what the repo had stays."""

import json
import shutil

import pytest
from huggingface_hub import ModelCard
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from hubport import Recipe, UsageError, convert, inspect, verify
from hubport.hub.card_section import SECTION_END, SECTION_START

REPO, PR = "acme/model", "refs/pr/1"
CITATION = "## Citation\n\n```bibtex\n@misc{lab, title={{XLM-R}}, note={{#1} {% x %}}}\n```"
README = f"""\
---
language: [no]  # Norwegian
pipeline_tag: token-classification
---

# Our model

It was trained on {{{{ news }}}}.

{CITATION}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def publish(cli, hub):
    def publish(source, *flags):
        run = cli(
            "publish", REPO, "--from", source, "--no-verify", "--allow-unverified", *flags, "--json"
        )
        assert run.status == 0, run.stderr
        return run

    return publish


def card_in(hub, revision=PR):
    return hub.read(REPO, "README.md", revision).decode()


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def test_text_added_anywhere_in_the_folders_card_is_published(publish, hub, example, out):
    convert(example, out, Recipe(verify=False, card={"license": "mit"}))
    edit(path := out / "README.md", "## Use", "We trained it on news.\n\n## Use")
    edit(path, "Made with", "Thanks to the library.\n\nMade with")
    edit(path, "license: mit", "license: apache-2.0")
    path.write_bytes(f"{path.read_text()}\n{CITATION}\n".replace("\n", "\r\n").encode())

    publish(out)

    card = card_in(hub)
    marks = ["# model", "We trained it on news.", "**Verdict", "Thanks to the library.", CITATION]
    assert sorted(marks, key=card.index) == marks
    assert ModelCard(card).data.license == "apache-2.0"
    assert not publish(out).json["changed"]


def test_converting_again_keeps_those_additions_once(example, out):
    convert(example, out, Recipe(verify=False))
    edit(out / "README.md", "## Use", "We trained it on news.\n\n## Use")

    for _ in range(2):
        convert(example, out, Recipe(verify=False))

    assert (out / "README.md").read_text().count("We trained it on news.") == 1


def test_a_readme_is_taken_as_it_is_and_replaced_by_the_next(publish, hub, example, here):
    (readme := here / "about.md").write_text(README)
    publish(example, "--card", f"readme={readme}", "--direct")
    hub.seed(REPO, {"README.md": card_in(hub, "main") + "\nA maintainer's remark.\n"})

    card = card_in(hub, "main")
    assert card.startswith("---\nlanguage: [no]  # Norwegian\npipeline_tag: token-classification\n")
    assert README.partition("---\n\n")[2] in card
    assert [line for line in card.splitlines() if line.startswith("# ")] == ["# Our model"]

    edit(readme, "news", "books")
    assert publish(example, "--card", f"readme={readme}").json["updated"][0] == "README.md"

    assert ("{{ books }}" in card_in(hub), "{{ news }}" in card_in(hub)) == (True, False)
    assert card_in(hub).endswith("A maintainer's remark.\n")


def test_an_edited_copy_of_the_repos_card_takes_its_place(publish, hub, example, here):
    hub.seed(REPO, {"README.md": README})
    (here / "about.md").write_text(README.replace("trained", "fitted"))

    publish(example, "--card", "readme=about.md")

    assert [card_in(hub).count(each) for each in ("trained on {", "fitted", CITATION)] == [0, 1, 1]


def test_text_that_changes_sides_is_not_left_behind(publish, hub, example, here):
    (readme := here / "about.md").write_text(f"# Ours\n{SECTION_START}\n{SECTION_END}\n{CITATION}")
    publish(example, "--card", "readme=about.md", "--direct")
    readme.write_text(README)

    publish(example, "--card", "readme=about.md")

    assert card_in(hub).count(CITATION) == 1


def test_an_edited_example_moves_whole_and_old_metadata_goes(example, out):
    convert(example, out, Recipe(verify=False, card={"license": "mit", "language": ["en"]}))
    edit(path := out / "README.md", "```python\n", "```python\n# load it\n")
    edit(path, "license: mit", "license: mit\nthumbnail: a.png")

    convert(example, out, Recipe(verify=False, card={"language": ["de"]}))

    data = ModelCard(card := path.read_text()).data
    assert (data.license, data.language, data.thumbnail) == (None, ["de"], "a.png")
    assert "```python\n# load it\nfrom transformers" in card.partition(SECTION_END)[2]


def test_a_repo_with_a_title_gets_no_second_one(publish, hub, example):
    hub.seed(REPO, {"README.md": "# Ours\n"})

    publish(example)

    assert [line for line in card_in(hub).splitlines() if line.startswith("# ")] == ["# Ours"]


def test_all_else_that_a_lab_adds(cli, hub, example, here, out):
    hub.state.collections["acme/ours-0123"] = []
    (here / "LICENSE").write_text("Research only.")
    (here / "hubport.yaml").write_text(f"""
version: 1
models:
  {REPO}:
    from: {example}
    message: Release 2
    card:
      license_name: acme-research
      license_link: LICENSE
      files: LICENSE
      collection: acme/ours-0123
      widget: ["Paris, the <mask> of France", {{text: Hello <mask>, example_title: Greeting}}]
      results: {{dataset: xnli, config: de, split: test, metric: accuracy, value: 0.81}}
""")
    assert cli("convert", "--model", REPO, out).status == 0
    assert cli("publish", REPO, "--from", out).status == 0

    data = ModelCard(card_in(hub)).data
    assert (data.license, data.license_name, data.license_link) == (
        "other",
        "acme-research",
        "LICENSE",
    )
    assert [each["text"] for each in data.widget] == ["Paris, the <mask> of France", "Hello <mask>"]
    [result] = data.eval_results
    assert (result.task_type, result.dataset_config, result.metric_value) == (
        "fill-mask",
        "de",
        0.81,
    )
    assert hub.read(REPO, "LICENSE", PR) == b"Research only."
    assert hub.state.collections["acme/ours-0123"] == [REPO]
    assert hub.pull_requests(REPO)[0].title == "Release 2"
    assert verify(REPO, pr=1).report.verdict == "passed"


def test_a_corrected_result_replaces_the_old_and_a_licence_stays(publish, hub, example, here):
    (here / "LICENSE").write_text("Research only.")
    result = "results={dataset: xnli, metric: accuracy, value: %s}"
    publish(example, "--card", result % 0.18, "--card", "files=LICENSE", "--direct")

    assert publish(example, "--card", result % 0.81).json["deleted"] == []

    assert [each.metric_value for each in ModelCard(card_in(hub)).data.eval_results] == [0.81]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("files=adapter_config.json", "would alter the model"),
        ("files=missing", "is no file"),
        ("readme=missing.md", "cannot read the card's text"),
        ("results={dataset: xnli, value: 1}", "metric: Field required"),
        ("collection=acme/none-0123", "does not show the collection"),
        ("license-name=Acme Research", "lower case"),
    ],
)
def test_a_bad_option_is_refused_before_converting(cli, hub, example, here, entry, cause):
    (here / "adapter_config.json").write_text("{}")

    run = cli("publish", REPO, "--from", example, "--card", entry)

    assert (run.status, "Reading the checkpoint" in run.stderr) == (2, False)
    assert cause in " ".join(run.stderr.split())


@pytest.mark.parametrize(
    ("flags", "tag"),
    [
        ([], "translation"),
        (["--task", "fill-mask"], "fill-mask"),
        (["--card", "pipeline-tag=other"], "other"),
    ],
)
def test_the_repos_task_stays_unless_another_is_given(publish, hub, example, flags, tag):
    hub.seed(REPO, {"README.md": "---\npipeline_tag: translation\n---\nOurs.\n"})

    publish(example, *flags)

    assert ModelCard(card_in(hub)).data.pipeline_tag == tag


def test_a_second_version_is_an_update_and_brings_its_task(publish, hub, example, roberta):
    publish(example)
    hub.merge(REPO, 1)

    publish(roberta / "classifier")

    first, second = hub.pull_requests(REPO)
    assert (first.title.split()[0], second.title.split()[0]) == ("Add", "Update")
    assert "This updates the repo" in second.comments[0].text
    assert ModelCard(card_in(hub, "refs/pr/2")).data.pipeline_tag == "text-classification"


def test_the_users_defaults_for_generating_are_written_and_unproved(forged, out, tmp_path):
    source, given = forged("fairseq_translation") / "fsmt", {"num_beams": 2, "max_new_tokens": 3}

    manifest = convert(source, out, Recipe(generation=given))

    assert json.loads((out / "generation_config.json").read_bytes()).items() >= given.items()
    assert any("num_beams = 2" in doubt for doubt in manifest.model.unproved)
    model, tokenizer = (
        AutoModelForSeq2SeqLM.from_pretrained(out),
        AutoTokenizer.from_pretrained(out),
    )
    assert model.generate(**tokenizer("the house", return_tensors="pt")).shape[1] <= 4
    model.save_pretrained(tmp_path / "saved")
    assert verify(out).report.verdict == "passed"
    edit(
        shutil.copytree(out, other := tmp_path / "other") / "generation_config.json",
        '"num_beams": 2',
        '"num_beams": 3',
    )
    assert verify(other, source).report.verdicts["generation"] == "failed"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"num_beam": 2}, "did you mean num_beams"),
        ({"temperature": 0.5}, "do_sample"),
        ({"eos_token_id": 7}, "special tokens"),
    ],
)
def test_defaults_that_transformers_would_not_save_are_refused(forged, given, cause):
    with pytest.raises(UsageError, match=cause):
        inspect(forged("fairseq_translation") / "fsmt", Recipe(generation=given))
