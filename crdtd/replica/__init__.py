"""One space's state on this device: writes, commits, versions and the past. No event loop."""
