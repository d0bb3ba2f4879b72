"""What a dataset that is made from others takes over from them, and what it leaves behind."""

from collections.abc import Mapping, Sequence

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.pipeline.output import Output


def new_sections(
    inputs: Sequence[Section], left_out: Sequence[Section], written: Mapping[str, Hashes]
) -> list[Section]:
    """Those of a new dataset. `inputs` are the sections of the records that it is made from."""
    own = [
        Section(split, "source" if one.name else "stored", one) for split, one in written.items()
    ]
    if not any(one.hashes.name for one in inputs):  # they know nothing but the records
        return [*own, *left_out, *(one for one in inputs if one.state == "dropped")]
    from tfrec_cli.dataset.hashtable import passed_on  # it needs NumPy

    return passed_on(inputs, [*own, *left_out])


def refuse_nameless_variants(dataset: ShardSet, spec: RecordSpec) -> None:
    """The splitter knows the tiles and copies of one image by its file name."""
    made = {option for manifest in dataset.manifests for option in manifest.recipe.pixels}
    for option in sorted(made & {"tile", "copies"}) if not spec.key("filename") else ():
        raise TfrecError(
            f"{dataset.name} was made with --{option} and has no file names, so new splits would "
            f"share images; divide it in the convert that has --{option}, or give --group-by KEY"
        )


def omit_indexes(dataset: ShardSet, output: Output, listener: Listener) -> None:
    """They describe the old shards, and would be wrong for the new."""
    if not output.with_index:
        listed = (name for manifest in dataset.manifests for name in manifest.sidecars)
        listener.omit("index files", sum(name.startswith("index/") for name in listed))
