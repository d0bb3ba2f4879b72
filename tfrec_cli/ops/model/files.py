"""Finding a model's files, in a folder or on the Hugging Face hub. None of them is code."""

import importlib.util
import json
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.core.values import USUAL_MODEL

_CONFIG, _PREPROCESSOR = "config.json", "preprocessor_config.json"
_WEIGHTS = "model.safetensors", "model-*-of-*.safetensors"
_USUAL_SIDE = 224


class ModelFiles(NamedTuple):
    """A model that is on this machine."""

    name: str
    config: dict[str, Any]
    preprocessor: dict[str, Any]
    weights: list[Path]

    @property
    def side(self) -> int:
        """That of the square pictures which it was trained on."""
        sizes = self.preprocessor.get("crop_size") or self.preprocessor.get("size") or _USUAL_SIDE
        return int(min(filter(None, sizes.values())) if isinstance(sizes, dict) else sizes)

    def digest(self) -> str:
        """Of all that its embeddings depend on, so that its name does not count."""
        digest = xxhash.xxh3_64(json.dumps([self.config, self.preprocessor]).encode())
        for path in self.weights:
            with path.open("rb") as file:
                while data := file.read(1 << 20):
                    digest.update(data)
        return digest.hexdigest()


def find_model(name: str, listener: Listener) -> ModelFiles:
    """It imports no PyTorch, which takes seconds and which cached embeddings do not need."""
    for module in ("torch", "transformers", "platformdirs"):
        if not importlib.util.find_spec(module):
            require(module, "model", "--model")
    folder = Path(name) if Path(name).is_dir() else _from_hub(name, listener)
    if not (weights := _weights_in(folder)):
        raise TfrecError(
            f"--model: {name} has no {_WEIGHTS[0]}; other files of weights can run code, "
            "and are never loaded"
        )
    config, preprocessor = (_settings(folder / file, name) for file in (_CONFIG, _PREPROCESSOR))
    return ModelFiles(name, config, preprocessor, weights)


def _weights_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(_WEIGHTS[0])) or sorted(folder.glob(_WEIGHTS[1]))


def _from_hub(name: str, listener: Listener) -> Path:
    """A copy from an earlier run is used without asking the hub, if its weights are one file."""
    hub = require("huggingface_hub", "model", "--model")
    if Path(name).is_file():
        raise TfrecError(f"--model: {name} is a file; give the folder that has {_CONFIG}")
    try:
        cached = [
            hub.try_to_load_from_cache(name, one) for one in (_CONFIG, _PREPROCESSOR, _WEIGHTS[0])
        ]
        if all(isinstance(path, str) for path in cached):
            return Path(cached[0]).parent
        listener.note(f"fetching {name} from the Hugging Face hub")
        with hub.utils.disable_progress_bars():
            wanted = [_CONFIG, _PREPROCESSOR, *_WEIGHTS]
            return Path(hub.snapshot_download(name, allow_patterns=wanted))
    except Exception as error:  # the hub's own, and those of its HTTP client
        raise TfrecError(
            f"--model: {name} is no folder, and could not be fetched from the Hugging Face hub; "
            f"check the network and the name, which is like {USUAL_MODEL}",
            str(error).strip().splitlines()[:3],
        ) from error


def _settings(path: Path, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes(), object_hook=_without_code))
    except (OSError, ValueError, TypeError) as error:
        cause = "is missing" if isinstance(error, FileNotFoundError) else f"is damaged: {error}"
        raise TfrecError(
            f"--model: {name} is not an image model of the transformers library, such as "
            f"{USUAL_MODEL}: its {path.name} {cause}. Models of text, and those of timm, are not"
        ) from error


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings that can name a module or a kernel to fetch."""
    return {
        key: value
        for key, value in settings.items()
        if not key.endswith(("auto_map", "quantization_config")) and "_implementation" not in key
    }
