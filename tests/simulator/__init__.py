"""Real spaces under a virtual clock, network and disk. See docs/simulator.md."""
