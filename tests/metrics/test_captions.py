import pytest
from hypothesis import given
from hypothesis import strategies as st

from pvcap import PvcapError
from pvcap.metrics import score_captions

ALL = ("cider", "bleu1", "bleu2", "bleu3", "bleu4", "rouge_l")

words = st.sampled_from(["a", "chair", "red", "the", ".", "stühle", ""])
sentences = st.lists(words, max_size=10).map(" ".join)
references = st.lists(sentences.map("a {}".format), min_size=1, max_size=4)


def oracle(candidates, references):
    pytest.importorskip("pycocoevalcap")
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    corpus = dict(enumerate(references)), {i: [c] for i, c in enumerate(candidates)}
    bleu = Bleu(4).compute_score(*corpus, verbose=0)[0]
    scores = Cider().compute_score(*corpus)[0], *bleu, Rouge().compute_score(*corpus)[0]
    return dict(zip(ALL, scores, strict=True))


@given(st.lists(st.tuples(sentences, references), min_size=1, max_size=6))
def test_scores_equal_pycocoevalcap(corpus):
    said, wanted = zip(*corpus, strict=True)
    assert score_captions(said, wanted, ALL) == pytest.approx(oracle(said, wanted), abs=1e-9)


def test_scores_equal_pycocoevalcap_on_whole_rooms(db):
    captions = [sentences for scene in db for sentences in scene.objects.captions]
    said, wanted = [own[0] for own in captions], [own[1:] for own in captions]
    assert score_captions(said, wanted, ALL) == pytest.approx(oracle(said, wanted), abs=1e-9)


def test_one_caption_explains_its_zero(caplog):
    assert score_captions(["a chair"], [["a chair"]])["cider"] == 0
    assert "needs a corpus" in caplog.text


@pytest.mark.parametrize(
    "arguments",
    [(["a"], []), ([], []), (["a"], [[]]), (["a"], ["a"]), (["a"], [["a"]], ["meteor"])],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(PvcapError):
        score_captions(*arguments)
