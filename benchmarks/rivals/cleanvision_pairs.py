"""Print the pairs of a folder's images that cleanvision takes for near or exact duplicates."""

import itertools
import json
import sys

from cleanvision import Imagelab

if __name__ == "__main__":
    lab, kinds = Imagelab(sys.argv[1], verbose=False), ("near_duplicates", "exact_duplicates")
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    groups = (group for kind in kinds for group in lab.info[kind]["sets"])
    print(json.dumps([pair for group in groups for pair in itertools.combinations(group, 2)]))
