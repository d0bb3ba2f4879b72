"""Make, read and check TFRecord files without TensorFlow. docs/python.md describes these names."""

from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.version import VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfrec_cli.api import convert, count, diff, extract, inspect, shard, verify
    from tfrec_cli.loader.batches import batches
    from tfrec_cli.loader.dataset import Dataset
    from tfrec_cli.loader.decoding import Decoder, decode_image, decode_tensor
    from tfrec_cli.loader.read import read
    from tfrec_cli.loader.write import Writer

__version__ = VERSION
__all__ = [
    "Dataset",
    "Decoder",
    "TfrecError",
    "UsageError",
    "Writer",
    "batches",
    "convert",
    "count",
    "decode_image",
    "decode_tensor",
    "diff",
    "extract",
    "inspect",
    "read",
    "shard",
    "verify",
]
_LOADER_MODULES = {  # a trainer's workers then import none of the commands
    **{name: name.lower() for name in ("batches", "Dataset", "read")},
    "Writer": "write",
    **dict.fromkeys(("Decoder", "decode_image", "decode_tensor"), "decoding"),
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> object:
    """Import on first use: the command line starts without NumPy, Pillow or protobuf."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tfrec_cli.core.imports import import_name

    module = f"loader.{_LOADER_MODULES[name]}" if name in _LOADER_MODULES else "api"
    return import_name(f"tfrec_cli.{module}:{name}")
