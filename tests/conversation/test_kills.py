from benchmarks.kills import kill_repeatedly


def test_kills_at_random_moments_lose_no_finished_turn():
    finished, _ = kill_repeatedly(6)
    assert finished >= 6
