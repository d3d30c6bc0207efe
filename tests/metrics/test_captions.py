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
from pvcap.metrics import References, meteor, score_captions, score_sentences

ALL = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")

words = st.sampled_from(["a", "a", "chair", "red", "the", ".", "stühle", "椅子", "", "x\ty"])
sentences = st.lists(words, max_size=10).map(" ".join)
# The oracle fails if no reference at all has a word.
corpora = st.lists(
    st.tuples(sentences, st.lists(sentences, min_size=1, max_size=4)), min_size=1, max_size=6
)
corpora = corpora.filter(lambda corpus: any(s.split() for _, own in corpus for s in own))


def as_dicts(candidates, references):
    return dict(enumerate(references)), {i: [c] for i, c in enumerate(candidates)}


def assert_equals_oracle(said, wanted):
    corpus = as_dicts(said, wanted)
    bleu = zip(*Bleu(4).compute_score(*corpus, verbose=0), strict=True)
    oracle = Cider().compute_score(*corpus), *bleu, Rouge().compute_score(*corpus)
    whole, each = score_captions(said, wanted, ALL), score_sentences(said, wanted, ALL)
    for name, (total, parts) in zip(ALL, oracle, strict=True):
        assert whole[name] == pytest.approx(total, abs=1e-9), name
        np.testing.assert_allclose(each[name], parts, rtol=0, atol=1e-9, err_msg=name)


@given(corpora)
def test_scores_equal_pycocoevalcap(corpus):
    assert_equals_oracle(*zip(*corpus, strict=True))


def test_scores_equal_pycocoevalcap_on_whole_rooms(db):
    captions = [sentences for scene in db for sentences in scene.objects.captions]
    assert_equals_oracle([own[0] for own in captions], [own[1:] for own in captions])


ids = st.lists(st.sampled_from([0, 1, 2, 3, 2**31 - 1]), min_size=1, max_size=8)


@given(st.lists(st.lists(ids, min_size=1, max_size=3), min_size=2, max_size=5), st.data())
def test_prepared_references_give_any_batch_the_rewards_of_the_whole_corpus(references, data):
    def text(tokens):
        return " ".join(map(str, tokens))

    prepared, wanted = References(references), [list(map(text, own)) for own in references]
    for _ in range(2):  # one use leaves nothing behind for the next
        batch = data.draw(st.lists(st.tuples(st.integers(0, len(references) - 1), ids), max_size=4))
        objects, said = [row for row, _ in batch], [tokens for _, tokens in batch]
        oracle = [
            Cider().compute_score(*as_dicts([text(tokens)] * len(wanted), wanted))[1][row]
            for row, tokens in batch
        ]
        padded = np.array([[*tokens, *[-1] * (8 - len(tokens))] for tokens in said]).reshape(-1, 8)
        for candidates in (said, padded):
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
def test_meteor_equals_pycocoevalcap_and_no_text_can_derail_it(db, monkeypatch):
    captions = [sentences for row in range(3) for sentences in db.objects(row).captions]
    said = [own[0] for own in captions] + ["a couch", "sos eos", "the big stühle", "zzz", "a b"]
    wanted = [own[1:] for own in captions] + [
        ["a sofa"],
        ["sos a bed eos"],
        ["the large stühle"],
        ["a bed"],
        ["a b"],
    ]
    total, each = Meteor().compute_score(*as_dicts(said, wanted))
    said[0], wanted[1][0] = said[0].replace(" ", "\n", 1), "|||" + wanted[1][0] + "\r\n"
    counts = meteor.align([*said, ""], [*wanted, ["a bed"]])
    np.testing.assert_allclose(meteor.meteor(counts), [*each, 0], atol=1e-9)
    assert meteor.meteor(counts[:-1].sum(axis=0)) == pytest.approx(total, abs=1e-9)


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
    monkeypatch.setattr(meteor, "SECONDS", 1 if "took" in cause else 60)
    with pytest.raises(PvcapError, match=f"not computed.*{cause}"):
        score_captions(["a", "b"], [["a"], ["b"]], ["meteor"])
