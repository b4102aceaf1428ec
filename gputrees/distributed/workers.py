"""What runs on the workers."""

from copy import copy
from typing import Any

from distributed import get_worker

from gputrees.data.batches import Batches
from gputrees.data.streams import open_stream
from gputrees.distributed.links import Links, LostWorkerError

_links: dict[tuple[str, str], Links] = {}  # by fit and worker, since workers may share a process


def open_links(fit: str, workers: list[str], secret: bytes, dask_worker: Any) -> tuple[str, int]:
    host = "127.0.0.1" if dask_worker.address.startswith("inproc") else dask_worker.ip
    links = _links[fit, dask_worker.address] = Links(host, workers.index(dask_worker.address), len(workers), secret)
    return links.address


def close_links(fit: str, dask_worker: Any) -> None:
    if links := _links.pop((fit, dask_worker.address), None):
        links.close()


def fit_share(fit: str, addresses: list[tuple[str, int]], model: Any, given: dict[str, Any], *parts: Any) -> Any:
    """`parts` are, for X and any X_val, the places of this worker's partitions and then those."""
    worker = get_worker()
    if (links := _links.get((fit, worker.address))) is None:
        raise LostWorkerError("The fit was called off.")
    try:
        links.connect(addresses)
        streams = {
            name: open_stream(Batches(partitions), [], links, numbers)[0]
            for name, numbers, partitions in zip(("X", "X_val"), parts[::2], parts[1::2], strict=False)
        }
        model = copy(model).set_params(n_jobs=model.n_jobs or worker.state.nthreads, verbose=False)
        model.fit(**given, **streams)
        worker.log_event("gputrees", {"fit": fit, "bytes_sent": links.bytes_sent})
        return None if links.rank else model
    finally:
        links.close()


def predict_part(model: Any, method: str, part: Any) -> Any:
    return getattr(model, method)(part)
