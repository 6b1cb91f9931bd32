"""Backups, checks, and the rebuilding of stores that are damaged or forked."""
