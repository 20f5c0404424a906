import pytest


@pytest.fixture(scope="session")
def made(forged):
    return forged("tensorflow_objects")
