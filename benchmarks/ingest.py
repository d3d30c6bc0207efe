"""One raw scan into a store's part, on one core."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import Row, compare
from pvcap.db import build_database, open_store
from pvcap.db.crop import crop
from pvcap.db.groups import write_group
from pvcap.io.folder import survey
from pvcap.labels import SCANREFER18


def rows(folder: Path, scratch: Path) -> Iterator[Row]:
    scans = survey(folder).scans
    scan = scans[0]

    def ingest() -> None:
        root = Path(tempfile.mkdtemp(dir=scratch))  # new each time, or the part would be reused
        (root / "parts").mkdir()
        write_group(root, "parts", crop(scan.read(SCANREFER18).scene, 0).arrays, {})

    peer = None
    if scan.path.suffix == ".ply":
        try:
            import open3d

            def peer() -> None:
                open3d.io.read_triangle_mesh(str(scan.path)).compute_vertex_normals()

        except ImportError as error:
            logging.warning("Open3D is left out, since it does not import: %s", error)
    row = compare("", ingest, "Open3D, mesh and normals only", peer, repeats=25)
    points = len(scan.read(SCANREFER18).scene.xyz)
    yield row._replace(work=f"Read, crop and write a scan of {points:,} points")

    def build() -> None:
        build_database(folder, tempfile.mkdtemp(dir=scratch), workers=1)

    yield compare(f"A whole build of {len(scans)}, per scan", build, repeats=2, per=len(scans))

    db = build_database(folder, scratch / "db.zarr")
    yield compare(f"Read a stored scan of {points:,} points", lambda: db[0], repeats=50)
    yield compare("Open the database", lambda: open_store(db.path))
