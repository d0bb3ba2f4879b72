"""Print the names of a folder's images that cleanvision takes for poor ones."""

import json
import sys
from pathlib import Path

from cleanvision import Imagelab

KINDS = "blurry", "dark", "light", "low_information", "odd_size", "odd_aspect_ratio"

if __name__ == "__main__":
    lab = Imagelab(sys.argv[1], verbose=False)
    lab.find_issues({kind: {} for kind in KINDS}, verbose=False)
    is_poor = lab.issues[[f"is_{kind}_issue" for kind in KINDS]].any(axis=1)
    print(json.dumps([Path(path).name for path in lab.issues.index[is_poor]]))
