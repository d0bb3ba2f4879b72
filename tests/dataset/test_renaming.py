"""A renaming of several steps does what the steps do one after another."""

from hypothesis import given
from hypothesis import strategies as st

from tfrec_cli.core.renaming import Renaming

NAMES = "abcde"
names = st.sampled_from(NAMES)
steps = st.builds(
    Renaming.of,
    st.dictionaries(names, names, max_size=3),
    st.lists(names, max_size=3),
    st.lists(names, max_size=1),
)


@given(steps, steps, steps)
def test_steps_join_into_one(first, second, third):
    whole = first.then(second).then(third)
    assert [whole(name) for name in NAMES] == [third(second(first(name))) for name in NAMES]


@given(steps, steps)
def test_what_is_left_after_a_step_completes_it(first, second):
    left = (whole := first.then(second)).after(first)
    assert not left.disputed
    assert [left(first(name)) for name in NAMES] == [whole(name) for name in NAMES]


@given(steps, steps)
def test_a_merge_disputes_the_names_that_two_steps_change_differently(first, second):
    both = Renaming.shared([first, second])
    for name in first.changes.keys() | second.changes.keys():
        assert name in both.disputed or both(name) == first(name) == second(name)
