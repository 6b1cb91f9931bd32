"""The sweep: each feature at a small size, the usual size and ten times that."""

from dataclasses import dataclass

from benchmarks.cell import Cell
from benchmarks.wide import features, shapes
from benchmarks.wide.features import Trial, getting, putting
from benchmarks.wide.stage import Stage

STEP = 10
CONSTANT, LINEAR = 1, STEP  # how much larger the job is at the next size


@dataclass(frozen=True)
class Feature:
    name: str
    counted: str  # what the size counts
    usual: int
    growth: int
    trial: Trial

    @property
    def workload(self) -> str:
        return f"wide-{self.name}"

    @property
    def sizes(self) -> tuple[int, int, int]:
        return max(self.usual // STEP, 1), self.usual, self.usual * STEP

    def run(self, cell: Cell) -> None:
        self.trial(Stage(cell), cell.size)


FEATURES = [
    Feature("put-wide", "keys", 5000, LINEAR, putting(shapes.wide)),
    Feature("get-wide", "keys", 5000, LINEAR, getting(shapes.wide)),
    Feature("put-deep", "levels", 9, LINEAR, putting(shapes.deep)),
    Feature("get-deep", "levels", 9, LINEAR, getting(shapes.deep)),
    Feature("put-long-keys", "characters a key", 1000, LINEAR, putting(shapes.long_keys)),
    Feature("get-long-keys", "characters a key", 1000, LINEAR, getting(shapes.long_keys)),
    Feature("put-large-value", "bytes", 500_000, LINEAR, putting(shapes.large_value)),
    Feature("get-large-value", "bytes", 500_000, LINEAR, getting(shapes.large_value)),
    Feature("put-records", "records", 300, LINEAR, putting(shapes.records)),
    Feature("get-records", "records", 300, LINEAR, getting(shapes.records)),
    Feature("put-one-change", "records", 300, LINEAR, features.put_one_change),
    Feature("edit-one-record", "records", 300, CONSTANT, features.edit_one_record),
    Feature("put-text-change", "non-ASCII characters", 100_000, LINEAR, features.put_text_change),
    Feature("splice-text", "non-ASCII characters", 100_000, CONSTANT, features.splice_text),
    Feature("stale-base", "writes since the base", 1000, LINEAR, features.stale_base),
    Feature("move-item", "records", 300, CONSTANT, features.move_item),
    Feature("move-subtree", "records", 300, CONSTANT, features.move_subtree),
    Feature("delete", "records", 300, LINEAR, features.delete_document),
    Feature("include", "set elements", 5000, CONSTANT, features.include_in_set),
    Feature("incr", "earlier increments", 1000, CONSTANT, features.increment),
    Feature("conflicts", "conflicts", 100, LINEAR, features.list_conflicts),
    Feature("history", "versions", 1000, LINEAR, features.list_history),
    Feature("get-old-version", "later versions", 1000, CONSTANT, features.get_old_version),
    Feature("list", "documents", 1000, LINEAR, features.among_documents("list")),
    Feature("status", "documents", 1000, CONSTANT, features.among_documents("status")),
    Feature("watchers", "watchers", 90, LINEAR, features.notify_watchers),
    Feature("writers", "writers", 10, LINEAR, features.many_writers),
]
