"""`convert`: turning images, tables, arrays, annotations or records into records."""

import contextlib
from dataclasses import replace

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.ops.convert.access import Claim
from tfrec_cli.ops.convert.options import ConvertOptions, ParsedOptions
from tfrec_cli.ops.convert.recording import step_of
from tfrec_cli.ops.convert.run import ConvertResult, ConvertRun, Setting
from tfrec_cli.ops.split.options import with_folds_as_shares
from tfrec_cli.pipeline.commit import Destination
from tfrec_cli.pipeline.executors.running import make_executor
from tfrec_cli.pipeline.output import Output
from tfrec_cli.sources.formats.table.rows import rows_or_paths

__all__ = ["ConvertOptions", "ConvertResult", "run"]


def run(options: ConvertOptions, listener: Listener) -> ConvertResult:
    step = step_of(options := replace(options, source=rows_or_paths(options.source)))
    options = with_folds_as_shares(options)
    parsed = None if options.append else ParsedOptions.of(options)
    place = (parsed.output if parsed else Output.of(options.out, options)).place
    destination = Destination(place, overwrite=options.overwrite, appends=options.append)
    if not options.dry_run:
        destination.expect(step)
    # A dry run's scratch files are on this machine.
    kind = "local" if options.dry_run else values.choice("--executor", options.executor)
    # The workers stop before the lock is let go.
    with contextlib.ExitStack() as held, make_executor(kind, options.workers) as executor:
        held.enter_context(storage.mounts(place.folder))
        claim = Claim(destination, held, dry_run=options.dry_run)
        setting = Setting(options, step, claim, executor, listener)
        if parsed:
            return ConvertRun(setting, parsed).run()
        from tfrec_cli.ops.convert.append.run import AppendRun

        return AppendRun(setting).run()
