"""Running a model with PyTorch, on a GPU if there is one."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import some_of
from tfrec_cli.ops.model.files import ModelFiles


class Network:
    """Turns pictures into embeddings. Only the library's own classes are built."""

    def __init__(self, files: ModelFiles) -> None:
        self._files, self._torch = files, require("torch", "model", "--model")
        accelerator = self._torch.accelerator.current_accelerator(check_available=True)
        self._device = accelerator or "cpu"
        with self._failures("could not be loaded"):
            self._model = _loaded(files, self._torch.float32).to(self._device).eval()
        takes = inspect.signature(self._model.forward).parameters
        self._options = {key: True for key in ("interpolate_pos_encoding",) if key in takes}

    def embedded(self, pictures: Array) -> Array:
        """For RGB pictures of 8 bits."""
        torch, settings = self._torch, self._files.preprocessor
        with self._failures("could not be run"), torch.inference_mode():
            pixels = torch.from_numpy(pictures).to(self._device) / 255
            mean, deviation = (
                torch.tensor(settings.get(key) or absent, device=self._device)
                for key, absent in (("image_mean", 0), ("image_std", 1))
            )
            pixels = ((pixels - mean) / deviation).permute(0, 3, 1, 2)
            states = self._model(pixel_values=pixels, **self._options).last_hidden_state
            # A transformer has a token for the whole picture, and a convolution only a map.
            parts = (
                (states[:, 0], states[:, 1:].mean(1))
                if states.ndim == 3
                else (states.mean((2, 3)),)
            )
            units = torch.cat([torch.nn.functional.normalize(part) for part in parts], 1)
            if not units.isfinite().all():
                raise ValueError("it gives NaN")
            return np.asarray(torch.nn.functional.normalize(units).cpu().numpy())

    @contextlib.contextmanager
    def _failures(self, what: str) -> Iterator[None]:
        try:
            yield
        except TfrecError:
            raise
        except Exception as error:  # the libraries raise many kinds for a model that does not fit
            cause = next(iter(str(error).strip().splitlines()), type(error).__name__)
            raise TfrecError(f"--model: {self._files.name} {what}: {cause:.300}") from error


def _loaded(files: ModelFiles, dtype: Any) -> Any:
    """The weights are read here, so that the library opens no file of its own choice."""
    library = require("transformers", "model", "--model")
    load_file = require("safetensors.torch", "model", "--model").load_file
    if (kind := files.config.get("model_type")) not in library.CONFIG_MAPPING:
        raise ValueError(f'transformers has no model_type "{kind}", and no other code is run')
    config = library.CONFIG_MAPPING[kind].from_dict(files.config)
    weights = {key: one for path in files.weights for key, one in load_file(path).items()}
    with _silenced(library.logging):
        model, report = library.MODEL_MAPPING[type(config)].from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=dtype,
            use_kernels=False,  # those are code, which it would fetch from the hub
            output_loading_info=True,
        )
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"it lacks the weights {some_of(missing, 3)}")
    return getattr(model, "vision_model", model)  # of a model of images and texts


@contextlib.contextmanager
def _silenced(logging: Any) -> Iterator[None]:
    """It would report the classifier's weights, which are not used, and draw its own progress."""
    level, draws = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if draws:
            logging.enable_progress_bar()
