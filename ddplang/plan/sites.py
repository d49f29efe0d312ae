"""The conventions that the planner, the generated code and the runtime share."""

# A routine sees at most this many rows at a time.
TILE = 256

# A slot opens with its kind of component and the index h of its stick; the null component's is 0.
KIND, INDEX, SLOT_HEADER = 0, 1, 2
# That of a combination of components goes on with a link to each slot that it reads: its number, and then its offset.
LINK = 2

# Where a term of the log posterior applies:
SHARED = 0  # once
ATOMS = 1  # to each occupied component of a tail
STICKS = 2  # to each stick up to the last that matters
ROWS = 3  # to the rows of each component of one kind
WON = 4  # to the rows that each stick took
LOST = 5  # to the rows that passed each stick by
PARTITION = 6  # to the sizes of the clusters, through the Pitman-Yor mass and discount

SITE_NAMES = ("SHARED", "ATOMS", "STICKS", "ROWS", "WON", "LOST", "PARTITION")

# Sticks are added until the units expected beyond them, over the whole table, are fewer than this.
STICK_TOLERANCE = 1e-3
