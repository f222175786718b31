"""What a newcomer gets wrong, and the message that puts it right."""

import pytest

from batchkit import GridError
from tests.lab import ladder


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"turns": [{"user": "{{ story.True Cause }}"}]}, "write story['True Cause']"),
        ({"turns": [{"user": "{{ story.Cause of it | upper }}"}]}, "write story['Cause of it']"),
        ({"turns": [{"user": "Hi", "when": "story.True Cause == 'x'"}]}, "write story['True Cause']"),
        ({"turns": [{"user": "{{ story.id if story.id else 1 2 }}"}]}, "To send braces"),
        ({"turns": [{"user": "{{ story.true_cause }}"}]}, "the level `1` has no `true_cause`"),
        ({"temperature": 1}, "It goes under `params`"),
        ({"turns": [{"user": "Hi", "max_tokens": 5}]}, "It goes under `params`"),
        ({"analyses": {"a": {"rate": "mood == 'Fine'"}}}, "never `Fine`. Did you mean `fine`?"),
        ({"analyses": {"a": {"rate": "mood == 'No'"}}}, "never `No`. Did you mean `no`?"),
    ],
)
def test_a_mistake_in_a_grid_comes_with_its_remedy(lab, change, advice):
    lab.write("id,True Cause\n1,illness\n", "stories.csv")
    grid = ladder(factors={"story": "stories.csv"}, measures={"mood": {"choice": ["fine", "no"]}})
    with pytest.raises(GridError) as raised:
        lab.workspace.plan(lab.design(grid | change))
    assert advice in str(raised.value)


def test_a_file_that_cannot_be_read_is_not_also_said_to_lack_its_columns(lab):
    (lab.folder / "stories.csv").write_bytes("id,place\n1,café\n".encode("cp1252"))
    analyses = {"a": {"mean": "a", "by": ["story.place"]}}
    with pytest.raises(GridError) as raised:
        lab.design(ladder(factors={"story": "stories.csv"}, measures={"a": {"count": ["a"]}}, analyses=analyses))
    (mistake,) = raised.value.mistakes
    assert "CSV UTF-8" in mistake.message


def test_commands_lead_from_a_pilot_to_a_file_that_a_spreadsheet_opens(lab, command):
    lab.write("id\n1\n2\n", "stories.csv")
    grid = ladder(["groq"], turns=1, replicates=2, factors={"story": "stories.csv"}, measures={"a": {"count": ["a"]}})
    file = lab.write(grid | {"hypotheses": {"h": {"mean": "a", "above": 0}}})
    assert "submit again without --pilot" in command("submit", file, "--yes", "--pilot", 1).stderr
    assert "--pilot" not in command("submit", file, "--yes").stderr
    assert "not the name of its file" in command("report", "grid.yaml", status=2).stderr
    assert "n = 4 in 2 units (story)" in command("report", "study").stdout
    assert "data.csv" in command("export", "study", "-o", "data.XLSX", status=2).stderr
    assert not (lab.folder / "data.XLSX").exists()
    assert "Wrote the table turns to data.csv" in command("export", "study", "-o", "data.csv").stderr
