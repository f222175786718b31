"""A search of the text finds the same turns whichever way the texts are read."""

from batchkit.api import Filter, Selection
from batchkit.report.selection import Speaker
from tests.lab import ladder

REPLIES = {"plain": "A STRAßE? No: a Street.", "accents": "ÉTÉ in the STREET", "nul": "one\0two", "other": "Nothing."}


def test_a_search_ignores_case_and_reads_messages_that_were_made_from_replies(lab):
    lab.sim.config.reply = lambda prompt: REPLIES.get(prompt.messages[-1][1], "Quiet Street.")
    turns = [{"id": "first", "user": "{{ case }}"}, {"user": "You said <{{ replies.first }}>"}]
    study = lab.run(ladder(replicates=1, factors={"case": list(REPLIES)}) | {"turns": turns})

    def found(text, speaker):
        return [each["factors"]["case"] for each in study.selected(Selection(Filter(text=text, speaker=speaker)))]

    for speaker in Speaker:
        assert found("the street", speaker) == found("été", speaker) == ["accents"]
        assert found("nOTHING", speaker) == ["other"]
        assert found("e\0t", speaker) == ["nul"]
    assert found("street", Speaker.USER) == ["plain", "accents"]
    assert found("<a stra", Speaker.ANYONE) == found("PLAIN", Speaker.USER) == ["plain"]
    assert found("<a stra", Speaker.MODEL) == found("replies.first", Speaker.ANYONE) == []
