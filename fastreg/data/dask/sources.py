"""From Dask's collections to the tasks behind them, and back, by Dask's collection protocol."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, DataNode, GraphNode, TaskRef
from dask.tokenize import tokenize
from dask.typing import Key

from .rounds import Job, Payload, Tasks, block_task, new_name

Annotations = dict[str, dict[Key, Any]]  # such as "retries": its value for each task that has one
BlockRows = list[tuple[Key, ...]]  # a collection's blocks: those side by side, from top to bottom


def is_dask_array(data: Any) -> bool:
    return isinstance(data, dask.array.Array)


class Sources:
    """Where blocks come from: `tasks` that make them, `data` here, or `futures` on a cluster.

    If they are only to feed a lazy result, arrays keep their own layers, for Dask to optimise with
    whatever else the caller computes.
    """

    def __init__(self, is_for_lazy_result: bool) -> None:
        self.tasks: Tasks = {}
        self.data: Tasks = {}
        self.futures: dict[Key, Any] = {}
        self.annotations: Annotations = defaultdict(dict)
        self._is_for_lazy_result = is_for_lazy_result
        self._arrays: list[Any] = []

    def add_frames(self, frames: list[Any]) -> list[BlockRows]:
        """They are optimised together, so that they share their reads and shuffles."""
        tokens = list(map(tokenize, frames))
        distinct = dict(zip(tokens, frames, strict=True))
        together = _optimised_together(list(distinct.values()))
        self._add(together.__dask_graph__())
        keys = dict(zip(distinct, together.__dask_keys__(), strict=True))
        self._check_whole({key for each in keys.values() for key in each})
        return [self._rows(keys[token]) for token in tokens]

    def add_arrays(self, arrays: list[Any]) -> list[BlockRows]:
        self._arrays += arrays
        keys = [each.__dask_keys__() for each in arrays]
        graph = _merged(arrays)
        # Optimising may drop the futures in a graph, though it still refers to them.
        self.futures |= {it.key: it for it in graph.values() if isinstance(it, TaskRef)}
        if _is_annotated(graph):
            graph = _unfused(graph, keys)
            self._note_annotations(graph)
        elif not self._is_for_lazy_result:
            graph = arrays[0].__dask_optimize__(graph, keys)
        self._add(graph)
        self._check_whole(set(block_keys(keys)))
        return list(map(self._rows, keys))

    def add_data(self, data: Any) -> Key:
        key = new_name("data")
        self.data[key] = DataNode(key, data)
        return key

    def is_persisted(self, key: Key) -> bool:
        """Whether the block is data, not a way to make it."""
        return key in self.futures or key in self.data

    def _add(self, graph: Mapping[Key, Any]) -> None:
        """A graph may also hold plain data, and a plain key as another name for a block."""
        for key, entry in (graph := dict(graph)).items():
            if isinstance(entry, TaskRef):
                self.futures[entry.key] = entry
                if entry.key != key:
                    self.tasks[key] = Alias(key, entry.key)
            elif isinstance(entry, DataNode):
                self.data[key] = DataNode(key, entry.value)
            elif isinstance(entry, GraphNode | list) or dask.istask(entry):  # type: ignore[attr-defined, no-untyped-call]
                self.tasks[key] = entry
            elif _is_key_of(graph, entry):
                self.tasks[key] = Alias(key, entry)
            else:
                self.data[key] = DataNode(key, entry)

    def _rows(self, keys: list[Any]) -> BlockRows:
        return [tuple(map(self._resolved, block_keys([line]))) for line in keys]

    def _resolved(self, key: Key) -> Key:
        while not self._is_for_lazy_result and isinstance(task := self.tasks.get(key), Alias):
            key = task.target
        return key

    def _check_whole(self, keys: set[Key]) -> None:
        """A persisted frame names each partition by an alias, and may list more than it has."""
        needed = keys.union(*(getattr(task, "dependencies", ()) for task in self.tasks.values()))
        for key in needed - self.tasks.keys() - self.data.keys() - self.futures.keys():
            if isinstance(key, tuple) and isinstance(self.tasks.get((key[0], 0)), Alias):
                raise ValueError(
                    "A persisted DataFrame lacks partitions that it lists. Dask does that when it "
                    "merges Parquet files of which few columns are read. Persist it again after "
                    'dask.config.set({"optimization.tune.active": False})'
                )

    def _note_annotations(self, graph: HighLevelGraph) -> None:
        for layer in graph.layers.values():
            for kind, value in (layer.annotations or {}).items():
                self.annotations[kind] |= {key: _value_for(key, value) for key in layer}

    def inherited(self, blocks: dict[Key, Key]) -> Annotations:
        """A task takes on the annotations of its block of X, as it would if Dask fused them."""
        return {
            kind: {key: values[block] for key, block in blocks.items() if block in values}
            for kind, values in self.annotations.items()
        }

    def annotations_of(self, tasks: Tasks, more: Annotations) -> Annotations:
        return {
            kind: {key: values[key] for key in tasks.keys() & values.keys()} | more.get(kind, {})
            for kind, values in self.annotations.items()
        }

    def lazy_array(self, work: Any, jobs: Sequence[Job], lengths: Any, no_rows: Any) -> Any:
        """With one block from each job, of those `lengths` and of the columns of `no_rows`."""
        # Array's constructor depends on Dask's settings, but any array can rebuild itself.
        columns = no_rows.shape[1:]
        blank = dask.array.empty((len(jobs), *columns), chunks=(1, *columns)).map_blocks(
            np.asarray, name=new_name("predict"), chunks=(lengths, *zip(columns)), meta=no_rows
        )
        keys, payload = block_keys(blank.__dask_keys__()), Payload(work)
        own = {key: block_task(key, payload, job) for key, job in zip(keys, jobs, strict=True)}
        arrays, inputs, name = _merged(self._arrays), new_name("inputs"), blank.name
        rest = self.tasks | self.data | self.futures
        in_arrays = arrays.get_all_external_keys()
        inherited = self.inherited({key: job.keys[0] for key, job in zip(keys, jobs, strict=True)})
        layers = {
            inputs: MaterializedLayer({key: rest[key] for key in rest if key not in in_arrays}),
            name: annotated_layer(own, inherited),
        }
        links = {inputs: set(), name: {inputs, *arrays.layers}}
        graph = HighLevelGraph({**arrays.layers, **layers}, {**arrays.dependencies, **links})
        rebuild, arguments = blank.__dask_postpersist__()
        result = rebuild(graph, *arguments)
        # With query planning Dask has no annotations, and warns of any.
        if _is_annotated(graph) and not dask.config.get("array.query-planning", None):
            return _AnnotatedArray(graph, name, result.chunks, meta=no_rows)  # type: ignore[no-untyped-call]
        return result


def annotated_layer(tasks: Tasks, annotations: Annotations) -> MaterializedLayer:
    """Those of a surrounding `dask.annotate` apply where a task has none of that kind."""
    in_force = dask.get_annotations()  # type: ignore[attr-defined]
    own = {
        kind: ({key: _value_for(key, in_force.get(kind)) for key in tasks} | values).get
        for kind, values in annotations.items()
    }
    return MaterializedLayer(tasks, in_force | own)


def _value_for(key: Key, annotation: Any) -> Any:
    return annotation(key) if callable(annotation) else annotation


def _is_annotated(graph: HighLevelGraph) -> bool:
    return any(layer.annotations for layer in graph.layers.values())


def _unfused(graph: HighLevelGraph, keys: list[Any], **options: Any) -> HighLevelGraph:
    """Dask's own optimisation of arrays fuses tasks, and so drops their annotations."""
    return graph.cull(set(block_keys(keys)))


