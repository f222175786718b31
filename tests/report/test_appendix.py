"""A report that includes transcripts leads from each number to its own conversations, and says what it left out."""

import re
from collections import Counter

import pytest

from batchkit import InputError
from tests.lab import ladder


def parts(page):
    """The page's lists and conversations, by their ids."""
    found = re.split(r'<section class="card (?:conversation )?behind" id="([^"]+)">', page)[1:]
    return dict(zip(found[::2], found[1::2], strict=True))


def test_each_number_leads_to_its_conversations_within_the_size(lab):
    lab.sim.config.reply = lambda prompt: f"{7 if 'warm' in prompt.messages[0][1] else 1}\n\n<b>" + "so " * 300
    grid = ladder(replicates=10, factors={"tone": ["warm", "curt"]})
    grid["turns"] = [{"user": "A {{ tone }} word."}, {"id": "last", "user": "From 1 to 7?"}]
    grid["params"] = {"max_tokens": 2000}
    grid["measures"] = {"rating": {"of": "last", "number": {"min": 1, "max": 7}}}
    grid["comparisons"] = {"better": {"among": "tone", "judges": ["self"], "prompt": "{{ a }} {{ b }} A or B?"}}
    grid["analyses"] = {"means": {"mean": "rating", "by": "tone"}, "pairs": {"comparison": "better"}}
    study = lab.run(grid)
    bare = study.document().html()
    assert parts(bare) == {}

    whole = study.document(transcripts_mb=1).html()
    assert "all 20 conversations" in whole
    assert "<b>so" not in whole
    for mean, tone in (("7.00", "warm"), ("1.00", "curt")):
        listed = parts(whole)[re.search(rf'href="#(\w+)">{mean}<', whole)[1]]
        names = re.findall(r'href="#([\w-]+)-turn-2"', listed)
        assert sorted(names) == [each["conversation"] for each in sorted_by_name(study, tone)]
        assert all(f"A {tone} word." in parts(whole)[name] for name in names)

    some = study.document(transcripts_mb=0.03).html()
    tones = Counter(re.findall(r"A (warm|curt) word", some))
    assert min(tones["warm"], tones["curt"]) >= 2
    assert f"This file has {tones.total()} of the 20 conversations" in some
    assert f"10 observations, of which this file leaves out {10 - tones['warm']}." in some
    assert 20_000 < len(some[some.index('id="n0"') :].encode()) <= 30_000
    for page in (whole, some):
        assert set(re.findall(r'href="#([^"]+)"', page)) <= set(re.findall(r' id="([^"]+)"', page))
    with pytest.raises(InputError, match="200 MB"):
        study.document(transcripts_mb=-1)


def sorted_by_name(study, tone):
    return sorted(study.transcripts(where=f'tone == "{tone}"'), key=lambda each: each["conversation"])
