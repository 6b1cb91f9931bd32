"""Who may take part: identities, rosters and pairing. Nothing here does I/O."""
