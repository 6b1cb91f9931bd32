"""Three daemons on loopback edit one document apart, meet again and merge. Run by `make demo`."""

import shlex

from crdtd.testing import Cluster, Daemon

TASKS = [{"do": "Book the train"}, {"do": "Find a hotel"}]


def run(device: Daemon, command: str) -> None:
    """Run a `crdtd` command on a device, and show it as a terminal would."""
    print(f"{device.name:>7}$ crdtd {command}")
    for line in device.cli(*shlex.split(command)).stdout.splitlines():
        print(f"{'':9}{line}".rstrip())


def step(text: str) -> None:
    print(f"\n== {text}\n")


def main() -> None:
    with Cluster() as cluster:
        step("Three devices pair and share a document.")
        laptop, desktop, server = cluster.paired(["laptop", "desktop", "server"])
        with laptop.client() as client, client.transaction("trip") as transaction:
            transaction.add("/title", "Weekend trip")
            transaction.add("/tasks", TASKS)
            transaction.ensure("/notes", "text", "Leave on Friday.")
        cluster.settle()
        run(server, "get trip")

        step("The network fails, and each goes on editing.")
        cluster.partition([laptop], [desktop], [server])
        run(laptop, "rm trip /tasks/1")
        run(laptop, "incr trip /spent 40")
        run(laptop, "set trip /notes 'Leave early on Friday.'")
        run(laptop, "set trip /title Lisbon")
        run(desktop, "set trip /tasks/1/do 'Find a hotel with parking'")
        run(desktop, "incr trip /spent 25")
        run(desktop, "set trip /title Porto")
        run(server, "set trip /notes 'Leave on Friday. Back on Monday.'")
        run(server, "include trip /pack passport")

        step("The server crashes and restarts. The network comes back.")
        server.kill()
        server.start()
        cluster.heal()
        cluster.settle()
        run(server, "get trip")

        step("The sums add up, both edits are in the note, and the edited task is back.")
        print("Only the title could not merge, so both titles are kept:\n")
        run(desktop, "conflicts")

        step("All three hold the same state.")
        for device in cluster.daemons:
            print(f"{device.name:>7}  root {device.call('status')['spaces'][0]['root']}")


if __name__ == "__main__":
    main()
