"""The keywords that `batches` and `Dataset` share, and the decoder that they describe."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.classfiles import refuse_mixed_classes
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, open_dataset, refuse_losses
from tfrec_cli.dataset.firstrecords import first_payloads
from tfrec_cli.features.profile import Profile
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.transforms import Transform, parse_steps
from tfrec_cli.loader.collate import Collator
from tfrec_cli.loader.parts import RecordParts, chosen_names, names_under, narrowed
from tfrec_cli.loader.rows import RowDecoder, as_keywords
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.parse import parse


@dataclass(frozen=True)
class LoaderOptions(DatasetOptions, Overrides):
    """Which records a loader gives, and how their images are changed."""

    _: KW_ONLY
    seed: int = 0
    resize: str | int | Sequence[int] | None = None
    fit: str = "stretch"
    interpolation: str = "bilinear"
    color: str | None = None
    transforms: str | Iterable[str] = ()
    part: tuple[int, int] = (0, 1)
    steps: int | None = None
    keys: str | Iterable[str] | None = None

    def checked_steps(self) -> tuple[Transform, ...]:
        """Check all that needs no file, and return the transforms."""
        if len(self.part) != 2 or not 0 <= self.part[0] < self.part[1]:
            raise UsageError(f"part is (rank, world) with 0 <= rank < world, not {self.part}")
        values.at_least("steps", self.steps, 1)
        fit = values.choice("fit", self.fit)
        interpolation = values.choice("interpolation", self.interpolation)
        values.choice("color", self.color or "keep")
        given = self.transforms
        if callable(given) or any(map(callable, given)):
            raise UsageError(
                "transforms are texts, such as 'flip-left-right=0.5'; a function of the whole "
                "record goes in Dataset's transform"
            )
        steps = parse_steps(self.transforms, self.resize, fit, interpolation)
        if self.resize is None and fit != "stretch":
            raise UsageError("fit says how to reach the size of resize, which is not given")
        return steps


def open_files(options: DatasetOptions, listener: Listener) -> ShardSet:
    """For an object that outlives the call, and so cannot keep a copy of a pipe."""
    with open_dataset(options, listener, one_pass=True) as found:
        if found.has_pipes:
            raise UsageError(f"{found.name}: a pipe can be read only once; save it as a file")
        return found


def refuse_unfit(dataset: ShardSet, options: DatasetOptions) -> None:
    """Stop where records are lost, or where classes or splits would be mixed unasked."""
    refuse_losses(dataset, options)
    refuse_mixed_classes(dataset)
    splits = list(dict.fromkeys(shard.split for shard in dataset.shards))
    if len(splits) > 1 and not options.splits:
        raise UsageError(
            f"{dataset.name} has the splits {some_of(splits)}; pick one, as in "
            f"split={min(splits, key=values.is_held_out)!r}, or several with a list"
        )


def decoders_for(
    dataset: ShardSet, options: LoaderOptions, steps: tuple[Transform, ...], warner: Listener
) -> tuple[RowDecoder, Collator, RecordParts | None]:
    """The last is for `steps` and `keys`."""
    keys = [options.keys] if isinstance(options.keys, str) else list(options.keys or ())
    payloads = first_payloads(dataset)
    examples, block = list(filter(None, map(parse, payloads))), RecordBlock.of_payloads(payloads)
    whole = resolve_dataset(
        dataset,
        options,
        examples=examples,
        until=lambda one: all(names_under(key, one) for key in keys),
    )
    spec: RecordSpec = whole
    if steps and examples and not spec.images:
        message = f"{dataset.name}: no images were found to resize or transform"
        raise TfrecError(message, spec.undecided)
    if names := chosen_names(whole, keys):
        spec = narrowed(whole, names, moves=bool(steps))
    spec.refuse_weak_guesses(as_keywords)
    for feature in (*spec.images, *spec.masks):
        if feature.guessed:
            warner.note(feature.explanation)
    for note in spec.notes_on_maps(["name"]) if steps else ():
        warner.note(note)
    color = options.color and options.color.lower()
    parts = RecordParts(whole, spec, options.steps) if names or options.steps else None
    collator = Collator(spec, Profile.of(block), names, are_windows=bool(options.steps))
    return RowDecoder(spec, examples, steps, color, warner.note), collator, parts


def record_seed(seed: int, epoch: int, shard: int, record: int, step: int) -> str:
    """For a record's random transforms, which are then the same from every loader."""
    return f"{seed}/{epoch}/{shard}/{record}" + f"/{step}" * bool(step)
