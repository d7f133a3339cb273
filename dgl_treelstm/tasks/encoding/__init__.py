"""From trees to numbers, and from those to the nodes' states."""
