"""Find the scan in a zip file, as phone apps export them, and unpack it for a moment."""

import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pvcap.errors import PvcapError, first_few
from pvcap.io.limits import MAX_ARCHIVE_FILES, MAX_SCAN_BYTES
from pvcap.io.scans.mesh_parts import SUFFIXES_WITH_SIDECARS, is_sidecar

# The apps' names for their finished mesh, which may lie beside rougher ones. The best is first.
_FINISHED_MESH_STEMS = ("textured_output", "textured", "export_refined")
_ENCRYPTED_FLAG = 0x1
_UTF8_NAME_FLAG = 0x800
_DAMAGE_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class UnpackedScan(NamedTuple):
    """A scan from a zip file, in a temporary folder."""

    path: Path
    """Its main file."""
    note: str
    """A sentence that tells the user which file that is."""


def holds_scan(path: Path, suffixes: Sequence[str]) -> bool:
    """Tell whether a file is a readable zip that has a scan in it, without unpacking anything.

    Args:
        path: The file.
        suffixes: The suffixes that mark a scan, in lower case.
    """
    with suppress(OSError, ValueError, NotImplementedError, PvcapError, *_DAMAGE_ERRORS):
        with zipfile.ZipFile(path) as archive:
            members = _list_members(path, archive)
        return any(_suffix(member) in suffixes for member in members)
    return False


@contextmanager
def unpacked_scan(path: Path, suffixes: Sequence[str]) -> Iterator[UnpackedScan]:
    """Unpack a zip file's scan, with its materials and textures, until the block ends.

    A `PvcapError` from the block is made to name the zip file, and not the temporary folder.

    Args:
        path: The zip file.
        suffixes: The suffixes that mark a scan, in lower case, with the preferred ones first.

    Raises:
        ValueError: If the file is malformed.
        PvcapError: If it is too large or encrypted, or holds no scan, or several that are alike.
    """
    with tempfile.TemporaryDirectory(prefix="pvcap-") as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                members = _list_members(path, archive)
                scan, note = _choose_scan(path, members, suffixes)
                needed = [scan, *_find_sidecars(scan, members)]
                _check_can_unpack(path, needed)
                # `extract` drops any drive, root and ".." from a name, and never makes a link.
                unpacked = [archive.extract(member, folder) for member in needed]
        except NotImplementedError as error:
            raise PvcapError(
                f"{path}: its compression is not supported. Unzip it first."
            ) from error
        except _DAMAGE_ERRORS as error:
            raise ValueError("it is cut short, or damaged") from error
        try:
            yield UnpackedScan(Path(unpacked[0]), note)
        except PvcapError as error:
            raise PvcapError(str(error).replace(folder, str(path))) from error


def _suffix(member: zipfile.ZipInfo) -> str:
    return PurePosixPath(member.filename).suffix.lower()


def _list_members(path: Path, archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """List the files under their true names, without hidden ones and what macOS adds."""
    if len(archive.infolist()) > MAX_ARCHIVE_FILES:
        raise PvcapError(
            f"{path}: holds {len(archive.infolist()):,} files, and the limit is "
            f"{MAX_ARCHIVE_FILES:,}. Unzip it, and name the scan."
        )
    members = []
    for member in archive.infolist():
        member.filename = member.filename.replace("\\", "/")
        if not member.flag_bits & _UTF8_NAME_FLAG:  # Apple's names are UTF-8, and do not say so
            with suppress(UnicodeError):
                member.filename = member.filename.encode("cp437").decode()
        parts = PurePosixPath(member.filename).parts
        is_litter = any(part.startswith(".") or part == "__MACOSX" for part in parts)
        if parts and not is_litter and not member.is_dir():
            members.append(member)
    return members


def _choose_scan(
    path: Path, members: Sequence[zipfile.ZipInfo], suffixes: Sequence[str]
) -> tuple[zipfile.ZipInfo, str]:
    """Choose by format, and then by the apps' own names. Return the file, and a note."""

    def rank(member: zipfile.ZipInfo) -> tuple[int, int]:
        stem = PurePosixPath(member.filename).stem
        return suffixes.index(_suffix(member)), (*_FINISHED_MESH_STEMS, stem).index(stem)

    candidates = sorted((member for member in members if _suffix(member) in suffixes), key=rank)
    if not candidates:
        raise PvcapError(f"{path}: holds no file that ends in one of {' '.join(suffixes)}")
    best, *others = candidates
    tied = [member.filename for member in candidates if rank(member) == rank(best)]
    if len(tied) > 1:
        raise PvcapError(
            f"{path}: holds {len(tied):,} scans ({first_few(tied)}). Unzip it, and name one."
        )
    passed_over = [member.filename for member in others]
    alternatives = f", and not {first_few(passed_over, limit=3)}" if others else ""
    return best, f"Read {best.filename} from it{alternatives}."


def _find_sidecars(
    scan: zipfile.ZipInfo, members: Sequence[zipfile.ZipInfo]
) -> list[zipfile.ZipInfo]:
    """List the files that a mesh may name, in its folder and below."""
    if _suffix(scan) not in SUFFIXES_WITH_SIDECARS:
        return []
    folder = PurePosixPath(scan.filename).parent
    return [
        member
        for member in members
        if member is not scan
        and is_sidecar(member.filename)
        and PurePosixPath(member.filename).is_relative_to(folder)
    ]


def _check_can_unpack(path: Path, members: Sequence[zipfile.ZipInfo]) -> None:
    """The declared sizes can be trusted, for zipfile unpacks no more than those."""
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in members):
        raise PvcapError(f"{path}: has a password. Unzip it first.")
    num_bytes = sum(member.file_size for member in members)
    if num_bytes > MAX_SCAN_BYTES:
        raise PvcapError(
            f"{path}: its scan unpacks to {num_bytes / 2**30:.1f} GiB, and the limit is "
            f"{MAX_SCAN_BYTES >> 30}"
        )
