"""What hubport converts. A family's code is imported only once a checkpoint may be of it."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from hubport.errors import SourceError

if TYPE_CHECKING:
    from hubport.origins.conversion import Conversion, Draft


class Converter(Protocol):
    """What a family's module provides. The checkpoint is of its framework's own type."""

    NAME: str

    def recognises(self, checkpoint: object) -> bool: ...

    def plan(self, checkpoint: object, draft: "Draft") -> "Conversion": ...


@dataclass(frozen=True)
class Family:
    framework: str
    name: str
    takes: str
    becomes: str
    reference: str
    page: str
    """The page of the docs that says more."""
    refines: tuple[str, ...] = ()
    """The families that also recognise its checkpoints, and that it wins against."""

    @property
    def converter(self) -> Converter:
        return cast(Converter, import_module(f"{_PACKAGES[self.framework]}.{self.name}"))


_PACKAGES = {"fairseq": "hubport.origins.fairseq", "tf1": "hubport.origins.tensorflow.tf1"}
"""The frameworks whose families share a file format, so that only the tensors tell them apart."""
_FAIRSEQ = "fairseq 0.12.2"
_GENERATOR = "fairseq 0.12.2 and its generator"
_GRAPH = "the checkpoint's own graph, or else a forward pass that the report names"


def _tf1(name: str, takes: str, becomes: str, *, refines: tuple[str, ...] = ()) -> Family:
    return Family("tf1", name, takes, becomes, _GRAPH, "tensorflow-research.md", refines)


FAMILIES = (
    Family(
        "fairseq",
        "roberta",
        takes="RoBERTa and XLM-R, also pre-norm",
        becomes="Roberta, XLMRoberta, XLMRobertaXL or RobertaPreLayerNorm",
        reference=_FAIRSEQ,
        page="fairseq.md",
    ),
    Family(
        "fairseq",
        "translation",
        takes="transformer, BART, mBART, M2M-100 and NLLB",
        becomes="FSMT, Marian, Bart, MBart, M2M100, Blenderbot or BigBirdPegasus",
        reference=_GENERATOR,
        page="fairseq-generative.md",
    ),
    Family(
        "fairseq",
        "language_model",
        takes="transformer_lm",
        becomes="XGLM or OPT",
        reference=_GENERATOR,
        page="fairseq-generative.md#language-models",
    ),
    Family("fairseq", "wav2vec2", "wav2vec 2.0", "Wav2Vec2", _FAIRSEQ, "fairseq-speech.md"),
    Family("fairseq", "hubert", "HuBERT", "Hubert", _FAIRSEQ, "fairseq-speech.md"),
    _tf1("bert", "BERT", "Bert"),
    _tf1("albert", "ALBERT", "Albert", refines=("bert",)),
    _tf1("electra", "ELECTRA", "Electra", refines=("bert",)),
    _tf1("convbert", "ConvBERT", "ConvBert", refines=("bert", "electra")),
    _tf1("gpt2", "GPT-2", "GPT2"),
    Family(
        "keras",
        "transformers",
        takes="transformers' TF classes, as tf_model.h5, SavedModel or object checkpoint",
        becomes="the PyTorch twin",
        reference="the TF class in transformers 4.57",
        page="keras.md",
    ),
    Family(
        "model-garden",
        "bert",
        takes="the BERT of TF Hub and the Model Garden",
        becomes="Bert",
        reference="the SavedModel itself, or else a forward pass that the report names",
        page="tensorflow-objects.md",
    ),
    Family(
        "colbert",
        "colbert",
        takes="v1 .dnn and v2 folders, also of ColBERT-X and PLAID-X",
        becomes="one layout for colbert-ai, PyLate, sentence-transformers and AutoModel",
        reference="colbert-ai 0.2.22, with text prepared as the trainer's own code does",
        page="colbert.md",
    ),
    Family(
        "pytorch",
        "bundle",
        takes="init_kwargs with model_state_dict",
        becomes="config.json and safetensors for its own class",
        reference="that class, built from the original file",
        page="bundles.md",
    ),
    Family(
        "pytorch",
        "transformers",
        takes="a transformers folder",
        becomes="the same class",
        reference="transformers, on the source's files",
        page="also-tf.md",
    ),
)


def converters_of(framework: str) -> list[Converter]:
    return [family.converter for family in FAMILIES if family.framework == framework]


def find_converter(framework: str, checkpoint: object) -> Converter | None:
    """That of the family which recognises the checkpoint. The order of `FAMILIES` has no say."""
    candidates = (family for family in FAMILIES if family.framework == framework)
    matches = [family for family in candidates if family.converter.recognises(checkpoint)]
    refined = {name for family in matches for name in family.refines}
    winners = [family for family in matches if family.name not in refined]
    if len(winners) > 1:
        raise SourceError(
            "the checkpoint has the tensors of several families: "
            f"{' and '.join(family.converter.NAME for family in winners)}",
            hint="save the model that you mean alone",
        )
    return winners[0].converter if winners else None
