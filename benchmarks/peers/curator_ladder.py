"""The ladder on Curator, which takes one turn of one model at a time."""

import json
import os
import sys
from pathlib import Path

from bespokelabs import curator

work = json.loads(Path(sys.argv[1]).read_text())


class Turn(curator.LLM):
    def prompt(self, row):
        return row["messages"]

    def parse(self, row, response):
        return {"n": row["n"], "messages": [*row["messages"], {"role": "assistant", "content": response}]}


for model_id in work["models"]:
    provider, model = model_id.split("/")
    cap = "max_tokens" if provider == "anthropic" else "max_completion_tokens"
    rows = [{"n": n, "messages": [{"role": "system", "content": work["system"]}]} for n in range(work["replicates"])]
    for turn in work["turns"]:
        llm = Turn(
            model_name=model,
            backend=provider,
            batch=True,
            generation_params={cap: work["max_tokens"]},
            backend_params={"base_url": os.environ[f"{provider.upper()}_BASE_URL"], "batch_check_interval": 1},
        )
        asked = [{"n": row["n"], "messages": [*row["messages"], {"role": "user", "content": turn}]} for row in rows]
        rows = llm(asked).dataset.to_list()
