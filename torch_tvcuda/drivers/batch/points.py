"""Columns of boxes and of keypoints. All of a batch's move at once, in torchvision's dtypes and with its clamping."""

import math
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import convert_bounding_box_format
from torchvision.tv_tensors import BoundingBoxFormat, KeyPoints, is_rotated_bounding_format

from ...engine.constants import Unsupported
from ...engine.each import Each
from ...engine.packing import uploaded
from ...inputs.columns import Column
from ...sources.tensors import like, plain

_XYXY = BoundingBoxFormat.XYXY


class PointColumn(Column):
    """`rows` holds every sample's boxes or keypoints, end to end."""

    def __init__(self, column: Column) -> None:
        super().__init__(column.name, column.data, column.is_list)
        self.models = column.items(len(self.data))
        self.check_alike("type", [type(item) for item in self.models])
        self.check_alike("device", [item.device for item in self.models])
        self.are_boxes = self.kind is not KeyPoints
        styles = {(item.dtype, vars(item).get("format"), vars(item).get("clamping_mode")) for item in self.models}
        if len(styles) > 1:
            raise Unsupported(f"the items of {self.name} differ in dtype, format or clamping")
        _, self.format, self.clamping_mode = styles.pop()
        if self.are_boxes and is_rotated_bounding_format(self.format):
            raise Unsupported(f"{self.name} holds rotated boxes")
        fields = 4 if self.are_boxes else 2
        self.counts = [math.prod(item.shape) // fields for item in self.models]
        self.rows = torch.cat([item.reshape(count, fields) for item, count in zip(plain(self.models), self.counts)])
        self.owners = torch.repeat_interleave(torch.tensor(self.counts, device="cpu"))
        self.canvases = [tuple(item.canvas_size) for item in self.models]

    def sizes(self) -> list[tuple[int, int]]:
        return self.canvases

    def value(self) -> Any:
        if self.is_dense and len(set(self.canvases)) == 1:
            return KeyPoints(self.rows.view(self.data.shape), canvas_size=self.canvases[0])
        return self.items(len(self.counts))

    def items(self, count: int) -> list[Any]:
        items = [like(rows.view(model.shape), model) for rows, model in zip(self.rows.split(self.counts), self.models)]
        for item, canvas in zip(items, self.canvases):
            item.canvas_size = canvas  # type: ignore[attr-defined]
        return items

    def _of_rows(self, each: Tensor) -> Tensor:
        return uploaded(each[self.owners], self.rows.device)

    def _pairs(self, x: Any, y: Any, dtype: torch.dtype) -> Tensor:
        pair = [each if isinstance(each, Tensor) else torch.tensor(each, dtype=dtype, device="cpu") for each in (x, y)]
        return self._of_rows(torch.stack([each.to(dtype).expand(len(self.counts)) for each in pair], 1))

    def _update(self, rows: Tensor, active: Tensor | None) -> None:
        rows = rows.to(self.rows.dtype)
        self.rows = rows if active is None else torch.where(self._of_rows(active)[:, None], rows, self.rows)

    def _corners(self, rows: Tensor) -> Tensor:
        rows = rows if rows.is_floating_point() else rows.float()
        return convert_bounding_box_format(rows, self.format, _XYXY)

    def _clamped(self, corners: Tensor, height: Each, width: Each) -> Tensor:
        if self.clamping_mode is not None:
            corners = corners.clamp(min=0).minimum(self._pairs(width, height, corners.dtype).repeat(1, 2))
        return convert_bounding_box_format(corners, _XYXY, self.format)

    def shift(self, down: Each, right: Each, height: Each, width: Each, active: Tensor | None) -> None:
        """Moves the points, onto a canvas of `height` by `width`."""
        step = self._pairs(right, down, self.rows.dtype)
        if not self.are_boxes:
            return self._update(self.rows + step, active)
        rows = self.rows + torch.cat([step, step * (self.format == _XYXY)], 1)
        self._update(rows if self.clamping_mode is None else self._clamped(self._corners(rows), height, width), active)

    def scale(self, down: Tensor, across: Tensor) -> None:
        self._update(self.rows * self._pairs(across, down, torch.float32).repeat(1, 1 + self.are_boxes), None)

    def flip(self, vertical: bool, height: Each, width: Each, active: Tensor | None) -> None:
        axis, rows = int(vertical), self.rows.clone()
        # A keypoint names a pixel, and a box the lines between pixels.
        end = self._pairs(width, height, rows.dtype)[:, axis] - (0 if self.are_boxes else 1)
        near = self.rows[:, axis]
        if self.format == _XYXY:
            rows[:, axis], rows[:, axis + 2] = end - self.rows[:, axis + 2], end - near
        else:
            rows[:, axis] = end - (near + self.rows[:, axis + 2] if self.format == BoundingBoxFormat.XYWH else near)
        self._update(rows, active)

    def project(self, backward: Tensor, height: Each, width: Each, active: Tensor | None) -> None:
        """`backward` holds a 3x3 matrix for each image, from the result's pixels to the source's."""
        forward = self._of_rows(torch.linalg.inv_ex(backward).inverse)
        rows = self._corners(self.rows) if self.are_boxes else self.rows
        x, y = rows[:, 0::2, None, None].double(), rows[:, None, 1::2, None].double()
        moved = (forward[:, None, None, :, 0] * x + forward[:, None, None, :, 1] * y).flatten(1, 2) + forward[
            :, None, :, 2
        ]
        moved = (moved[..., :2] / moved[..., 2:]).to(rows.dtype if rows.is_floating_point() else torch.float32)
        if not self.are_boxes:
            return self._update(moved[:, 0], active)
        self._update(self._clamped(torch.cat([moved.amin(1), moved.amax(1)], 1), height, width), active)
