from dask.task_spec import Task


def test_a_task_can_ask_to_be_queued():
    """The keyword is private, and sets the lower bound on Dask."""
    assert Task("unit", print, _data_producer=True).data_producer
