"""`brewery replay`: loads the mended records of a rejects file, each once.

A record is known by its file's id and its line. The destination's state lists those that are loaded, and commits with
their rows. The rejects file is tidied afterwards, so a replay that is killed leaves at worst records that the next one
knows to be loaded.
"""
