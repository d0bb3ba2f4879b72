"""The options that several commands share, and help that lists options by topic."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from tfrec_cli.core import values

MOST_USED = "Most used"
_ALL_HELP = "all help"


def option(*names: str, choices: Sequence[str] = (), **settings: Any) -> click.Option:
    if choices := choices or values.CHOICES.get(names[0], ()):
        settings["type"] = click.Choice(choices, case_sensitive=False)
    return click.Option(names, **settings)


def flag(*names: str, help: str) -> click.Option:
    return click.Option(names, is_flag=True, help=help)


def number(*names: str, help: str) -> click.Option:
    return click.Option(names, type=int, metavar="N", help=help)


def path(*names: str, metavar: str, **settings: Any) -> click.Option:
    return click.Option(names, type=click.Path(readable=False), metavar=metavar, **settings)


class TopicalCommand(click.Command):
    """A command whose help lists its options under headings."""

    topics: Mapping[str, Sequence[click.Option]]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would let an option's last value replace the others."""
        gathering = list(map(copy.copy, self.params))
        for one in gathering:
            one.multiple = isinstance(one, click.Option)
        given, _, _ = click.Command("", params=gathering).make_parser(ctx).parse_args(list(args))
        for one in self.params:
            is_single = isinstance(one, click.Option) and not one.multiple
            if is_single and len({*given.get(str(one.name), ())}) > 1:
                name = next(name for name in one.opts if name.startswith("--"))
                name = "/".join((name, *one.secondary_opts))
                raise click.UsageError(f"{name} is given twice, with different values", ctx)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_short = MOST_USED in self.topics and not ctx.meta.get(_ALL_HELP)
        for title in [MOST_USED] if is_short else self.topics:
            records = (option.get_help_record(ctx) for option in self.topics[title])
            with formatter.section(title):
                formatter.write_dl(list(filter(None, records)), col_max=28)
        if is_short:
            formatter.write_paragraph()
            formatter.write_text(f"For all options: {ctx.command_path} --help-all")


