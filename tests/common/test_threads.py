"""The process gets its BLAS threads back, in whatever order its designs end."""

import subprocess
import sys

# In a process of its own: threadpoolctl lets only one living thread set OpenBLAS's limit.
OVERLAP = """
from threading import Event, Thread
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
from certest.common.threads import blas_threads_for

def report():
    print(max(each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"))

def start(work, *arguments):
    thread = Thread(target=work, args=arguments)
    thread.start()
    return thread

def design(began, may_end):
    with blas_threads_for(10):
        began.set()
        may_end.wait()

start(threadpool_limits, 2).join()
designs = []
for _ in range(2):
    began, may_end = Event(), Event()
    designs.append((start(design, began, may_end), may_end))
    began.wait()
report()
for thread, may_end in designs:
    may_end.set()
    thread.join()
report()
"""


def test_work_that_overlaps_in_two_threads_restores_the_limit():
    assert subprocess.check_output([sys.executable, "-c", OVERLAP], text=True).split() == ["1", "2"]


def test_large_work_leaves_threads_to_one_library_alone():
    script = """
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
from certest.common.threads import blas_threads_for

with threadpool_limits(2), blas_threads_for(1000):
    print(sum(pool["num_threads"] > 1 for pool in threadpool_info() if pool["user_api"] == "blas"))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
