"""The photos that one row of a training file names."""

from typing import Any

from groundscore.leakage.names import PHOTO_SUFFIXES, is_number
from groundscore.patterns import regex

_NAME_KEYS = {
    *("image", "images", "img", "imgs", "image_name", "img_name", "file_name", "filename"),
    *("image_path", "image_paths", "img_path", "image_file", "image_files", "file_path", "path"),
    *("image_url", "coco_url", "url"),
}
_ID_KEYS = {"image_id", "image_ids", "img_id", "imageid"}
_COCO_ID_KEYS = {"coco_id", "cocoid", "coco_image_id"}
_SOURCE_KEYS = ("data_source", "dataset", "dataset_name", "source")
PHOTO_KEYS = _NAME_KEYS | _ID_KEYS | _COCO_ID_KEYS

# Such as image_2 and left_image, beside `image` or in its place.
_is_further = regex(r"im(?:age|g)_?[0-9]+|.+_im(?:age|g)").fullmatch
_IMAGE_TAG = regex(r"<img>([^<>]+)</img>")


def mentions(row: Any, *, trust_ids: bool = False) -> tuple[list[list[str]], str]:
    """A list of the row's photos for each way of naming them, such as by file and by address, and
    the data set that the row says it is from.

    An `image_id` counts only where nothing names the photo, or with `trust_ids`.
    """
    if not isinstance(row, dict):
        return [found] if (found := _names(row)) else [], ""
    fields = {key.lower(): value for key, value in row.items()}
    groups = [found for key in _NAME_KEYS & fields.keys() if (found := _names(fields[key]))]
    if further := [
        name for key in filter(_is_further, fields) for name in _nested({"": fields[key]})
    ]:
        groups = [names + further for names in groups or [[]]]
    if not groups and (nested := _nested(row)):
        groups = [nested]
    for key in _COCO_ID_KEYS & fields.keys():
        groups.append([f"coco/{name}" for name in _names(fields[key])])
    if trust_ids or not any(groups):
        groups += [_names(fields[key]) for key in _ID_KEYS & fields.keys()]
    source = next((fields[key] for key in _SOURCE_KEYS if fields.get(key)), "")
    return sorted(filter(None, groups)), source if isinstance(source, str) else ""


def _names(value: Any) -> list[str]:
    if isinstance(value, str):
        return [name] if (name := value.strip()) else []
    if isinstance(value, list):
        return [name for item in value for name in _names(item)]
    if isinstance(value, dict):
        return next(iter(mentions(value)[0]), [])
    if type(value) is int or (type(value) is float and value.is_integer()):  # pandas writes 309.0
        return [str(int(value))]
    return []


def _nested(value: Any) -> list[str]:
    """Photos inside a conversation: parts such as {"image": ...}, and Qwen-VL's <img> tags."""
    if isinstance(value, str):
        return _IMAGE_TAG.findall(value) if "<img>" in value else []
    if isinstance(value, list):
        return [name for item in value for name in _nested(item)]
    if not isinstance(value, dict):
        return []
    found = []
    for key, item in value.items():
        if key in _NAME_KEYS:
            found += [name for name in _names(item) if not is_number(name)]
        elif isinstance(item, str) and item.lower().endswith(PHOTO_SUFFIXES) and " " not in item:
            found.append(item)
        else:
            found += _nested(item)
    return found
