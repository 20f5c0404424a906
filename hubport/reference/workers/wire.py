"""What each worker is asked: the content of its request.json.

The converter builds these and the workers read them, so this module imports no framework. A request
holds the source's own files and says what to compare. The converter's guesses go as hints.
"""

from pathlib import Path
from typing import Any, List, Literal, Mapping, Optional, Sequence, TypedDict, TypeVar, Union

File = Union[Path, str]
"""The converter gives a `Path`, and the worker gets it as an absolute path in a string."""
Texts = Sequence[Sequence[str]]
"""Each entry is one text, or a pair of texts."""


class Request(TypedDict, total=False):
    """What the pipeline adds to the request of any worker."""

    hints: Mapping[str, Any]
    """Values that are unproved once taken. A worker gets them through `disclosures.hint` only."""
    round_to: Optional[str]
    """The dtype of the converted weights, if the conversion rounds them."""
    device: str


AnyRequest = TypeVar("AnyRequest", bound=Request)


class WordPieceFiles(TypedDict):
    kind: Literal["wordpiece"]
    vocab: File


class AlbertFiles(TypedDict):
    kind: Literal["albert"]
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
    family: str
    """A key of `tf1.families.FAMILIES`."""
    meta: Optional[File]
    """The saved graph: a .meta file, or a SavedModel's saved_model.pb."""
    tower: str
    """The scope of the encoder's variables, such as `bert`. ELECTRA saves two encoders."""
    head_scope: Optional[str]
    """The scope of a fine-tuned head's variables, where the checkpoint may hold several heads."""


class ModelGardenRequest(TensorFlowRequest):
    saved_model: Optional[File]
    """The folder of a TF2 SavedModel, whose graph then runs."""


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


class H5Weights(TypedDict):
    files: Sequence[File]
    index: Optional[File]
    """The JSON file that lists the shards, if `files` are shards."""


class KerasRequest(PretrainedRequest):
    weights: Union[H5Weights, File]
    """H5 files, or the prefix of an object checkpoint."""


class KerasExportRequest(Request):
    folder: File
    """The converted model."""
    scratch: File
    """The folder that holds the batches to replay, and gets tf_model.h5."""
    absent_modules: Sequence[str]
    max_shard_size: Union[int, str]


class Subwords(TypedDict):
    """How fairseq gets from a text to symbols, beyond what the checkpoint records."""

    checkpoint: File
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


class RobertaRequest(ClassifierRequest):
    text: FairseqVocabulary
    task: Optional[str]


class Seq2SeqRequest(ClassifierRequest):
    source: FairseqVocabulary
    target: FairseqVocabulary
    language_list: Optional[File]
    """A multilingual model's `--lang-dict`."""
    has_target_tokenizer: bool
    stores_positions: bool
    """Whether the converted model stores its sinusoids, and so rounds them with its weights."""


class LanguageModelRequest(FairseqRequest):
    text: FairseqVocabulary
    texts: Sequence[str]
    stores_positions: bool
    """As in `Seq2SeqRequest`."""
    heads_key: str
    """The converted config's key for the number of heads, which is also the key of that hint."""


class SpeechRequest(FairseqRequest):
    task: Optional[str]
    """None for the pretraining model."""
    transcribes: bool
    """Whether a tokenizer is converted, so that transcripts can be compared."""
    masks_padding: bool
    """Whether the converted feature extractor returns an attention mask."""


class ColbertRequest(Request):
    """`config` and `tokenizer` are None where they are the base model's, and so are hints."""

    version: int
    weights: File
    metadata: Optional[File]
    config: Optional[File]
    tokenizer: Optional[File]
    overridden: List[str]
    """The keys that the user gave to `--set`. Their values are hints."""
    texts: List[str]


class BundleRequest(Request):
    checkpoint: File
    model_class: str
    """As `module:Class`."""
    inputs: Optional[str]
    """A file, or `module:function`. None only in a conversion that is never verified."""
    folder: File
    """Where the user's modules are imported from."""
