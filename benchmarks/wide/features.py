"""Each function prepares a daemon, times one request for each attempt and checks the outcome."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks import inputs
from benchmarks.cell import check
from benchmarks.rpc import Rpc, applying
from benchmarks.wide import shapes
from benchmarks.wide.stage import Sender, Stage

Trial = Callable[[Stage, int], None]
Shape = Callable[[int], object]


def putting(shape: Shape) -> Trial:
    def trial(stage: Stage, size: int) -> None:
        value = shape(size)
        for attempt in stage.attempts():
            stage.time(("put", {"doc": f"doc{attempt}", "value": value}))
        stage.expect(f"doc{attempt}", value)

    return trial


def getting(shape: Shape) -> Trial:
    def trial(stage: Stage, size: int) -> None:
        stage.put("doc", value := shape(size))
        for _ in stage.attempts():
            stage.time(("get", {"doc": "doc"}))
        stage.expect("doc", value)

    return trial


def put_one_change(stage: Stage, size: int) -> None:
    stage.put("doc", value := shapes.records(size))
    for _ in stage.attempts():
        inputs.rng.choice(value["items"])["title"] = inputs.value()
        stage.time(("put", {"doc": "doc", "value": value}))
    stage.expect("doc", value)


def edit_one_record(stage: Stage, size: int) -> None:
    stage.put("doc", shapes.records(size))
    for attempt in stage.attempts():
        path = f"/items/{inputs.rng.randrange(size)}/at/x"
        stage.time(applying("doc", "replace", path, value=-attempt))
        stage.expect("doc", -attempt, path=path)


def put_text_change(stage: Stage, size: int) -> None:
    stage.put("doc", text := shapes.prose(size), type="text")
    for _ in stage.attempts():
        at = inputs.rng.randrange(size)
        text = f"{text[:at]}⚓{text[at:]}"
        stage.time(("put", {"doc": "doc", "value": text}))
    stage.expect("doc", text)


def splice_text(stage: Stage, size: int) -> None:
    stage.put("doc", text := shapes.prose(size), type="text")
    for _ in stage.attempts():
        at = inputs.rng.randrange(size)
        text = f"{text[:at]}🐟{text[at:]}"
        stage.time(applying("doc", "splice", "", at=at, insert="🐟"))
    stage.expect("doc", text)


def stale_base(stage: Stage, size: int) -> None:
    """The base is `size` transactions old, and they were another client's."""
    base = stage.put("doc", "end", type="text")
    other = Rpc(stage.daemon.socket)
    other.pipeline(applying("doc", "splice", "", at=0, insert="x") for _ in range(size))
    method, params = applying("doc", "splice", "", at=3, insert="!")
    marks = 0
    for _ in stage.attempts():
        stage.time((method, params | {"base": base}))
        marks += 1
    stage.expect("doc", "x" * size + "end" + "!" * marks)


def move_item(stage: Stage, size: int) -> None:
    stage.put("doc", value := shapes.records(size))
    items = value["items"]
    for _ in stage.attempts():
        source, target = inputs.rng.sample(range(size), 2)
        items.insert(target, items.pop(source))
        stage.time(applying("doc", "move", f"/items/{target}", **{"from": f"/items/{source}"}))
    stage.expect("doc", value)


def move_subtree(stage: Stage, size: int) -> None:
    stage.put("doc", {"place0": (value := shapes.records(size))})
    for attempt in stage.attempts():
        stage.time(applying("doc", "move", f"/place{attempt + 1}", **{"from": f"/place{attempt}"}))
    stage.expect("doc", {f"place{attempt + 1}": value})


def delete_document(stage: Stage, size: int) -> None:
    value = shapes.records(size)
    for attempt in stage.attempts():
        stage.put(f"doc{attempt}", value)
        stage.time(("delete", {"doc": f"doc{attempt}"}))
    check(stage.rpc.call("list")["docs"], [], "the list of documents")


def include_in_set(stage: Stage, size: int) -> None:
    stage.rpc.ask(applying("doc", "ensure", "/set", type="set", value=list(range(size))))
    for attempt in stage.attempts():
        stage.time(applying("doc", "include", "/set", value=size + attempt))
    stage.expect("doc", {"set": list(range(size + attempt + 1))})


def increment(stage: Stage, size: int) -> None:
    stage.rpc.pipeline(applying("doc", "incr", "/count") for _ in range(size))
    for _ in stage.attempts():
        stage.time(applying("doc", "incr", "/count"))
        size += 1
    stage.expect("doc", {"count": size})


def list_conflicts(stage: Stage, size: int) -> None:
    base = stage.put("doc", inputs.entries(size))
    for _ in range(2):
        Rpc(stage.daemon.socket).call("put", doc="doc", value=inputs.entries(size), base=base)
    for _ in stage.attempts():
        stage.time(("conflicts", {"doc": "doc"}))
    check(len(stage.rpc.call("conflicts", doc="doc")["conflicts"]), size, "the number of conflicts")


def write_versions(stage: Stage, size: int) -> str:
    first = stage.put("doc", {"count": -1})
    stage.rpc.pipeline(applying("doc", "add", "/count", value=count) for count in range(size))
    return first


def list_history(stage: Stage, size: int) -> None:
    write_versions(stage, size)
    for _ in stage.attempts():
        stage.time(("history", {"doc": "doc"}))
    check(bool(stage.rpc.call("history", doc="doc")["history"]), True, "the history")


def get_old_version(stage: Stage, size: int) -> None:
    first = write_versions(stage, size)
    for _ in stage.attempts():
        stage.time(("get", {"doc": "doc", "at": first}))
    stage.expect("doc", {"count": -1}, at=first)


def among_documents(method: str) -> Trial:
    def trial(stage: Stage, size: int) -> None:
        stage.rpc.pipeline(("put", {"doc": f"doc{i}", "value": {"n": i}}) for i in range(size))
        for _ in stage.attempts():
            stage.time((method, {}))
        check(len(stage.rpc.call("list")["docs"]), size, "the number of documents")

    return trial


def notify_watchers(stage: Stage, size: int) -> None:
    """Until the last of them has the change."""
    stage.put("doc", {"count": -1})
    watchers = [Rpc(stage.daemon.socket) for _ in range(size)]
    for watcher in watchers:
        watcher.call("watch", doc="doc")

    def write_and_listen(send: Sender, count: int) -> None:
        send(applying("doc", "add", "/count", value=count))
        for watcher in watchers:
            check(watcher.receive()["params"]["ops"][-1]["value"], count, "the notification")

    for attempt in stage.attempts():
        stage.record(write_and_listen, stage.sender(), attempt)


def many_writers(stage: Stage, size: int) -> None:
    """Each has its own connection and writes once, all at the same time."""
    request, total = applying("doc", "incr", "/count"), 0

    def write_together(senders: list[Sender]) -> None:
        list(pool.map(lambda send: send(request), senders))

    with ThreadPoolExecutor(size) as pool:
        for _ in stage.attempts():
            stage.record(write_together, [stage.sender() for _ in range(size)])
            total += size
    stage.expect("doc", {"count": total})
