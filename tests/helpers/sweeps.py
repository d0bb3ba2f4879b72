"""How much of a sweep runs: a little with --quick, a seeded part by default, and all with --all."""

import random

from hypothesis import settings

_QUICK_SHARE = 20  # one example in this many


def load_profile(name):
    """`name` is "quick", "usual" or "all"."""
    count = 100 // _QUICK_SHARE if name == "quick" else 100
    settings.register_profile(
        name, derandomize=True, deadline=None, database=None, max_examples=count
    )
    settings.load_profile(name)


def is_whole():
    return settings.get_current_profile_name() == "all"


def examples(whole, usual=None, **others):
    """Hypothesis's settings for `whole` examples, or by default for `usual` of them."""
    count = whole if is_whole() else usual or whole
    if settings.get_current_profile_name() == "quick":
        count = max(count // _QUICK_SHARE, 2)
    return settings(max_examples=count, **others)


def some_cases(cases, most=None):
    """A seeded few of one test's cases, which try each value of each parameter if `most` allows."""
    left = random.Random(cases[0].originalname).sample(cases, len(cases))
    chosen, tried = [], set()
    while left and len(chosen) != most:
        case = max(left, key=lambda case: len(_values(case) - tried))
        if chosen and _values(case) <= tried:
            break
        chosen.append(case), left.remove(case), tried.update(_values(case))
    return chosen


def _values(case):
    given = case.callspec.params if hasattr(case, "callspec") else {}
    return {(name, id(value)) for name, value in given.items()}
