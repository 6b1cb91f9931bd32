"""Machines in network namespaces, joined by a bridge. Multicast never leaves them."""

import os
import subprocess
import sys
from pathlib import Path

from crdtd.testing import Cluster, Daemon

TOOLS_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/sbin"])
_HUB = """
mount -t tmpfs tmpfs /run
ip link add br0 type bridge mcast_snooping 0
ip link set br0 up
nft 'table bridge lan { chain forward { type filter hook forward priority 0; }; }'
echo ready
read -r _
"""


class NoNamespaces(Exception):
    pass


class Host(Daemon):
    """Runs the installed command with default network settings, plus any `options`."""

    def __init__(self, lan, name, number, options):
        super().__init__(name)
        self.lan, self.ip, self.options = lan, f"10.77.0.{number}", options
        self.enter = [*lan.enter, "ip", "netns", "exec", name]
        self.env["PATH"] = TOOLS_PATH

    def launch(self):
        command = [Path(sys.executable).with_name("crdtd"), "run", "--name", self.name]
        with (self.home / "daemon.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.enter, *command, *self.options], env=self.env, stdout=log, stderr=log
            )

    def shell(self, script):
        return _shell(self.enter, script)

    def readdress(self, ip):
        self.shell(f"ip -4 addr flush dev eth0; ip addr add {ip}/24 dev eth0")
        self.ip = ip


class Lan(Cluster):
    def __init__(self):
        super().__init__()
        # The namespaces last as long as this shell, which ends when its input closes.
        self._hub = subprocess.Popen(
            ["sh", "-c", 'exec unshare -rnm sh -ec "$0"', _HUB],
            env={"PATH": TOOLS_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (answer := self._hub.stdout.readline()) != "ready\n":
            self.close()
            raise NoNamespaces(answer.strip())
        self.enter = [
            "nsenter",
            "-t",
            str(self._hub.pid),
            "-U",
            "-n",
            "-m",
            "--preserve-credentials",
        ]

    def shell(self, script):
        return _shell(self.enter, script)

    def host(self, name, *options, ipv4=True, ipv6=True):
        """A machine on the bridge, its daemon not yet started."""
        host = Host(self, name, len(self.daemons) + 1, options)
        self.daemons.append(host)
        self.shell(f"""
            ip netns add {name}
            ip link add to-{name} type veth peer name eth0 netns {name}
            ip link set to-{name} master br0 up""")
        host.shell(f"""
            echo {int(not ipv6)} > /proc/sys/net/ipv6/conf/eth0/disable_ipv6
            ip link set lo up
            ip link set eth0 up""")
        if ipv4:
            host.readdress(host.ip)
        return host

    def paired(self, *hosts):
        """Start the hosts, and have the others find the first by mDNS and join it."""
        for host in hosts:
            if not host.running:
                host.launch()
        first, *others = (host.start() for host in hosts)
        for other in others:
            other.cli("join", first.call("invite")["code"])
        return hosts

    def drop(self, *matches):
        """Have the bridge lose the packets that fit any of these nftables expressions."""
        self.shell("\n".join(f"nft add rule bridge lan forward '{m} drop'" for m in matches))

    def partition(self, *groups):
        self.shell("nft flush chain bridge lan forward")
        for group in groups:
            ports = "{ " + ", ".join(f'"to-{host.name}"' for host in group) + " }"
            self.drop(f"iifname {ports} oifname != {ports}", f"iifname != {ports} oifname {ports}")

    def close(self):
        super().close()
        self._hub.communicate()


def _shell(enter, script):
    done = subprocess.run(
        [*enter, "sh", "-ec", script], env={"PATH": TOOLS_PATH}, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout
