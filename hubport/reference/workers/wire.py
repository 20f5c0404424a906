"""What workers are asked: the content of request.json. A family's reference extends one of these.

The converter builds them and the workers read them, so this module imports no framework. A request
holds the source's own files and says what to compare. The converter's guesses go as hints.
"""

from pathlib import Path
from typing import Any, List, Literal, Mapping, Optional, Sequence, TypedDict, TypeVar, Union

File = Union[Path, str]
"""The converter gives a `Path`, and the worker gets it as an absolute path in a string."""
Texts = Sequence[Sequence[str]]
"""Each entry is one text, or a pair of texts."""
RENAMES, DROPS = "renamed tensors", "dropped tensors"
"""The keys of the hints that hold the edits to a checkpoint's tensors. See `edits.py`."""
INPUT_FILES = (".pt", ".pth", ".npz", ".safetensors", ".json")


def names_a_file(name: str) -> bool:
    return name.endswith(INPUT_FILES) or name.rpartition(":")[0].endswith(".py")


def locate(name: str) -> str:
    """Make a file, or the file in `file.py:name`, independent of the working directory."""
    return str(Path(name).absolute()) if names_a_file(name) else name


class Trial(TypedDict, total=False):
    """Some of the user's own inputs: texts, or one sound or picture as a NumPy file."""

    texts: Texts
    signal: File


class Request(TypedDict, total=False):
    """What the pipeline adds to the request of any worker."""

    hints: Mapping[str, Any]
    """Values that are unproved once taken. A worker gets them through `disclosures.hint` only."""
    user_dir: File
    """A plug-in of the framework, which the user named."""
    ema: bool
    """Whether to run the moving average of the weights."""
    steps: Sequence[File]
    """The checkpoints whose mean is run, newest first. One may be a copy of another."""
    round_to: Optional[str]
    """The dtype of the converted weights, if the conversion rounds them."""
    trials: Mapping[str, Trial]
    spill: Optional[File]
    """Where the original does not fit in memory, a folder for what it has to keep on disk."""
    device: str


AnyRequest = TypeVar("AnyRequest", bound=Request)


class WordPieceFiles(TypedDict):
    kind: Literal["wordpiece"]
    vocab: File


class AlbertFiles(TypedDict):
    kind: Literal["albert", "xlnet", "sentencepiece"]
    """Whose steps go around SentencePiece. The last has none."""
    model: File


class Gpt2Files(TypedDict):
    kind: Literal["gpt2"]
    encoder: File
    merges: File


TokenizerFiles = Union[WordPieceFiles, AlbertFiles, Gpt2Files]


class TensorFlowRequest(Request):
    prefix: File
    """The checkpoint's path without `.index`."""
    head: str
    """The kind of head, such as `masked-lm` or `none`."""
    tokenizer: Optional[TokenizerFiles]
    """None if there is none, or if it may be another model's and so is a hint."""
    configs: Sequence[File]
    """The JSON files that came with the checkpoint."""
    texts: Texts


class Tf1Request(TensorFlowRequest):
    meta: Optional[File]
    """The saved graph: a .meta file, or a SavedModel's saved_model.pb."""
    tower: str
    """The scope of the encoder's variables, such as `bert`. ELECTRA saves two encoders."""
    head_scope: Optional[str]
    """The scope of a fine-tuned head's variables, where the checkpoint may hold several heads."""


class PretrainedRequest(Request):
    """A source in transformers' own layout. A value that is only a hint is None here."""

    model_class: Optional[str]
    config: Optional[File]
    generation_config: Optional[File]
    processor: Optional[File]
    tokenizer: Optional[File]
    absent_modules: Sequence[str]
    """Modules of the class, such as a pooler, that the checkpoint has no weights for."""
    texts: Texts


class PytorchRequest(PretrainedRequest):
    weights: File


class Shards(TypedDict):
    """Weights as `save_pretrained` wrote them, in one file or in several."""

    files: Sequence[File]
    index: Optional[File]
    """The JSON file that lists the shards, if `files` are shards."""


class FlaxRequest(PretrainedRequest):
    weights: Shards


class KerasRequest(PretrainedRequest):
    weights: Union[Shards, File]
    """H5 files, or the prefix of an object checkpoint."""
    part: Sequence[str]
    """The attributes that lead to the model, in an object checkpoint that holds several."""
    is_wrapped: bool
    """Whether the H5 file is that of a Keras model around this one."""


class KerasExportRequest(Request):
    folder: File
    """The converted model."""
    scratch: File
    """The folder that holds the batches to replay, and gets tf_model.h5."""
    absent_modules: Sequence[str]
    max_shard_size: Union[int, str]


class Subwords(TypedDict):
    """How fairseq gets from a text to symbols, beyond what the checkpoint records."""

    language: Optional[str]
    """The language whose rules Moses applies."""
    files: Mapping[str, File]
    """By fairseq's flags, such as `bpe_codes`."""
    hints: List[str]
    """The keys of the hints that hold further flags."""


class FairseqVocabulary(TypedDict):
    rows: int
    """The size of the word embedding."""
    dictionary: Optional[File]
    """Without one, the model is compared on random ids."""
    subwords: Optional[Subwords]


class FairseqRequest(Request):
    checkpoint: File


class ClassifierRequest(FairseqRequest):
    head: Optional[str]
    """The name of the classification head that is converted, if one is."""
    labels: Optional[File]
    """That head's label dictionary."""
    texts: Texts


class SentenceEncoderRequest(ClassifierRequest):
    text: FairseqVocabulary
    task: Optional[str]


class SpeechToTextRequest(FairseqRequest):
    data_config: Optional[File]
    """The task's config.yaml. Without one, what it would say is a hint."""
    text: FairseqVocabulary
    texts: Texts
    masks_padding: bool


class SpeechRequest(FairseqRequest):
    task: Optional[str]
    """None for the pretraining model."""
    transcribes: bool
    """Whether a tokenizer is converted, so that transcripts can be compared."""
    masks_padding: bool
    """Whether the converted feature extractor returns an attention mask."""
