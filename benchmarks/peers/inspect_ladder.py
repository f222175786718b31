"""The ladder on Inspect."""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval_set
from inspect_ai.dataset import Sample
from inspect_ai.model import BatchConfig, ChatMessageSystem, ChatMessageUser
from inspect_ai.solver import solver

work = json.loads(Path(sys.argv[1]).read_text())
size = work["replicates"]


@solver
def climb():
    async def solve(state, generate):
        state = await generate(state)
        for turn in work["turns"][1:]:
            state.messages.append(ChatMessageUser(content=turn))
            state = await generate(state)
        return state

    return solve


opening = [ChatMessageSystem(content=work["system"]), ChatMessageUser(content=work["turns"][0])]
finished, _ = eval_set(
    Task(dataset=[Sample(input=opening)], solver=climb(), name="ladder"),
    log_dir="logs",
    model=work["models"],
    epochs=size,
    max_samples=size,
    max_connections=size,
    max_tokens=work["max_tokens"],
    batch=BatchConfig(size=size, tick=work["poll"], send_delay=0.5),
    display="none",
)
sys.exit(not finished)
