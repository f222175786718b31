"""Blind rating. These pages are given a sample's text and nothing else of its turn, so they have nothing to leak."""

import io
import time
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from batchkit.api import Settings, Workspace
from batchkit.api.browser import Browser, Rated
from batchkit.web.site import address, page, site_of, whole


def _browser(request: Request) -> Browser:
    site = site_of(request)
    return site.browser(site.study(request))


def _scale(request: Request) -> tuple[Browser, str, Rated]:
    browser, name = _browser(request), request.path_params["measure"]
    scales = browser.scales()
    if name not in scales:
        raise HTTPException(404, f"{browser.study.name} has no `rated` measure called `{name}`.")
    return browser, name, scales[name]


def measures(request: Request) -> Response:
    browser = _browser(request)
    study, scales = browser.study, browser.scales()
    values = {name: [each.value for each in browser.sample(name)] for name in scales}
    return page("rated_measures.html", 200, study, scales=scales, values=values, labels=browser.choices().labels)


def item(request: Request) -> Response:
    """The turn at a place in the sample; by default the first with no rating."""
    browser, name, scale = _scale(request)
    study = browser.study
    job = site_of(request).drawing.take((study.id, name))
    if job.started_at:
        return page("waiting.html", 202, study, tab="Rate", doing="Drawing the sample", job=job)
    items = browser.sample(name)
    unrated = [place for place, each in enumerate(items, 1) if each.value is None]
    place = whole(request, "place", next(iter(unrated), 0))
    turn = items[place - 1] if 1 <= place <= len(items) else None
    text = turn and browser.sample_text(name, turn.item)
    low, high = float(scale.min), float(scale.max)
    keyed = low.is_integer() and high.is_integer() and low >= -9 and high <= 9
    progress = {"place": place, "size": len(items), "left": len(unrated), "error": job.error}
    keys = range(int(low), int(high) + 1) if keyed else None
    return page("rate.html", 200, study, measure=name, scale=scale, turn=turn, text=text, keys=keys, **progress)


def _draw(database_url: str, name: str, measure: str) -> None:
    with Workspace(Settings(database_url)) as workspace:
        study = workspace.study(name)
        study.sample(measure, io.BytesIO())
        Browser(study).sample(measure)  # The first listing of a sample reads the whole study, which no page should.


def draw(request: Request) -> Response:
    browser, name, _ = _scale(request)
    site, study = site_of(request), browser.study
    work = partial(_draw, site.workspace.settings.database_url, study.name, name)
    site.drawing.take((study.id, name), time.monotonic(), work)
    return RedirectResponse(address(study.name, "rate", name), 303)


async def rate(request: Request) -> Response:
    form = await request.form(max_files=0, max_fields=2)
    return await run_in_threadpool(_rate, request, str(form.get("item", "")), str(form.get("rating", "")))


def _rate(request: Request, chosen: str, text: str) -> Response:
    browser, name, _ = _scale(request)
    browser.rate(name, chosen, text)
    items = [each.item for each in browser.sample(name)]
    following = items.index(chosen) + 2
    place = following if following <= len(items) else None
    return RedirectResponse(address(browser.study.name, "rate", name, place=place), 303)
