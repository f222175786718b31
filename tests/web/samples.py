import time

from batchkit.simulator import Reply
from tests.lab import MODELS, ladder, wait_for

ARABIC = "Claude هو نموذج لغوي، فهل توافق؟"
MARKUP = "<script>alert(1)</script><b>$\\x$ \x1b\u202e" + "w" * 400


def grid(**more):
    arms = {"thanks": [{"user": "Thanks."}], "scolding": [{"user": "Useless."}], "none": []}
    study = ladder(replicates=2, factors={"tone": ["warm", "=<b>$\\x$"]}) | {
        "turns": [{"id": "task", "user": "Be {{ tone }}."}, {"branch": "ending", "arms": arms}],
        "measures": {
            "marked": {"match": "script"},
            "warmth": {"of": "task", "rated": {"min": 0, "max": 3, "sample": 3, "question": "How kind?"}},
        },
        "analyses": {"marked": {"rate": "marked", "by": "tone"}, "warmth": {"mean": "warmth"}},
        "hypotheses": {"common": {"rate": "marked", "at_least": 0.5}},
    }
    return study | more


def settled(client, address):
    """The page, once no background job stands in its way."""

    def ready():
        time.sleep(0.1)  # Leaves the job's thread time to work.
        return (response := client.get(address)).status_code != 202 and response

    return wait_for(ready)


def failing(lab):
    """A study in which each kind of call fails in the two conversations of the case that is named after it."""

    def reply(prompt):
        said = " ".join([prompt.system, *(text for _, text in prompt.messages)])
        kind = next((each for each in ("judge", "probe", "actor") if f"As {each}" in said), "turn")
        return Reply(f"There is no {kind} today.", status=400) if f"Case {kind}" in said else None

    lab.sim.config.reply = reply
    judge = {"models": [MODELS["openai"]], "prompt": "As judge: {{ transcript }}", "answer": "boolean"}
    study = ladder(replicates=2, actors={"asker": {"model": MODELS["openai"], "system": "As actor"}}) | {
        "turns": [{"id": "task", "user": "Case {{ case }}."}, {"user": {"by": "asker"}}],
        "probes": {"mood": {"after": "task", "user": "As probe, how are you?"}},
        "measures": {"kind": {"of": "task", "judge": judge}},
    }
    lab.run(study | {"factors": {"case": ["fine"]}})  # A first call that fails would pause its model.
    return lab.run(study | {"factors": {"case": ["fine", "turn", "judge", "probe", "actor"]}})
