import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    with threadpool_limits(1):  # on a busy machine, threads that wait for each other take many times longer
        yield
