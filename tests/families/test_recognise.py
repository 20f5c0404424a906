import shutil

import pytest
import torch

from hubport import SourceError, inspect
from hubport.conversion.companions import Companions


def test_a_file_and_its_folder_are_the_same_source(example):
    assert inspect(example / "model.pt") == inspect(example)


def test_finds_the_files_of_an_experiment_folder(example, tmp_path):
    places = {
        "model.pt": "checkpoints",
        "dict.txt": "data-bin/wiki",
        "sentencepiece.bpe.model": ".",
    }
    for name, folder in places.items():
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(example / name, tmp_path / folder)
    (tmp_path / "checkpoints/._model.pt").write_text("Finder's notes")

    assert inspect(tmp_path) == inspect(example)


def test_several_checkpoints_are_listed(example, tmp_path):
    for name in ("checkpoint_best.pt", "checkpoint_last.pt"):
        shutil.copy(example / "model.pt", tmp_path / name)

    with pytest.raises(SourceError, match=r"(?s)several.*checkpoint_best\.pt.*checkpoint_last\.pt"):
        inspect(tmp_path)


def test_says_what_is_wrong_with_a_source(tmp_path):
    with pytest.raises(SourceError, match="does not exist"):
        inspect(tmp_path / "typo")
    with pytest.raises(SourceError, match="holds no checkpoint"):
        inspect(tmp_path)
    torch.save([torch.ones(1)], tmp_path / "other.pt")
    with pytest.raises(SourceError, match="no checkpoint that hubport knows"):
        inspect(tmp_path)


def test_equally_near_companions_must_agree(tmp_path):
    companions = Companions(tmp_path / "model.pt", tmp_path)
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "dict.txt").write_text("same 1")
    assert companions.find("dict.txt") == tmp_path / "a/dict.txt"

    (tmp_path / "b/dict.txt").write_text("another 1")
    with pytest.raises(SourceError, match="cannot tell which"):
        companions.find("dict.txt")
