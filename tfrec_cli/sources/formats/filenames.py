"""Labels in the names of the files: `cat.0.jpg`, `dog.0.jpg`."""

import re
from collections.abc import Iterator

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.sample import LABEL, Sample
from tfrec_cli.sources.files.survey import Survey
from tfrec_cli.sources.formats.folders import (
    class_names,
    images_of,
    refuse_if_in_doubt,
    with_samples,
)
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind, Unannotated

_BEFORE_THE_NUMBER = r"^(.*?[^\W_])[\W_]+\d+\)?\.\w+$|^([^\W\d]+)\d+\.\w+$"


class FilenamesSource(SourceKind):
    """Images whose names hold their classes."""

    options = ("label_regex", "masks", "pair", "files")
    borrows = ("channels_first",)

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir or class_names(source):
            return None
        has_labels = source.options.label_regex or _has_labels_in_names(source.survey)
        return Match(source.path, Certainty.HINT) if has_labels else None

    def read(self, source: Source) -> Iterator[Found]:
        source, field = with_samples(source, "filenames")
        refuse_if_in_doubt(source, "filenames")
        given = source.options.label_regex
        pattern = given or re.compile(_BEFORE_THE_NUMBER)
        for folder, name, image in images_of(source):
            if isinstance(image, Problem):
                yield image
                continue
            sample = Sample(
                name, {field: image}, split=source.split_within(folder.partition("/")[0])
            )
            # A pattern with a slash in it is meant for the path.
            match = pattern.search(name if "/" in pattern.pattern else storage.name_of(name))
            if label := match and (match[1] if given else match[1] or match[2]):
                yield sample.with_fields({LABEL: label})
            else:
                yield Unannotated(sample, "its name holds no label (--label-regex)")


def _has_labels_in_names(survey: Survey) -> bool:
    for _, names in survey.images.values():
        matches = [re.fullmatch(r"([^\W\d][^.]*)\.\d+\.\w+", name) for name in names]
        if all(matches) and len({match[1] for match in matches if match}) > 1:
            return True
    return False
