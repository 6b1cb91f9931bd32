import anyio
import pytest

from crdtd.client import AsyncClient, DaemonUnreachable, NotFound

pytestmark = pytest.mark.parametrize("backend", ["trio", "asyncio"])


def run(daemon, backend, body):
    async def main():
        with anyio.fail_after(60):
            async with AsyncClient(daemon.socket) as client:
                await body(client)

    anyio.run(main, backend=backend)


def test_many_tasks_share_one_client(shared, doc, backend):
    async def count(client):
        for _ in range(10):
            async with client.transaction(doc) as transaction:
                transaction.incr("/n")

    async def body(client):
        watch = await client.watch(doc)
        async with anyio.create_task_group() as tasks:
            for _ in range(10):
                tasks.start_soon(count, client)
            async for _ in watch:
                if watch.value == {"n": 100}:
                    break
        assert await client.get(doc, "/n") == 100

    run(shared, backend, body)


def test_an_error_leaves_the_block_unwrapped(shared, doc, backend):
    with pytest.raises(NotFound):
        run(shared, backend, lambda client: client.get(doc))


def test_cancelling_the_task_that_listens_strands_no_other(shared, doc, backend):
    async def body(client):
        watch = await client.watch(doc)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch.__anext__)
            with anyio.move_on_after(0.05):
                await client.run_until(lambda: False)
            shared.call("put", doc=doc, value={"a": 1})
        assert watch.value == {"a": 1}

    run(shared, backend, body)


def test_closing_wakes_every_waiter(shared, doc, backend):
    ended = []

    async def follow(watch):
        ended.append([change async for change in watch])

    async def body(client):
        first, second = await client.watch(doc), await client.watch(doc)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(follow, first)
            tasks.start_soon(follow, second)
            await anyio.wait_all_tasks_blocked()
            first.close()
            await anyio.wait_all_tasks_blocked()
            assert ended == [[]]
            client.close()
        with pytest.raises(DaemonUnreachable):
            await client.get(doc)

    run(shared, backend, body)
    assert ended == [[], []]
