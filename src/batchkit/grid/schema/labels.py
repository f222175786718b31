"""The schema of `labels`: what readers are shown in place of a grid's names. No call or reading depends on them."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from batchkit.grid.schema.fields import Section

ShownAs = Annotated[str, Field(max_length=200)]


class LabelSection(Section):
    label: ShownAs = ""
    values: dict[str, ShownAs] = Field(default_factory=dict)
    """Words for levels, for answers, or for the ends of a scale."""


LabelEntry = Annotated[
    LabelSection,
    BeforeValidator(
        lambda given: given if isinstance(given, dict | LabelSection) else {"label": given},
        json_schema_input_type=str | LabelSection,
    ),
]
