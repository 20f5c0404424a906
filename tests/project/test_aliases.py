"""A few lines of YAML that stand for far more."""

import pytest

from hubport import Project

NINE = ", ".join(["{0}"] * 9)


def nested(first, holder, levels):
    """Each level holds the one before it nine times."""
    values = [first, *(holder.format(NINE.format(f"*a{level}")) for level in range(levels))]
    return "{" + ", ".join(f"a{n}: &a{n} {value}" for n, value in enumerate(values)) + "}"


# Just over the limit, so that without one the test fails and does not fill the memory.
HUGE = {
    "lists": nested("1", "[{}]", levels=6),
    "merge keys": nested("{x: 1}", "{{<<: [{}]}}", levels=6),
    "a long text": nested("x" * 20_000, "[{}]", levels=3),
}


@pytest.mark.parametrize("kind", HUGE)
def test_hubport_yaml_is_refused_with_the_line(cli, tmp_path, kind):
    (file := tmp_path / "hubport.yaml").write_text(f"version: 1\ndefaults:\n  set: {HUGE[kind]}\n")

    run = cli("list", "--config", file)

    assert run.status == 2
    assert "line 3: the aliases up to" in run.stderr


@pytest.mark.parametrize("kind", HUGE)
def test_a_flag_is_refused(cli, kind):
    run = cli("inspect", "absent.pt", "--set", f"key={HUGE[kind]}")

    assert run.status == 2
    assert "expand to over 250,000 values" in run.stderr


def test_hundreds_of_models_may_share_their_options(tmp_path):
    shared = "defaults: &all {dtype: float16, set: {a: &sizes [1, 2], b: *sizes}}"
    models = "".join(f"  lab/m{n}: {{<<: *all, task: fill-mask}}\n" for n in range(300))
    (file := tmp_path / "hubport.yaml").write_text(f"version: 1\n{shared}\nmodels:\n{models}")

    assert Project.load(file).job("lab/m299").recipe.set == {"a": [1, 2], "b": [1, 2]}
