"""A ColBERT folder, which sentence-transformers, PyLate and colbert-ai all load."""

from hubport.targets.library import Library

SENTENCE_TRANSFORMERS = Library(
    name="sentence-transformers",
    package="sentence_transformers",
    tools=(*Library.tools, "sentence-transformers"),
    card_tags=("ColBERT", "PyLate", "multi-vector"),
    texts_at_once=128,  # only the documents that go together are ranked
    method=lambda *_: "from raw text, in float32",
)
