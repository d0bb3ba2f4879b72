"""Coloured masks, their tables, and changes to a mask's values."""

import pytest

from tests.helpers.common import problems, shards, tf_examples, write
from tests.helpers.detection import CAT, DOG, convert, photo
from tests.helpers.labelling import class_mask, painted, pixel_counts, write_export
from tfrec_cli import TfrecError

COLOURS = {"cat": (200, 0, 0), "dog": (0, 0, 200)}
MASK = painted([CAT, DOG], COLOURS, (0, 0, 0))
COUNTS = {0: 4880, 1: 1200, 2: 1920}
TABLE = "0 0 0 void\n200 0 0 cat\n0 0 200 dog\n"


def counts():
    return [pixel_counts(class_mask(one)) for one in tf_examples(shards("out"))]


def coloured(mask=MASK, table=TABLE, name="label_colors.txt", root="set"):
    (
        photo(f"{root}/images/a.jpg"),
        write(f"{root}/masks/a.png", mask),
        write(f"{root}/{name}", table),
    )
    return root


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("label_colors.txt", "0 0 0\tvoid\r\n\r\n200 0 0\t\tcat\r\n0 0 200\tdog"),
        (
            "labelmap.txt",
            "# label:color_rgb:parts:actions\nvoid:0,0,0::\ncat:200,0,0::\ndog:0,0,200::",
        ),
        ("class_dict.csv", "name, r, g, b\nvoid, 0, 0, 0\ncat,200,0, 0\ndog,0,0,200"),
        (
            "class_dict.csv",
            "\ufeffOur classes\nID;Class;Red;Green;Blue\n"
            "2;dog;0;0;200\n;;;;\n0;void;0;0;0\n1;cat;200;0;0",
        ),
        ("class_dict.csv", 'name,color\nvoid,#000000\ncat,#C80000\ndog,"(0, 0, 200)"'),
        ("label_colors.txt", "2 0 0 200 dog\n0 0 0 0 void\n1 200 0 0 cat"),
        ("class_dict.csv", "name,r,g,b\nvoid,0.0,0.0,0.0\ncat,200.0,0,0\ndog,0,0,200"),
        ("class_dict.csv", "void,0,0,0\ncat,200,0,0\ndog,0,0,200"),
    ],
)
def test_each_form_of_table_gives_the_same_classes(name, table):
    result = convert(coloured(table=table, name=name))
    assert (result.classes, result.not_stored) == ({"void": 0, "cat": 1, "dog": 2}, {})
    assert counts() == [COUNTS]


@pytest.mark.parametrize(
    "mask",
    [
        MASK.convert("RGBA"),
        MASK.quantize(),
        painted([CAT, DOG], {"cat": 1, "dog": 2}),
        painted([CAT, DOG], {"cat": 1, "dog": 2}).convert("RGB"),
    ],
    ids=["alpha", "palette", "gray", "gray thrice"],
)
def test_each_form_of_mask_gives_the_same_values(mask):
    convert(f"{coloured(mask)}/images", masks="set/masks", mask_colors="set/label_colors.txt")
    assert counts() == [COUNTS]


def test_a_colour_that_the_table_lacks_is_named_with_its_pixels():
    (mask := MASK.copy()).paste((7, 8, 9), (0, 0, 3, 2))
    photo("set/images/b.jpg"), write("set/masks/b.png", MASK)
    assert convert(coloured(mask), on_error="skip").records == 1
    assert "label_colors.txt lacks: 7,8,9 (6 pixels)" in problems("out")[0]["message"]
    convert("set", map_mask="7,8,9=255", shuffle=False)
    assert counts()[0] == COUNTS | {0: 4874, 255: 6}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE + "200 0 0 lion", r'txt:4: "lion" has the colour of "cat"'),
        (TABLE + "0 0 300 lion", r'txt:4: "0,0,300" is no colour'),
        ("name,r,g,b\ncat,200,0,0\nTotal,,,", r"txt:3: expected a class and its colour"),
        (TABLE + "12 lion", r"txt:4: expected a class and its colour"),
    ],
)
def test_a_bad_table_is_refused_by_line(table, message):
    with pytest.raises(TfrecError, match=message):
        convert(coloured(table=table))


@pytest.mark.parametrize(
    ("options", "classes", "values"),
    [
        ({"map_mask": "1=2,2=1"}, {"void": 0, "dog": 1, "cat": 2}, {0: 4880, 1: 1920, 2: 1200}),
        ({"map_mask": ["dog=cat", "void=255"]}, {"cat": 1}, {1: 3120, 255: 4880}),
        ({"map_class": "dog=cat"}, {"void": 0, "cat": 1}, {0: 4880, 1: 3120}),
        ({"drop_classes": "cat"}, {"void": 0, "dog": 1}, {0: 4880, 1: 1920, 255: 1200}),
        ({"classes": "names.txt"}, {"dog": 0, "cat": 1, "void": 2}, {0: 1920, 1: 1200, 2: 4880}),
    ],
)
def test_values_and_names_change_together(options, classes, values):
    write("names.txt", "dog\ncat\nvoid\n")
    assert convert(coloured(), **options).classes == classes
    assert counts() == [values]


def test_sources_with_other_tables_are_merged_by_name():
    other = coloured(table="0 0 200 dog\n200 0 0 cat\n0 0 0 void", root="other")
    assert convert([coloured(), other]).classes == {"cat": 0, "dog": 1, "void": 2}
    assert counts() == [{0: 1200, 1: 1920, 2: 4880}] * 2


def test_cvats_camvid_export_has_an_unlisted_background_and_namesakes():
    for split, objects in (("train", [CAT]), ("val", [DOG])):
        (
            photo(f"set/{split}/1.jpg"),
            write(f"set/{split}annot/1.png", painted(objects, COLOURS, (0, 0, 0))),
        )
        write(f"set/{split}.txt", f"/{split}/1.jpg {split}annot/1.png\n")
    write("set/label_colors.txt", "200 0 0 cat\n0 0 200 dog\n")
    result = convert("set")
    assert (result.classes, result.not_stored) == ({"background": 0, "cat": 1, "dog": 2}, {})
    assert counts() == [{0: 6400, 1: 1600}, {0: 6080, 2: 1920}]


def test_masks_of_any_name_are_found_even_beside_their_images():
    photo("set/a.jpg"), write("set/gt-a.png", painted([CAT], {"cat": 255}))
    result = convert("set", masks="set", mask_name="gt-{stem}.png", map_mask={255: 1})
    assert (result.records, result.problems, counts()) == (1, {}, [{0: 6400, 1: 1600}])


def test_the_masks_of_records_can_be_mapped():
    write_export("camvid", "set", {"a": [CAT, DOG]})
    convert("set", "first")
    assert convert("first", map_mask="dog=0").classes == {"void": 0, "cat": 1}
    assert counts() == [{0: 6800, 1: 1200}]
    with pytest.raises(TfrecError, match='did you mean "dog"'):
        convert("first", map_mask="dogs=0")


def test_a_black_mask_that_was_saved_as_gray_is_read_by_its_colour():
    photo("set/images/0.jpg"), write("set/masks/0.png", painted([], {}))
    convert(coloured(table="200 0 0 cat\n0 0 200 dog\n0 0 0 void"), shuffle=False)
    assert counts() == [{2: 8000}, {0: 1200, 1: 1920, 2: 4880}]
