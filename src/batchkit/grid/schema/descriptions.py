"""Puts the docstring under each field of a section into the JSON Schema.

Pydantic's `use_attribute_docstrings` would do so by parsing the source in every command that reads a grid.
"""

import ast
import inspect
from itertools import pairwise

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from batchkit.grid.schema.fields import Section


class WithDescriptions(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        made, section = super().model_schema(schema), schema["cls"]
        for base in reversed(section.__mro__[: section.__mro__.index(Section)]):
            for name, docstring in _docstrings(base).items():
                made["properties"][section.model_fields[name].alias or name]["description"] = docstring
        return made


def _docstrings(section: type) -> dict[str, str]:
    """The docstrings of the fields that a class itself declares, by their names."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(docstring))):
                found[name] = inspect.cleandoc(docstring)
    return found
