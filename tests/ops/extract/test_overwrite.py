"""`extract --overwrite` replaces an earlier export, and nothing else."""

import pytest

from tests.helpers.advice import follow
from tests.helpers.common import class_folders, contents, tfrec, write
from tfrec_cli import TfrecError, convert, extract


@pytest.fixture
def dataset():
    return convert(class_folders(), "ds").out


@pytest.mark.parametrize("first", ["images", "coco", "parquet", "npz"])
@pytest.mark.parametrize("then", ["images", "webdataset"])
def test_an_export_is_replaced_and_other_files_stay(dataset, first, then):
    extract(dataset, "out", as_=first)
    own = {"notes.txt": b"mine", "data/cat/mine.jpg": b"mine too"}
    for name, data in own.items():
        write(f"out/{name}", data)
    extract(dataset, "out", as_=then, where="label=dog", overwrite=True)
    extract(dataset, "wanted", as_=then, where="label=dog")
    assert contents("out") == contents("wanted") | own


def test_a_file_that_extract_has_not_written_is_never_replaced(dataset):
    extract(dataset, "out", as_="npz"), write("out/metadata.jsonl", "mine")
    with pytest.raises(TfrecError, match="has not listed"):
        extract(dataset, "out", overwrite=True)
    assert contents("out")["metadata.jsonl"] == b"mine"


@pytest.mark.parametrize(
    "options", [{"as_": "yolo"}, {"where": "label=eel"}, {"name": "{nothing}"}]
)
def test_a_run_that_fails_at_its_options_leaves_the_export(dataset, options):
    extract(dataset, "out")
    before = contents("out")
    with pytest.raises(TfrecError):
        extract(dataset, "out", overwrite=True, **options)
    assert contents("out") == before


@pytest.mark.parametrize("out", ["out", "out/all.jsonl", "out/all.npz"])
def test_the_refusal_prints_the_command_that_replaces_it(dataset, out):
    extract(dataset, out), extract(dataset, out.replace("out", "wanted"), limit=2)
    follow(tfrec("extract", dataset, "-o", out, "--limit", 2, code=1), "replace the earlier")
    assert contents("out") == contents("wanted")


def test_a_list_cannot_name_files_outside_the_folder(dataset):
    extract(dataset, "out")
    write("out/.tfrec-extract.txt", contents("out")[".tfrec-extract.txt"] + b"../ds/labels.txt\n")
    with pytest.raises(TfrecError, match="is in the way"):
        extract(dataset, "out", overwrite=True)
    assert "labels.txt" in contents("ds")
