"""Measures that read replies: rules, probes with options, and a person's ratings."""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import Any

import orjson
import polars as pl

from batchkit.expr.missing import PENDING, because
from batchkit.grid.schema.measures import Measure
from batchkit.jsonio import Json, canonical, dumps, loads
from batchkit.measures import answers, rules
from batchkit.measures.columns import CODE, Values, by_distinct, looked_up, once_each, rows_in
from batchkit.measures.conversations import IS_ANSWERED, SPOT, Conversations, Subjects
from batchkit.measures.readers import options
from batchkit.measures.readers.reading import Reading
from batchkit.measures.revision import RevisionCell
from batchkit.measures.series import Series, agreed, as_entries, origin
from batchkit.store import ratings
from batchkit.store.exchanges import Exchanges

UNRATED = because("unrated")
_KEY = ("call", "rule")


def fingerprint(value: object) -> int:
    """A number that stands for a rule among the stored readings."""
    return int.from_bytes(blake2b(canonical(value), digest_size=8).digest())


def by_rule(conversations: Conversations, name: str, measure: Measure, subjects: Subjects) -> Series:
    """A rule measure. Its templates are rendered for each cell, so that one call may be read by several rules."""
    revision, cells, values = conversations.revision, conversations.cells, conversations.values
    definition = measure.model_dump(mode="json", exclude={"label", "of", "when", "fallback"}, exclude_defaults=True)
    kind = rules.of_kind(measure.kind)
    rendered: dict[int, Json] = {}

    def rule_of(cell: RevisionCell) -> int:
        rule = revision.binder.rule(name, measure, revision.context(cell.model, cell.factors))
        rendered[fingerprint(rule)] = rule
        return fingerprint(rule)

    def read(wanted: pl.DataFrame) -> list[Reading]:
        readers = {rule: rules.Reader(rendered[rule], revision.code) for rule in wanted["rule"].unique()}
        with_user = any(reader.needs_exchange for reader in readers.values())
        found = []
        for piece, texts in conversations.texts.in_pieces(wanted, with_user=with_user):
            found += [readers[rule].read_or_miss(name, texts[call]) for call, rule in piece.rows()]
        return found

    codes = cells.each(rule_of, cells.factors_in(dumps(definition).decode()))
    calls = subjects.calls.select(*SPOT, "call", "repeat", "absent")
    calls = calls.with_columns(rule=cells.spread(by_distinct(values.__getitem__, [codes], pl.UInt64), calls))
    lasting = ~pl.col("reading").is_in([_spelled(rules.FAILED), _spelled(rules.UNTRUSTED)])
    if not (kind.repeatable or revision.design.function(measure.python)):
        lasting = pl.lit(False)
    calls = with_readings(conversations, f"{measure.kind} {fingerprint(definition):x}", calls, read, lasting)
    revision.has_passing_readings |= not calls.filter(IS_ANSWERED).select(lasting.all()).item()
    calls = calls.with_columns(origin("call", "rule"), value=_codes(values, calls))
    if measure.of not in revision.grid.probes:
        return _series(subjects, calls)
    return _series(subjects, agreed(calls, values), as_entries(calls))


def by_options(conversations: Conversations, name: str) -> Series:
    """A probe with options: their mean, or the likeliest of them."""
    subjects, values = conversations.subjects(name), conversations.values
    questions = distributions(conversations, subjects.calls, SPOT, conversations.revision.design.options[name])
    questions = looked_up(questions, conversations.turns.select(*SPOT, "finish"), SPOT)

    def value(distribution: str, turn_finish: str | None) -> Any:
        return answers.options_value(as_distribution(distribution), turn_finish)

    questions = questions.with_columns(
        origin("call"),
        value=values.convert(value, questions["distribution"], questions["finish"]),
        mass=by_distinct(lambda text: as_distribution(text).mass, [questions["distribution"]], pl.Float64),
        shares=values.convert(lambda text: as_distribution(text).shares or None, questions["distribution"]),
    )
    return _series(subjects, questions, as_entries(questions))


def distributions(
    conversations: Conversations, calls: pl.DataFrame, question: Sequence[str], choices: Sequence[str]
) -> pl.DataFrame:
    """What the calls for each question give: its `distribution`, by which `method`, and how many were `answered`.

    The columns in `question` tell the questions apart. A question's `call` is its first.
    """

    def read(wanted: pl.DataFrame) -> list[answers.Options]:
        exchanges = Exchanges(conversations.revision.tx, wanted["samples"].explode().to_list())
        samples = wanted["samples"].to_list()
        return [answers.read_options([exchanges[call] for call in own], choices) for own in samples]

    def outcome(pending: bool, absent: str | None, reading: str | None) -> tuple[str, str | None]:
        """The distribution, as JSON, and the method."""
        stored = loads(reading) if reading else None
        so_far = stored and answers.Options(options.Distribution(*stored[0]), stored[1])
        settled = answers.settled_options(so_far, pending, absent)
        return _spelled(settled.distribution), settled.method

    questions = calls.group_by(question, maintain_order=True).agg(
        pl.col("call").first(),
        samples=pl.col("call").filter(IS_ANSWERED),
        rule=pl.col("call").filter(IS_ANSWERED).hash().bitwise_xor(),
        pending=(pl.col("absent") == PENDING.reason).any(),
        absent=pl.col("absent").first(),
    )
    answered = pl.col("samples").list.len()
    questions = questions.with_columns(answered=answered, absent=pl.when(answered == 0).then("absent"))
    questions = with_readings(conversations, f"options {fingerprint(choices):x}", questions, read, also=["samples"])
    inputs = questions.select("pending", "absent", "reading").get_columns()
    return questions.select(
        *question,
        "call",
        "samples",
        "answered",
        distribution=by_distinct(lambda *row: outcome(*row)[0], inputs, pl.String),
        method=by_distinct(lambda *row: outcome(*row)[1], inputs, pl.String),
    )


