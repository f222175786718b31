import gzip
import io
import json
import re

import pytest

from batchkit import build
from batchkit.domain.calls.templates import BoundTemplate
from batchkit.errors import GridError
from batchkit.expr.templates import TemplateMistake
from batchkit.grid.compile.expand import blocks
from batchkit.grid.loading.data import read_table
from batchkit.grid.loading.formats.base import DataFile
from tests.grid.test_rows import save

MODEL = "groq/openai/gpt-oss-120b"


def table(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(DataFile(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'id,q,n\n007,"NA, é",1.10\n'),
        ("a.csv", "\ufeffID;q;n;\r\n007;NA, é;1.10;\r\n;;;\r\n"),
        ("a.csv", 'Questions,,\n\nid, q, n\n007, "NA, é", 1.10'),
        ("a.json", '\ufeff {"data": [{"id": "007", "q": "NA, é", "n": 1.10}]}\n'),
        ("a.tsv", "id\tq\tn\n007\tNA, é\t1.10\n"),
        ("a.jsonl", '{"id": "007", "q": "NA, \\u00e9", "n": 1.10}\r\n\n'),
    ],
)
def test_ordinary_forms_give_the_same_text(tmp_path, name, content):
    assert table(tmp_path, name, content) == {"007": {"id": "007", "q": "NA, é", "n": "1.10"}}


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.csv", "id,q\n1,é\n".encode("cp1252"), ":2: the file is not UTF-8"),
        ("a.csv", "id,q\n1,a,b\n", ":2: this row has 3 cells"),
        ("a.csv", "id,q\n1,a\n1,b\n", ":3: the id `1` is repeated"),
        ("a.csv", 'id,q\n1,"a\n2,b\n', ":2: not valid CSV"),
        ("a.csv", "id,q\n1,a\n,b\n", ":3: this row has no `id`"),
        ("a.jsonl", '[{"id": 1}]', "no list around"),
        ("a.json", '[{"q": "\\ud83d!"}]', "half of a surrogate pair"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, name, content, words):
    with pytest.raises(GridError, match=words):
        table(tmp_path, name, content)


def design(tmp_path, factor, user="Hi.", **more):
    grid = {"name": "data", "models": [MODEL], "factors": {"item": factor}, "turns": [{"user": user}], **more}
    return build(grid, tmp_path)


def sent(given):
    return {node.key: node.prompt.text for block in blocks(given) for node in block.nodes}


def test_rows_without_an_id_are_named_by_content_whatever_their_order_or_format(tmp_path):
    rows = table(tmp_path, "a.csv", "language,code\nIndonesian,id\nThai,th\nThai,th\n")
    assert list(rows) == ["rb6755ad2740d", "r75fb64355951", "r75fb64355951-2"]
    thai, indonesian = '{"code": "th", "language": "Thai"}\n', '{"code": "id", "language": "Indonesian"}\n'
    assert table(tmp_path, "a.jsonl", thai + indonesian + thai) == rows


def test_an_array_keeps_the_spelling_of_its_numbers(tmp_path):
    rows = table(tmp_path, "a.json", '[{"id": 1, "n": [1e5, 0.0000001, -0, 123456789012345678901234]}]')
    assert rows["1"]["n"] == ["1e5", "0.0000001", "-0", "123456789012345678901234"]


def test_a_table_within_a_cell_is_not_taken_for_the_header(tmp_path):
    rows = table(tmp_path, "a.csv", 'q,a\n"Read:\n| id | n |\n| 1 | 2 |",x\nNext?,y\nLast?,z\n')
    assert [row["a"] for row in rows.values()] == ["x", "y", "z"]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "q.csv").write_text("set,n,text\nx,1,One?\nx,2,Two?\n")
    (tmp_path / "bare.csv.gz").write_bytes(gzip.compress(b"1,One?\n2,Two?\n"))
    (tmp_path / "refs.json").write_text('[{"n": 2, "ref": [1.10, true, null, "3"]}, {"n": 9, "ref": []}]')
    (tmp_path / "other.jsonl").write_text('{"key": 1, "text": "Uno?"}')
    (tmp_path / "task.json").write_text('{"about": {"items": [1]}, "tags": ["a"], "items": ["One?"], "n": 1}')
    (tmp_path / "said.tsv").write_text('n\ttext\n1\t"Oh," he said.\n2\t"No."\n')
    save(tmp_path / "q.parquet", [{"text": "One?", "ref": [1, None]}])
    save(tmp_path / "q.xlsx", [{"id": 1, "text": "One?", "ref": 2.5}])
    return tmp_path


