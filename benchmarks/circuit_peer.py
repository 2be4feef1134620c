"""Time compiled-knowledge on a problem read from standard input. It runs under that library's own Python."""

import json
import resource
import signal
import sys
import time

from ck.pgm import PGM
from ck.pgm_circuit.marginals_program import MarginalsProgram
from ck.pgm_compiler import NamedPGMCompiler

problem = json.load(sys.stdin)
resource.setrlimit(resource.RLIMIT_DATA, (8 * 10**9, 8 * 10**9))
signal.setitimer(signal.ITIMER_PROF, 60)
pgm = PGM()
variables = {name: pgm.new_rv(name, size) for name, size in problem["sizes"].items()}
for scope, cells in problem["factors"]:
    pgm.new_factor(*(variables[name] for name in scope)).set_dense().set_iter(cells)
program = MarginalsProgram(NamedPGMCompiler.VE_MIN_FILL(pgm))  # the default compiler gives alarm a total weight of 0
signal.setitimer(signal.ITIMER_PROF, 0)


def marginals(evidence):
    program.set_condition(*(variables[name][state] for name, state in evidence.items()))
    program.compute()
    return program.result_marginals


first, *timed = problem["findings"]
answer = [row.tolist() for row in marginals(first)]
start = time.thread_time()
for evidence in timed:
    marginals(evidence)
json.dump({"seconds": (time.thread_time() - start) / len(timed), "marginals": answer}, sys.stdout)
