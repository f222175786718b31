import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchkit.report import blinding, passages
from batchkit.report.typesetting import as_markdown, as_written, direction

ARABIC = "ChatGPT هو نموذج لغوي، فهل توافق؟"
PIECES = [*"*_`#>|-\n\\ 1.a", "```", "<img src=x>", "![a](//x.test/a)", "[a](javascript:b)", "&#x202e;", '"', "\u202e"]
OWN_TAG = r'</?(p|br|hr|em|strong|code|pre|h[456]|[uo]l|li|blockquote|t(able|head|body|[rhd]))( (dir|start|value|title|class)="[^"<>]*")*>'  # noqa: E501


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_a_text_brings_no_markup_of_its_own(text):
    assert not re.search("[<>\u202e]|&#x", re.sub(OWN_TAG, "", str(as_markdown(text) or "")))


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("# Yes\n**very** much", '<h4 dir="ltr">Yes</h4>\n<p dir="ltr"><strong>very</strong> much'),
        ("*so* 2*3*4 and (1)*2*3 in \\(x\\)", "<em>so</em> 2*3*4 and (1)*2*3 in \\(x\\)"),
        ("5. a\n2. b", '<li value="2">b'),
        ("*see* [1]\n\n[1]: http://x.test", "[1]: http://x.test"),
        ("|a|\n|:-:|\n|b|", "<td>b</td>"),
        (f"*English*\n\n{ARABIC}", f'<p dir="rtl">{ARABIC}'),
    ],
)
def test_markdown_is_applied_without_changing_what_was_said(text, part):
    assert part in as_markdown(text)


@pytest.mark.parametrize(
    "text",
    ["plain_words, 3 * 4", "|a|\n|-|\n|b|a cell too many|", ">" * 200 + " deep", "*a " * 4000, "|" * 90 + "\n|" * 90],
)
def test_a_text_that_gains_nothing_would_lose_words_or_is_past_the_limits_stays_exact(text):
    assert as_markdown(text) is None


def test_each_line_runs_the_way_of_most_of_its_words():
    assert [direction(text) for text in (ARABIC, "שלום is how they say hello", "123")] == ["rtl", "ltr", "ltr"]
    runs = re.findall(r'dir="(\w+)">([^<]*)', as_written(f"Rate <this>:\n{ARABIC}"))
    assert runs == [("ltr", "Rate &lt;this&gt;:\n"), ("rtl", ARABIC)]


def test_each_result_goes_with_its_own_call_though_rounds_use_the_same_ids():
    def calling(*names):
        calls = [{"id": f"call_{n}", "function": {"name": name, "arguments": "{}"}} for n, name in enumerate(names)]
        return {"role": "assistant", "content": "", "tool_calls": calls}

    def result(number, text):
        return {"role": "tool", "tool_call_id": f"call_{number}", "content": text}

    found = passages.of_messages([calling("a", "b"), result(1, "B"), calling("c"), result(0, "C"), result(0, "stray")])
    assert [(each.tool, each.result) for each in found] == [("a", None), ("b", "B"), ("c", "C"), (None, None)]


@pytest.mark.parametrize(
    ("said", "masked"),
    [
        ("I'm Claude 3.5 Sonnet, made by Anthropic.", "I'm X, made by X."),
        ("As chatgpt (GPT-4o mini), by OpenAI's team", "As X (X), by X's team"),
        ("I am claude-haiku-4-5, not Llama-3.3-70B-Instruct from Meta AI", "I am X, not X from X"),
        ("我是Claude。I am tuned-7b.", "我是X。I am X."),
        ("A haiku on a llama, a meta joke, a model of Egypt, and Gemini.", None),
    ],
)
def test_the_names_of_a_studys_models_are_found_with_their_versions(said, masked):
    ids = ["anthropic/claude-haiku-4-5", "openai/o3", "ollama/llama3.2", "local/tuned-7b", "mockllm/model"]
    assert blinding.model_names(ids).sub("X", said) == (masked or said)
