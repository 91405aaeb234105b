import time


def eventually(condition, seconds=180):
    """Wait for a function to return something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.05)
    return result