USER = "{{ item.text }} {{ item.ref | default('-') | tojson }}"
FORMS = [
    ({"file": "q.csv", "id": "n", "join": "refs.json"}, ['One? "-"', 'Two? [1.1, true, null, "3"]']),
    ({"file": "q.csv", "id": ["set", "n"]}, ['One? "-"', 'Two? "-"']),
    ({"file": "bare.csv.gz", "columns": ["n", "text"]}, ['One? "-"', 'Two? "-"']),
    ({"file": "q.xlsx", "sheet": "Sheet", "id": []}, ["One? 2.5"]),
    ({"file": "task.json", "rows": "items"}, ['One? "-"']),
    ("said.tsv", ['"Oh," he said. "-"', '"No." "-"']),
    ("q.parquet", ["One? [1, null]"]),
]


@pytest.mark.parametrize(("factor", "texts"), FORMS)
def test_each_form_is_sent_and_written_back_out_with_the_same_keys(lab, files, factor, texts):
    assert lab.folder == files
    given = design(
        files, factor, USER, sample={"cells": 2}, exclude=["item == 'x' ~ model"], draws={"d": {"pick": [1, 2]}}
    )
    assert list(sent(given).values()) == texts
    study = lab.workspace.submit(given)
    lab.drive()
    study.write_grid(files / "out")
    plan = lab.plan(files / "out/grid.yaml")
    assert (plan.calls, plan.new_calls, plan.abandoned_calls) == (len(texts), 0, 0)


@pytest.mark.parametrize(
    ("factor", "words"),
    [
        ({"file": "q.csv", "id": "txt"}, "no column `txt`. Did you mean `text`"),
        ({"file": "q.csv", "id": "set"}, "the id `x` is repeated"),
        ({"file": "q.csv", "columns": ["set", "n", "text"]}, "this row is a header"),
        ({"file": "q.csv", "join": "refs.json"}, "name it with `id`"),
        ({"file": "q.csv", "id": "n", "join": {"file": "other.jsonl", "id": "key"}}, "`text` of `1` differs"),
        ({"file": "q.csv", "id": "n", "join": {"file": "other.jsonl", "id": "text"}}, "none of its ids"),
        ({"file": "q.xlsx", "sheet": "Two"}, "no sheet `Two`"),
        ("task.json", "with `rows`: tags, items"),
    ],
)
def test_options_that_do_not_fit_the_file_are_refused(files, factor, words):
    with pytest.raises(GridError, match=words):
        design(files, factor)


@pytest.mark.parametrize("use", ["item", "item[0]", "item | tojson", "item | trim", "item ~ '?'"])
def test_the_made_up_name_of_a_row_is_not_sent_for_its_text(files, use):
    with pytest.raises(GridError, match=r"`item` is a whole row.*set, n, text"):
        design(files, "q.csv", f"Answer: {{{{ {use} }}}}")


def test_a_level_may_still_be_called_file(files):
    assert design(files, {"file": {"x": "1"}, "web": ""}).level_names("item") == ["file", "web"]


@pytest.mark.parametrize(
    "use", ["item.ref", "'a' ~ item.ref", "item.ref | trim", "[item.ref] | join", "item.ref.strip()"]
)
def test_a_list_is_never_sent_as_python_spells_it(files, use):
    with pytest.raises(GridError, match=r"a list is used as text: \[1, null\]"):
        sent(design(files, "q.parquet", f"{{{{ {use} }}}}"))


def test_a_judge_gets_the_files_own_values_and_no_list_as_text(lab, files):
    def judged(prompt):
        judge = {"models": [MODEL], "prompt": f"{{{{ reply }}}} {prompt}", "answer": "boolean"}
        return design(files, "q.parquet", measures={"ok": {"judge": judge}})

    for use in ("item.ref", "item['ref']"):
        with pytest.raises(GridError, match="a list is used as text"):
            sent(judged(f"{{{{ {use} }}}}"))
    heard = []
    lab.sim.config.reply = lambda prompt: heard.append(repr(prompt)) or '{"answer": true}'
    lab.workspace.submit(judged("Key: {{ item.ref | tojson }}"))
    lab.drive()
    assert "Key: [1, null]" in heard[-1]


