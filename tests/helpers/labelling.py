"""Small exports of the labelling tools, laid out as their own exporters do."""

import numpy as np
from PIL import Image

from tests.helpers.common import tf_decode, write
from tests.helpers.detection import HEIGHT, WIDTH, photo, write_json

EXPORTS = ("labelme", "cvat", "labelstudio", "kitti", "dota", "cityscapes", "camvid")
KEYPOINT = "image/object/keypoint/"


def shape(label, points, shape_type="rectangle", group_id=None, **more):
    return {"label": label, "points": points, "shape_type": shape_type, "group_id": group_id} | more


def labelme(*shapes, image="a.jpg", size=(WIDTH, HEIGHT), **more):
    document = {"version": "5.2.1", "flags": {}, "shapes": shapes, "imagePath": image}
    return document | {"imageData": None, "imageWidth": size[0], "imageHeight": size[1]} | more


def cvat(body, labels=("cat", "dog"), owner="task", subset="default"):
    """A label is a name, or a name and its parent."""
    pairs = ((one, "") if isinstance(one, str) else one for one in labels)
    declared = "".join(f"<label><name>{n}</name><parent>{p}</parent></label>" for n, p in pairs)
    meta = f"<{owner}><subset>{subset}</subset><labels>{declared}</labels></{owner}>"
    return f"<annotations><version>1.1</version><meta>{meta}</meta>{body}</annotations>"


def cvat_image(body, name="a.jpg", more=""):
    return f'<image id="0" name="{name}" width="{WIDTH}" height="{HEIGHT}" {more}>{body}</image>'


def cvat_box(label, xmin, ymin, xmax, ymax, more=""):
    return f'<box label="{label}" xtl="{xmin}" ytl="{ymin}" xbr="{xmax}" ybr="{ymax}" {more}/>'


def region(kind, region_id=None, **value):
    sizes = {"original_width": WIDTH, "original_height": HEIGHT}
    return sizes | {"id": region_id, "type": kind, "from_name": "l", "to_name": "i", "value": value}


def studio_box(label, xmin, ymin, xmax, ymax, region_id=None, **more):
    sides = {"x": xmin / WIDTH, "y": ymin / HEIGHT}
    sides |= {"width": (xmax - xmin) / WIDTH, "height": (ymax - ymin) / HEIGHT}
    value = {name: 100 * share for name, share in sides.items()} | {"rectanglelabels": [label]}
    return region("rectanglelabels", region_id, **value | more)


def task(*results, image="/data/upload/1/a.jpg", number=1):
    return {"id": number, "annotations": [{"id": 1, "result": results}], "data": {"image": image}}


def kitti(*objects):
    return "".join(f"{name} 0 0 0 {a} {b} {c} {d}{' 0' * 7}\n" for name, a, b, c, d in objects)


def dota(*objects):
    return "".join(f"{a} {b} {c} {b} {c} {d} {a} {d} {name} 0\n" for name, a, b, c, d in objects)


def painted(objects, values, background=0, dtype=np.uint8):
    """A mask with each object's box in its value, which may be a colour."""
    mask = np.full((HEIGHT, WIDTH, *np.shape(background)), background, dtype)
    for name, xmin, ymin, xmax, ymax in objects:
        mask[ymin:ymax, xmin:xmax] = values[name]
    return Image.fromarray(mask)


def write_export(kind, root, images, photo=photo):
    """`images` has the objects of each stem."""
    for stem, objects in images.items():
        if kind == "cityscapes":
            photo(f"{root}/leftImg8bit/train/ulm/{stem}_leftImg8bit.jpg")
            place = f"{root}/gtFine/train/ulm/{stem}_gtFine"
            if objects:
                write(f"{place}_labelIds.png", painted(objects, {"cat": 24, "dog": 26}, 8))
                ids = painted(objects, {"cat": 24000, "dog": 26001}, 8, np.uint16)
                write(f"{place}_instanceIds.png", ids)
            continue
        photo(f"{root}/{'' if kind == 'labelme' else 'images/'}{stem}.jpg")
        if kind == "labelme":
            shapes = (shape(name, [[a, b], [c, d]]) for name, a, b, c, d in objects)
            write_json(f"{root}/{stem}.json", labelme(*shapes, image=f"{stem}.jpg"))
        elif kind in ("kitti", "dota"):
            write(f"{root}/labels/{stem}.txt", (kitti if kind == "kitti" else dota)(*objects))
        elif kind == "camvid" and objects:
            colours = {"cat": (200, 0, 0), "dog": (0, 0, 200)}
            write(f"{root}/labels/{stem}_L.png", painted(objects, colours, (0, 0, 0)))
            write(f"{root}/label_colors.txt", "0 0 0\tvoid\n200 0 0\tcat\n0 0 200\t\tdog\n")
    if kind == "cvat":
        bodies = {stem: "".join(cvat_box(*one) for one in own) for stem, own in images.items()}
        pages = (cvat_image(body, f"{stem}.jpg") for stem, body in bodies.items())
        write(f"{root}/annotations.xml", cvat("".join(pages)))
    elif kind == "labelstudio":
        tasks = [
            task(*(studio_box(*one) for one in own), image=f"/data/upload/1/{stem}.jpg", number=n)
            for n, (stem, own) in enumerate(images.items())
        ]
        write_json(f"{root}/tasks.json", tasks)


def keypoints_of(example):
    """For each object, its labelled points by name, in pixels and with their visibility."""
    width, height = example["image/width"][0], example["image/height"][0]
    columns = (example[KEYPOINT + key] for key in ("text", "x", "y", "visibility"))
    points = list(zip(*columns, strict=True))
    count = len(example["image/object/bbox/xmin"])
    step = len(points) // max(count, 1)
    objects = [
        {
            name.decode(): (round(x * width, 2), round(y * height, 2), seen)
            for name, x, y, seen in points[number * step : (number + 1) * step]
            if seen
        }
        for number in range(count)
    ]
    assert list(map(len, objects)) == example[KEYPOINT + "num"]
    return objects


def object_masks(example):
    return [tf_decode(data, 1)[..., 0] for data in example["image/object/mask"]]


def class_mask(example):
    (data,) = example.get("mask") or example["image/segmentation/class/encoded"]
    return tf_decode(data, 1)[..., 0]


def pixel_counts(mask):
    return dict(zip(*(one.tolist() for one in np.unique(mask, return_counts=True)), strict=True))
