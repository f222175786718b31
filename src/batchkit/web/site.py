"""What every page draws on: the workspace, the studies that were opened, the background jobs and the templates."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from batchkit.api import InputError, Settings, Study, Workspace
from batchkit.api.browser import Browser, Fits, Number, Selection
from batchkit.api.presentation import Files, environment
from batchkit.web.background import Background, ReportInProgress

BROWSERS = 8  # That are kept, each with its study's grid and data.


def address(study: str, *parts: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return "/".join(["/studies", *map(quote, (study, *parts))]) + (f"?{given}" if given else "")


def page(template: str, status: int = 200, study: Study | None = None, /, **values: Any) -> HTMLResponse:
    found = environment("batchkit.web").get_template(template)
    return HTMLResponse(found.render(address=address, study=study, **values), status)


class Results(NamedTuple):
    revision: int
    reported_at: str
    body: str
    files: Mapping[str, bytes]
    fits: Fits  # Embedding measures are too slow to fit for a page.


def _results(database_url: str, name: str) -> Results:
    with Workspace(Settings(database_url)) as workspace:
        study = workspace.study(name)
        made = study.document()
        revision = made.report["revision"]
        fits = Browser(study).fit(revision)

    def listed(number: Number) -> str:
        return address(name, "transcripts", **Selection(number=number).parameters())

    body = made.render("results.html", listed, address(name, "files/"))
    files = Files(made.report, {"report.html": made.html().encode()})
    return Results(revision, made.report["provenance"]["reported_at"], body, files, fits)


def waiting(study: Study, job: ReportInProgress, tab: str, doing: str) -> HTMLResponse:
    """The page that stands in for one that needs a job's result."""
    if job.error:
        raise HTTPException(500, job.error)
    return page("waiting.html", 202, study, tab=tab, doing=doing, job=job)


class Site:
    def __init__(self, workspace: Workspace, background: Background, drawing: Background) -> None:
        """Results are worked out in `background`. Samples to rate are drawn in `drawing`, so neither waits."""
        self.workspace, self.background, self.drawing = workspace, background, drawing
        self._browser = lru_cache(BROWSERS)(lambda name, revision: Browser(workspace.study(name), revision))
        self._searcher: Browser | None = None

    def study(self, request: Request) -> Study:
        try:
            study = request.state.study = self.workspace.study(request.path_params["study"])
        except InputError as error:
            raise HTTPException(404, str(error)) from None
        return study

    def browser(self, study: Study, revision: int | None = None) -> Browser:
        browser = self._browser(study.name, revision)
        if revision:  # The results have only the latest revision's fits.
            browser.fits = browser.fits or browser.fit(revision)
        elif last := self.background.peek(study.id).value:
            browser.fits = last.fits
        return browser

    def searcher(self, study: Study, revision: int | None) -> Browser:
        """A study's browser, for a search. Only one study's searches are kept, since they hold its readings."""
        browser, last = self.browser(study, revision), self._searcher
        self._searcher = browser
        if last and last is not browser:
            last.searches.forget()
        return browser

    def results(self, study: Study, seconds: float = 0) -> ReportInProgress:
        """The last results. If the study has changed since, new ones are on their way, and awaited this long."""
        stamp = self.browser(study).stamp()
        work = partial(_results, self.workspace.settings.database_url, study.name)
        return self.background.take(study.id, stamp, work, seconds)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def selection_of(request: Request) -> Selection:
    return Selection.from_address(f"?{request.url.query}")


def whole(request: Request, name: str, default: int = 0) -> int:
    """A parameter that counts something."""
    text = request.query_params.get(name) or str(default)
    if not text.isdecimal() or len(text) > 12:
        raise InputError(f"`{name}` must be a whole number.")
    return int(text)
