"""The limits that clients and the server must agree on."""

MESSAGE_BYTES = 32 << 20
"""The largest request that the server reads."""

PART_BYTES = 1 << 20
"""What batches, graph parts and pages are cut to, well below gRPC's 4 MiB default."""

PAGE_ITEMS = 5000
"""The most items on one page of a list."""

NAME_LENGTH = 128
"""Of a run or a group."""

CONFIG_BYTES = 16 << 10
"""The most that a run's config may take as JSON."""

CONFIG_DEPTH = 16
"""How deeply a config's mappings and lists may nest."""

ROW_BYTES = 1 << 20
"""The largest observation or action."""

WINDOW_BYTES = 256 << 20
"""The most that a run's window of transitions may take."""

SPACE_DEPTH = 8
"""How deeply Tuples and Dicts may nest."""

SPACE_PARTS = 1024
"""How many spaces one space may be made of."""

LISTED_ACTIONS = 1 << 16
"""Action spaces with more members than this are treated like continuous ones."""

LARGEST_REWARD = 1e100
"""Sums and returns of larger rewards could overflow."""

KEEPALIVE_MS = 30_000
"""How often an open call pings its peer. The server allows twice this rate."""
