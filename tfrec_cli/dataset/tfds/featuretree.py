"""features.json: a tree of dicts and sequences, held here as a list of its leaves."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tfrec_cli.core.values import DTYPES
from tfrec_cli.features.tensorlayout import Level, Sides, TensorLayout

Document = Mapping[str, Any]
STEPS = "steps"
_PACKAGE = "tensorflow_datasets.core.features."
# The field that describes each class that tfrec knows.
_FIELDS = {
    "FeaturesDict": "featuresDict",
    "Sequence": "sequence",
    "Dataset": "sequence",
    "Tensor": "tensor",
    "Scalar": "tensor",
    "Text": "text",
    "ClassLabel": "classLabel",
    "Image": "image",
    "LabeledImage": "image",
    "Video": "video",
    "BBoxFeature": "boundingBox",
}
_DTYPES = (*DTYPES, "bool", "string")


class Node(NamedTuple):
    """A feature without those inside it."""

    name: str  # in its dict; empty for the root, and inside a sequence
    document: Document

    @classmethod
    def of(cls, class_name: str, content: Document, name: str = "") -> "Node":
        """`class_name` begins with its module, as in `image_feature.Image`."""
        field = _FIELDS[class_name.rpartition(".")[2]]
        return cls(name, {"pythonClassName": _PACKAGE + class_name, field: content})

    @property
    def class_name(self) -> str:
        return str(self.document.get("pythonClassName", ""))

    @property
    def field(self) -> str | None:
        """None for a class of someone's own, which may store anything."""
        name = self.class_name
        fields = [_field_of(name)] if name else _FIELDS.values()
        return next((one for one in fields if one in self.document), None)

    @property
    def content(self) -> Document:
        return self.document[self.field] if self.field else {}

    def with_content(self, content: Document) -> "Node":
        return self._replace(document={**self.document, str(self.field): content})


def _field_of(name: str) -> str | None:
    return _FIELDS.get(name.rpartition(".")[2]) if name.startswith(_PACKAGE) else None


def dict_node(name: str = "") -> Node:
    return Node.of("features_dict.FeaturesDict", {}, name)


def sequence_node() -> Node:
    return Node.of("sequence_feature.Sequence", {"length": "-1"})


def steps_node() -> Node:
    return Node.of("dataset_feature.Dataset", {"length": "-1"}, STEPS)


def label_node() -> Node:
    return Node.of("class_label_feature.ClassLabel", {})


def tensor_node(dtype: str, shape: Sides = (), encoding: str = "none") -> Node:
    content = {"shape": shape_document(shape), "dtype": dtype, "encoding": encoding}
    return Node.of("tensor_feature.Tensor", content)


def text_node() -> Node:
    return Node.of("text_feature.Text", {})


def image_node(dtype: str, shape: Sides) -> Node:
    return Node.of("image_feature.Image", {"shape": shape_document(shape), "dtype": dtype})


def shape_document(shape: Sides) -> Document:
    return {"dimensions": [str(side or -1) for side in shape]} if shape else {}


def key_of(path: Sequence[Node]) -> str:
    return "/".join(node.name for node in path if node.name)


def levels_of(path: Sequence[Node]) -> tuple[Level, ...]:
    levels = []
    for depth, node in enumerate(path, 1):
        if node.field == "sequence":
            key = key_of(path[:depth])
            is_time = node.class_name.endswith(".Dataset") or key in (STEPS, "")
            levels.append(Level(key, _side(node.content.get("length")), is_time))
    return tuple(levels)


def _side(stated: Any) -> int | None:
    return side if (side := int(stated or -1)) > 0 else None


