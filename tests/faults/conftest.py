import os
import signal

import pytest
from harness import is_alive


@pytest.fixture
def strays():
    """Ids of processes that have shed their environment, by which the site would find them."""
    pids = []
    yield pids
    for pid in filter(is_alive, pids):
        os.kill(pid, signal.SIGKILL)
