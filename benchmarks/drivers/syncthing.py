"""Syncthing: one JSON file for each document. This process is the app beside the daemon."""

import asyncio
import http.client
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from benchmarks.drivers.protocol import PORT, Driver

KEY = "benchmark"
# Everything that would talk to anyone but the other replica is off.
CONFIG = """<configuration version="51">
  <folder id="docs" path="{dir}/docs" type="sendreceive"
          fsWatcherEnabled="true" fsWatcherDelayS="0.01">
    <device id="{me}"/><device id="{peer}"/>
    <pullerDelayS>0</pullerDelayS>
    <scanProgressIntervalS>-1</scanProgressIntervalS>
    <caseSensitiveFS>true</caseSensitiveFS>
  </folder>
  <device id="{me}"/>
  <device id="{peer}">
    <address>{address}</address><paused>true</paused><numConnections>1</numConnections>
  </device>
  <gui enabled="true" tls="false"><address>{api}</address><apikey>{key}</apikey></gui>
  <options>
    <listenAddress>tcp://127.0.0.1:{port}</listenAddress>
    <globalAnnounceEnabled>false</globalAnnounceEnabled>
    <localAnnounceEnabled>false</localAnnounceEnabled>
    <relaysEnabled>false</relaysEnabled>
    <natEnabled>false</natEnabled>
    <stunKeepaliveStartS>0</stunKeepaliveStartS>
    <urAccepted>-1</urAccepted>
    <crashReportingEnabled>false</crashReportingEnabled>
    <autoUpgradeIntervalH>0</autoUpgradeIntervalH>
    <startBrowser>false</startBrowser>
    <setLowPriority>false</setLowPriority>
    <progressUpdateIntervalS>-1</progressUpdateIntervalS>
  </options>
</configuration>"""


def device_id(role):
    home = f"--home={role}-config"
    if not os.path.exists(f"{role}-config"):
        subprocess.run(
            ["syncthing", "generate", home, "--no-port-probing"], stdout=sys.stderr, check=True
        )
    return subprocess.check_output(["syncthing", "device-id", home], text=True).strip()


class Syncthing(Driver):
    async def start(self):
        writer = self.role == "writer"
        self.folder, self.socket = Path(self.dir, "docs"), f"{self.role}.sock"
        self.docs, self.stamps = {}, {}
        me, self.peer = device_id(self.role), device_id("reader" if writer else "writer")
        (self.folder / ".stfolder").mkdir(parents=True, exist_ok=True)
        Path(f"{self.role}-config/config.xml").write_text(
            CONFIG.format(
                dir=self.dir,
                me=me,
                peer=self.peer,
                key=KEY,
                port=PORT + (not writer),
                api=os.path.abspath(self.socket),  # a Unix socket, so it adds no loopback bytes
                address="dynamic" if writer else f"tcp://127.0.0.1:{PORT}",
            )
        )
        self.daemon = subprocess.Popen(
            [
                "syncthing",
                "serve",
                f"--config={self.role}-config",
                f"--data={self.dir}/index",
                "--no-browser",
                "--no-upgrade",
                "--no-port-probing",
            ],
            env={**os.environ, "STMONITORED": "1"},  # no separate monitor process
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
        )
        while self.daemon.poll() is None:
            try:
                return await self.settled()
            except (OSError, ValueError):
                await asyncio.sleep(0.05)
        raise SystemExit("syncthing exited")

    def holder(self):
        return self.daemon.pid

    def api(self, method, path, body=None):
        link = http.client.HTTPConnection("localhost")
        link.sock = socket.socket(socket.AF_UNIX)
        link.sock.connect(self.socket)
        link.request(method, f"/rest/{path}", body and json.dumps(body), {"X-API-Key": KEY})
        return link.getresponse().read()

    async def settled(self):
        while json.loads(self.api("GET", "db/status?folder=docs"))["state"] != "idle":
            await asyncio.sleep(0.05)

    async def flush(self):
        self.api("POST", "db/scan?folder=docs")
        await self.settled()

    def connect(self):
        self.api("PATCH", f"config/devices/{self.peer}", {"paused": False})

    async def disconnect(self):
        """Restart, paused: after a few pauses a running daemon waits up to a minute to dial."""
        self.daemon.terminate()
        self.daemon.wait()
        await self.start()

    def open(self, names):
        pass

    def put(self, name, entries):
        doc = self.docs.setdefault(name, {})
        doc.update(entries)
        Path("draft").write_text(json.dumps(doc, separators=(",", ":")))
        os.replace("draft", self.folder / f"{name}.json")

    def splice(self, name, at, remove, insert):
        text = self.docs.get(name, {}).get("text", "")
        self.put(name, {"text": text[:at] + insert + text[at + remove :]})

    def read(self, name):
        try:
            with open(self.folder / f"{name}.json") as file:
                stat = os.fstat(file.fileno())
                if self.stamps.get(name) != (stamp := (stat.st_ino, stat.st_mtime_ns)):
                    self.docs[name], self.stamps[name] = json.load(file), stamp
        except FileNotFoundError:
            return {}
        return self.docs[name]

    def get(self, name, key):
        return self.read(name).get(key)

    def has_text(self, name, want):
        return self.get(name, "text") == want

    async def next_change(self):
        await asyncio.sleep(0.002)


asyncio.run(Syncthing().serve())
