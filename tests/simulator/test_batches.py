import json

import pytest

from batchkit.simulator import Every, Faults


def failure(call, *args, **kwargs):
    """The HTTP status and message of the error that an SDK call raises."""
    with pytest.raises(Exception) as caught:
        call(*args, **kwargs)
    error = caught.value
    return getattr(error, "status_code", None) or getattr(error, "code", None), str(error)


def answered(results):
    return {custom_id: response_id for custom_id, response_id in results if response_id}


def billed(sim):
    return {entry.custom_id: entry.response_id for entry in sim.ledger.entries}


def test_a_reply_callback_can_read_the_ledger(sim, sdk, provider):
    sim.config.reply = lambda _: f"After {sim.ledger.requests}."
    results = sdk.results(provider, sdk.submit(provider))
    assert answered(results) == billed(sim)
    assert [entry.text for entry in sim.ledger.entries] == [f"After {count}." for count in range(4)]


def test_a_batch_comes_back_shuffled_and_is_billed_once_however_often_it_is_read(sim, sdk, provider):
    batch = sdk.submit(provider)
    assert sim.ledger.requests == 4
    results = sdk.results(provider, batch)
    assert results == sdk.results(provider, batch)
    assert [custom_id for custom_id, _ in results] != ["c0", "c1", "c2", "c3"]
    assert answered(results) == billed(sim)
    assert len({entry.text for entry in sim.ledger.entries}) == sim.ledger.requests == 4


def test_a_cancel_keeps_and_bills_only_the_finished_part(sim, sdk, clock, provider):
    sim.config.batch_seconds = 100
    batch = sdk.submit(provider)
    clock.now += 50
    sdk.cancel(provider, batch)
    clock.now += 100
    assert answered(sdk.results(provider, batch)) == billed(sim)
    assert (sim.ledger.requests, len(sim.cancels)) == (2, 1)


def test_openai_shows_progress_and_anthropic_does_not(sim, sdk, clock):
    sim.config.batch_seconds = 100
    shown, hidden = sdk.submit("openai"), sdk.submit("anthropic")
    clock.now += 75
    assert sdk.get("openai", shown).request_counts.completed == 3
    assert sdk.get("anthropic", hidden).request_counts.processing == 4


def test_an_expired_batch_keeps_half_except_on_gemini(sim, sdk, provider):
    sim.config.faults.expire = 1
    results = sdk.results(provider, sdk.submit(provider))
    assert (len(results), len(answered(results))) == ((0, 0) if provider == "google" else (4, 2))
    assert answered(results) == billed(sim)


def test_stalled_lines_hold_the_batch_until_it_expires(sim, sdk, clock):
    sim.config.faults = Faults(stall=1, stall_seconds=200_000)
    batch = sdk.submit("openai")
    assert sdk.get("openai", batch).status == "in_progress"
    clock.now += 300_000
    assert (sdk.get("openai", batch).status, sim.ledger.requests) == ("expired", 3)


@pytest.mark.parametrize(
    ("fault", "status", "bought"),
    [("create_accepted_500", 500, 4), ("create_accepted_dropped", None, 4), ("create_refused_500", 500, 0)],
)
def test_a_failed_create_may_still_have_bought_the_batch(sim, sdk, provider, fault, status, bought):
    sim.config.faults = Faults(**{fault: 1})
    assert failure(sdk.submit, provider)[0] == status
    assert sim.ledger.requests == bought


def test_lists_page_in_each_providers_own_way(sim, sdk, clock, provider):
    sim.config.page_size = 2
    made = [sdk.submit(provider, 1) for _ in range(3)]
    sim.config.faults.list_delay = 10
    sdk.submit(provider, 1)
    if provider == "groq":
        first = sdk.groq.batches.list(extra_query={"after": made[1]})
        listed = first.data + sdk.groq.batches.list(extra_query={"cursor": first.paging["next_cursor"]}).data
    else:
        listed = list(sdk.batches(provider).list())
    assert [batch.name if provider == "google" else batch.id for batch in listed] == made[::-1]


def test_a_strangers_batch_is_readable_but_not_on_our_bill(sim, sdk, provider):
    sim.config.faults.stranger_at_create = 1
    sdk.submit(provider, 3)
    sim.add_stranger(provider, 3)
    for stranger in sim.strangers:
        name = f"batches/{stranger.id}" if provider == "google" else stranger.id
        assert sorted(answered(sdk.results(provider, name))) == ["request-0", "request-1", "request-2"]
    assert (len(sim.strangers), len(sim.batches), sim.ledger.requests) == (2, 1, 3)


def test_a_batch_is_not_found_for_a_while_or_with_another_key(sim, sdk, provider):
    batch = sdk.submit(provider)
    sim.config.faults.batch_not_found = 1
    assert failure(sdk.get, provider, batch)[0] == 404
    assert len(sdk.results(provider, batch)) == 4
    assert failure(sdk.with_key("other").get, provider, batch)[0] == 404


def test_downloads_break_off_and_results_are_deleted_in_time(sim, sdk, clock, provider):
    batch = sdk.submit(provider)
    sim.config.faults.download_broken = 1
    assert failure(sdk.download, provider, batch)[0] is None
    assert len(sdk.results(provider, batch)) == 4
    clock.now += 50 * 86_400
    assert failure(sdk.download, provider, batch)[0] == 404


def test_damaged_results_hold_exactly_the_billed_replies(sim, sdk):
    sim.config.faults = Faults(
        line_error=0.1, line_status_0=0.1, line_missing=0.1, line_not_json=0.1, line_repeated=0.1, line_unknown=0.1
    )
    raw = sdk.download("openai", sdk.submit("openai", 200)).splitlines()
    lines = [json.loads(line) for line in raw if line.endswith(b'"error":null}')]
    ours = [line for line in lines if line["custom_id"].startswith("c")]
    assert len({line["custom_id"] for line in ours}) < len(ours) < len(lines) < len(raw)
    assert {line["response"]["status_code"] for line in ours} == {0, 200, 500}
    assert answered((line["custom_id"], line["response"]["body"].get("id")) for line in ours) == billed(sim)


