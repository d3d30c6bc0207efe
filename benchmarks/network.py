"""SparseUNet beside spconv, neighbour maps included; and on a GPU, the whole model."""

import logging
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import floors
from benchmarks.plain_spconv import PlainUNet
from benchmarks.timing import Row, compare, waited
from pvcap.errors import PvcapError, pluralise
from pvcap.model import ModelConfig, Network
from pvcap.model.backbones import InputSpec
from pvcap.model.backbones.sparse_unet import SparseUNet, SparseUNetConfig
from pvcap.model.devices import autocast_type
from pvcap.model.inference.detection import classes_and_scores, detect
from pvcap.model.inference.objects import listed_detections
from pvcap.model.inputs import prepare_scene, voxelise
from pvcap.model.ops.points import ball_query, farthest_point_sample, gather_points
from pvcap.model.ops.sparse import Backend, VoxelGrid, choose_backend
from pvcap.scene import Scene

CPU_UNET = SparseUNetConfig(widths=(32, 64, 128, 256, 256, 128, 96))


def unet_and_voxels(
    config: SparseUNetConfig, scene: Scene, device: torch.device
) -> tuple[SparseUNet, VoxelGrid, torch.Tensor]:
    torch.manual_seed(0)
    net = SparseUNet(config, InputSpec(["height"] * 6, 0.02)).to(device).eval()
    cloud = prepare_scene(scene, ModelConfig()).to(device)
    grid, features, _ = voxelise([cloud], choose_backend("auto", device))
    return net, grid, features


def rows(scene: Scene, device: torch.device) -> Iterator[Row]:
    on_gpu = device.type == "cuda"
    config = SparseUNetConfig() if on_gpu else CPU_UNET
    net, grid, features = unet_and_voxels(config, scene, device)
    indices = torch.cat([grid.scene[:, None], grid.cells], 1).int()
    title = f"{'Wide ' * on_gpu}SparseUNet, {len(grid):,} voxels, {device.type}"

    def ours(backend: str = "auto") -> torch.Tensor:
        return net(features, VoxelGrid(grid.keys, choose_backend(backend, device)))

    peer, name = None, "spconv_triton" if on_gpu and find_spec("spconv_triton") else "spconv"
    if find_spec(name):
        if on_gpu:  # the precision that ours uses
            import_module(f"{name}.constants").SPCONV_ALLOW_TF32 = torch.backends.cudnn.allow_tf32
        plain = PlainUNet(net, import_module(f"{name}.pytorch")).to(device).eval()

        def peer() -> torch.Tensor:
            threads = torch.get_num_threads()
            torch.set_num_threads(1)  # on a CPU, spconv is wrong with more
            out = plain(features, indices)
            torch.set_num_threads(threads)
            return out
    else:
        logging.warning("spconv is left out, since it is not installed.")

    with torch.no_grad():
        peer_name = name if on_gpu else "spconv, one thread"
        timed = waited(ours), peer_name, peer and waited(peer)
        row = compare(f"{title}: forward", *timed, repeats=30 if on_gpu else 5)
        if peer:
            theirs, wanted = peer(), ours()
            where = theirs.indices.long()
            order = VoxelGrid.from_cells(where[:, 0], where[:, 1:], grid.backend)[1]
            error = (theirs.features - wanted[order]).norm() / wanted.norm()
            assert error < 1e-2, f"The two networks differ by {error:.1e}"
        with FlopCounterMode(display=False) as counter:
            ours("torch")
    floor = floors.arithmetic(counter.get_total_flops(), device)
    yield row._replace(floor=floor)
    if not on_gpu and autocast_type("bf16", device):
        with torch.no_grad():
            row = compare("The same in bf16", torch.autocast("cpu")(ours), peer_name, peer)
        yield row

    net.train()
    step, plain_step = (waited(lambda b=b: ours(b).sum().backward()) for b in ("auto", "torch"))
    row = compare(f"{title}: forward and backward", step, "our torch back end", plain_step, 2)
    yield row._replace(floor=3 * floor)
    for dtype in (torch.bfloat16, torch.float16) if on_gpu else ():
        halved = torch.autocast("cuda", dtype)(ours)
        timed = waited(lambda f=halved: f().sum().backward()), "ours in TF32", step
        yield compare(f"The same in {dtype}", *timed)


def sorted_rows(scene: Scene, device: torch.device) -> Iterator[Row]:
    """The `triton-sorted` back end beside the default, with each one's neighbour maps."""
    try:
        backends = [choose_backend(name, device) for name in ("triton-sorted", "triton")]
    except PvcapError as error:
        logging.warning("The sorted convolution is left out. %s", error)
        return
    net, grid, features = unet_and_voxels(SparseUNetConfig(), scene, device)

    def run(backend: Backend, is_bf16: bool) -> torch.Tensor:
        precision = torch.autocast(device.type, torch.bfloat16, enabled=is_bf16)
        with precision, torch.set_grad_enabled(net.training):
            out = net(features, VoxelGrid(grid.keys, backend))
        if net.training:
            out.sum().backward()
        return out

    for is_training, is_bf16 in product((False, True), repeat=2):
        net.train(is_training)
        ours, default = (partial(run, backend, is_bf16) for backend in backends)
        passes = "forward and backward" if is_training else "forward"
        work = f"Wide SparseUNet on `triton-sorted`, {'bf16' if is_bf16 else 'TF32'}: {passes}"
        row = compare(work, waited(ours), "`triton`, the default", waited(default), repeats=20)
        if not is_training:
            wanted = default()
            difference = float((ours() - wanted).norm() / wanted.norm())
            assert difference < (5e-2 if is_bf16 else 1e-2), f"They differ by {difference:.1e}"
        yield row


def score_of_box(model: Network, scene: Scene, rank: int) -> float:
    """The `min_score` at which `model` finds `rank` boxes in `scene`, however little it knows."""
    _, [detections] = detect(model, [prepare_scene(scene, model.config)], min_score=0)
    listed = listed_detections(model, detections, min_score=0)
    _, scores = classes_and_scores(model, listed.class_scores)
    return float(scores[rank]) if rank < len(scores) else 0.0


def model_rows(model: Network, scene: Scene) -> Iterator[Row]:
    work = f"Points to boxes and captions, {len(scene.xyz):,} points, {model.device.type}"
    yield compare(work, waited(lambda: model.caption(scene)))
    for size in (1, 100) if model.grounder else ():
        ask = partial(model.ground, scene, ["the chair next to the table"] * size)
        yield compare(f"The same, to the boxes of {pluralise(size, 'sentence')}", waited(ask))


def point_rows(scene: Scene, device: torch.device) -> Iterator[Row]:
    """PointNet++'s first level, at 3DJCG's size."""
    rows = torch.randperm(len(scene.xyz), generator=torch.manual_seed(0))[:40_000]
    xyz = torch.from_numpy(scene.xyz)[None, rows].to(device)
    backends = [choose_backend(name, device) for name in ("auto", "torch")]
    centres = gather_points(xyz, farthest_point_sample(xyz, 2048, backends[0]))
    for title, work in (
        ("Farthest-point sampling of 2,048", partial(farthest_point_sample, xyz, 2048)),
        ("Ball query round 2,048", partial(ball_query, xyz, centres, 0.2, 64)),
    ):
        ours, plain = (waited(partial(work, backend)) for backend in backends)
        title = f"{title} among {len(rows):,} points, {device.type}"
        yield compare(title, ours, "our torch back end", plain, 5)
