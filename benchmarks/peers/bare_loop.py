"""The ladder on the official SDKs alone: a thread for each model, with no store, retry or costing."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

work = json.loads(Path(sys.argv[1]).read_text())


def anthropic_round(client, model, histories):
    params = {"model": model, "max_tokens": work["max_tokens"], "system": work["system"]}
    requests = [{"custom_id": str(i), "params": {**params, "messages": said}} for i, said in enumerate(histories)]
    batch = client.messages.batches.create(requests=requests)
    while batch.processing_status != "ended":
        time.sleep(work["poll"])
        batch = client.messages.batches.retrieve(batch.id)
    return {line.custom_id: line.result.message.content[0].text for line in client.messages.batches.results(batch.id)}


def openai_round(client, model, histories):
    path, system = "/v1/chat/completions", {"role": "system", "content": work["system"]}
    params = {"model": model, "max_completion_tokens": work["max_tokens"]}
    lines = [
        json.dumps(
            {"custom_id": str(i), "method": "POST", "url": path, "body": {**params, "messages": [system, *said]}}
        )
        for i, said in enumerate(histories)
    ]
    file = client.files.create(file=("input.jsonl", "\n".join(lines).encode()), purpose="batch")
    batch = client.batches.create(input_file_id=file.id, endpoint=path, completion_window="24h")
    while batch.status != "completed":
        time.sleep(work["poll"])
        batch = client.batches.retrieve(batch.id)
    results = map(json.loads, client.files.content(batch.output_file_id).content.splitlines())
    return {line["custom_id"]: line["response"]["body"]["choices"][0]["message"]["content"] for line in results}


def climb(client, one_round, model):
    items = [item for item in work.get("items", [""]) for _ in range(work["replicates"])]
    histories = [[] for _ in items]
    for turn in work["turns"]:
        for item, said in zip(items, histories, strict=True):
            said.append({"role": "user", "content": turn if said else turn + item})
        for index, text in one_round(client, model, histories).items():
            histories[int(index)].append({"role": "assistant", "content": text})


def connect(model_id):
    provider, model = model_id.split("/")
    if provider == "anthropic":
        import anthropic

        return anthropic.Anthropic(), anthropic_round, model
    import openai

    return openai.OpenAI(), openai_round, model


with ThreadPoolExecutor() as pool:
    for future in [pool.submit(climb, *lane) for lane in list(map(connect, work["models"]))]:
        future.result()
