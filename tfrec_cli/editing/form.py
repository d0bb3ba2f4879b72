"""What a source that is records already tells `convert`, beside its samples."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.core.sample import LABEL, OBJECT_CLASSES, Field, Label
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.recordkeys import Numbering
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.editing.recordclasses import RecordClasses
from tfrec_cli.features.label import UNLABELLED_ID
from tfrec_cli.features.spec import RecordSpec

if TYPE_CHECKING:  # it needs NumPy
    from tfrec_cli.editing.classcensus import Census


class RecordForm(NamedTuple):
    """What a worker needs to know about one source's records."""

    spec: RecordSpec
    class_names: Mapping[int, str]  # of the ids that are classes, unless they are only numbers
    stored_names: Mapping[int, str]  # the name that most records give to each id
    is_closed: bool  # there is a class map, and an id that it lacks is wrong
    plain_keys: tuple[str, ...]  # those that are stored as they are under any schema

    @property
    def file_keys(self) -> list[str]:
        return [one.key for one in self.spec.with_role("file") if one.key not in self.plain_keys]

    def class_fields(self, classes: "RecordClasses") -> dict[Field, Any]:
        """A sample's. An id that is no class, such as -1, is left for the worker to find."""
        label, fields = classes.label, dict[Field, Any]()
        if isinstance(label, tuple):
            fields[LABEL] = tuple(filter(self.is_class, label))
        elif label is not None and self.is_class(label):
            fields[LABEL] = label
        if classes.objects:
            fields[OBJECT_CLASSES] = tuple(filter(self.is_class, classes.objects))
        return fields

    def name_of(self, label: Label) -> str:
        return self.class_names.get(label, str(label)) if isinstance(label, int) else label

    def is_class(self, label: Label) -> bool:
        if isinstance(label, str) or label in self.class_names:
            return label != ""
        is_background = label == 0 and self.stored_names.get(0) == ""
        return not (self.is_closed or is_background or label <= UNLABELLED_ID)


class StoredRecords(NamedTuple):
    """One source of records, once all of them have been looked at."""

    form: RecordForm
    census: "Census"
    dataset: ShardSet
    formats: set[str]  # of the first images, such as "jpeg" or "raw"
    class_copies: list[str]  # the keys of features that seem to repeat the classes
    box_unit: str | None
    sections: Sequence[Section]  # with the hashes of all its records
    numbering: Numbering
