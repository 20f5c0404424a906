import numpy as np

from hubport.parity.evidence import Evidence
from hubport.parity.outputs import compare_output
from hubport.parity.target import Aliases, Target
from hubport.reference.workers.recording import Batch, Output, Probe, Recording


def large_recording():
    """The sizes of XLM-R large."""
    random = np.random.default_rng(0)

    def batch(rows, length):
        shapes = {f"hidden_states.{n}": (rows, length, 1024) for n in range(25)}
        outputs = {
            name: Output.of(random.standard_normal(shape, np.float32))
            for name, shape in (shapes | {"logits": (16, 250_002)}).items()
        }
        return Batch({"input_ids": random.integers(250_002, size=(rows, length))}, outputs)

    probes = [Probe([f"text {n}"], random.integers(250_002, size=40).tolist()) for n in range(400)]
    return Recording("fairseq", probes, [batch(4, 20), batch(1, 128)])


def test_a_large_model_fits_and_keeps_its_tolerances_and_predictions(tmp_path):
    whole, target = large_recording(), Target("AutoModelForMaskedLM", Aliases(9, 3), ("pooler",))
    (path := tmp_path / "evidence.npz").write_bytes(
        Evidence.of({"a": "0"}, target, whole).to_bytes()
    )

    read = Evidence.read(path)

    assert path.stat().st_size < 2_000_000
    assert (read.files, read.target, read.recording.probes) == ({"a": "0"}, target, whole.probes)
    for name, tables in whole.tables().items():
        kept = [batch.outputs[name] for batch in read.recording.batches]
        again = [output.cut(table[output.rows]) for output, table in zip(kept, tables, strict=True)]
        check = compare_output(name, again, kept)
        assert (check.error, check.tolerance) == (0, compare_output(name, tables, tables).tolerance)
        assert [output.sampled_from for output in kept] == list(map(len, tables))
    assert set(tables[-1].argmax(axis=1)) <= set(kept[-1].columns)
