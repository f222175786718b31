"""Follows the links on Results, and holds each list's count to the number that the page shows."""

import html
import re
from unittest.mock import patch

from starlette.testclient import TestClient

from batchkit import Settings, Workspace
from batchkit.api import Selection
from batchkit.measures.scorer import scoring
from batchkit.report.kept import KeptReadings
from batchkit.report.searching import Search
from batchkit.web.app import create
from batchkit.web.background import Background
from tests.web.samples import settled

LINK = re.compile(r'<a href="(/studies/[^"]+/transcripts\?[^"]+)"(?: title="([^"]*)")?>([^<]*)</a>')


def count_of(page):
    """How many members a list says that it has."""
    return int(re.search(r'id="tally".*?<b>([\d,]+) ', page, re.DOTALL)[1].replace(",", ""))


def claimed(address, title, text):
    """The count that a reader sees in a link, or None if it shows an estimate alone."""
    if "part=missing" in address:
        counts = re.findall(r"(?:^|: |, )([\d,]+)(?: [a-z_ ]+(?=$|[,;(])|$)", text)
    else:
        counts = re.findall(r"\bn = ([\d,]*\d)", title + text) or re.findall(r"^([\d,]+)(?: [a-z]+)?$", text)
    return sum(int(count.replace(",", "")) for count in counts) if counts else None


def follow_every_link(study, results=None):
    """Returns how many addresses there were. Unless the page is given, it is made without its figures.

    Every address is searched as its list would be. To save time, the list's page is drawn once for each kind of number
    in each table.
    """
    with Workspace(Settings(str(study.store.url))) as workspace:
        client = TestClient(create(workspace, None, Background(lambda work: work())), base_url="http://127.0.0.1")
        with patch("batchkit.report.document.sheets_of", return_value=[]):
            results = results or settled(client, f"/studies/{study.name}/results").raise_for_status().text
        claims = {}
        for link in LINK.findall(results):
            address, title, text = map(html.unescape, link)
            claims.setdefault(address, set()).add(claimed(address, title, text))
        assert claims
        examples = {}
        with scoring(study.store, study.id) as scorer:
            readings = KeptReadings(scorer)
            for address, counts in claims.items():
                selection = Selection.from_address(address)
                number = selection.number
                examples.setdefault((number.section, number.name, number.part, number.revision), address)
                if not number.revision:  # An earlier one has only hypotheses, each of which is its own example.
                    search = Search(readings, selection)
                    search.advance()
                    assert counts - {None} == {search.tally().count}, address
        for address in examples.values():
            listed = count_of(client.get(f"{address}&shown=0").raise_for_status().text)
            assert claims[address] - {None} == {listed}, address
    return len(claims)