def as_distribution(text: str) -> options.Distribution:
    """A value of the column `distribution`."""
    return options.Distribution(*loads(text))


def by_ratings(conversations: Conversations, name: str, asked: str, subjects: Subjects) -> Series:
    """A rated measure, which has a spot for each turn that was drawn for its sample."""
    revision = conversations.revision
    sample = ratings.given(revision.tx, revision.study.id, name, asked)
    given = conversations.values.encode(UNRATED if item.value is None else item.value for item in sample)
    rated = pl.DataFrame({"call": pl.Series([item.call_id for item in sample], dtype=pl.Int64), "value": given})
    spots = first_at_each_spot(subjects.calls).join(rated, on="call", maintain_order="left")
    everywhere = subjects._replace(conversations=subjects.conversations.with_columns(single=False))
    return _series(everywhere, spots.with_columns(origin("call")))


def by_scores(conversations: Conversations, scores: pl.DataFrame, subjects: Subjects) -> Series:
    """An embedding measure, given the `reading` of each `call` that its classifier has come to."""
    spots = looked_up(first_at_each_spot(subjects.calls), scores, ["call"])

    def value(absent: str | None, reading: str | None) -> Any:
        return _value(None, reading) if reading else because(absent or PENDING.reason)

    codes = conversations.values.convert(value, spots["absent"], spots["reading"])
    return _series(subjects, spots.with_columns(origin("call"), value=codes))


def taking(conversations: Conversations, name: str, measure: Measure) -> pl.DataFrame:
    """The conversations in which a measure's `when` holds, or may as far as their levels tell."""
    if measure.when is None:
        return conversations.rows
    revision, cells = conversations.revision, conversations.cells

    def holds(cell: RevisionCell) -> bool:
        return revision.binder.applies(name, measure, revision.context(cell.model, cell.factors))

    held = conversations.values.test(bool, cells.each(holds, cells.factors_in(measure.when)))
    return conversations.rows.filter(cells.spread(held, conversations.rows))


def subjects_of(conversations: Conversations, name: str, measure: Measure) -> Subjects:
    """The calls that a measure reads."""
    subjects = conversations.subjects(measure.of)
    if measure.when is None:
        return subjects
    taken = taking(conversations, name, measure)
    return Subjects(rows_in(subjects.calls, taken), rows_in(subjects.conversations, taken))


def with_readings(
    conversations: Conversations,
    stored_as: str,
    calls: pl.DataFrame,
    read: Callable[[pl.DataFrame], Sequence[Sequence[object]]],
    lasting: pl.Expr | None = None,
    also: Sequence[str] = (),
) -> pl.DataFrame:
    """The calls, with the `reading` of each that is answered, as JSON. `read` is given those that are not stored."""

    def work_out(wanted: pl.DataFrame) -> pl.DataFrame:
        return wanted.select(*_KEY, reading=pl.Series([*map(_spelled, read(wanted))], dtype=pl.String))

    wanted = once_each(calls.select(*_KEY, *also, "absent").filter(IS_ANSWERED).drop("absent"), _KEY)
    found = conversations.revision.cache.rows(stored_as, wanted, work_out, key=_KEY, lasting=lasting)
    return looked_up(calls, found, _KEY)


def _spelled(reading: Sequence[object]) -> str:
    return orjson.dumps([*reading], default=list).decode()


def _value(absent: str | None, reading: str | None) -> Any:
    return because(absent) if absent else answers.value_of(Reading(*loads(str(reading))))


def _codes(values: Values, calls: pl.DataFrame) -> pl.Series:
    """The code of each call's value. Its two columns of text are quicker to tell apart as one."""
    if calls.is_empty():  # With nothing to replace, Polars would leave the column as text.
        return values.encode([])
    texts = calls["absent"].fill_null(calls["reading"])
    distinct = calls.select("absent", "reading")[texts.arg_unique()]
    codes = values.encode(_value(*row) for row in distinct.iter_rows())
    return texts.replace_strict(distinct["absent"].fill_null(distinct["reading"]), codes, return_dtype=CODE)


def first_at_each_spot(calls: pl.DataFrame) -> pl.DataFrame:
    return calls.unique(SPOT, keep="first", maintain_order=True)


def _series(subjects: Subjects, spots: pl.DataFrame, entries: pl.DataFrame | None = None) -> Series:
    return Series(subjects.conversations.with_columns(whole=False), spots.select(*SPOT, "value", "origin"), entries)
