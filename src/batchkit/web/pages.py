"""The pages that only read."""

import threading

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from batchkit.api import InputError, Study
from batchkit.api.browser import Filter, NotFitted
from batchkit.web.background import ReportInProgress
from batchkit.web.beside import aligned
from batchkit.web.site import address, page, site_of, whole

_STUDIES = 15
_CHOICES = 100  # A factor with more levels is typed.
PAGE = 25  # Conversations in a list.
SEARCH_SECONDS = 0.12  # After this long, a search gives what it has found, and the page asks for more.
_TYPES = {"svg": "image/svg+xml", "csv": "text/csv", "html": "text/html"}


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


def transcripts(request: Request) -> Response:
    site, given = site_of(request), request.query_params
    study = site.study(request)
    browser = site.browser(study)
    choices = browser.choices()
    chosen = {name: level for name in choices.levels if (level := given.get(f"by.{name}"))}
    typed = {name: given.get(name, "") for name in ("where", "status", "text")}
    form = {
        "factors": {name: own if len(own) <= _CHOICES else None for name, own in choices.levels.items()},
        "chosen": chosen,
        "statuses": choices.statuses,
        "names": choices.names,
        **typed,
    }
    wanted = Filter(typed["where"].strip() or "true", typed["status"], typed["text"])
    try:
        found = browser.search(wanted, chosen, after=given.get("after"), size=PAGE, seconds=SEARCH_SECONDS)
    except NotFitted as slow:
        return _waiting(study, site.results(study), "Transcripts", f"Fitting the probe of {', '.join(slow.measures)}")
    except InputError as error:
        return page("transcripts.html", 400, study, form=form, mistake=str(error), search=None)
    carried = typed | {f"by.{name}": level for name, level in chosen.items()}
    more = found.cursor and address(study.name, "transcripts", **carried, after=found.cursor)
    return page("transcripts.html", 200, study, form=form, mistake=None, search=found, more=more, full=PAGE)


def _waiting(study: Study, job: ReportInProgress, tab: str, doing: str) -> Response:
    if job.error:
        raise HTTPException(500, job.error)
    return page("waiting.html", 202, study, tab=tab, doing=doing, job=job)


def conversation(request: Request) -> Response:
    site = site_of(request)
    study = site.study(request)
    found = site.browser(study).conversation(request.path_params["conversation"])
    return page("conversation.html", 200, study, **vars(found))


def beside(request: Request) -> Response:
    site, given = site_of(request), request.query_params
    study, name = site.study(request), request.path_params["conversation"]
    found = site.browser(study).side_by_side(name, given.get("across"), given.getlist("cell"))
    return page("beside.html", 200, study, **vars(found), lined_up=aligned(found.transcripts))


def results(request: Request) -> Response:
    site = site_of(request)
    study = site.study(request)
    job = site.results(study)
    if not job.value:
        return _waiting(study, job, "Results", "Working out the results")
    return page("results_page.html", 200, study, job=job, shown=_version(job), newer=False)


def freshness(request: Request) -> Response:
    """What a results page asks while newer results are on their way. It starts no work."""
    site = site_of(request)
    study = site.study(request)
    job, shown = site.background.peek(study.id), request.query_params.get("shown")
    return page("freshness.html", 200, study, job=job, shown=shown, newer=shown != _version(job))


def _version(job: ReportInProgress) -> str:
    return str(hash(job.stamp))


def file(request: Request) -> Response:
    """A file of the results that were last shown."""
    site, name = site_of(request), request.path_params["name"]
    last = site.background.peek(site.study(request).id).value
    if not last or name not in last.files:
        raise HTTPException(404, "There is no such file. Open the study's results, which list them.")
    kind = _TYPES[name.rpartition(".")[2]]
    return Response(last.files[name], media_type=kind, headers={"Content-Disposition": "attachment"})
