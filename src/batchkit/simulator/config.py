"""What the simulator does, and what goes wrong in it. All but `seed` and `repeatable` may change as it runs."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from batchkit.jsonio import Json
from batchkit.simulator.calls import Prompt, Reply


@dataclass(slots=True)
class Every:
    """Strike on every nth occasion. `Every(1)` is always."""

    n: int
    seen: int = 0


When = int | Every
"""A plain number strikes on that many of the next occasions, and is counted down."""


@dataclass(slots=True)
class Faults:
    """Provider faults, all off by default. docs/simulator.md describes each."""

    provider: str | None = None

    # Any request
    bad_key: bool = False
    other_account: bool = False
    rate_limited: When = 0
    retry_after: float = 0.05
    server_error: When = 0
    credit_out: Literal["usual", "400", "402", "429", "spend_limit"] | None = None
    credit_out_at: Collection[str] = ("create", "live")
    no_batch_plan: bool = False
    unverified: bool = False

    # Creating a batch
    create_accepted_500: When = 0
    create_accepted_dropped: When = 0
    create_refused_500: When = 0
    stranger_at_create: When = 0
    upload_not_found: When = 0
    upload_pending_seconds: float = 0
    queue_requests: int | None = None
    queue_tokens: int | None = None
    queue_batches: int | None = None

    # A batch's life
    list_delay: float = 0
    batch_not_found: When = 0
    expire: When = 0
    cancel_outside: When = 0
    cancel_forbidden: bool = False
    bill_lost: bool = False
    stall: When = 0
    stall_share: float = 0.02
    stall_seconds: float = 24
    no_output_file: When = 0
    wrong_counts: When = 0
    frozen_jobs: bool = False

    # Shares of a batch's lines
    line_error: float = 0
    line_status_0: float = 0
    line_missing: float = 0
    line_repeated: float = 0
    line_unknown: float = 0
    line_not_json: float = 0
    line_unreadable: float = 0

    # Files
    download_broken: When = 0
    results_deleted: bool = False
    delete_fails: When = 0
    storage_bytes: int | None = None

    # Live calls
    rpm: int | None = None
    flex_shed: When = 0
    live_seconds: float = 0
    live_billed_504: When = 0
    live_billed_dropped: When = 0
    keep_alive: When = 0

    # Replies, live or in a batch
    zero_usage: When = 0
    aborted: When = 0
    no_choices: When = 0
    few_choices: When = 0
    refuses_n: bool = False
    rerouted: When = 0
    uncounted_while_running: bool = False
    route_markups: tuple[float, float] = (1, 1)

    # Compatible servers
    context_window: int | None = None
    wants_max_completion_tokens: bool = False
    ignores_cap: bool = False
    own_prompt_tokens: int = 0
    most_logprobs: int | None = None
    drops_labels: bool = False

    def strikes(self, name: str) -> bool:
        """Count an occasion for a fault, and say whether it happens this time."""
        when: When = getattr(self, name)
        if isinstance(when, Every):
            when.seen += 1
            return when.seen % when.n == 0
        if when > 0:
            setattr(self, name, when - 1)
        return when > 0


_NO_FAULTS = Faults()


@dataclass(slots=True)
class Config:
    """docs/simulator.md describes each field."""

    seed: int = 0
    repeatable: bool = False
    faults: Faults = field(default_factory=Faults)
    keys: Collection[str] | None = None
    revoked_keys: Collection[str] = ()
    record: bool = True

    clock: Callable[[], float] = time.time
    batch_seconds: float = 0
    cancel_seconds: float = 0
    page_size: int | None = None
    max_batch_requests: int | None = None
    max_batch_bytes: int | None = None

    reply: Callable[[Prompt], str | Reply | None] | None = None
    reply_chars: int = 400
    thinking_tokens: int = 24
    run_to_cap: bool = False
    refusal_rate: float = 0.08
    tool_call_rate: float = 0.25

    cache_hit_5m: float = 0.3
    cache_hit_1h: float = 0.9
    cache_hit_openai: float = 0.6

    any_model: bool = False
    unknown_models: Collection[str] = ()
    served_as: dict[str, str] = field(default_factory=dict)
    batch_deployments: Collection[str] = ()
    compat_price: tuple[float, float] = (0, 0)
    compat_logprobs: bool = True

    before_request: Callable[[str, str], object] | None = None
    after_request: Callable[[str, str], object] | None = None

    def faults_at(self, provider: str) -> Faults:
        """The faults that apply to one provider."""
        applies = self.faults.provider in (None, provider, provider.partition("/")[0])
        return self.faults if applies else _NO_FAULTS

    @classmethod
    def mixed_faults(cls) -> "Config":
        """A bad day: failed and missing lines, lost creates, broken downloads, expiries and 429s."""
        return cls(
            faults=Faults(
                line_error=0.03,
                line_missing=0.01,
                create_accepted_500=Every(4),
                download_broken=Every(5),
                expire=Every(5),
                rate_limited=Every(23),
            )
        )

    @classmethod
    def stalls(cls) -> "Config":
        """A batch takes 1 s, but in every 4th one 2% of the lines hang for 24 s."""
        return cls(batch_seconds=1, faults=Faults(stall=Every(4), stall_share=0.02, stall_seconds=24))

    @classmethod
    def from_json(cls, data: Json) -> "Config":
        """Fields by name, on top of an optional `preset`. `{"every": 4}` stands for `Every(4)`."""
        fields = dict(data)
        presets: dict[str | None, Callable[[], Config]] = {
            None: cls,
            "mixed_faults": cls.mixed_faults,
            "stalls": cls.stalls,
        }
        preset = fields.pop("preset", None)
        if preset not in presets:
            raise ValueError(f"unknown preset {preset!r}: choose mixed_faults or stalls")
        base = presets[preset]()
        faults: Json = {k: Every(v["every"]) if isinstance(v, dict) else v for k, v in fields.pop("faults", {}).items()}
        return replace(base, faults=replace(base.faults, **faults), **fields)
