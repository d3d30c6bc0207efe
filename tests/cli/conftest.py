import pytest
import trimesh


@pytest.fixture(scope="session")
def room_mesh(rooms):
    """A simulated room's mesh, which is so coarse that reading it samples its faces."""
    return trimesh.load(next(rooms.rglob("scene0004_00_vh_clean_2.ply")), process=False)
