"""`--where` and `--sample` mean the same in every command that has them."""

import operator
import os
import random
from collections import Counter

import pytest

from tests.helpers.common import (
    class_folders,
    contents,
    shards,
    tf_examples,
    tf_payloads,
    tf_write,
    tfrec,
    write,
)
from tests.helpers.converting import column, converted, photos
from tests.helpers.faults import watching
from tests.helpers.reading import detection, jpeg, metadata
from tfrec_cli import TfrecError, UsageError, convert, count, extract, shard

NAMES = ["cat", "dog", "sea lion"]


@pytest.fixture
def pets():
    records = [
        {
            "n": n,
            "label": n % 3,
            "label_name": NAMES[n % 3],
            "score": n / 10,
            "day": f"2020-01-{n + 1:02}",
            "code": str(n * 5),
            "age": ["NA", "?", "unknown"][n] if n < 3 else str(n * 10),
            "tags": [n, n + 1],
        }
        | ({"a<b": 1} if n < 2 else {})
        for n in range(12)
    ]
    return tf_write("pets.tfrecord", records)


def numbers(folder):
    return [example["n"][0] for example in tf_examples(shards(folder))]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("n=3", [3]),
        ("n == 3", [3]),
        ("n!=0", range(1, 12)),
        ("n < 2", [0, 1]),
        ("n>=10", [10, 11]),
        (["n>2", "n<=4"], [3, 4]),
        ("score=0.1", [1]),
        ("score<=0.3", range(4)),
        ("score>0.3", range(4, 12)),
        ("label=dog", [1, 4, 7, 10]),
        ("label=1", [1, 4, 7, 10]),
        ("label in sea lion, 0", [0, 2, 3, 5, 6, 8, 9, 11]),
        ("label not in cat,dog", [2, 5, 8, 11]),
        ("label~^s", [2, 5, 8, 11]),
        ("label_name!~a", [1, 4, 7, 10]),
        ("day>2020-01-10", [10, 11]),
        ("code<10", [0, 1]),
        ("age>90", [10, 11]),
        ("age<40", [3]),
        ("day>=2020", range(12)),
        ("tags=3", [2, 3]),
        ("tags!=1", range(2, 12)),
        ("n in @?list.txt", [1, 5]),
        ("a<b=1", [0, 1]),
        ({"n": [4, 6], "label": "cat"}, [6]),
    ],
)
def test_every_command_keeps_the_same_records(pets, where, kept):
    write("list.txt", "\ufeff1\r\n\r\n 5\r\n77\r\n")
    shard(pets, "sharded", where=where)
    convert(pets, "converted", where=where)
    assert numbers("sharded") == numbers("converted") == list(kept)
    assert count(pets, where=where) == extract(pets, "a.jsonl", where=where).records == len(kept)
    assert count(pets, where=where, by="n").counts == {str(n): 1 for n in kept}


@pytest.mark.parametrize("seed", range(6))
def test_random_conditions_keep_what_python_would(seed):
    chance = random.Random(seed)
    rows = [
        {"n": n, "x": chance.randrange(9), "pad": bytes(chance.randrange(40_000))}
        for n in range(150)
    ]
    compression = chance.choice(["", "GZIP"])
    files = [tf_write(f"in/{n}.tfrecord", rows[n * 50 :][:50], compression) for n in range(3)]
    sign, test = chance.choice([("<", operator.lt), (">=", operator.ge), ("!=", operator.ne)])
    limit, shuffle = chance.randrange(1, 9), seed % 2 == 1
    shard("in", "out", where=f"x{sign}{limit}", shard_size="300KB", shuffle=shuffle, workers=2)
    payloads = tf_payloads(files, compression)
    wanted = [payload for payload, row in zip(payloads, rows, strict=True) if test(row["x"], limit)]
    found = tf_payloads(shards("out"))
    assert sorted(found) == sorted(wanted) and (found == wanted) != shuffle


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"where": "label"}, UsageError, "quote it"),
        ({"where": "=3"}, UsageError, "expected KEY=V"),
        ({"where": "n>"}, UsageError, "needs a value"),
        ({"where": "n>1 and n<3"}, UsageError, "its own --where"),
        ({"where": "day~*.jpg"}, UsageError, "write .* for"),
        ({"where": "n in "}, UsageError, "needs values"),
        ({"where": "n in @gone.txt"}, TfrecError, "no such file"),
        ({"where": "lable!=1"}, TfrecError, 'did you mean "label"'),
        ({"where": "label!=dgo"}, TfrecError, 'did you mean "dog"'),
        ({"where": "label in cat,dgo"}, TfrecError, 'did you mean "dog"'),
        ({"where": "split!=tarin"}, TfrecError, 'no split "tarin"'),
        ({"where": "n>__import__('os')"}, TfrecError, "holds numbers"),
        ({"where": "n>50"}, TfrecError, '"n" runs from 0 to 11'),
        ({"where": "n=50"}, TfrecError, '"n" runs from 0 to 11'),
        ({"where": ["n<2", "n>5"]}, TfrecError, "none has them all"),
        ({"drop": "duplicates"}, UsageError, 'did you mean "duplicate"'),
        ({"drop": "truncated"}, UsageError, "--salvage"),
        ({"drop": "duplicate"}, UsageError, "compares images"),
        ({"sample": 10}, UsageError, "10% is 0.1"),
        ({"sample": 0.001}, TfrecError, "raise it"),
    ],
)
@pytest.mark.parametrize("command", [shard, convert, extract])
def test_a_mistake_is_explained_and_nothing_is_written(pets, command, options, error, message):
    with pytest.raises(error, match=message):
        command(pets, "out", **options, **({"as_": "jsonl"} if command is extract else {}))
    assert os.listdir() == [pets.name]


