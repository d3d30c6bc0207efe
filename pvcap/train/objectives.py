"""What each stage minimises on a batch."""

import torch
from torch import Tensor, nn

from pvcap.db import Store
from pvcap.metrics import References
from pvcap.metrics.records import described
from pvcap.model import Network
from pvcap.model.heads import CAGroupHead
from pvcap.model.heads.search import beam_search
from pvcap.text import Vocabulary, without_colours
from pvcap.train.config import SCSTConfig, TrainConfig
from pvcap.train.pseudocap.teacher import Teacher
from pvcap.train.samples import Sample

Figures = dict[str, float]


class Objective(nn.Module):
    """Its loss reaches every weight that it trains, on any batch, so no process is left waiting."""

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, Figures]:
        """The loss, and figures to log. `progress` runs from 0 to 1."""
        raise NotImplementedError

    def _idle(self, *heads: str) -> Tensor:
        """A 0 that depends on these parts of the model, where it has them."""
        weights = [w for name, w in self.model.named_parameters() if name.split(".")[0] in heads]
        return 0 * sum((w.flatten()[0] for w in weights), torch.zeros((), device=self.model.device))


class Supervised(Objective):
    """Detection; cross-entropy on people's sentences or a teacher's; grounding, on people's."""

    def __init__(
        self, model: Network, config: TrainConfig, teacher: Teacher | None, first_stage: bool
    ) -> None:
        """In the `first_stage`, the heads may wait for the detector, as `config.mle` says."""
        super().__init__(model.train().requires_grad_(True))
        self._config, self._teacher = config, teacher
        self._captions_from = config.mle.captions_from if first_stage else 0
        self._grounding_from = config.mle.grounding_from if first_stage else 0

    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, Figures]:
        if isinstance(self.model.head, CAGroupHead):
            self.model.head.anneal(progress)
        pseudo, figures = [sample for sample in batch if sample.pseudo], {}
        if self._teacher is not None and pseudo:
            labels = self._teacher.label([s.cloud for s in pseudo], [s.names for s in pseudo])
            for sample, kept in zip(pseudo, labels, strict=True):
                for row, (tokens, _) in kept.items():
                    sample.sentences[row] = (
                        (without_colours(tokens) or ()) if sample.colourless else tokens
                    )
        if offered := [bool(tokens) for sample in pseudo for tokens in sample.sentences]:
            figures["teacher_kept"] = sum(offered) / len(offered)
        config, silent = self._config, progress < self._captions_from
        sentences = [[()] * len(s.sentences) if silent else s.sentences for s in batch]
        queries = [sample.queries for sample in batch] if progress >= self._grounding_from else []
        losses = self.model.losses([sample.cloud for sample in batch], sentences, queries)
        values = torch.stack([loss.float() for loss in losses.values()])
        weights = dict.fromkeys(("place", "subject"), config.grounding_weight)
        weights["caption"] = config.caption_weight
        loss = sum(v * weights.get(k, config.detection_weight) for k, v in losses.items())
        if "caption" not in losses:
            loss = loss + self._idle("captioner")
        if "place" not in losses:
            loss = loss + self._idle("grounder", "enhancement")
        assert isinstance(loss, Tensor)
        return loss, dict(zip(losses, values.tolist(), strict=True)) | figures


class Rewards:
    """CIDEr-D against all of an object's training sentences, weighted by the whole training set.

    The end marker counts as a word. Otherwise a caption gains by stopping at 'with a'.
    """

    def __init__(self, db: Store, corpus: str | None, vocabulary: Vocabulary) -> None:
        unknown: dict[str, int] = {}

        def encode(tokens: tuple[str, ...]) -> list[int]:
            *ids, end = vocabulary.encode(tokens, len(tokens) + 1)
            return [
                unknown.setdefault(word, len(vocabulary) + len(unknown))
                if id_ == Vocabulary.UNKNOWN
                else id_
                for word, id_ in zip(tokens, ids, strict=True)
            ] + [end]

        sentences = {
            objects.source[row]: [encode(caption.tokens) for caption in captions]
            for objects in map(db.objects, db.split("train"))
            for _, row, captions in described(objects, corpus)
            if row >= 0
        }
        self.rows = {source: row for row, source in enumerate(sentences)}
        self._references = References(list(sentences.values()))

    def __call__(self, words: Tensor, rows: list[int]) -> Tensor:
        """(objects, captions), for padded `words` of the shape (objects, captions, tokens)."""
        ids = words.masked_fill(words == Vocabulary.PAD, -1).flatten(0, 1).cpu().numpy()
        scores = self._references.cider(ids, [row for row in rows for _ in range(words.shape[1])])
        return torch.from_numpy(scores).float().view(words.shape[:2]).to(words.device)


class SelfCritical(Objective):
    """As in Vote2Cap-DETR: each beam gains or loses by how it scores against greedy search."""

    def __init__(self, model: Network, config: SCSTConfig, rewards: Rewards) -> None:
        assert model.captioner is not None
        super().__init__(model.eval().requires_grad_(False))
        model.captioner.requires_grad_(True)
        self._config, self._rewards = config, rewards

    def forward(self, batch: list[Sample], progress: float) -> tuple[Tensor, Figures]:
        head, chosen, first = self.model.captioner, list[int](), 0
        assert head is not None
        rows = [self._rewards.rows.get(source, -1) for sample in batch for source in sample.sources]
        for sample in batch:
            order = (first + torch.randperm(len(sample.sources))).tolist()
            chosen += [k for k in order if rows[k] >= 0][: self._config.objects]
            first += len(order)
        chosen, features, context = self.model.prompts([sample.cloud for sample in batch], chosen)
        if not chosen:
            return self._idle("captioner"), {}

        own, beams = [rows[k] for k in chosen], self._config.beams
        with torch.no_grad():
            greedy = self._rewards(beam_search(head.eval(), features, context, 1)[0], own)
            words, means = beam_search(head, features, context, beams, keep=beams)
        advantage = (self._rewards(words, own) - greedy) * means.isfinite()
        words = words.flatten(0, 1)[:, : int((words != Vocabulary.PAD).sum(2).max())]
        prompt = (part.repeat_interleave(beams, 0) for part in (features, context))
        logits = head.train()(*prompt, words)
        counted = words != Vocabulary.PAD
        odds = logits.float().log_softmax(2).gather(2, words[..., None])[..., 0] * counted
        loss = -(advantage.flatten() * odds.sum(1) / counted.sum(1).clamp(min=1)).mean()
        return loss, {"reward": greedy.mean().item()}
