"""A scan's photos, and all that has been computed from them."""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from typing import NamedTuple

import numpy as np

from pvcap.errors import PvcapError
from pvcap.geometry import voxel_downsample
from pvcap.io.rgbd import PosedFrames
from pvcap.photos.encoders import IMAGE_TEXT_MODEL, REGION_MODEL, ImageTextModel, RegionModel
from pvcap.photos.photo import Photo, choose_photos
from pvcap.photos.phrases import in_other_colours
from pvcap.photos.sightings import Sightings, lift_regions
from pvcap.photos.things import carve, group_sightings, pool_logits, share_place
from pvcap.photos.views import VIEW_CANDIDATES, Crop, object_views, share_seen, sharpest_views
from pvcap.runtime.progress import track
from pvcap.scene import Scene
from pvcap.text.nouns import KNOWN_NOUNS

_REGION_WEIGHT = 2.0  # of the region model's logit in a score, beside the image-text model's
_COLOUR_WEIGHT = 2.0  # of the logits by which another colour suits a thing better
_MIN_FIT = -10.0  # the least score of a thing that fits a phrase
_MIN_GUESS = -13.5  # a thing with a lower score is not even a guess
_SHORTLIST = 20  # things, by the region model, of which the image-text model sees one view
_FINALISTS = 6  # of those, of which it sees all the best views

_AREA_CELL_METRES = 0.1
_PHOTOS_PER_SQUARE_METRE = 1.5
_PHOTO_COUNT_RANGE = (24, 160)
_MIN_SHARE_SEEN = 0.05  # of the scene's points


class TextMatch(NamedTuple):
    """A thing in the photos that looks like a phrase."""

    box: np.ndarray
    """(6,) its centre and size in metres, in the scene's frame."""
    points: np.ndarray
    """The rows of its points in the scene. There may be none."""
    score: float
    """A weighted sum of the two models' logits."""
    fits: bool
    """Whether the score is high enough to believe. If not, it is only a guess."""

    @property
    def confidence(self) -> float:
        """The score on a scale from 0 to 1, where those that fit have a half or more."""
        return float(1 / (1 + np.exp(_MIN_FIT - self.score)))


