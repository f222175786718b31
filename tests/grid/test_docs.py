import json

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from batchkit.grid.schema.grid import ExecutionSection, Grid, json_schema
from batchkit.grid.schema.models import EndpointSection, Model, PriceSection
from batchkit.grid.schema.turns import ProbeSection, ScriptedCall, ScriptItem, ToolSection
from tests.docs.examples import ROOT, blocks
from tests.grid.grids import HEAD


def examples(page):
    return [text if text.startswith("name:") else HEAD + text for text in blocks(ROOT / "docs" / page, "yaml")]


def faults(text):
    return [error.message for error in Draft202012Validator(json_schema()).iter_errors(YAML(typ="safe").load(text))]


@pytest.mark.parametrize(
    "text",
    [*examples("grid.md"), *examples("data.md"), *examples("agents.md")],
    ids=lambda text: text.splitlines()[2][:20],
)
def test_each_example_runs_within_its_plan(lab, text):
    lab.write("id,question\nq1,Why?\n", "items.csv")
    lab.write('{"question_id": 1}\n{"question_id": 2}', "question.jsonl")
    lab.write('{"question_id": 2, "reference": "Four."}', "references.jsonl")
    lab.write("Which is a bone?,rib,lung,skin,eye,A\n", "anatomy.csv")
    lab.write("system: Be brief.", "common.yaml")
    lab.write("- user: Hello.", "warm-up.yaml")
    lab.write("def search(arguments):\n    return 'Nothing.'", "tools.py")
    assert faults(text) == []
    text = text.replace("http://localhost:8000/v1", lab.endpoint()["local"]["base_url"])
    plan, status = lab.plan(text), lab.run(text, trust=True).status()
    assert (status["state"], status["failures"]) == ("done", [])
    assert 0 < plan.calls_min <= lab.sim.ledger.requests <= plan.calls_max


def test_the_revision_in_the_guide_keeps_the_first_study(lab):
    revisions = [text for text in examples("writing-a-grid.md") if text.startswith("name: praise")]
    for text, total in zip(revisions, (8, 16), strict=True):
        assert faults(text) == []
        lab.run(text)
        assert lab.sim.ledger.requests == total


def test_the_reference_names_every_key():
    page = (ROOT / "docs/grid.md").read_text()
    sections = (
        Grid,
        ExecutionSection,
        Model,
        PriceSection,
        EndpointSection,
        ScriptItem,
        ProbeSection,
        ToolSection,
        ScriptedCall,
    )
    keys = {field.alias or name for section in sections for name, field in section.model_fields.items()}
    assert {key for key in keys if f"`{key}`" not in page} == set()


def test_the_published_schema_is_current():
    """To renew it: batchkit schema > docs/grid.schema.json"""
    assert json.loads((ROOT / "docs/grid.schema.json").read_text()) == json_schema()


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_the_schema_accepts_each_config(path):
    assert faults(path.read_text()) == []


@pytest.mark.parametrize("typo", ["replicats: 2", "params: {temprature: 1}", "probes: {p: {user: P, afer: each}}"])
def test_the_schema_rejects_a_misspelt_key(typo):
    assert len(faults(f"{HEAD}turns: [{{user: Hi}}]\n{typo}")) == 1
