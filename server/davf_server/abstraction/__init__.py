"""From what a run keeps to a graph, and the rule that gives an observation its nodes."""