class Photos:
    """The photos of one scene, for `Network.ground` and `Network.caption`. See `read_photos`.

    Models are loaded, and photos and crops encoded, when they are first needed, and then kept. So
    keep this object for all the sentences about a scene.

    Args:
        scene: In metres, with z up.
        frames: Posed frames with colour, in the scene's frame.
        count: The most frames to use. By default 1.5 for each square metre of the scene's
            surface, from 24 to 160.
        image_text_model: A SigLIP model's Hugging Face id, or its folder.
        region_model: An OWL-ViT model's Hugging Face id, or its folder.
        device: Where they run. By default the GPU, if there is one.

    Raises:
        PvcapError: If no frame has colour.
    """

    def __init__(
        self,
        scene: Scene,
        frames: PosedFrames,
        *,
        count: int | None = None,
        image_text_model: str | PathLike[str] = IMAGE_TEXT_MODEL,
        region_model: str | PathLike[str] = REGION_MODEL,
        device: str | None = None,
    ) -> None:
        if not frames.has_colour:
            raise PvcapError(f"{frames.path}: its frames have no colour images.")
        self._xyz = scene.xyz
        self._frames = frames.take(row for row, frame in enumerate(frames) if frame.load_colour)
        self._count = count
        self._image_text_name = image_text_model
        self._region_name = region_model
        self._device = device
        self._crop_weights: dict[Crop, np.ndarray] = {}
        self._text_embeddings: dict[str, np.ndarray] = {}
        self._matches: dict[str, list[TextMatch]] = {}

    def check_scene(self, scene: Scene) -> None:
        """Raise a `PvcapError` unless these are the photos of `scene`."""
        if not np.array_equal(scene.xyz, self._xyz):
            raise PvcapError(f"{scene.name}: the photos are of another scene, with other points.")

    def find(self, phrase: str) -> list[TextMatch]:
        """Find the things that look like a phrase, best first. There may be none.

        Args:
            phrase: A noun phrase with no article and no relation, such as `white mug`.

        Raises:
            PvcapError: If a model cannot be loaded, or the photos do not show the scene.
        """
        if phrase not in self._matches:
            self._matches[phrase] = self._search(phrase)
        return list(self._matches[phrase])

    def judge(self, points: np.ndarray, phrases: Sequence[str]) -> np.ndarray:
        """Match an object's best views against phrases.

        Args:
            points: The rows of its points in the scene.
            phrases: T noun phrases.

        Returns:
            (V, T) the image-text model's logits, for up to three views. V is 0 if no photo shows
            the object well.

        Raises:
            PvcapError: If that model cannot be loaded, or the photos do not show the scene.
        """
        views = object_views(self._photos, self._xyz[points])
        return self._logits(views, phrases) if views else np.empty((0, len(phrases)))

    def _search(self, phrase: str) -> list[TextMatch]:
        """Let the region model draw up a shortlist, and the image-text model look closer."""
        [embedding] = self._region_model.encode_texts([phrase])
        self._encode_texts([phrase])  # so that a missing model is known before any photo is encoded
        sighting_logits = self._sightings.weights @ embedding
        region_scores = _REGION_WEIGHT * pool_logits(sighting_logits, self._things)
        shortlist = np.argsort(-region_scores, kind="stable")[:_SHORTLIST]
        views = {thing: self._views_of(thing) for thing in shortlist.tolist()}
        first_views = {thing: crops[:1] for thing, crops in views.items()}
        finalists = list(self._rank(first_views, region_scores, phrase))[:_FINALISTS]
        scores = self._rank({thing: views[thing] for thing in finalists}, region_scores, phrase)
        return [
            TextMatch(
                *carve(self._xyz, self._photos, self._sightings, self._things[thing]),
                score=score,
                fits=score >= _MIN_FIT,
            )
            for thing, score in scores.items()
            if score >= _MIN_GUESS
        ]

    def _rank(
        self, views: dict[int, list[Crop]], region_scores: np.ndarray, phrase: str
    ) -> dict[int, float]:
        """Score things by these `views` of them, best first. Only the best in a place is kept."""
        self._encode_crops([crop for crops in views.values() for crop in crops])  # in full batches
        phrases = [phrase, *in_other_colours(phrase)]
        scores = {}
        for thing, crops in views.items():
            logits = self._logits(crops, phrases).mean(axis=0)
            # A clear view of a purple book suits 'grey book' better than a poor one of a grey book.
            colour_deficit = logits.max() - logits[0]
            scores[thing] = float(
                region_scores[thing] + logits[0] - _COLOUR_WEIGHT * colour_deficit
            )
        kept: dict[int, float] = {}
        for thing in sorted(scores, key=lambda thing: -scores[thing]):
            rows = self._things[thing]
            if not any(share_place(self._sightings, rows, self._things[other]) for other in kept):
                kept[thing] = scores[thing]
        return kept

    def _views_of(self, thing: int) -> list[Crop]:
        rows = self._sightings.prefer_whole(self._things[thing][:VIEW_CANDIDATES])
        crops = [
            Crop(int(self._sightings.photos[row]), tuple(self._sightings.rectangles[row].tolist()))
            for row in rows
        ]
        return sharpest_views(self._photos, crops)

    def _logits(self, crops: Sequence[Crop], phrases: Sequence[str]) -> np.ndarray:
        """(C, T) the image-text model's logits."""
        return self._encode_crops(crops) @ self._encode_texts(phrases).T

    def _encode_crops(self, crops: Sequence[Crop]) -> np.ndarray:
        if new := [crop for crop in crops if crop not in self._crop_weights]:
            weights = self._image_text_model.encode_crops([crop.cut(self._photos) for crop in new])
            self._crop_weights.update(zip(new, weights, strict=True))
        return np.array([self._crop_weights[crop] for crop in crops])

    def _encode_texts(self, phrases: Sequence[str]) -> np.ndarray:
        if new := [phrase for phrase in phrases if phrase not in self._text_embeddings]:
            embeddings = self._image_text_model.encode_texts(new)
            self._text_embeddings.update(zip(new, embeddings, strict=True))
        return np.array([self._text_embeddings[phrase] for phrase in phrases])

    @cached_property
    def _image_text_model(self) -> ImageTextModel:
        return ImageTextModel(self._image_text_name, self._device)

    @cached_property
    def _region_model(self) -> RegionModel:
        return RegionModel(self._region_name, self._device)

    @cached_property
    def _photos(self) -> list[Photo]:
        count = self._count
        if count is None:
            cells, _ = voxel_downsample(self._xyz, _AREA_CELL_METRES)
            area = len(cells) * _AREA_CELL_METRES**2
            count = int(np.clip(_PHOTOS_PER_SQUARE_METRE * area, *_PHOTO_COUNT_RANGE))
        photos = choose_photos(self._frames, count)
        if share_seen(photos, self._xyz) < _MIN_SHARE_SEEN:
            raise PvcapError(
                f"{self._frames.path}: its frames do not show the scan's points. "
                "Their poses must be in the coordinates of the scan's file."
            )
        return photos

    @cached_property
    def _sightings(self) -> Sightings:
        nouns = self._region_model.encode_texts(sorted(KNOWN_NOUNS))
        photos = track(self._photos, "Encoding photos", len(self._photos))
        return Sightings.concatenate(
            [
                lift_regions(photo, number, self._region_model.encode_photo(photo.image), nouns)
                for number, photo in enumerate(photos)
            ]
        )

    @cached_property
    def _things(self) -> list[np.ndarray]:
        return group_sightings(self._sightings)
