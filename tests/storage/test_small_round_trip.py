"""The one test of object stores that is quick."""

import pytest

from tests.helpers.common import class_folders, contents, tfrec


@pytest.mark.parametrize("server", ["s3", "gs"], indirect=True)
def test_a_bucket_gets_and_gives_the_bytes_of_a_folder(store, here):
    for root in ("local", f"{store.url}/{here}"):
        tfrec("convert", class_folders(each=1), "-o", root, "-j", 1)
    assert store.contents(here) == contents("local")
    tfrec("shard", f"{store.url}/{here}", "-o", "copy.tfrecord", "-j", 1)
    assert contents(".")["copy.tfrecord"] == contents("local")["data-00000-of-00001.tfrecord"]