def test_no_match_is_an_answer_for_count(pets):
    assert count(pets, where="n>50") == 0


def test_roles_stand_for_the_records_own_keys():
    tf_write("a.tfrecord", [detection(0), detection(1, label=[2], text=["dog"])])
    assert count("a.tfrecord", where=["label=dog", "filename~^1", "width=48"]) == 1


def test_extract_numbers_records_as_in_the_whole_dataset():
    tf_write("a.tfrecord", [{"image": jpeg(n), "n": n} for n in range(5)])
    extract("a.tfrecord", "out", where="n>2", name="{index}.jpg")
    assert [row["file_name"] for row in metadata()] == ["3.jpg", "4.jpg"]


def test_one_split_can_be_chosen_for_one_file():
    convert({"train": class_folders("a"), "val": class_folders("b", each=1)}, "ds")
    assert shard("ds", "val.tfrecord", where="split=val").records == 2


def test_a_sample_is_each_splits_share_by_the_seed():
    for split, size in (("train", 200), ("val", 50)):
        tf_write(f"in/{split}.tfrecord", [{"n": n} for n in range(size)])
    assert shard("in", "a", sample=0.1).splits == {"train": 20, "val": 5}
    shard("in", "b", sample=0.1, workers=2), shard("in", "c", sample=0.1, seed=1)
    assert contents("a") == contents("b") and numbers("a") != numbers("c")


def test_convert_samples_each_class():
    tf_write("a.tfrecord", [{"n": n, "label": int(n < 20)} for n in range(200)])
    for seed in range(3):
        _, records = converted("a.tfrecord", sample=0.1, seed=seed)
        assert Counter(column(records, "label")) == {0: 18, 1: 2}


def test_convert_chooses_by_the_source_and_not_by_the_result():
    class_folders("photos", ["cat"], size=(48, 32)), class_folders("photos", ["dog"], size=(64, 32))
    options = {"resize": 8, "only": "label_name", "map_class": "dog=hound"}
    result, records = converted("photos", where=["width>50", "label=dog"], **options)
    assert records == [{"label_name": b"hound"}] * 4
    assert result.not_stored == {"unselected records": 4}


def test_convert_opens_only_the_chosen_files_where_the_listing_decides():
    write(class_folders() / "cat/broken.jpg", b"no image")
    watch = watching()
    tfrec(
        "convert",
        "photos",
        "-o",
        "out",
        "--where",
        "label=dog",
        "--where",
        "filename~[01]",
        env=watch.env,
    )
    assert sorted(step.split()[1] for step in watch.steps()) == [
        "photos/dog/0.jpg",
        "photos/dog/1.jpg",
    ]


def test_a_word_that_is_one_classs_name_and_anothers_id_is_refused():
    convert(class_folders(classes="12"), "ds", without="label_name")
    with pytest.raises(UsageError, match="label_name=1 or label_name=2"):
        count("ds", where="label=1")
    assert count("ds", where="label_name=1", by="label").counts == {"0": 4}


def test_convert_chooses_by_classes_that_the_result_does_not_have():
    options = {"classes": write("names.txt", "hound\ncat\n"), "map_class": "dog=hound"}
    _, records = converted(class_folders(each=1), where="label=dog", **options)
    assert (column(records, "label"), column(records, "label_name")) == ([0], ["hound"])


@pytest.mark.parametrize("command", [("extract", "-o", "-"), ("count", "--by", "word")])
def test_a_sample_of_damaged_records_is_refused(command):
    sound = tf_write("sound.tfrecord", [{"word": "hello"}] * 10).read_bytes()
    damaged = write("damaged.tfrecord", sound.replace(b"hello", b"jello"))
    result = tfrec(*command, damaged, "--sample", 0.3, code=1)
    assert "the payload's checksum does not match" in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("command", [convert, shard])
def test_a_list_of_files_is_matched_as_a_join_is(command):
    photos("set/cat/a.jpg", "set/cat/b.jpg", "set/dog/b.jpg", "set/dog/c.jpg", "set/dog/d.jpg")
    convert("set", "ds")
    source = "set" if command is convert else "ds"
    write("held.txt", "a.jpg\ndog\\b.jpg\n./dog/c\n")
    command(source, "out", where="filename not in @held.txt")
    kept = sorted(one["filename"][0] for one in tf_examples(shards("out")))
    assert kept == [b"cat/b.jpg", b"dog/d.jpg"]
    for lines, where, message in [
        ("a.jpg\ne.jpg", "filename not in @held.txt", "matches 1 line of held.txt"),
        ("b.jpg", "filename not in @held.txt", "can be"),
        ("16\n17", "width in @held.txt", "matches 1 line of held.txt"),
        ("", "filename!=e.jpg", "matches e.jpg"),
        ("", "filename not in a,e", "matches e"),
    ]:
        write("held.txt", lines)
        with pytest.raises(TfrecError, match=message):
            command(source, "refused", where=where)
