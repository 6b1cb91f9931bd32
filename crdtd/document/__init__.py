"""JSON documents over the lattice: paths, operations to deltas, and deltas to patches. Pure."""