def test_a_completed_batch_can_lack_its_output_and_miscount(sim, sdk):
    sim.config.faults = Faults(no_output_file=1, wrong_counts=1, line_error=0.5)
    batch = sdk.get("openai", sdk.submit("openai", 20))
    assert (batch.status, batch.output_file_id, batch.request_counts.failed) == ("completed", None, 0)
    assert batch.error_file_id
    assert sim.ledger.requests == 0


def test_a_full_queue_shows_in_each_providers_form(sim, sdk):
    sim.config.faults = Faults(queue_tokens=5)
    error = sdk.get("openai", sdk.submit("openai")).errors.data[0]
    assert (error.code, "Limit: 5 " in error.message) == ("token_limit_exceeded", True)
    assert failure(sdk.submit, "google")[0] == 429
    sim.config.batch_seconds, sim.config.faults = 10, Faults(queue_requests=6)
    sdk.submit("anthropic")
    assert failure(sdk.submit, "anthropic")[0] == 429
    assert sim.ledger.requests == 0


def test_credit_runs_out_at_create_or_on_each_line(sim, sdk, provider):
    sim.config.faults = Faults(credit_out="usual")
    assert failure(sdk.submit, provider)[0] == {"anthropic": 400, "openai": 429, "google": 402, "groq": 400}[provider]
    sim.config.faults.credit_out_at = ["line"]
    assert [reply for _, reply in sdk.results(provider, sdk.submit(provider))] == [None] * 4
    assert sim.ledger.requests == 0


def test_faults_can_be_periodic_and_limited_to_a_provider(sim, sdk):
    sim.config.faults = Faults(provider="anthropic", rate_limited=Every(2))
    sdk.submit("anthropic")
    sdk.submit("openai")
    assert failure(sdk.submit, "anthropic")[0] == 429
    assert [request.status for request in sim.requests] == [200, 200, 200, 429]


def test_a_bad_key_is_refused(sim, sdk, provider):
    sim.config.keys = ["right"]
    assert failure(sdk.submit, provider)[0] == (400 if provider == "google" else 401)
    sdk.with_key("right").submit(provider)


def test_uploads_fill_the_quota_until_they_are_deleted(sim, sdk):
    sim.config.faults = Faults(storage_bytes=30, delete_fails=1)
    file = sdk.upload("openai", ["x" * 20])
    assert "quota" in failure(sdk.upload, "openai", ["x" * 20])[1]
    assert failure(sdk.openai.files.delete, file)[0] == 500
    sdk.openai.files.delete(file)
    name = sdk.upload("google", ["x" * 20])
    assert failure(sdk.upload, "google", ["x" * 20])[0] == 429
    assert [file.name for file in sdk.google.files.list()] == [name]
    sdk.google.files.delete(name=name)
    assert sim.files == []


def test_an_unknown_field_fails_its_line_only_when_the_batch_ends(sim, sdk, provider):
    assert b"colour" in sdk.download(provider, sdk.submit(provider, colour="red"))
    assert sim.ledger.requests == 0


@pytest.mark.parametrize("ids", [["a:b"], ["x" * 65], ["a", "a"]])
def test_anthropic_rejects_bad_custom_ids_at_create(sdk, ids):
    requests = [{"custom_id": custom_id, "params": {}} for custom_id in ids]
    status, message = failure(sdk.anthropic.messages.batches.create, requests=requests)
    assert (status, "custom_id" in message) == (400, True)


def test_caps_on_count_and_bytes_hold(sim, sdk):
    sim.config.max_batch_requests = 3
    assert failure(sdk.submit, "anthropic")[0] == 400
    assert sdk.get("openai", sdk.submit("openai")).status == "failed"
    sim.config.max_batch_bytes = 50
    assert [failure(sdk.submit, name, 1)[0] for name in ("anthropic", "openai", "google")] == [413, 413, 400]


def test_openai_fails_a_file_that_mixes_models(sdk):
    url = "/v1/responses"
    lines = [
        {"custom_id": model, "method": "POST", "url": url, "body": {"model": model, "input": "Hi"}}
        for model in ("gpt-5.5", "gpt-5.4-mini")
    ]
    batch = sdk.openai.batches.create(input_file_id=sdk.upload("openai", lines), endpoint=url, completion_window="24h")
    assert batch.status == "validating"
    assert sdk.get("openai", batch.id).errors.data[0].code == "mismatched_model"


def test_gemini_runs_inline_batches_in_order(sim, sdk):
    sim.config.reply = lambda prompt: prompt.messages[-1][1].upper()
    job = sdk.google.batches.create(model="gemini-3.5-flash", src=[{"contents": text} for text in "abc"])
    responses = sdk.get("google", job.name).dest.inlined_responses
    assert [item.response.text for item in responses] == ["A", "B", "C"]


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_gemini_embeds_by_batch_into_a_file_that_cannot_be_deleted(sim, sdk):
    request = {"content": {"parts": [{"text": "Hello"}]}, "outputDimensionality": 8}
    file = sdk.upload("google", [{"key": "a", "request": request}])
    job = sdk.google.batches.create_embeddings(model="gemini-embedding-2", src={"file_name": file})
    assert len(json.loads(sdk.download("google", job.name))["response"]["embedding"]["values"]) == 8
    assert failure(sdk.google.files.delete, name=sdk.get("google", job.name).dest.file_name)[0] == 400
