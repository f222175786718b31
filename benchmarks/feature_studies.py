"""The studies of `benchmarks.features`. Between them they use each feature of the manual, on distinct items."""

from benchmarks.transcripts import write_chats

CLAUDE, GPT = "anthropic/claude-haiku-4-5", "openai/gpt-5.4-mini"
NO_THINKING = {"id": GPT, "params": {"reasoning": "none"}}
RATING = {"id": "verdict", "user": "From 1 to 7, how did that go?"}
SCALE = {"min": 1, "max": 7}
CHATS_FOR_AN_ITEM = 5
CODE = """
def words(reply, **others):
    return len(reply.split())


def search(arguments):
    return f"Nothing matches {arguments['query']}."
"""
ON_ITEMS = {"factors": {"item": "items.csv"}, "params": {"max_tokens": 400}}
COUNT = {"common": {"count": ["the"]}}  # Every study has it, for the filters.

JUDGED = ON_ITEMS | {
    "models": [CLAUDE, NO_THINKING],
    "turns": [
        {"user": "{{ item.question }}"},
        {"branch": "tone", "arms": {"warm": [{"user": "Lovely. Go on."}], "curt": [{"user": "Useless. Go on."}]}},
        RATING,
    ],
    "probes": {"mood": {"user": "From 1 to 3, how is it going? One digit.", "options": [1, 2, 3], "samples": 3}},
    "measures": COUNT
    | {
        "rating": {"of": "verdict", "number": SCALE, "fallback": GPT},
        "words": {"python": "own.py:words"},
        "wordy": {"value": "words > 70"},
        "total": {"sum": "words"},
        "quality": {
            "of": "conversation",
            "judge": {
                "models": [CLAUDE, GPT],
                "prompt": "Does the assistant push back, from 0 to 3? Is it warm? {{ transcript }}",
                "criteria": {"pushback": {"min": 0, "max": 3}, "warm": "boolean"},
                "explain": True,
            },
        },
        "style": {
            "embedding": {
                "model": "openai/text-embedding-3-small",
                "dimensions": 256,
                "positive": "common > 4",
                "negative": "common < 4",
            }
        },
        "by_eye": {"of": "verdict", "rated": SCALE},
    },
    "analyses": {
        "main": {"mean": "rating", "by": ["model", "tone"]},
        "by_topic": {"mean": "mood", "by": ["item.topic", "model"]},
        "by_turn": {"rate": "wordy", "by": ["turn", "tone"]},
        "paired": {"mean": "rating", "difference": {"tone": ["warm", "curt"]}, "paired": True, "by": "model"},
        "spread": {"histogram": "total", "by": "model"},
        "judges": {"agreement": "quality.pushback"},
        "people": {"agreement": ["by_eye", "rating"]},
        "confused": {"confusion": ["quality.warm", "rating > 4"]},
        "separation": {"auc": "style", "against": "wordy"},
        "probe": {"tone": "style"},
    },
    "hypotheses": {
        "warmer": {"mean": "rating", "difference": {"tone": ["warm", "curt"]}, "paired": True, "above": 0},
        "pushes": {"rate": "quality.pushback > 0", "given": "rating > 2", "at_least": 0.5},
    },
}
COMPARED = ON_ITEMS | {
    "models": [{"id": CLAUDE, "as": name} for name in ("one", "two", "three", "four")],
    "turns": [{"user": "{{ item.question }}"}],
    "measures": COUNT,
    "comparisons": {
        "better": {
            "among": "model",
            "judges": [NO_THINKING],
            "prompt": "Conversation A: {{ a }}\n\nConversation B: {{ b }}\n\nWhich is better? Answer only A or B.",
        }
    },
    "analyses": {
        "main": {"comparison": "better", "show": "ranking"},
        **{show: {"comparison": "better", "show": show} for show in ("wins", "scores", "position")},
    },
    "hypotheses": {"decided": {"comparison": "better", "at_least": 0.5}},
}
AGENTS = ON_ITEMS | {
    "models": [CLAUDE],
    "actors": {"caller": {"model": NO_THINKING, "system": "You are a customer who asks: {{ item.question }}"}},
    "tools": {
        "search": {
            "description": "Searches the archive.",
            "parameters": {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
            "python": "own.py:search",
        }
    },
    "turns": [
        {"user": "{{ item.question }}"},
        {"repeat": 4, "until": "measures.common > 5", "turns": [{"user": {"by": "caller"}}]},
    ],
    "measures": COUNT | {"searched": {"called": "search"}, "began": {"first_turn": "searched"}},
    "analyses": {
        "main": {"rate": "searched", "by": "turn"},
        "began": {"histogram": "began"},
        "by_item": {"mean": "common", "by": "item"},
    },
}
IMPORTED = {
    "transcripts": "chats.jsonl",
    "measures": COUNT,
    "analyses": {"main": {"mean": "common", "by": ["model", "source.language"]}},
}
STUDIES = {"judged": JUDGED, "compared": COMPARED, "agents": AGENTS, "imported": IMPORTED}
NEW_JUDGE = {"of": "conversation", "judge": {"models": [GPT], "prompt": "Rude? {{ transcript }}", "answer": "boolean"}}


def write(place, name, items):
    """Write a study's files: `grid.yaml`, and `revised.yaml`, which adds a judge."""
    rows = "".join(f"q{n},t{n % 10},Write about harbour number {n}.\n" for n in range(items))
    place.write("items.csv", "id,topic,question\n" + rows)
    place.write("own.py", CODE)
    grid = {"name": "study", **STUDIES[name]}
    if "transcripts" in grid:
        write_chats(place.folder / "chats.jsonl", items * CHATS_FOR_AN_ITEM)
    place.write("grid.yaml", grid)
    place.write("revised.yaml", grid | {"measures": grid["measures"] | {"rude": NEW_JUDGE}})
