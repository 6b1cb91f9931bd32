"""Keeps ordinary files and documents in step, as a client of the daemon's socket.

runner       waits for either side to change, and retries what was not ready
reconciler   brings one file and its document together
origin       which earlier content a save was made from
formats      text and JSON: reading, writing and three-way merging
targets      which file belongs to which document
files        reading and replacing a file that an editor may be saving
documents    the daemon's side, with writes that survive a crash
state        what was last mirrored
forgetting   keeps deleted text out of that, in a space without history
"""
