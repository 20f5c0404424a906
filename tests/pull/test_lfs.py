"""A checkout whose files Git LFS has not fetched."""

import shutil

import pytest

from hubport import inspect
from hubport.errors import SourceError
from hubport.pull import pull
from hubport.recipe import Recipe
from tests.pull.servers import files_of, pointer_to, sha256

POINTER = pointer_to(b"content")


@pytest.fixture
def clone(example, tmp_path):
    return shutil.copytree(example, tmp_path / "clone")


@pytest.mark.parametrize("source", [".", "model.pt"])
@pytest.mark.parametrize("name", ["model.pt", "dict.txt", "sentencepiece.bpe.model"])
def test_a_pointer_is_named_with_its_cure(clone, source, name):
    (clone / name).write_bytes(POINTER)

    with pytest.raises(SourceError, match=f"{name} is a Git LFS pointer.*git lfs pull"):
        inspect(clone / source)


@pytest.mark.parametrize(
    ("module", "model", "name"),
    [
        ("keras_texts", "bert", "vocab.txt"),
        ("keras_texts", "bert", "config.json"),
        ("keras_texts", "gpt2", "merges.txt"),
        ("keras_texts", "gpt2", "vocab.json"),
        ("tf1_bert", "bert", "vocab.txt"),
        ("tf1_bert", "bert", "*.meta"),
        ("colbert_models", "bert", "artifact.metadata"),
    ],
)
def test_a_companion_of_any_origin_is_refused(forged, tmp_path, module, model, name):
    source = shutil.copytree(forged(module) / model, tmp_path / "clone")
    for path in source.glob(name):
        path.write_bytes(POINTER)

    with pytest.raises(SourceError, match="git lfs pull"):
        inspect(source)


@pytest.mark.parametrize("options", ["", "#path=model.pt", f"#sha256={sha256(b'content')}"])
def test_an_archive_that_is_a_pointer_is_refused(tmp_path, options):
    (tmp_path / "m.tar.gz").write_bytes(POINTER)

    with pytest.raises(SourceError, match="git lfs pull"):
        pull(f"{tmp_path}/m.tar.gz{options}")


def test_pointers_that_are_not_read_do_no_harm(clone, example, tmp_path):
    tokenizer = shutil.copytree(clone, tmp_path / "tokenizer")
    for name in files_of(clone).keys() - {"model.pt"}:
        (clone / name).unlink()
    for path in (tokenizer / "model.pt", clone / "optimizer.pt", clone / "word2vec.model"):
        path.write_bytes(POINTER)

    assert inspect(clone, Recipe(tokenizer=[str(tokenizer)])) == inspect(example)
