import shutil
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from pvcap import PvcapError
from pvcap.metrics import (
    CaptionBatch,
    MeteorConfig,
    MeteorMetric,
    References,
    score_captions,
    score_sentences,
)

ALL = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")

words = st.sampled_from(["a", "a", "chair", "red", "the", ".", "stühle", "椅子", "", "x\ty"])
sentences = st.lists(words, max_size=10).map(" ".join)
# The oracle fails if no reference at all has a word.
corpora = st.lists(
    st.tuples(sentences, st.lists(sentences, min_size=1, max_size=4)), min_size=1, max_size=6
)
corpora = corpora.filter(lambda corpus: any(s.split() for _, group in corpus for s in group))


def as_dicts(candidates, references):
    return dict(enumerate(references)), {i: [c] for i, c in enumerate(candidates)}


def assert_equals_oracle(candidates, references):
    corpus = as_dicts(candidates, references)
    bleu = zip(*Bleu(4).compute_score(*corpus, verbose=0), strict=True)
    oracle = Cider().compute_score(*corpus), *bleu, Rouge().compute_score(*corpus)
    whole, each = (
        score_captions(candidates, references, ALL),
        score_sentences(candidates, references, ALL),
    )
    for name, (total, parts) in zip(ALL, oracle, strict=True):
        assert whole[name] == pytest.approx(total, abs=1e-9), name
        np.testing.assert_allclose(each[name], parts, rtol=0, atol=1e-9, err_msg=name)


@given(corpora)
def test_scores_equal_pycocoevalcap(corpus):
    assert_equals_oracle(*zip(*corpus, strict=True))


def test_scores_equal_pycocoevalcap_on_whole_rooms(db):
    captions = [sentences for scene in db for sentences in scene.objects.captions]
    assert_equals_oracle([group[0] for group in captions], [group[1:] for group in captions])


ids = st.lists(st.sampled_from([0, 1, 2, 3, 2**31 - 1]), min_size=1, max_size=8)


@given(st.lists(st.lists(ids, min_size=1, max_size=3), min_size=2, max_size=5), st.data())
def test_prepared_references_give_any_batch_the_rewards_of_the_whole_corpus(references, data):
    def text(tokens):
        return " ".join(map(str, tokens))

    prepared = References(references)
    texts = [list(map(text, group)) for group in references]
    for _ in range(2):  # one use leaves nothing behind for the next
        batch = data.draw(st.lists(st.tuples(st.integers(0, len(references) - 1), ids), max_size=4))
        objects = [row for row, _ in batch]
        token_lists = [tokens for _, tokens in batch]
        oracle = [
            Cider().compute_score(*as_dicts([text(tokens)] * len(texts), texts))[1][row]
            for row, tokens in batch
        ]
        padded = np.array([[*tokens, *[-1] * (8 - len(tokens))] for tokens in token_lists]).reshape(
            -1, 8
        )
        for candidates in (token_lists, padded):
            np.testing.assert_allclose(prepared.cider(candidates, objects), oracle, atol=1e-9)


def test_one_caption_explains_its_zero(caplog):
    assert score_captions(["a chair"], [["a chair"]])["cider"] == 0
    assert "needs a corpus" in caplog.text


@pytest.mark.parametrize(
    "call",
    [
        lambda: score_captions(["a"], []),
        lambda: score_captions([], []),
        lambda: score_captions(["a"], [[]]),
        lambda: score_captions(["a"], ["a"]),
        lambda: score_captions([["a"]], [["a"]]),
        lambda: score_captions(["a"], [["a"]], ["spice"]),
        lambda: References([[[1]], []]),
        lambda: References([[[1]]]).cider([[1]], [1]),
        lambda: References([[[1]]]).cider([[1], [2]]),
        lambda: References([[[-1]]]),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(PvcapError):
        call()


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_meteor_equals_pycocoevalcap_and_no_text_can_derail_it(db):
    captions = [sentences for row in range(3) for sentences in db.objects(row).captions]
    candidates = [group[0] for group in captions] + [
        "a couch",
        "sos eos",
        "the big stühle",
        "zzz",
        "a b",
    ]
    references = [group[1:] for group in captions] + [
        ["a sofa"],
        ["sos a bed eos"],
        ["the large stühle"],
        ["a bed"],
        ["a b"],
    ]
    total, each = Meteor().compute_score(*as_dicts(candidates, references))
    candidates[0], references[1][0] = (
        candidates[0].replace(" ", "\n", 1),
        "|||" + references[1][0] + "\r\n",
    )
    meteor = MeteorMetric()
    counts = meteor.measure(CaptionBatch([*candidates, ""], [*references, ["a bed"]]))
    np.testing.assert_allclose(meteor.score(counts, np.ones(len(counts))), [*each, 0], atol=1e-9)
    [pooled] = meteor.score(counts[:-1].sum(axis=0, keepdims=True), np.array([len(candidates)]))
    assert pooled == pytest.approx(total, abs=1e-9)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (None, "needs Java"),
        ("import time; time.sleep(600)", "took over 1 seconds"),
        ("exit('no memory')", "no memory"),
        ("print(1)", "Java failed"),
    ],
)
def test_meteor_that_cannot_run_says_why(monkeypatch, tmp_path, program, cause):
    if program:
        (tmp_path / "java").write_text(f"#!{sys.executable}\n{program}\n")
        (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    meteor = MeteorMetric(MeteorConfig(timeout_seconds=1 if "took" in cause else 60))
    with pytest.raises(PvcapError, match=f"not computed.*{cause}"):
        score_captions(["a", "b"], [["a"], ["b"]], [meteor])
