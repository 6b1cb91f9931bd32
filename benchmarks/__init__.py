"""Measures crdtd beside the systems a user might pick instead. See docs/performance.md."""
