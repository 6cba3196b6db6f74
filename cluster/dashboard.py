"""The scheduler's web pages.

They have no login, so any user of the machine can open them. They show only task names and load. Dask's other
pages show logs, exceptions and call stacks, which may quote the data, or they set the workers to work.
"""

from typing import Any

from distributed import Scheduler
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.web import Application, RedirectHandler

PAGES = ("status", "workers", "tasks", "system", "graph", "groups")
WITHOUT_DASKS_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # a scheduler's options


def serve_dashboard(scheduler: Scheduler) -> None:
    """Gives `PAGES` to a scheduler that was started `WITHOUT_DASKS_PAGES`."""
    scheduler.http_application.add_application(_Loader(scheduler))


class _Loader(Application):
    """Loads the pages when one is first asked for. Most runs never need their libraries."""

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__([("/", RedirectHandler, {"url": PAGES[0]})])
        self._waiting = [scheduler]

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> Any:
        from distributed.dashboard.core import BokehApplication
        from distributed.dashboard.scheduler import applications

        while self._waiting:
            scheduler = self._waiting.pop()
            chosen = {f"/{page}": applications[f"/{page}"] for page in PAGES}
            pages = BokehApplication(chosen, scheduler, template_variables={"pages": PAGES})
            scheduler.http_application.add_application(pages)
            pages.initialize(IOLoop.current())
            pages.start()
        return super().find_handler(request, **kwargs)  # if it has no such page, Bokeh is asked next
