"""What the fork server runs when it starts. Nothing else may import this module."""

import gc
import os
from contextlib import suppress
from importlib import import_module

from threshgrid.cluster.worker import die_with_parent

die_with_parent()
del os.environ["PYTHONSAFEPATH"]  # an estimator's own subprocesses do not expect it

gc.disable()
for name in os.environ.pop("THRESHGRID_PRELOAD").split():
    with suppress(Exception):  # the worker that needs it will say what is wrong
        import_module(name)
gc.freeze()  # so that workers share these pages, and never search them for garbage
gc.enable()
