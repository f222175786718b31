import csv
from xml.etree import ElementTree

from tests.lab import ladder


def test_a_report_is_written_as_one_page_with_each_figure_and_its_numbers(lab, command):
    lab.sim.config.reply = lambda prompt: "Yes."
    analyses = {"says_yes": {"rate": "agrees", "by": "model", "where": {"tone": "warm"}}}
    lab.run(ladder(turns=1, factors={"tone": ["warm"]}, measures={"agrees": {"match": "Yes"}}, analyses=analyses))
    assert "not report.pdf" in command("report", "study", "-o", "report.pdf", status=2).stderr

    said = command("report", "study", "-o", "report.html", "--figures", "paper/figures")
    assert (said.stdout, said.stderr.strip()) == ("", "Wrote report.html and 3 files in paper/figures.")
    page, folder = (lab.folder / "report.html").read_text(encoding="utf-8"), lab.folder / "paper" / "figures"
    assert "100.0%" in page
    assert [part for part in ("<script", "<link", 'href="/', "http://") if part in page] == []
    assert {"Says yes", "Agrees (%)"} <= set(ElementTree.parse(folder / "says_yes.svg").getroot().itertext())
    assert (folder / "says_yes.pdf").read_bytes().startswith(b"%PDF")
    (row,) = csv.DictReader((folder / "says_yes.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (float(row["estimate"]), row["n"], row["missing"], row["pilot"]) == (1, "4", "0", "false")


def test_a_pilots_files_say_so_and_text_that_no_font_has_is_warned_of(lab, command):
    measures = {"agrees": {"label": "Agrees \U00018d00", "match": "Yes"}}  # A rare sign of Tangut.
    command("submit", lab.write(ladder(turns=1, measures=measures)), "--pilot", "2", "--yes")
    said = command("report", "study", "--figures", "figures")
    assert "No installed font has some characters of agrees" in said.stderr
    (row,) = csv.DictReader((lab.folder / "figures" / "agrees.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (row["pilot"], row["notes"]) == ("true", "From a pilot.")
    assert "From a pilot." in (lab.folder / "figures" / "agrees.svg").read_text(encoding="utf-8")
