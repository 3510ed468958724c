import pytest
from harness import Clock


@pytest.fixture
def clock():
    return Clock("2026-06-01T09:00:00Z")
