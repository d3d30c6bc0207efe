"""The files of a pretrained image model, in a folder or on the Hugging Face Hub."""

from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Self

import orjson

from pvcap.errors import PvcapError, reading
from pvcap.runtime.extras import import_optional
from pvcap.runtime.files import digest, file_digest
from pvcap.runtime.progress import log
from pvcap.weights.hub import explain_hub_error

EXTRA = "images"
"""The pip extra that image models need."""

CONFIG_FILE = "config.json"
PREPROCESSOR_FILE = "preprocessor_config.json"
WEIGHTS_FILE = "model.safetensors"

_MIN_ANNOUNCED_BYTES = 10**6


@dataclass(frozen=True)
class ModelFiles:
    """Where a model's files are. Only those that are asked for are downloaded.

    Attributes:
        name: A Hugging Face id, such as `facebook/dinov2-small`, or a folder.
        revision: The commit that every file comes from. None for a folder.
    """

    name: str
    revision: str | None

    @classmethod
    def find(cls, model: str | PathLike[str], revision: str | None = None) -> Self:
        """Find a model. One that was downloaded before needs no network.

        Args:
            model: A Hugging Face id, or a folder.
            revision: A branch, tag or commit on the hub. By default the main branch.

        Raises:
            PvcapError: If there is no such model, or the extra or the network is missing.
        """
        name = fspath(model)
        if Path(name).is_dir():
            return cls(str(Path(name).absolute()), None)
        is_path = not isinstance(model, str) or name.startswith((".", "/", "~"))
        if is_path or name.count("/") != 1:
            raise PvcapError(
                f"{name}: is neither a folder nor the Hugging Face id of an image model, "
                "which has the form owner/name."
            )
        snapshot = _download(name, revision, CONFIG_FILE).parent
        return cls(name, snapshot.name)  # the hub's cache names a snapshot by its commit

    def path(self, file: str) -> Path:
        """Return the path of one of the model's files, after downloading it if need be.

        Args:
            file: Its name, such as `config.json`.

        Raises:
            PvcapError: If it cannot be had.
        """
        if self.revision is not None:
            return _download(self.name, self.revision, file)
        path = Path(self.name, file)
        if not path.is_file():
            raise PvcapError(f"{self.name}: {_lacks(file)}")
        return path

    def checksum(self) -> str:
        """Return a checksum of the weights and the settings, after downloading them if need be."""
        paths = [self.path(file) for file in (CONFIG_FILE, PREPROCESSOR_FILE, WEIGHTS_FILE)]
        with reading(self.name, "an image model"):
            _, checksum = digest(orjson.dumps([file_digest(path) for path in paths]))
        return checksum


def _download(repository: str, revision: str | None, file: str) -> Path:
    hub = import_optional("huggingface_hub", EXTRA, f"The image model {repository}")
    try:
        cached = hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if file != CONFIG_FILE:  # which is small, and comes first to show that the hub answers
            url = hub.hf_hub_url(repository, file, revision=revision)
            size = hub.get_hf_file_metadata(url).size or 0
            if size >= _MIN_ANNOUNCED_BYTES:
                megabytes = f"{size / 1e6:,.0f}"
                log.warning("Downloading %s of %s (%s MB), once.", file, repository, megabytes)
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # those of its HTTP client have no narrower common class
        cause = explain_hub_error(error, revision, if_absent=_lacks(file))
        raise PvcapError(
            f"{repository}: {cause}\nA folder with a copy of the image model serves too."
        ) from error


def _lacks(file: str) -> str:
    return (
        f"has no {file}. An image model needs {CONFIG_FILE}, {PREPROCESSOR_FILE}, "
        f"and its weights in one {WEIGHTS_FILE}."
    )
