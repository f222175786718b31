"""Under `draws`, each replicate is stored as a cell of its own. The pages still show one cell."""

import html
import re
from urllib.parse import urlencode

from tests.web.samples import grid, settled


def test_a_drawn_conversation_has_its_neighbours_and_each_number_its_conversations(lab, visit):
    draws = {"order": {"shuffle": ["a", "b"]}}
    analyses = {"orders": {"rate": "marked", "by": ["order"]}}
    study, client = lab.run(grid(replicates=4, draws=draws, analyses=analyses)), visit()
    conversations = list(study.transcripts())
    second = next(each for each in conversations if each["replicate"] == 2)
    address = f"/studies/study/transcripts/{second['conversation']}"
    cell = urlencode({f"by.{name}": second["factors"][name] for name in ("tone", "ending")})
    page = html.unescape(settled(client, f"{address}?{cell}").text)
    assert "replicate 2 of 4" in page
    assert second["factors"]["order"] in page
    assert set(re.findall(rf"{address[:-1]}(\d)\?\S+\" data-key", page)) == {"1", "3"}
    for across in ("(arms)", "tone"):
        beside = settled(client, f"{address}/beside?across={across}").raise_for_status().text
        assert len(set(re.findall(r"transcripts/(c\w+)-2", beside))) > 1

    for row in study.report()["analyses"][0]["rows"]:
        found = {each["factors"]["order"] for each in study.transcripts(where=row["where"])}
        assert found == {row["group"]["order"]}
    assert "was a list in random order" in settled(client, "/studies/study/results").text
