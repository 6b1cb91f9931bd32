"""The Unix socket: JSON-RPC 2.0, one message per line."""
