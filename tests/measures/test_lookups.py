"""The quick ways to look rows up give what a join gives."""

import random

import polars as pl
import pytest

from batchkit.measures.columns import looked_up, rows_without


@pytest.mark.parametrize("on", [["id"], ["id", "rule"]])
def test_lookups_agree_with_joins(on):
    chance = random.Random(0)

    def frame(ids):
        rules = [chance.choice([1, 2**63]) for _ in ids]
        return pl.DataFrame({"id": ids, "rule": rules}, {"id": pl.Int64, "rule": pl.UInt64})

    for _ in range(150):
        pool = [2**60 + step * chance.choice([1, 2**20]) for step in range(8)]
        wanted, known = chance.choices(pool, k=chance.randrange(12)), chance.sample(pool, chance.randrange(8))
        rows, table = (frame(sorted(ids) if chance.random() < 0.8 else ids) for ids in (wanted, known))
        table = table.select(on).with_row_index("value")
        assert looked_up(rows, table, on).equals(rows.join(table, on=on, how="left", maintain_order="left"))
        assert rows_without(rows, table, on).sort(pl.all()).equals(rows.join(table, on=on, how="anti").sort(pl.all()))
