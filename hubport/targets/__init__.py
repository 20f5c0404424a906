"""The libraries that a converted folder can be for. What is particular to one is in its folder."""

from hubport.targets.bundle import BUNDLE
from hubport.targets.sentence_transformers import SENTENCE_TRANSFORMERS
from hubport.targets.transformers import TRANSFORMERS

LIBRARIES = {library.name: library for library in (TRANSFORMERS, SENTENCE_TRANSFORMERS, BUNDLE)}
