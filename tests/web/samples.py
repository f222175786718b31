import time

from tests.lab import ladder, wait_for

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
