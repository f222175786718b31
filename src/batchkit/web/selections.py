"""The list of a selection, and the way through it from one conversation to the next."""

import math
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from batchkit.api import InputError, Study
from batchkit.api.browser import Member, NotFitted, Selection, Speaker, Walk
from batchkit.web.site import address, page, selection_of, site_of, waiting, whole

PAGE = 25  # Lines that are added to a list at a time.
SEARCH_SECONDS = 0.04  # After this long, a search gives what it has found, and the page asks for more.
_MOST_LINES = 200  # That one answer holds.
_CHOICES = 100  # A factor with more levels is typed.


@dataclass(frozen=True)
class Links:
    """The addresses of a selection's pages. With `across`, a member opens side by side."""

    study: str
    selection: Selection
    across: str | None = None

    def listed(self, **more: object) -> str:
        return address(self.study, "transcripts", **self.selection.parameters(), **more)

    def line(self, position: int) -> str:
        """The list, as far as this member's line."""
        shown = math.ceil(position / PAGE) * PAGE
        return f"{self.listed(shown=shown if shown > PAGE else None)}#n-{position}"

    def member(self, member: Member) -> str:
        own = {**self.selection.parameters(), "n": member.position}
        if self.across:
            return address(self.study, "transcripts", member.name, "beside", across=self.across, **own)
        return address(self.study, "transcripts", member.name, **own) + (f"#turn-{member.turn}" if member.turn else "")


@dataclass(frozen=True)
class WalkBar:
    """What a conversation's page shows of the selection that it was reached from. Its links keep `carried`."""

    place: Walk | None  # None while the selection waits for the results.
    links: Links
    carried: dict[str, object]


def transcripts(request: Request) -> Response:
    """The lines from `skip` to `shown`. With `more`, it carries on a search, even if the study has changed since."""
    site = site_of(request)
    study, selection = site.study(request), selection_of(request)
    browser = site.searcher(study, selection.revision)
    choices = browser.choices()
    form = {
        "factors": {name: own if len(own) <= _CHOICES else None for name, own in choices.levels.items()},
        "choices": choices,
        "speakers": list(Speaker),
        "kept": Selection(number=selection.number, failure=selection.failure).parameters(),
    }
    shared = {"form": form, "selection": selection, "links": Links(study.name, selection), "labels": choices.labels}
    shown = whole(request, "shown", PAGE)
    skip = max(whole(request, "skip"), shown - _MOST_LINES)
    try:
        found = browser.search(selection, skip, shown, SEARCH_SECONDS, afresh="more" not in request.query_params)
    except NotFitted as slow:
        return waiting(study, site.results(study), "Transcripts", f"Fitting the probe of {', '.join(slow.measures)}")
    except InputError as error:
        return page("transcripts.html", 400, study, **shared, mistake=str(error), found=None)
    return page("transcripts.html", 200, study, **shared, mistake=None, found=found, skip=skip, shown=shown, step=PAGE)


def walk(request: Request, study: Study, name: str, across: str | None = None) -> WalkBar:
    """Where the conversation of this name stands in the address's selection, which by default is all of them."""
    selection = selection_of(request)
    try:
        place = (
            site_of(request)
            .searcher(study, selection.revision)
            .walk(selection, name, whole(request, "n"), SEARCH_SECONDS)
        )
    except NotFitted:
        place = None
    carried = {**selection.parameters(), "n": place and place.position}
    return WalkBar(place, Links(study.name, selection, across), {key: each for key, each in carried.items() if each})
