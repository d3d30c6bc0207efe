"""Checkpoints on the Hugging Face Hub, named as `hf://owner/name[@revision][/path]`."""

import re
from os import PathLike, fspath
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self
from urllib.parse import unquote

from pvcap.errors import PvcapError
from pvcap.runtime.extras import import_optional

MODEL_FILE = "model.safetensors"
"""The checkpoint that a folder stands for, on disk or in a repository."""

_SCHEME = re.compile(r"hf:/+")  # a `Path` keeps only one of the two slashes
_ADDRESS = re.compile(
    r"(?P<repository>[^/@]+/[^/@]+)(@(?P<revision>refs/pr/\d+|[^/]+))?(/(?P<path>.*))?"
)


class HubCheckpoint(NamedTuple):
    """A file in a model repository."""

    address: str
    """As the user wrote it."""
    repository: str
    """Such as `owner/name`."""
    revision: str | None
    """A branch, a tag or a commit. None for the main branch."""
    file: str
    """The path in the repository, which ends in `.safetensors`."""

    @classmethod
    def parse(cls, checkpoint: str | PathLike[str]) -> Self | None:
        """Parse a checkpoint's name, or return None if it does not start with `hf://`.

        Args:
            checkpoint: Any name of a checkpoint.

        Raises:
            PvcapError: If it starts so, and is malformed.
        """
        text = fspath(checkpoint).replace("\\", "/")
        scheme = _SCHEME.match(text)
        if not scheme:
            return None
        address = f"hf://{text[scheme.end() :]}"
        parts = _ADDRESS.fullmatch(text, scheme.end())
        if not parts or ".." in text.split("/"):
            raise PvcapError(
                f"{address}: should be hf://owner/name, or in full, "
                "hf://owner/name@revision/folder/file.safetensors"
            )
        file = PurePosixPath(parts["path"] or "")
        if file.suffix != ".safetensors":
            file /= MODEL_FILE
        revision = parts["revision"] and unquote(parts["revision"])
        return cls(address, parts["repository"], revision, str(file))

    def download(self) -> Path:
        """Fetch the file into the hub's cache, unless that is up to date, and return its path.

        Nothing else is fetched. If the hub cannot be reached, an earlier download is used.

        Raises:
            PvcapError: If the file cannot be had, or if huggingface_hub is not installed.
        """
        hub = import_optional("huggingface_hub", extra="hub", purpose=f"{self.address}: loading it")
        try:
            return Path(hub.hf_hub_download(self.repository, self.file, revision=self.revision))
        except Exception as error:  # those of its HTTP client have no narrower common class
            if_absent = (
                f"the repository has no {self.file}. If it holds a pvcap checkpoint, "
                f"name that, as in hf://{self.repository}/best.safetensors"
            )
            cause = explain_hub_error(error, self.revision, if_absent)
            raise PvcapError(f"{self.address}: {cause}") from error


def explain_hub_error(error: Exception, revision: str | None, if_absent: str) -> str:
    """Say why a download failed, and what to do about it.

    Args:
        error: What huggingface_hub raised.
        revision: The branch, tag or commit that was asked for.
        if_absent: What to say if the repository lacks the file.
    """
    from huggingface_hub import errors

    match error:
        case errors.LocalEntryNotFoundError():
            return (
                "the hub cannot be reached, and it has not been downloaded before. "
                "Connect to the network, and unset HF_HUB_OFFLINE."
            )
        case errors.GatedRepoError():
            return "is gated. Accept its terms on the hub, and run: hf auth login"
        case errors.RepositoryNotFoundError():
            return "no such model repository. If it is private, run: hf auth login"
        case errors.RevisionNotFoundError():
            return f"the repository has no branch, tag or commit called {revision}"
        case errors.EntryNotFoundError():
            return if_absent
        case errors.HFValidationError():
            return "an owner and a name have only letters, digits, '-', '_' and '.'"
    return f"could not be downloaded: {error}"
