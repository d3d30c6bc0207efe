"""Writers of S3DIS, ScanNet++, 3RScan and ARKitScenes, as their makers' pages describe them.

Each takes simulated scenes, and returns the scene that a reader should find in its files.
"""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from pvcap.io import make_scene
from pvcap.io.ply import ply_bytes
from pvcap.label_names import NYU40, S3DIS, SCANNETPP
from pvcap.labels import LABEL_SETS


def write_ply(path, xyz, rgb, **properties):
    columns = dict(zip(["x", "y", "z", "red", "green", "blue"], [*xyz.T, *rgb.T], strict=True))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(ply_bytes(columns | properties))


def turned(xyz, degrees):
    return Rotation.from_euler("z", degrees, degrees=True).apply(xyz.copy()).astype(np.float32)


def write_s3dis_room(folder, scene, degrees=0):
    """`folder` is such as Area_1/office_1."""
    masks = {"floor_1": scene.semantic == 2, "wall_1": (scene.instance < 0) & (scene.semantic != 2)}
    for id_, class_ in zip(scene.objects.ids, scene.objects.classes, strict=True):
        name = scene.label_set.classes[class_]
        masks[f"{name if name in S3DIS else 'clutter'}_{id_ + 1}"] = scene.instance == id_
    masks = {name: masks[name] for name in sorted(masks, key=lambda name: name + ".txt")}

    (folder / "Annotations").mkdir(parents=True)
    table = np.column_stack([turned(scene.xyz, degrees).round(3), scene.rgb])
    np.savetxt(folder / f"{folder.name}.txt", table[:10], "%.3f %.3f %.3f %d %d %d")
    for name, mask in masks.items():
        np.savetxt(folder / "Annotations" / f"{name}.txt", table[mask], "%.3f %.3f %.3f %d %d %d")

    table = np.concatenate(
        [np.loadtxt(folder / "Annotations" / f"{n}.txt", ndmin=2) for n in masks]
    )
    counts = [mask.sum() for mask in masks.values()]
    return make_scene(
        f"{folder.parent.name}_{folder.name}",
        table[:, :3],
        rgb=table[:, 3:].astype(np.uint8),
        semantic=np.repeat([S3DIS.index(name.split("_")[0]) for name in masks], counts),
        instance=np.repeat(range(len(masks)), counts),
        label_set="s3dis",
    )


def write_scannetpp_scan(folder, scene):
    """Every point is also in a second, larger instance, which must not count."""
    labels = [SCANNETPP.index(name if name in SCANNETPP else "box") for name in NYU40[1:]]
    semantic = np.array([-1, *labels])[scene.semantic]
    folder.mkdir(parents=True)
    for name, main, second in (("segment", semantic, 3), ("instance", scene.instance, 999)):
        columns = np.broadcast_arrays(main, second, -1)
        np.save(folder / name, np.stack(columns, axis=1).astype(np.int16))
    for name, array in (("coord", scene.xyz), ("color", scene.rgb), ("normal", scene.normal)):
        np.save(folder / name, array)
    return make_scene(
        folder.name, scene.xyz, semantic=semantic, instance=scene.instance, label_set="scannetpp"
    )


def write_3rscan_scan(folder, scene, degrees=0):
    """The annotated mesh, whose colours show the ids, and the list of objects."""
    ids = (scene.instance + 1).astype(np.uint16)
    write_ply(
        folder / "labels.instances.annotated.v2.ply",
        turned(scene.xyz, degrees),
        (ids[:, None] * [37, 91, 53] % 256).astype(np.uint8),
        objectId=ids,
        globalId=np.full(len(ids), 300, np.uint16),
        NYU40=scene.semantic.astype(np.uint8),
    )
    objects = zip(scene.objects.ids.tolist(), scene.objects.names, strict=True)
    groups = [{"id": id_ + 1, "objectId": id_ + 1, "label": name} for id_, name in objects]
    (folder / "semseg.v2.json").write_text(json.dumps({"segGroups": groups}))
    instance = np.where(ids > 0, ids.astype(int), -1)
    return make_scene(folder.name, scene.xyz, semantic=scene.semantic, instance=instance)


def write_3rscan_texture(folder, xyz, rgb):
    """The textured mesh, with a pixel for each vertex, and its vertices in the opposite order."""
    side = int(np.ceil(len(xyz) ** 0.5))
    Image.fromarray(np.resize(rgb[::-1], (side, side, 3))).save(folder / "mesh.refined_0.png")
    (folder / "mesh.refined.mtl").write_text("newmtl scan\nmap_Kd mesh.refined_0.png\n")
    rows, columns = np.divmod(np.arange(len(xyz)), side)
    uv = np.column_stack([columns + 0.5, side - rows - 0.5]) / side
    corners = np.resize(np.arange(len(xyz)) + 1, (len(xyz) // 3 + 1, 3))
    lines = ["mtllib mesh.refined.mtl", "usemtl scan"]
    lines += [f"v {x} {y} {z}" for x, y, z in xyz[::-1].tolist()]
    lines += [f"vt {u} {v}" for u, v in uv.tolist()]
    lines += [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in corners.tolist()]
    (folder / "mesh.refined.v2.obj").write_text("\n".join(lines))


def arkit_box(label, centre, size, degrees=0):
    """The rows of `normalizedAxes` are the box's axes. `obb` is in other units, and unused."""
    axes = Rotation.from_euler("z", degrees, degrees=True).apply(np.eye(3)).ravel().tolist()
    box = {"centroid": list(centre), "axesLengths": list(size), "normalizedAxes": axes}
    unused = box | {"centroid": [100 * value for value in centre]}
    return {"uid": "a", "label": label, "segments": {"obb": unused, "obbAligned": box}}


def write_arkitscenes_files(folder, xyz, rgb, boxes, skipped=False):
    write_ply(folder / f"{folder.name}_3dod_mesh.ply", xyz, rgb)
    annotation = json.dumps({"data": boxes, "skipped": skipped})
    (folder / f"{folder.name}_3dod_annotation.json").write_text(annotation)


def write_arkitscenes_video(folder, scene):
    """The scene's bare room, with a long table at 30 degrees, and a stool that is beside it.

    The stool is inside the table's axis-aligned box, and is the larger, so it would lose points.
    """
    is_bare = np.isin(scene.semantic, [1, 2])
    floor = scene.xyz[scene.semantic == 2]
    middle = floor[np.linalg.norm(floor - floor.mean(0), axis=1).argmin()]
    parts = [scene.xyz[is_bare]]
    boxes = []
    rng = np.random.default_rng(0)
    for label, offset, size in (
        ("table", [0, 0, 0.65], [1.0, 0.2, 0.1]),
        ("stool", [0, 0.3, 0.5], [0.3, 0.3, 0.6]),
    ):
        centre = middle + turned(np.array([offset]), 30)[0]
        parts.append(turned(rng.uniform(-0.499, 0.499, (400, 3)) * size, 30) + centre)
        boxes.append(arkit_box(label, centre.tolist(), size, 30))
    xyz = np.concatenate(parts)
    write_arkitscenes_files(folder, xyz, np.full(xyz.shape, 90, np.uint8), boxes)

    counts = [len(part) for part in parts]
    labels = [LABEL_SETS["arkitscenes"].labels.index(name) for name in ("wall", "table", "stool")]
    return make_scene(
        folder.name,
        xyz,
        semantic=np.repeat(labels, counts),
        instance=np.repeat([-1, 0, 1], counts),
        label_set="arkitscenes",
    )
