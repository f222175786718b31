"""The pages that only read."""

import math
import threading

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from batchkit.web.background import ReportInProgress
from batchkit.web.beside import aligned
from batchkit.web.selections import walk
from batchkit.web.site import page, selection_of, site_of, waiting, whole

_STUDIES = 15
_RESULTS_SECONDS = 0.05  # The page waits this long for newer results, and then shows the last.
_TYPES = {"pdf": "application/pdf", "svg": "image/svg+xml", "csv": "text/csv", "html": "text/html"}


def studies(request: Request) -> Response:
    every, skip = site_of(request).workspace.studies()[::-1], whole(request, "skip")
    older = skip + _STUDIES if len(every) > skip + _STUDIES else None
    return page("studies.html", statuses=[each.status() for each in every[skip : skip + _STUDIES]], older=older)


def overview(request: Request) -> Response:
    site = site_of(request)
    study = site.study(request)
    status = study.status()
    workers, now = site.workspace.processes(), site.workspace.now()
    threading.Thread(target=site.browser(study).load, daemon=True).start()  # For the next page.
    turns = sorted({each["turn"] for model in status["models"] for each in model["by_turn"]})
    aliases = site.browser(study).by_alias(status)
    return page("overview.html", 200, study, status=status, turns=turns, aliases=aliases, workers=workers, now=now)


def standing(request: Request) -> Response:
    return page("standing.html", 200, site_of(request).study(request))


def conversation(request: Request) -> Response:
    site = site_of(request)
    study = site.study(request)
    browser = site.browser(study, selection_of(request).revision)
    found = browser.conversation(request.path_params["conversation"])
    bar = walk(request, study, found.transcript["conversation"])
    return page("conversation.html", 200, study, walk=bar, **vars(found))


def beside(request: Request) -> Response:
    site, given = site_of(request), request.query_params
    study, name = site.study(request), request.path_params["conversation"]
    browser = site.browser(study, selection_of(request).revision)
    found = browser.side_by_side(name, given.get("across"), given.getlist("cell"))
    bar = walk(request, study, name, found.across)
    return page("beside.html", 200, study, walk=bar, **vars(found), lined_up=aligned(found.transcripts))


def results(request: Request) -> Response:
    site = site_of(request)
    study = site.study(request)
    job = site.results(study, _RESULTS_SECONDS)
    if not job.value:
        return waiting(study, job, "Results", "Working out the results")
    return page("results_page.html", 200, study, job=job, shown=_version(job), newer=False)


def freshness(request: Request) -> Response:
    """What a results page asks now and then. If the study has changed, newer results are worked out, once."""
    site = site_of(request)
    study = site.study(request)
    job, shown = site.background.peek(study.id), request.query_params.get("shown")
    if shown == _version(job) or not job.value:
        job = site.results(study)
    return page("freshness.html", 200, study, job=job, shown=shown, newer=bool(job.value) and shown != _version(job))


def _version(job: ReportInProgress) -> str:
    return str(hash(job.stamp))


def file(request: Request) -> Response:
    """A file of the results that were last worked out. If there are none yet, it waits for them."""
    site, name = site_of(request), request.path_params["name"]
    study = site.study(request)
    job = site.background.peek(study.id)
    if not job.value:
        job = site.results(study, math.inf)
    last = job.value
    if not last:
        raise HTTPException(500, job.error)
    if name not in last.files:
        raise HTTPException(404, "There is no such file. Open the study's results, which list them.")
    kind = _TYPES[name.rpartition(".")[2]]
    return Response(last.files[name], media_type=kind, headers={"Content-Disposition": "attachment"})
