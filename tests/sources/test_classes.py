"""From labels to one class map."""

import unicodedata

import pytest

from tests.helpers.common import write
from tests.helpers.converting import column, converted, noted, photos
from tfrec_cli import TfrecError


def labelled(*labels, **options):
    photos(*(f"{number}.jpg" for number in range(len(labels))))
    rows = "".join(f"{number}.jpg,{label}\n" for number, label in enumerate(labels))
    return converted(write("t.csv", "image,label\n" + rows), **options)


def test_numbered_folders_are_names_in_numerical_order():
    photos(*(f"photos/{name}/a.jpg" for name in (0, 1, 2, 10)))
    assert converted("photos")[0].classes == {"0": 0, "1": 1, "2": 2, "10": 3}


def test_a_split_that_lacks_a_class_has_the_same_ids():
    photos("p/train/cat/a.jpg", "p/train/dog/a.jpg", "p/val/dog/a.jpg")
    assert column(converted("p")[1], "label") == [0, 1, 1]


def test_integers_in_a_file_stay_as_they_are():
    assert column(labelled(5, -1, "2.0")[1], "label") == [5, -1, 2]


def test_one_word_among_integers_is_noted_as_it_renumbers_them():
    assert noted(labelled(5, 7, "unsure")[0], 'the label "unsure" is no integer')


@pytest.mark.parametrize("twin", ["Cat", "cat.", "\uff43at"])
def test_names_that_are_nearly_the_same_are_noted(twin):
    result, _ = labelled("cat", twin)
    assert len(result.classes) == 2
    assert noted(result, "nearly the same")


def test_an_accent_is_the_same_however_it_is_stored():
    apart = unicodedata.normalize("NFD", "café")
    assert labelled("café", apart)[0].classes == {"café": 0}
    assert column(labelled("café", classes=write("c.txt", f"tea\n{apart}"))[1], "label") == [1]


def test_classes_fixes_the_order_and_names_integer_labels():
    classes = write("classes.txt", "\ufeffdog\r\ncat \r\nemu\r\n\r\n")
    assert column(labelled("cat", "dog", classes=classes)[1], "label") == [1, 0]
    assert column(labelled(2, 0, classes=classes)[1], "label_name") == ["emu", "dog"]
    with pytest.raises(TfrecError, match=r't\.csv:3: .*"3" is not in --classes'):
        labelled(2, 3, classes=classes)


def test_an_unknown_label_is_refused_with_its_row_and_the_near_match():
    with pytest.raises(TfrecError, match=r't\.csv:3: .*"Dog".*did you mean "dog"'):
        labelled("cat", "Dog", classes=write("classes.txt", "cat\ndog\n"))
