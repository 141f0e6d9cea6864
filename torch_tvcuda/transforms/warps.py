"""Warps."""

from typing import Any

import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from .._compat.vision import Intercepted
from ..drivers.batch.batch import Batch
from ..drivers.batch.draws import BatchDraws
from ..drivers.batch.geometry import affine_matrix, middle_of, pivot_of, warp_batch
from ..drivers.rules import Params
from ..drivers.sample import Sample
from ..engine.constants import Projection, Unsupported
from ..engine.each import Each
from ..functional import gaussian_blur
from .base import MovesPixels, rule


def _each_image(params: Params) -> list[Params]:
    lists = [(torch.stack(each, 1) if type(each) is list else each).tolist() for each in params.values()]
    return [dict(zip(params, own)) for own in zip(*lists)]


@rule(v2.RandomAffine, v1=v1.RandomAffine)
class _Affine(MovesPixels):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        shares, shear = transform.translate or (0, 0), [*(transform.shear or ()), 0, 0, 0, 0]
        return {
            "angle": draws.uniform(*transform.degrees),
            "translate": [
                (draws.uniform(-share, share) * side).round() for share, side in zip(shares, (width, height))
            ],
            "scale": draws.uniform(*transform.scale or (1, 1)),
            "shear": [draws.uniform(*shear[:2]), draws.uniform(*shear[2:4])],
        }

    def apply_many(self, transform: Any, batch: Batch) -> None:
        params, pivot = batch.draw(transform), pivot_of(batch, transform.center)
        matrix = affine_matrix(batch, params["angle"], params["translate"], params["scale"], params["shear"], pivot)

        def calls(sizes: Any) -> Any:
            return [("affine", {**own, "center": transform.center}) for own in _each_image(params)]

        warp_batch(batch, transform, Projection.AFFINE, matrix, batch.active, calls)


@rule(v2.RandomRotation, v1=v1.RandomRotation)
class _Rotation(MovesPixels):
    def record(self, transform: Any, sample: Sample) -> None:
        super().record(transform, sample)
        if transform.expand and not sample.is_lone_image:
            sample.after_expanding()

    def varies_size(self, transform: Any) -> bool:
        return transform.expand

    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        return {"angle": draws.uniform(*transform.degrees)}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        if transform.expand:
            raise Unsupported("expand is set")
        params = batch.draw(transform)
        matrix = affine_matrix(batch, -params["angle"], (0, 0), 1, (0, 0), pivot_of(batch, transform.center))

        def calls(sizes: Any) -> Any:
            pairs = zip(_each_image(params), sizes)
            return [("rotate", {**own, "center": transform.center or middle_of(*size)}) for own, size in pairs]

        warp_batch(batch, transform, Projection.AFFINE, matrix, batch.active, calls)


@rule(v2.RandomPerspective, v1=v1.RandomPerspective)
class _Perspective(MovesPixels):
    def draw_many(self, transform: Any, draws: BatchDraws, height: Each, width: Each) -> Params:
        sides = torch.stack([draws.each(side, torch.float64) for side in (width, height)], 1)[:, None]
        is_far = draws.table(((0, 0), (1, 0), (1, 1), (0, 1)), torch.float64)
        corners = is_far * (sides - 1)
        inward = (draws.unit(4, 2) * ((transform.distortion_scale * (sides // 2)).floor() + 1)).floor()
        moved = corners + inward * (1 - 2 * is_far)
        # The map from the unit square to the moved corners, whose adjugate leads back. A solver might wait for a GPU.
        first, second, third, fourth = torch.cat([moved, torch.ones_like(moved[..., :1])], 2).unbind(1)
        weights = [
            (torch.linalg.cross(a, b) * c).sum(1, True)
            for a, b, c in ((second, fourth, third), (third, fourth, first), (second, third, first))
        ]
        origin = first * -weights[0]
        across, down = second * weights[1] - origin, fourth * weights[2] - origin
        right, bottom = (sides[:, 0] - 1).split(1, 1)
        rows = (
            torch.linalg.cross(down, origin) * right,
            torch.linalg.cross(origin, across) * bottom,
            torch.linalg.cross(across, down),
        )
        matrix = torch.cat(rows, 1)
        return {"coefficients": list((matrix[:, :8] / matrix[:, 8:]).float().unbind(1))}

    def apply_many(self, transform: Any, batch: Batch) -> None:
        params = batch.draw(transform)

        def calls(sizes: Any) -> Any:
            return [("perspective", {"startpoints": None, "endpoints": None, **own}) for own in _each_image(params)]

        warp_batch(batch, transform, Projection.PERSPECTIVE, params["coefficients"], batch.active, calls)


@rule(v2.ElasticTransform, v1=v1.ElasticTransform)
class _Elastic(MovesPixels):
    takes_pillow = False

    def make_params(self, transform: Any, inputs: list[Any]) -> Params:
        # It blurs its noise, which costs more than the warp unless our kernel does it.
        return type(transform).make_params(Intercepted(transform, lambda _, *given: gaussian_blur(*given)), inputs)
