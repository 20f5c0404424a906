from hubport.parity.probes import PAIRS, TEXTS, masked


def test_no_probe_spells_a_special_token():
    everything = "\n".join((*TEXTS, *map(" ".join, PAIRS)))
    special = ("<s>", "</s>", "<pad>", "<unk>", "<mask>", "[CLS]", "[SEP]", "<|endoftext|>")
    assert [token for token in special if token in everything] == []


def test_each_masked_probe_has_one_mask():
    assert {text.count("[MASK]") for text in masked("[MASK]")} == {1}
