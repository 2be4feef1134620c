from hypothesis import given, settings, strategies as st

from pgmstore.database.history.members import applied, changes_between, listed_afresh

members = st.lists(st.sampled_from("abcdefgh"), max_size=10)


@settings(max_examples=300)
@given(st.lists(members, min_size=2, max_size=5))
def test_the_changes_give_the_new_list(lists):
    held = listed_afresh(lists[0])
    for new in lists[1:]:
        held = applied([*held.items(), *changes_between(held, new).items()])
        assert list(held.values()) == new


@given(st.integers(0, 99), st.integers(0, 99))
def test_one_edit_touches_no_other_member(place, other):
    old = list(range(100))
    held, rest = listed_afresh(old), old[:place] + old[place + 1 :]
    assert len(changes_between(held, rest)) == 1
    assert len(changes_between(held, [*old[:place], "new", *old[place:]])) == 1
    assert len(changes_between(held, [*old[:place], "new", *old[place + 1 :]])) == 1
    assert len(changes_between(held, [*rest[:other], place, *rest[other:]])) <= 2


def test_it_says_when_the_places_have_run_out():
    assert changes_between({1: "a", 2: "b"}, ["a", "new", "b"]) is None
