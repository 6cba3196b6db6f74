"""What the fork server runs when it starts. Nothing else may import this module."""

import gc
import os

from threshgrid.cluster.forks import import_quietly
from threshgrid.cluster.worker import die_with_parent

die_with_parent()
del os.environ["PYTHONSAFEPATH"]  # an estimator's own subprocesses do not expect it

gc.disable()
import_quietly(os.environ.pop("THRESHGRID_PRELOAD").split())
gc.freeze()  # so that workers share these pages, and never search them for garbage
gc.enable()
