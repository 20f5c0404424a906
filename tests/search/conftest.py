import pytest

from hubport import Recipe
from hubport.pipeline.planning import plan


@pytest.fixture
def tensors_of():
    """The bytes of each tensor that a conversion would write."""

    def tensors_of(source, **options):
        targets = plan(source, Recipe(verify=False, **options)).tensors
        return {name: (t.shape, t.read().tobytes()) for name, t in targets.items()}

    return tensors_of
