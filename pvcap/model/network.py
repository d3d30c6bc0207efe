"""The base of both networks: a backbone, a detection head, and heads that caption and ground."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, overload

import torch
from torch import Tensor, nn

from pvcap.labels import LabelSet
from pvcap.model import inference
from pvcap.model.backbones import Backbone, InputSpec
from pvcap.model.config import ModelConfig
from pvcap.model.heads.captioning import CaptionHead, CaptionSpec
from pvcap.model.heads.detection import DetectionHead, DetectionSpec
from pvcap.model.heads.grounding import GroundingHead, GroundingSpec
from pvcap.model.heads.search import GraphedSearch, SearchResult
from pvcap.model.ops.upload import upload
from pvcap.model.records import (
    BackboneOutput,
    CaptionPrompt,
    Detections,
    DetectionTargets,
    NetworkOutput,
    PaddedProposals,
    SceneTensors,
    Tokens,
)
from pvcap.results import CaptionResult, GroundingResult
from pvcap.scene import Scene
from pvcap.text import Vocabulary
from pvcap.vision.recipe import FeatureRecipe

if TYPE_CHECKING:
    from pvcap.photos import Photos


class Network(nn.Module, ABC, Generic[BackboneOutput]):
    """A model. `pvcap.load` and `make_network` give one.

    This class holds the parts and joins them up. `pvcap.model.inference` turns their output into
    answers, and `pvcap.model.losses` into losses.

    Args:
        config: The parts and their sizes.
        label_set: The classes that it detects.
        vocabulary: The words of its captions. With none, it only detects.
        extra_words: Further words that only the grounding head knows.

    Attributes:
        backbone: The `Backbone`.
        head: The `DetectionHead`.
        captioner: The `CaptionHead`, or None.
        grounder: The `GroundingHead`, or None.
        grounding_vocabulary: `vocabulary`, followed by `extra_words`.
        backend: The kernels to use: `auto`, `torch`, `numba`, `triton`, `triton-sorted` or
            `spconv`.
        precision: `float32`, or `bf16` to run a voxel backbone in mixed precision.
        search: The beam search: a `GraphedSearch`. Set it to `beam_search` for no CUDA graphs.
        training_scans: Signatures of the scans that it learned from, so as never to score on them.
        feature_recipe: How its multiview input is computed from photos. None if it has no such
            input, or learned features that were read from a file.
    """

    def __init__(
        self,
        config: ModelConfig,
        label_set: LabelSet,
        vocabulary: Vocabulary,
        extra_words: Tokens = (),
    ) -> None:
        super().__init__()
        self.config = config
        self.label_set = label_set
        self.vocabulary = vocabulary
        self.grounding_vocabulary = Vocabulary([*vocabulary.words, *extra_words])
        self.backend = "auto"
        self.precision = "float32"
        self.search: Callable[..., SearchResult] = GraphedSearch()
        self.training_scans: frozenset[str] = frozenset()
        self.feature_recipe: FeatureRecipe | None = None

        input_spec = InputSpec(config.channels, config.voxel)
        self.backbone: Backbone = config.backbone.implementation(config.backbone, input_spec)
        head_spec = DetectionSpec(self.backbone.width, len(label_set.classes), config.voxel)
        self.head: DetectionHead = config.head.implementation(config.head, head_spec)
        self.captioner: CaptionHead | None = None
        self.grounder: GroundingHead | None = None

    def _add_language_heads(self, feature_width: int, context_width: int) -> None:
        """Build the enabled caption and grounding heads. The widths are `caption_prompt`'s."""
        config = self.config
        if not self.vocabulary.words:
            return
        if config.caption.enabled:
            spec = CaptionSpec(feature_width, context_width, len(self.vocabulary), config.joint)
            self.captioner = config.caption.implementation(config.caption, spec)
        if config.grounding.enabled:
            self.grounder = config.grounding.implementation(
                config.grounding,
                GroundingSpec(self.grounding_vocabulary, len(self.label_set.classes), config.joint),
            )

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next(self.head.parameters()).device

    def caption(
        self,
        scene: Scene,
        *,
        min_score: float | None = None,
        beams: int = 5,
        checked: bool = True,
        photos: "Photos | None" = None,
    ) -> CaptionResult:
        """Find a scene's objects, and describe each. A large scene is read in tiles.

        Args:
            scene: In metres, with z up, as `read_scan` gives it.
            min_score: Fainter boxes are left out. By default the model's `head.min_score`.
            beams: The width of the search for each caption.
            checked: Whether each caption must agree with its object's class and with the scene
                graph of the objects found. If not, it is the caption head's best, true or false.
            photos: The scan's, from `read_photos`. Where they leave little doubt, a caption gets a
                finer name and a material.
        """
        min_score = self.config.head.min_score if min_score is None else min_score
        return inference.caption(self, scene, min_score, beams, checked, photos)

    @overload
    def ground(  # type: ignore[overload-overlap]
        self,
        scene: Scene,
        text: str,
        *,
        top: int | None = ...,
        min_score: float | None = ...,
        checked: bool = ...,
        photos: "Photos | None" = ...,
    ) -> GroundingResult: ...

    @overload
    def ground(
        self,
        scene: Scene,
        text: Sequence[str],
        *,
        top: int | None = ...,
        min_score: float | None = ...,
        checked: bool = ...,
        photos: "Photos | None" = ...,
    ) -> list[GroundingResult]: ...

    def ground(
        self,
        scene: Scene,
        text: str | Sequence[str],
        *,
        top: int | None = 5,
        min_score: float | None = None,
        checked: bool = True,
        photos: "Photos | None" = None,
    ) -> GroundingResult | list[GroundingResult]:
        """Find the object that a sentence means.

        Args:
            scene: In metres, with z up, as `read_scan` gives it.
            text: A sentence, or a list of them. For a list, the scene is read once.
            top: How many boxes to return for each sentence, or None for all that it is true of.
            min_score: Fainter boxes are not considered. By default the model's `head.min_score`.
            checked: Whether the scene graph's scores are joined with the grounding head's. If not,
                the head answers alone, even when nothing fits.
            photos: The scan's, from `read_photos`. They are searched for any phrase that the
                detector's objects cannot answer, such as "the mug" or "the leather chair".
        """
        min_score = self.config.head.min_score if min_score is None else min_score
        texts = [text] if isinstance(text, str) else text
        results = inference.ground(self, scene, texts, top, min_score, checked, photos)
        return results[0] if isinstance(text, str) else results

    @abstractmethod
    def encode(self, scene: Scene) -> BackboneOutput:
        """The backbone's output for one `scene`: places `xyz` in metres, and their `features`."""

    @abstractmethod
    def forward(self, scenes: Sequence[SceneTensors]) -> NetworkOutput[BackboneOutput]:
        """Run the backbone and the detection head on a batch of `scenes`, on this device."""

    def propose(self, scenes: Sequence[SceneTensors]) -> NetworkOutput[BackboneOutput]:
        """As `forward` on `scenes`, with any test-time augmentation."""
        return self(scenes)

    @abstractmethod
    def detection_targets(
        self, scenes: Sequence[SceneTensors], output: NetworkOutput[BackboneOutput]
    ) -> DetectionTargets:
        """The true objects of `scenes`, and which one each voxel or seed of `output` lies on."""

    @abstractmethod
    def match_proposals(
        self, output: NetworkOutput[BackboneOutput], targets: DetectionTargets, assignment: Tensor
    ) -> Tensor:
        """(K,) the proposal that is captioned for each true object, or -1.

        Args:
            output: From `forward`.
            targets: From `detection_targets`.
            assignment: From the detection head's `assign`.
        """

    @abstractmethod
    def caption_prompt(self, output: NetworkOutput[BackboneOutput], rows: Tensor) -> CaptionPrompt:
        """What the caption head is shown of the proposals in these `rows` of `output`."""

    @abstractmethod
    def grounding_candidates(
        self, output: NetworkOutput[BackboneOutput], detections: Sequence[Detections] | None = None
    ) -> PaddedProposals:
        """The boxes that the grounding head chooses among, with enhanced features.

        Args:
            output: From `forward`.
            detections: Each scene's boxes. By default, those that the head is trained on.
        """

    def prompt_for(
        self, output: NetworkOutput[BackboneOutput], detections: Detections
    ) -> CaptionPrompt:
        """`caption_prompt` for the `detections` that came of `output`."""
        return self.caption_prompt(output, upload(detections.proposal_indices, self.device))
