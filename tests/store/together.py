"""Running a function in several processes, which all start at the same instant."""

import multiprocessing


def together(count, function, *arguments):
    """What `function(number, *arguments)` returns in each forked process. An exception is raised here."""
    context = multiprocessing.get_context("fork")
    barrier, outcomes = context.Barrier(count), context.Queue()

    def run(number):
        barrier.wait()
        try:
            outcomes.put((number, function(number, *arguments)))
        except Exception as error:
            outcomes.put((number, RuntimeError(repr(error))))

    processes = [context.Process(target=run, args=(number,), daemon=True) for number in range(count)]
    for process in processes:
        process.start()
    results = dict(outcomes.get(timeout=200) for _ in processes)
    for process in processes:
        process.join()
    for result in results.values():
        if isinstance(result, Exception):
            raise result
    return [results[number] for number in range(count)]