@dataclass(frozen=True)
class TfdsFeature:
    """One leaf, with the way to it."""

    path: tuple[Node, ...]
    class_names: tuple[str, ...] = ()

    @property
    def leaf(self) -> Node:
        return self.path[-1]

    @property
    def names_file(self) -> str:
        names = (node.name.replace("/", ".") for node in self.path if node.name)
        return f"{'-'.join(names)}.labels.txt"

    @cached_property
    def layout(self) -> TensorLayout:
        field, content = self.leaf.field, self.leaf.content
        unknown = TensorLayout(key_of(self.path), "", levels=levels_of(self.path))
        shape = tuple(map(_side, content.get("shape", {}).get("dimensions", ())))
        own = unknown._replace(dtype=content.get("dtype", ""), shape=shape)
        match field:
            case "text":
                own = own._replace(dtype="string")
            case "classLabel":  # as in TFDS, the names override the number
                count = len(self.class_names) or int(content.get("numClasses", 0))
                own = own._replace(dtype="int64", class_count=count, class_names=self.class_names)
            case "boundingBox":
                own = own._replace(dtype="float32", shape=(4,))
            case "image":
                own = own._replace(encoding="image")
            case "video":
                levels = *own.levels, Level(own.name, shape[0], is_time=True)
                own = own._replace(encoding="image", shape=shape[1:], levels=levels)
            case "tensor":
                encoding = content.get("encoding", "").lower() or "none"
                own = own._replace(encoding=encoding, optional=bool(content.get("optional")))
        is_known = own.dtype in _DTYPES and own.encoding in ("none", "bytes", "zlib", "image")
        is_known &= own.encoding != "image" or len(own.shape) == 3
        return own if is_known else unknown

    def with_leaf(self, leaf: Node) -> "TfdsFeature":
        return replace(self, path=(*self.path[:-1], leaf._replace(name=self.leaf.name)))

    def with_shape(self, shape: Sides, **content: Any) -> "TfdsFeature":
        """None removes an entry of its content."""
        frames = (self.layout.levels[-1].length,) if self.leaf.field == "video" else ()
        new = {**self.leaf.content, "shape": shape_document((*frames, *shape)), **content}
        return self.with_leaf(
            self.leaf.with_content({k: v for k, v in new.items() if v is not None})
        )

    def with_classes(self, names: Sequence[str]) -> "TfdsFeature":
        own = self.with_leaf(self.leaf.with_content({"numClasses": str(len(names))}))
        return replace(own, class_names=tuple(names))


def leaves_in(
    document: Document, above: tuple[Node, ...] = (), name: str = ""
) -> Iterator[TfdsFeature]:
    node = Node(name, _in_current_form(document))
    if node.field == "featuresDict":
        for inner_name, inner in node.content.get("features", {}).items():
            yield from leaves_in(inner, (*above, node.with_content({})), inner_name)
    elif node.field == "sequence":
        rest = {key: value for key, value in node.content.items() if key != "feature"}
        yield from leaves_in(node.content["feature"], (*above, node.with_content(rest)))
    else:
        yield TfdsFeature((*above, node))


def _in_current_form(document: Document) -> Document:
    """Before version 4.5, TFDS wrote each class's own arguments."""
    if "type" not in document:
        return document
    name, content = document["type"], document["content"]
    content = json.loads(content) if isinstance(content, str) else content
    field = _field_of(name)
    if not field:
        return {"pythonClassName": name, "jsonFeature": {"json": json.dumps(content)}}
    if "proto_cls" in document:
        return {"pythonClassName": name, field: content}
    if field == "featuresDict":
        return {"pythonClassName": name, field: {"features": content}}
    kept = ("feature", "length", "dtype", "encoding", "encoding_format", "use_colormap")
    new = {key: value for key, value in content.items() if value and key in kept}
    if "shape" in content:
        new["shape"] = shape_document(content["shape"])
    if field == "video":
        new["dtype"] = "uint8"
    if count := content.get("num_classes"):
        new["numClasses"] = count
    for old, current in (("encoding_format", "encodingFormat"), ("use_colormap", "useColormap")):
        new |= {current: new.pop(old)} if old in new else {}
    return {"pythonClassName": name, field: {"length": "-1", **new} if field == "sequence" else new}


def tree_of(paths: Sequence[Sequence[Node]]) -> Document:
    """The reverse of `leaves_in`."""
    node, inner = paths[0][0], dict[str, list[Sequence[Node]]]()
    for _, *rest in paths:
        if rest:
            inner.setdefault(rest[0].name, []).append(rest)
    if not inner:
        return node.document
    trees = {name: tree_of(own) for name, own in inner.items()}
    content = {"feature": trees[""]} if node.field == "sequence" else {"features": trees}
    return node.with_content({**node.content, **content}).document
