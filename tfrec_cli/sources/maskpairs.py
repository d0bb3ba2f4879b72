"""Pairing images with the masks in a folder, by their stems."""

from tfrec_cli import storage
from tfrec_cli.errors import SampleError
from tfrec_cli.sample import File
from tfrec_cli.sources.locate import Files, StemIndex, is_mask_name

_ENDINGS = ("", "_mask", "_seg", "_segmentation", "_label", "_gt")


class MaskFolder:
    def __init__(self, root: str, files: Files) -> None:
        self._files = files
        self._index = StemIndex(root, is_mask_name)
        paths = (path for same_stem in self._index.paths.values() for path in same_stem)
        self._folders = set(map(storage.parent, paths))
        self._subfolder_names = set(map(storage.name_of, self._folders - {root}))
        self._owners: dict[str, str] = {}

    def mask_for(self, image: File) -> File | None:
        stem = storage.stem_of(image.path)
        for ending in _ENDINGS:
            nearest = self._index.nearest(stem + ending, image.path)
            if mask := self._files.only([path for path in nearest if self._suits(path, image)]):
                if (owner := self._owners.setdefault(mask.path, image.path)) != image.path:
                    message = f"the mask {mask.path} matches both it and {owner}"
                    raise SampleError(message, "ambiguous-file")
                return mask
        return None

    def _suits(self, mask: str, image: File) -> bool:
        """`dog/1.jpg` never takes `cat/1.png` where the masks have a folder `dog` too."""
        folder = storage.parent(image.path)
        name = storage.name_of(folder)
        is_mirrored = name in self._subfolder_names and folder not in self._folders
        return mask != image.path and (not is_mirrored or name in mask.split("/")[:-1])
