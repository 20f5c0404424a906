"""Real weights: ColBERTv2 from the Hub, as it is and as a v1 `.dnn`, then ranked in two libraries.

python -m benchmarks.colbert_round_trip WORK
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download

from benchmarks.measure import measure

REPO = "colbert-ir/colbertv2.0"
FILES = ["*.json", "vocab.txt", "model.safetensors", "artifact.metadata"]
QUERIES = ["What causes the tides?", "Who wrote Hamlet?", "how do bees make honey"]
DOCUMENTS = [
    "The Moon's gravity pulls on the oceans, which rise and fall twice a day.",
    "William Shakespeare wrote Hamlet (c. 1600), his longest play.",
    "Bees collect nectar, add enzymes and fan it until it thickens into honey.",
    "A hamlet is a settlement that is smaller than a village.",
    "The ferry left the harbour an hour before the storm arrived.",
]


def convert(source, out):
    command = [sys.executable, "-m", "hubport", "convert", source, out, "--json"]
    print(
        f"{out.name} --no-verify: {measure([*command, '--no-verify'], stderr=subprocess.DEVNULL)}"
    )
    run = measure(command)
    verdict = json.loads(run.stdout)["verdict"]
    print(f"{out.name}: {run}, verdict {verdict}")
    assert verdict == "passed"


def colbert_scores(folders, work):
    texts, saved = work / "texts.json", work / "vectors.npz"
    texts.write_text(json.dumps({"queries": QUERIES, "documents": DOCUMENTS}))
    subprocess.run([sys.executable, "-m", "forge.colbert_kit", texts, saved, *folders], check=True)
    vectors = np.load(saved)
    for name in (folder.name for folder in folders):
        queries = [vectors[f"{name}/query.{n}"] for n in range(len(QUERIES))]
        documents = [vectors[f"{name}/document.{n}"] for n in range(len(DOCUMENTS))]
        yield np.array([[(q @ d.T).max(axis=1).sum() for d in documents] for q in queries])


def sentence_transformers_scores(folder):
    from sentence_transformers import MultiVectorEncoder

    model = MultiVectorEncoder(str(folder), device="cpu")
    return model.similarity(model.encode_query(QUERIES), model.encode_document(DOCUMENTS)).numpy()


def main(work):
    work.mkdir(parents=True, exist_ok=True)
    original = Path(snapshot_download(REPO, allow_patterns=FILES))
    if not (dnn := work / "colbert.dnn").exists():
        subprocess.run([sys.executable, "-m", "forge.colbert_dnn", original, dnn], check=True)
    folders = [work / "from-folder", work / "from-dnn"]
    for source, folder in zip((original, dnn), folders, strict=True):
        convert(source, folder)

    expected, *in_colbert = colbert_scores([original, *folders], work)
    assert list(expected.argmax(axis=1)) == [0, 1, 2]
    for folder, theirs in zip(folders, in_colbert, strict=True):
        libraries = {
            "colbert-ai": theirs,
            "sentence-transformers": sentence_transformers_scores(folder),
        }
        for library, scores in libraries.items():
            assert np.array_equal(scores.argsort(), expected.argsort())
            difference = np.abs(scores - expected).max()
            print(f"{folder.name} in {library}: same ranking, scores within {difference:.1e}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
