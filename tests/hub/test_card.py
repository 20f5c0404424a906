import json
from xml.etree import ElementTree

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import hubport
from hubport import CardOptions, Check, Recipe, Report, UsageError
from hubport.hub.card import render_card, with_card
from hubport.hub.markdown import render
from hubport.hub.plot import render_plot
from hubport.manifest import ConfigValue

HOSTILE = "x\n---\n<img src=x> [a](b) | **b** `c`\n<!-- hubport:end -->\n"


@pytest.fixture(scope="module")
def manifest(example, tmp_path_factory):
    return hubport.convert(example, tmp_path_factory.mktemp("card"), Recipe(verify=False))


@pytest.fixture
def templated(manifest, tmp_path):
    def templated(text):
        (tmp_path / "card.md").write_text(text)
        return render_card(with_card(manifest, CardOptions(template=tmp_path / "card.md")), "a/b")

    return templated


def test_metadata_comes_from_the_flags(cli, example, out):
    entries = ["tags=peru,hubport", "tags=no", "base-model=acme/base", "datasets=acme/text"]
    flags = [f"--card={entry}" for entry in (*entries, "pipeline-tag=text-ranking")]

    cli("convert", example, out, "--no-verify", "--language=no,en", "--license=mit", *flags)

    assert ModelCard.load(out / "README.md").data.to_dict() == {
        "library_name": "transformers",
        "pipeline_tag": "text-ranking",
        "tags": ["hubport", "peru", "no"],
        "license": "mit",
        "language": ["no", "en"],
        "base_model": ["acme/base"],
        "datasets": ["acme/text"],
    }


def speech_config(origin):
    values = {"model_type": "hubert", "conv_dim": [32]}
    return {key: ConfigValue(value=value, origin=origin) for key, value in values.items()}


@pytest.mark.parametrize(
    ("model", "first_check", "method"),
    [
        ({}, "token ids", "from raw text, in float32"),
        ({}, "weights", "on the same inputs, in float32"),
        ({"library": "sentence-transformers"}, "weights", "from raw text, in float32"),
        ({"library": "pytorch"}, "weights", "on the same inputs, in the model's own precision"),
        ({"config": speech_config("architecture")}, "waveforms", "from waveforms, in float64"),
        ({"config": speech_config("checkpoint")}, "weights", "on the same inputs, in float32"),
    ],
)
def test_the_card_says_how_the_models_were_compared(manifest, model, first_check, method):
    checks = [Check(name=first_check, passed=True, error=0.0, tolerance=1.0)]
    parity = Report(reference="it", device="cpu", checks=checks)

    text = render("parity.md.jinja", model=manifest.model.model_copy(update=model), parity=parity)

    assert f"Compared with it {method}, on cpu." in text.splitlines()


def test_no_licence_is_guessed(manifest):
    assert "license" not in render_card(manifest)


@pytest.mark.parametrize(
    "entry", ["license=MIT", "base-model=/runs/a", "datasets=a b", "tag=a", "tags", "template=gone"]
)
def test_bad_metadata_stops_the_run_before_the_source_is_read(cli, out, entry):
    assert cli("convert", "no-such-source", out, "--card", entry).status == 2


def test_names_from_a_checkpoint_stay_plain_text(manifest):
    model = manifest.model.model_copy(
        update={"origin": HOSTILE, "notes": [HOSTILE], "unproved": [HOSTILE], "left_out": [HOSTILE]}
    )
    report = Report(reference=HOSTILE, device="cpu", checks=[Check(name=HOSTILE, passed=True)])
    hostile = manifest.model_copy(
        update={"model": model, "parity": report, "sources": {HOSTILE: ""}}
    )

    card = ModelCard(render_card(hostile))
    html = MarkdownIt().enable("table").render(card.text)

    assert card.data.to_dict() == ModelCard(render_card(manifest)).data.to_dict()
    assert [tag for tag in ("<img", "<a ", "<hr", "<strong>b") if tag in html] == []
    assert html.count("<!-- hubport:end -->") == 1


def test_a_template_places_the_sections_and_cannot_lose_the_verdict(templated):
    card = templated("# {{ repo }}\n\nA {{ manifest.model.architecture }}.\n\n{{ usage }}")

    assert "**Verdict: unverified.**" in card
    assert "# a/b\n\nA XLMRobertaForMaskedLM.\n\n## Use" in card
    assert templated("Ours.\n\n{{ verdict }}").count("**Verdict") == 1


@pytest.mark.parametrize(
    "text", ["{{ usge }}", "{% if %}", "{{ repo.__class__.__mro__ }}", "<!-- hubport:end -->"]
)
def test_a_bad_template_is_a_usage_error(templated, text):
    with pytest.raises(UsageError, match="template"):
        templated(text)


def test_the_plot_shows_each_error_below_its_tolerance():
    errors = [0.0, 1e-7, 3e-6]
    checks = [Check(name=f"<{e}>", passed=True, error=e, tolerance=1e-5) for e in errors]

    svg = ElementTree.fromstring(render_plot(Report(reference="", device="", checks=checks)))

    dots = [float(dot.get("cy")) for dot in svg.findall("{*}circle")]
    [limit] = {
        float(p.get("d").split()[1].split("h")[0]) for p in svg.findall("{*}path[@stroke-width]")
    }
    assert dots[0] > dots[1] > dots[2] > limit
    assert json.dumps(errors[2]) in "".join(svg.itertext())