def _show_all_help(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        context.meta[_ALL_HELP] = True
        click.echo(context.get_help())
        context.exit()


def topical_command(
    name: str, arguments: str | tuple[str, ...], topics: Mapping[str, Sequence[click.Option]]
) -> Callable[[Callable[[dict[str, Any]], None]], click.Command]:
    """Make a command whose function gets the options that were given. Defaults live in `ops`.

    A lone argument takes any number of paths, and each of several takes one.
    """

    def decorate(function: Callable[[dict[str, Any]], None]) -> click.Command:
        def call(**options: Any) -> None:
            function({key: value for key, value in options.items() if value not in (None, ())})

        all_topics = {**topics, "General": [*topics.get("General", ()), *GENERAL]}
        counts = {arguments: -1} if isinstance(arguments, str) else dict.fromkeys(arguments, 1)
        paths = [
            click.Argument([argument], nargs=count, required=True, type=click.Path(readable=False))
            for argument, count in counts.items()
        ]
        parameters = [*paths, *(one for options in all_topics.values() for one in options)]
        parameters.append(_HELP_ALL)
        command = TopicalCommand(name, callback=call, params=parameters, help=function.__doc__)
        command.topics = all_topics
        return command

    return decorate


def with_most_used(
    names: Sequence[str], topics: Mapping[str, Sequence[click.Option]]
) -> dict[str, list[click.Option]]:
    """Move the named options out of their topics, into the only one that `--help` shows."""
    by_name = {name: one for options in topics.values() for one in options for name in one.opts}
    first = [by_name[name] for name in names]
    rest = {name: [one for one in options if one not in first] for name, options in topics.items()}
    return {MOST_USED: first} | rest


_HELP_ALL = click.Option(
    ["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_show_all_help
)
GENERAL = [
    option(
        "--max-record-size",
        metavar="SIZE",
        help=f"Refuse larger records. Default: {values.MAX_RECORD_SIZE}.",
    ),
    number("-j", "--workers", help="How many work at once. Default: the usable cores."),
    flag("--json", "as_json", help="Print the result as one JSON object."),
    flag("-q", "--quiet", help="No progress, notes or summary."),
]
SPLIT = option("--split", metavar="NAME", multiple=True, help="Read only this split. Repeatable.")
MAX_PIXELS = number("--max-pixels", help=f"Refuse larger images. Default: {values.MAX_PIXELS}.")
OVERRIDES = [
    option("--image-key", metavar="KEY", help="The feature that holds the image."),
    option("--mask-key", metavar="KEY", help="The feature that holds the mask."),
    option("--label-key", metavar="KEY", help="The feature that holds the label."),
    option(
        "--kind",
        "kinds",
        metavar="KEY=KIND",
        multiple=True,
        help=f"What a feature is, and so how a transform treats it: {', '.join(values.KINDS)}.",
    ),
    option("--shape", metavar="H,W,C", help="The shape of raw pixels."),
    option("--dtype", metavar="DTYPE", help="The type of raw pixels, such as uint8 or float64."),
    option("--mask-dtype", metavar="DTYPE", help="The type of raw masks."),
]
EXECUTOR = option(
    "--executor", help="Work on this machine (default), or on the Ray cluster at RAY_ADDRESS."
)
OUTPUT = [
    path(
        "-o",
        "--out",
        "--output",
        metavar="OUT",
        required=True,
        help="A folder, or one .tfrecord or .record file (.gz for gzip).",
    ),
    option("--name", metavar="NAME", help="Write OUT/NAME/1.0.0, where TFDS finds it by name."),
    number("--shards", help="Shards for each split; fewer rather than empty ones."),
    option(
        "--shard-size",
        metavar="SIZE",
        help="About this much in a shard, before compression. Default: 200MB.",
    ),
    option(
        "--shard-name",
        metavar="TEMPLATE",
        help="Default: {split}-{index}-of-{total}.tfrecord. {count} is the number of records.",
    ),
    option("--compression", help="Default: none."),
    flag("--index", help="Write DALI's index files under OUT/index/."),
    flag("--overwrite", help="Replace a dataset once the new one is whole."),
    EXECUTOR,
]
SEED = number("--seed", help="The seed of everything random. Default: 0.")
SPLITTING = [
    option(
        "--split-ratio",
        metavar="NAME=SHARE,...",
        help="Divide the only split, or train, by class.",
    ),
    number("--folds", help="Divide it in the same way into fold0, fold1 and so on."),
    option(
        "--split-by",
        metavar="KEY[~REGEX]",
        help="Let a hash of this value alone decide the split, so that nothing ever moves.",
    ),
]
MODEL = option(
    "--model",
    metavar="NAME",
    help="The image model that finds suspect-label and outlier: a folder, or a name on the "
    f"Hugging Face hub, such as {values.USUAL_MODEL}.",
)
SELECTION = [
    option(
        "--where",
        metavar="EXPR",
        multiple=True,
        help="Only records where this holds: KEY=V, !=, <, <=, >, >=, KEY~REGEX, 'KEY in a,b', "
        "'KEY in @FILE', 'KEY not in a,b'. V may be {OTHER_KEY}. Labels go by name too. "
        "Repeatable.",
    ),
    option(
        "--drop",
        metavar="CODE,...",
        multiple=True,
        help="Leave out records with these findings of verify, such as duplicate or near-leak; "
        "also errors, warnings and lint.",
    ),
    MODEL,
    option(
        "--group-by",
        metavar="KEY[~REGEX]",
        multiple=True,
        help="A group, such as a patient, for --drop group-leak; new splits keep it whole. "
        "Repeatable.",
    ),
    option("--sample", type=float, metavar="F", help="This share of each split, by the seed."),
    number("--per-class", help="At most this many of each class, except in val and test."),
]
