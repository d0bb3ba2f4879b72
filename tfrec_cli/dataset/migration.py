"""The recipe of a manifest that has none. Releases 1.0 and 1.1 stored options instead."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tfrec_cli.dataset.recipe import DROPPED, SIZE, DatasetRecipe


def recipe_of_old(manifest: Mapping[str, Any]) -> DatasetRecipe:
    options, recipe = manifest["options"], DatasetRecipe.of(manifest.get("inherited", {}))
    if "schema" in options:
        recipe = recipe.laid_out_anew()
    recipe = recipe.then(DatasetRecipe.of(options))
    # Their `--append` could add a class that had been left out, and did not record that.
    gained = {name: name for name in manifest["classes"] if not recipe.classes(name)}
    unknown = [DROPPED] if options.keys() & {"drop", "where"} else []
    if str(manifest.get("tfrec_version")).startswith("1.0") and "resize" not in options:
        unknown.append(SIZE)  # its `shard` passed no option on
    classes = recipe.classes.with_changes(gained)
    return replace(recipe, classes=classes, unknown=[*recipe.unknown, *unknown])