class _AnnotatedArray(dask.array.Array):
    __dask_optimize__ = staticmethod(_unfused)


def block_keys(nested: list[Any]) -> list[Key]:
    return [key for it in nested for key in (block_keys(it) if isinstance(it, list) else [it])]


def _is_key_of(graph: Mapping[Key, Any], entry: Any) -> bool:
    with suppress(TypeError):  # a tuple of arrays has no hash
        return isinstance(entry, str | tuple) and entry in graph
    return False


def _merged(arrays: list[Any]) -> Any:
    graphs = [each.__dask_graph__() for each in arrays]
    return HighLevelGraph.merge(
        *(
            graph
            if isinstance(graph, HighLevelGraph)
            else HighLevelGraph.from_collections(each.name, graph)
            for each, graph in zip(arrays, graphs, strict=True)
        )
    )


class _Scheduled(Exception):
    """Carries what Dask would have run."""


def _optimised_together(frames: list[Any]) -> Any:
    """`dask.optimize` neither prunes columns nor copes with merges. So the frames are persisted
    on a scheduler that runs nothing, and hands back what it is given."""

    def hand_back(graph: Any, keys: Any, **options: Any) -> NoReturn:
        raise _Scheduled(graph)

    try:
        dask.persist(*frames, scheduler=hand_back)  # type: ignore[attr-defined, no-untyped-call]
    except _Scheduled as scheduled:
        return scheduled.args[0]
