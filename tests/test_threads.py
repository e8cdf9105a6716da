import time
from threading import Barrier, current_thread, main_thread

import pytest

from fastperc.base.threads import parallel_map


@pytest.mark.parametrize("threads", [1, 2, 9])
@pytest.mark.parametrize("count", [0, 1, 50])
def test_results_come_in_order(threads, count):
    assert parallel_map(lambda n: time.sleep(n % 3 / 1000) or -n, range(count), threads) == [-n for n in range(count)]


@pytest.mark.parametrize("in_caller", [True, False])
def test_a_failure_on_either_side_is_raised(in_caller):
    both = Barrier(2)

    def work(_):
        both.wait(60)
        if (current_thread() is main_thread()) == in_caller:
            raise KeyError(in_caller)

    with pytest.raises(KeyError, match=str(in_caller)):
        parallel_map(work, range(2), 2)