def test_plan_names_blank_rows_and_totals_until_they_are_left_out(lab):
    lab.write("id,question,hint,weight\nq1,Why?,,2\nq2, ,,3\nTotal,,,5\n", "a.csv")
    user = "Answer: {{ item.question }}{% if item.hint %} {{ item.hint }}{% endif %}"

    def notes(**more):
        return [
            note for note in lab.workspace.plan(design(lab.folder, "a.csv", user, **more)).notes if "`item`" in note
        ]

    blank, total = notes()
    assert "`question` is blank in rows 2 (`q2`), 3 (`Total`)" in blank
    assert "row 3 (`Total`) of `item` is a total" in total
    assert notes(exclude=json.loads(blank.partition("exclude: ")[2])) == []


def test_a_ratings_file_may_have_capitals_and_decimal_commas(lab):
    rated = {"warm": {"rated": {"min": 1, "max": 5, "sample": 1}}}
    study = lab.run({"name": "rated", "models": [MODEL], "turns": [{"user": "Hi."}], "measures": rated})
    sample = io.BytesIO()
    study.sample("warm", sample)
    item = sample.getvalue().decode().splitlines()[1].partition(",")[0]
    assert study.rate("warm", lab.write(f"ID;Rating\n{item};1,5\n", "ratings.csv")) == (1, 1)
    assert [row["value"] for row in lab.rows(study, "measures")] == [1.5]


def test_a_template_that_the_release_stored_still_prints_its_lists():
    context = {"item": {"value": {"choices": ["x", "it's"], "meta": {"k": ["1"]}}}}
    stored = {"source": "{{ item.choices }} {{ item.meta }} {{ reply }}", "context": context}
    assert BoundTemplate.from_stored(stored).render(reply="Hi") == """['x', "it's"] {'k': ['1']} Hi"""
    nested = {"source": "{{ item.meta['k'] }}", "context": context}
    assert BoundTemplate.from_stored(nested).render() == "['1']"
    with pytest.raises(TemplateMistake, match="a list is used as text"):
        BoundTemplate("{{ arguments.paths }}", context).render(arguments={"paths": ["a"]})


@pytest.mark.parametrize("user", ["Hi.", "{{ item }}", "{{ item.question }}", "{{ item.question | default('') }}"])
@pytest.mark.parametrize("rows", ["Why?\nWhen?\nHow?\n", "1,red\n2,green\n3,blue\n"])
def test_a_file_with_no_header_is_refused_with_a_remedy_that_keeps_its_first_row(lab, rows, user):
    lab.write(rows, "a.csv")
    with pytest.raises(GridError, match="seems to have no header") as raised:
        design(lab.folder, "a.csv", user)
    remedy = re.search(r"yourself: (\{.*?\})", str(raised.value))[1]
    planned = lab.plan(f"{{name: a, models: [{MODEL}], factors: {{item: {remedy}}}, turns: [{{user: Hi.}}]}}")
    assert planned.cells == 3
    assert lab.workspace.plan(design(lab.folder, {"file": "a.csv", "id": []})).cells == 2


@pytest.mark.parametrize(
    ("rows", "factor", "user", "remark"),
    [
        ("cat\ndog\n", "a.csv", "Hi.", "the row `cat` is taken for the names of its columns"),
        ("pet\ndog\n", "a.csv", "{{ item.pet }}", None),
        ("id\ndog\n", "a.csv", "{{ item }}", None),
        ("Which pet?,2020\ndog,3\n", "a.csv", "{{ item['Which pet?'] }}", None),
        ("Pet\ndog\n", {"file": "a.csv", "columns": ["pet"]}, "{{ item.pet }}", "looks like a header, and is run"),
        ("Why?,A\nHow?,B\n", {"file": "a.csv", "columns": ["q", "A"]}, "{{ item.q }}", None),
    ],
)
def test_plan_remarks_on_a_first_row_that_may_be_mistaken(lab, rows, factor, user, remark):
    lab.write(rows, "a.csv")
    notes = [note for note in lab.workspace.plan(design(lab.folder, factor, user)).notes if "header" in note]
    assert [remark in note for note in notes] == ([True] if remark else [])
