import csv
from xml.etree import ElementTree

from tests.lab import ladder


def test_a_report_is_written_as_one_page_with_each_figure_and_its_numbers(lab, command):
    lab.sim.config.reply = lambda prompt: "Yes."
    analyses = {"says_yes": {"rate": "agrees", "by": "model", "where": {"tone": "warm"}}}
    lab.run(ladder(turns=1, factors={"tone": ["warm"]}, measures={"agrees": {"match": "Yes"}}, analyses=analyses))
    assert "not report.pdf" in command("report", "study", "-o", "report.pdf", status=2).stderr

    said = command("report", "study", "-o", "report.html", "--figures", "paper/figures")
    assert (said.stdout, said.stderr.strip()) == ("", "Wrote report.html and 2 files in paper/figures.")
    page, folder = (lab.folder / "report.html").read_text(encoding="utf-8"), lab.folder / "paper" / "figures"
    assert "100.0%" in page
    assert [part for part in ("<script", "<link", 'href="/', "http://") if part in page] == []
    assert {"Says yes", "rate of agrees, where tone is warm"} <= set(
        ElementTree.parse(folder / "says_yes.svg").getroot().itertext()
    )
    (row,) = csv.DictReader((folder / "says_yes.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (float(row["estimate"]), row["n"], row["missing"]) == (1, "4", "0")
