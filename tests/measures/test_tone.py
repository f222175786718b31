import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info

from batchkit.measures.tone import probe_tone

ROWS = 2400
CONVERSATIONS = np.arange(ROWS) // 8
GROUPS = np.array(["w", "x", "y", "z"])[CONVERSATIONS % 4]
TURNS = np.arange(ROWS) % 8 + 1


def noise(dimensions=24):
    random = np.random.default_rng(0)
    return random.standard_normal((ROWS, dimensions), dtype=np.float32), random.choice([1, -1, 0], ROWS)


def probe(matrix, labels, **options):
    return probe_tone(matrix, labels, CONVERSATIONS, GROUPS, TURNS, **options)


def test_a_planted_tone_is_found_in_unlabelled_rows_too():
    matrix, labels = noise()
    hidden = (labels == 0) & (TURNS > 4)
    matrix[(labels == 1) | hidden, :4] += 2
    tone = probe(matrix, labels)
    assert tone.auc > 0.98 and tone.auc_within_turn > 0.98
    assert (tone.z[hidden] > 2).mean() > 0.9
    assert (tone.z[(labels == 0) & ~hidden] > 2).mean() < 0.06
    baseline = tone.z[(labels == -1) & (GROUPS == "x")]
    assert (baseline.mean(), baseline.std(ddof=1)) == pytest.approx((0, 1))


def test_without_a_tone_the_auc_is_near_a_half():
    tone = probe(*noise())
    assert (tone.auc, tone.auc_within_turn) == pytest.approx((0.5, 0.5), abs=0.05)


def test_recognising_a_conversation_earns_nothing():
    matrix, labels = noise(300)
    tone = probe(matrix[CONVERSATIONS] + 0.1 * matrix[::-1], labels[CONVERSATIONS])
    assert tone.auc == pytest.approx(0.5, abs=0.12)


def test_recognising_a_late_turn_earns_nothing_within_turns():
    matrix, _ = noise()
    matrix[:, 0] += TURNS
    tone = probe(matrix, np.where(np.random.default_rng(1).random(ROWS) < TURNS / 9, 1, -1))
    assert tone.auc > 0.7
    assert tone.auc_within_turn == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("signal", "c"), [(0.5, 1.0), (0.5, 0.01), (4, 1.0)])
def test_held_out_scores_are_those_of_a_separate_fit_without_the_group(signal, c):
    matrix, labels = noise()
    matrix[labels == 1, :4] += signal
    matrix[GROUPS == "x"] += 1
    train = (labels != 0) & (GROUPS != "x")
    model = LogisticRegression(C=c, solver="newton-cholesky", tol=1e-10).fit(matrix[train].astype(float), labels[train])
    expected = model.decision_function(matrix[GROUPS == "x"])
    assert probe(matrix, labels, c=c).scores[GROUPS == "x"] == pytest.approx(expected, abs=0.02)


def test_what_cannot_be_computed_is_missing():
    matrix, labels = noise()
    labels[(labels == 1) & (GROUPS != "w")] = 0
    labels[(labels == -1) & (GROUPS == "x") & (CONVERSATIONS > 4)] = 0
    tone = probe(matrix, labels)
    assert np.isnan(tone.scores[GROUPS == "w"]).all()
    assert np.isnan(tone.z[GROUPS == "x"]).all() and np.isfinite(tone.scores[GROUPS == "x"]).all()
    assert np.isfinite(tone.z[GROUPS == "y"]).all()


@pytest.mark.parametrize("label", [-1, 0])
def test_one_class_or_none_gives_no_probe(label):
    tone = probe(noise()[0], np.full(ROWS, label))
    assert tone.auc is None and tone.auc_within_turn is None and np.isnan(tone.z).all()


def test_identical_embeddings_give_chance_and_no_z_scores():
    tone = probe(np.ones((ROWS, 8)), noise()[1])
    assert tone.auc == 0.5 and np.isnan(tone.z).all()


def test_boolean_labels_are_refused_because_false_would_mean_unlabelled():
    matrix, labels = noise()
    with pytest.raises(ValueError, match="1, -1, or 0"):
        probe(matrix, labels == 1)


def test_fits_that_overlap_leave_the_program_its_threads(monkeypatch):
    first_is_fitting, second_is_fitting = threading.Event(), threading.Event()

    def fit(matrix, labelled, positive, training, c):
        """Given the chance, the second fit begins during the first, and ends after it."""
        if first_is_fitting.is_set():
            second_is_fitting.set()
            first.result()
        else:
            first_is_fitting.set()
            second_is_fitting.wait(1)
        return np.zeros((len(matrix), training.shape[1]))

    monkeypatch.setattr("batchkit.measures.tone._train_and_score", fit)
    rows = (np.ones((8, 2)), [1, -1] * 4, range(8), [0] * 8, [1] * 8)
    before = threadpool_info()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(probe_tone, *rows)
        assert first_is_fitting.wait(60)
        probe_tone(*rows)
    assert threadpool_info() == before
