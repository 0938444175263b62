"""One COCO object record, as an entity."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from pycocotools import mask as rle

from cfsdk import Box, Entity, Mask


def read_object(id: str, record: Mapping[str, Any], categories: Mapping[str, str], size: tuple[int, int]) -> Entity:
    """Convert a record, or raise `ValueError` with what is wrong with it.

    An object whose box has no area inside the frame is kept without one: it still stops "there is none" from being
    claimed.
    """
    if not categories.get(record["category_id"]):
        raise ValueError(f'its category {record["category_id"]} is not among the named "categories"')
    mask = _mask(record.get("segmentation"), size)
    bbox = record.get("bbox")
    if not bbox and mask:
        bbox = rle.toBbox({"size": [mask.height, mask.width], "counts": mask.counts}).tolist()
    numbers = _numbers(bbox, "bbox")
    if len(numbers) != 4:
        raise ValueError('its "bbox" is not [x, y, width, height]')
    x0, y0, x1, y1 = np.clip(np.r_[numbers[:2], numbers[:2] + numbers[2:]] / (size * 2), 0, 1).round(5).tolist()
    box = Box(x0=x0, y0=y0, x1=x1, y1=y1) if x1 > x0 and y1 > y0 else None
    crowd = record.get("iscrowd") not in (None, 0, "0")
    name = categories[record["category_id"]]
    return Entity(id=id, name=name, box=box, mask=mask if box else None, crowd=crowd, clear=bool(box) and not crowd)


def _numbers(values: Any, field: str) -> Any:
    try:
        numbers = np.array(values, dtype=float)
        if numbers.ndim == 1 and np.isfinite(numbers).all():
            return numbers
    except (TypeError, ValueError):
        pass
    raise ValueError(f'its "{field}" is not a list of numbers')


def _mask(segmentation: Any, size: tuple[int, int]) -> Mask | None:
    width, height = size
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        counts = segmentation.get("counts")
        if segmentation.get("size") != [height, width]:
            raise ValueError(f"its mask has the size {segmentation.get('size')}, and the image [{height}, {width}]")
        if isinstance(counts, str):
            mask = Mask(height=height, width=width, counts=counts)
            mask.to_array()  # Raises ValueError if the runs overflow the image.
            return mask
        runs = _numbers(counts, "counts")
        if runs.sum() != width * height or runs.min() < 0:
            raise ValueError("its mask's runs do not add up to the image's size")
        encoded = rle.frPyObjects({"size": [height, width], "counts": runs.astype(int).tolist()}, height, width)
    elif isinstance(segmentation, list):
        parts = segmentation if isinstance(segmentation[0], list | array) else [segmentation]
        polygons = [_numbers(part, "segmentation") for part in parts]
        if any(len(polygon) % 2 for polygon in polygons):
            raise ValueError("a polygon has an odd number of coordinates")
        # Fewer than three corners enclose nothing, and a wild corner would make the rasteriser take gigabytes.
        corners = [np.clip(polygon, -max(size), 2 * max(size)).tolist() for polygon in polygons if len(polygon) >= 6]
        if not corners:
            return None
        encoded = rle.merge(rle.frPyObjects(corners, height, width))
    else:
        raise ValueError('its "segmentation" is neither polygons nor RLE')
    return Mask(height=height, width=width, counts=encoded["counts"].decode()) if rle.area(encoded) else None
