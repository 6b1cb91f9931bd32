"""The networks that people have. `pytest -s` prints how long each recovery took."""

import shutil
import subprocess
import time

import pytest

from crdtd.testing import eventually
from tests.hosts.lan import TOOLS_PATH
from tests.net.observing import alarms, arrives, findings, read, sees, states, write


def recover(a, b, label):
    """Each writes, and must get the other's write."""
    started = time.monotonic()
    write(a, f"{label} a")
    write(b, f"{label} b")
    arrives(a, f"{label} b")
    arrives(b, f"{label} a")
    print(f"RECOVERED {label}: {time.monotonic() - started:.1f} s")


def connections(host):
    return host.shell("ss -Htn state established").splitlines()


@pytest.fixture
def two(lan):
    """With IPv4 alone, so that no link-local address survives a change."""
    a, b = lan.paired(lan.host("a", ipv6=False), lan.host("b", ipv6=False))
    sees(a, b="synced")
    return a, b


def test_new_addresses_sleep_and_starting_with_no_network(two):
    a, b = two
    a.readdress("10.77.0.11")
    recover(a, b, "one new address")

    a.readdress("10.88.0.1")
    b.readdress("10.88.0.2")
    recover(a, b, "two new addresses")

    a.freeze()
    a.readdress("10.88.0.21")
    sees(b, a="offline")
    a.thaw()
    recover(a, b, "frozen and moved")

    a.stop()
    a.shell("ip -4 addr flush dev eth0; ip link set eth0 down")
    a.start()
    assert "no_multicast" in findings(a)
    a.shell("ip link set eth0 up")
    a.readdress("10.88.0.31")
    recover(a, b, "no network at first")


def test_a_half_open_connection_and_a_restart_on_another_port(lan, two):
    a, b = two
    ports = {address.rpartition(":")[2] for address in connections(a)[0].split()[2:]}
    (client_port,) = ports - {"7464"}
    lan.drop(f"tcp sport {client_port}", f"tcp dport {client_port}")
    recover(a, b, "half-open")

    lan.partition([a])  # b's death goes unheard
    b.kill()
    b.options = ["--listen", "0.0.0.0:7000"]
    (b.home / "peers.json").unlink()
    b.start()
    lan.heal()
    recover(a, b, "another port")
    eventually(lambda: len(connections(a)) == 1, "the dead connection to go")
    assert not alarms(a) | alarms(b)


def test_two_lans_are_joined_long_after_both_started(lan, two):
    a, b = two
    lan.partition([a])
    for host, ip in ((a, "10.77.0.41"), (b, "10.77.0.42")):
        host.stop()
        host.readdress(ip)
    for host in two:
        host.start()
    time.sleep(15)  # past the last query that an ordinary mDNS browser sends
    assert states(a) == {"b": "offline"}
    lan.heal()
    recover(a, b, "joined LANs")


def test_ipv6_link_local_alone(lan):
    a, b = lan.paired(lan.host("a", ipv4=False), lan.host("b", ipv4=False))
    recover(a, b, "link-local")
    assert a.call("status")["peers"][0]["address"].startswith("[fe80:")

    b.options = ["--no-discovery"]
    a.shell("nft 'table inet f { chain o { type filter hook output priority 0; "
            "tcp dport 7464 drop; }; }'")  # fmt: skip
    b.restart()
    recover(a, b, "remembered link-local")


def test_docker_and_vpn_interfaces_and_dead_addresses(lan):
    a = lan.host("a", "--peer", "10.77.0.200:7464", "--peer", "10.77.0.1:7464")
    b = lan.host("b")
    for number, host in enumerate((a, b), 1):
        host.shell(f"""
            ip link add docker0 type veth peer name container
            ip addr add 172.17.0.1/16 dev docker0
            ip link add vpn0 type veth peer name nowhere
            ip addr add 10.8.0.{number}/24 dev vpn0
            for link in docker0 container vpn0 nowhere; do ip link set $link up; done""")
    lan.paired(a, b)
    recover(a, b, "other interfaces")
    b.restart()
    recover(a, b, "other interfaces, restarted")
    assert not alarms(a) | alarms(b)  # finding oneself is not finding a clone


def test_beside_avahi(lan, tmp_path):
    if not shutil.which("avahi-daemon", path=TOOLS_PATH):
        pytest.skip("avahi-daemon is not installed")
    a, b = lan.host("a"), lan.host("b")
    (tmp_path / "avahi.conf").write_text("[server]\nenable-dbus=no\n")
    # avahi insists on giving its folder to its own user, so here that user is us.
    (tmp_path / "passwd").write_text("avahi:x:0:0::/:/bin/false\n")
    (tmp_path / "group").write_text("avahi:x:0:\n")
    script = f"""
        mount --bind {tmp_path}/passwd /etc/passwd; mount --bind {tmp_path}/group /etc/group
        exec avahi-daemon --no-drop-root --no-chroot --no-rlimits -f {tmp_path}/avahi.conf"""
    with subprocess.Popen([*a.enter, "sh", "-ec", script], env={"PATH": TOOLS_PATH}) as avahi:
        try:
            eventually(lambda: ":5353" in a.shell("ss -Huln"), "avahi to start")
            lan.paired(a, b)
            recover(a, b, "beside avahi")
            assert avahi.poll() is None
        finally:
            avahi.kill()


def test_no_multicast_a_host_name_and_a_blocked_port(lan, tmp_path):
    names = tmp_path / "hosts"
    names.write_text("10.77.0.1 desktop.example\n")
    lan.shell(f"mount --bind {names} /etc/hosts")
    lan.drop("udp dport 5353")
    a, b = lan.host("a", ipv6=False), lan.host("b", "--peer", "desktop.example:7464", ipv6=False)
    lan.paired(a, b)
    recover(a, b, "by name")

    a.readdress("10.77.0.51")
    b.readdress("10.77.0.52")
    names.write_text("10.77.0.51 desktop.example\n")
    recover(a, b, "by name, both moved")

    lan.drop("tcp dport 7464")
    sees(b, a="offline")
    assert findings(b) == {"no_multicast", "no_answer"}
    assert "firewall blocks TCP port 7464" in b.cli("doctor", check=False).stdout


def test_a_line_relays_in_both_directions(lan):
    a, b, c = lan.host("a"), lan.host("b"), lan.host("c")
    lan.drop('iifname "to-a" oifname "to-c"', 'iifname "to-c" oifname "to-a"')
    lan.paired(b, a, c)
    recover(a, c, "line")
    assert states(a)["c"] == "offline"


def test_members_that_never_heard_of_each_other_meet_by_mdns(lan):
    a, b = lan.paired(lan.host("a"), lan.host("b"))
    x, y = lan.host("x"), lan.host("y")
    lan.partition([a, x])
    lan.paired(a, x)
    lan.paired(b, y)
    a.stop()
    b.stop()
    assert "y" not in states(x)
    assert "x" not in states(y)
    y.stop()
    lan.heal()
    y.start()
    recover(x, y, "never met")


def test_clones_find_each_other_with_no_third_device(lan):
    a, twin = lan.host("a").start(), lan.host("twin")
    write(a, "before")
    a.stop()
    shutil.copytree(a.home, twin.home, dirs_exist_ok=True)
    a.start()
    twin.start()
    eventually(lambda: alarms(a) == alarms(twin) == {"duplicate_identity"}, "both to notice")

    twin.cli("identity", "reset")
    eventually(lambda: not alarms(a) | alarms(twin), "the alarms to end")
    assert states(twin) == {}
    assert read(twin) == {"before": True}
