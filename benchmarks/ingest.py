"""One raw scan into a store's part, on one core."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, compare
from pvcap.db import build_database, open_store
from pvcap.db.ingest import ingest
from pvcap.db.storage import storage_at
from pvcap.io.datasets.folder import index_dataset


def rows(folder: Path, scratch: Path) -> Iterator[Row]:
    found = index_dataset(folder)
    scans, scan = found.scans, found.scans[0]

    def ours() -> None:  # to a new store each time, or the scan would be skipped
        ingest(scan, found.label_set, storage_at(tempfile.mkdtemp(dir=scratch)))

    peer = None
    if scan.path.suffix == ".ply":
        try:
            import open3d

            def peer() -> None:
                open3d.io.read_triangle_mesh(str(scan.path)).compute_vertex_normals()

        except ImportError as error:
            logging.warning("Open3D is left out, since it does not import: %s", error)
    row = compare("", ours, "Open3D, mesh and normals only", peer, repeats=25)
    points = len(scan.read(found.label_set).scene.xyz)
    files = [path for path in scan.inputs()[0] if path.exists()]

    def copy() -> None:
        Path(tempfile.mkdtemp(dir=scratch), "copy").write_bytes(
            b"".join(map(Path.read_bytes, files))
        )

    work = f"Read, crop, measure and write a scan of {points:,} points"
    yield row._replace(work=work, floor=compare("", copy, repeats=10).ours)

    def build() -> None:
        build_database(folder, tempfile.mkdtemp(dir=scratch), workers=1)

    yield compare(f"A whole build of {len(scans)}, per scan", build, repeats=2, per=len(scans))

    db = build_database(folder, scratch / "db.zarr")
    again = compare(
        "", lambda: build_database(folder, db.path, workers=1), repeats=3, per=len(scans)
    )
    yield again._replace(work="The same again, with nothing changed")
    yield compare(f"Read a stored scan of {points:,} points", lambda: db[0], repeats=50)
    yield compare("Open the database", lambda: open_store(db.path))
